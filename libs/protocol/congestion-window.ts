import { createProtocolError } from './framing.ts';
import { MAX_CHUNK_BYTES } from './limits.ts';

/** The bandwidth-delay product of 2 Mbit/s and a round trip of 100 ms. */
const MIN_BYTES = 32 * 1024;
const MAX_BYTES = 4 * 1024 * 1024;
/** How far a round trip may exceed the minimum before the window shrinks. */
const MAX_QUEUE_DELAY_MS = 50;
const DRIFT_MS = 1;

const clamp = (value: number, min: number, max: number): number => Math.max(min, Math.min(value, max));

/**
 * Limits the bulk bytes in flight on a link. ssh and TCP would buffer megabytes, and keys and status changes cannot
 * overtake buffered data. Each bulk chunk is therefore followed by a ping, and the window grows only while the round
 * trip time stays low.
 */
export class CongestionWindow {
  private size = MIN_BYTES;
  private bytesInFlight = 0;
  private minRoundTripMs = Infinity;
  private readonly chunksInFlight: { bytes: number; bytesAhead: number; sentAt: number }[] = [];

  get isFull(): boolean {
    return this.bytesInFlight >= this.size;
  }

  /** Several chunks fit in the window, so that a slow link is never idle. */
  get chunkBytes(): number {
    return Math.min(Math.floor(this.size / 4), MAX_CHUNK_BYTES);
  }

  recordSent(bytes: number): void {
    this.chunksInFlight.push({ bytes, bytesAhead: this.bytesInFlight, sentAt: performance.now() });
    this.bytesInFlight += bytes;
  }

  recordPong(): void {
    const chunk = this.chunksInFlight.shift();
    if (!chunk) throw createProtocolError('a pong without a ping');
    const roundTripMs = performance.now() - chunk.sentAt;
    this.minRoundTripMs = Math.min(this.minRoundTripMs, roundTripMs);
    const isSlow = roundTripMs > this.minRoundTripMs + MAX_QUEUE_DELAY_MS;
    // Slow round trips at the minimum window mean that the latency has increased, so the baseline is raised gradually.
    if (isSlow && this.size === MIN_BYTES) this.minRoundTripMs += DRIFT_MS;
    if (isSlow || this.isFull) {
      const bytesPerMs = (chunk.bytesAhead + chunk.bytes) / Math.max(roundTripMs, 1);
      const targetBytes = bytesPerMs * (this.minRoundTripMs + MAX_QUEUE_DELAY_MS);
      // The size changes by at most one chunk, so that one late pong has little effect.
      const size = isSlow
        ? Math.max(targetBytes, this.size - chunk.bytes)
        : clamp(targetBytes, this.size, this.size + chunk.bytes);
      this.size = clamp(size, MIN_BYTES, isSlow ? this.size : MAX_BYTES);
    }
    this.bytesInFlight -= chunk.bytes;
  }
}
