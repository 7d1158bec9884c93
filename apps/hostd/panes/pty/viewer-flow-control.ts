import type { Stream } from '#protocol/stream';

/** Bytes in flight on a link delay the response to Ctrl-C. At 2 Mbit/s this amount takes 130 ms. */
const LINK_IN_FLIGHT_BYTES = 32 * 1024;
const MIN_CHUNK_BYTES = 16 * 1024;
const MAX_CHUNK_BYTES = 1024 * 1024;
/** Scrollback chunks grow until one takes this much longer than the fastest. */
const CHUNK_DELAY_MS = 50;
/** After a burst, scrollback is delayed by this long, so that the shell prompt is sent first. */
const HISTORY_PAUSE_MS = 300;
/** How long after a key a frame may contain the response to it. */
const KEY_RESPONSE_MS = 200;

/** Decides how much is sent to a viewer, and when. A local viewer is limited only by its terminal. */
export class ViewerFlowControl {
  private chunkBytes = MIN_CHUNK_BYTES;
  private chunkSentAt: number | undefined;
  private minRoundTripMs = Infinity;
  private burstAt = -Infinity;
  private keyAt = -Infinity;
  private wake: (() => void) | undefined;

  constructor(
    private readonly stream: Stream,
    private readonly isOverLink: boolean,
  ) {}

  get isBehind(): boolean {
    return this.stream.isBackedUp || (this.isOverLink && this.stream.unreadBytes > LINK_IN_FLIGHT_BYTES);
  }

  recordKey(): void {
    this.keyAt = performance.now();
    if (this.isOverLink && !this.isBehind) this.wake?.();
  }

  /**
   * Resolves when the viewer has acknowledged its last frame. The response to a key does not wait for that round trip.
   */
  async waitUntilReady(): Promise<void> {
    if (this.isOverLink && !this.isBehind && performance.now() - this.keyAt < KEY_RESPONSE_MS) return;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      void this.stream.waitUntilCaughtUp().then(resolve);
    });
  }

  /**
   * Returns how many bytes of scrollback may accompany the next frame. During a burst they would be outdated on
   * arrival.
   */
  getHistoryBudget({ isBurst }: { isBurst: boolean }): number {
    if (!this.isOverLink) return isBurst ? 0 : Infinity;
    const now = performance.now();
    if (isBurst) this.burstAt = now;
    if (now - this.burstAt < HISTORY_PAUSE_MS || !this.stream.isCaughtUp) return 0;
    if (this.chunkSentAt !== undefined) this.adaptChunkSize(now - this.chunkSentAt);
    this.chunkSentAt = undefined;
    return this.chunkBytes;
  }

  /** Called when a full chunk of scrollback was sent and more remains. */
  recordChunk(): void {
    this.chunkSentAt = performance.now();
  }

  private adaptChunkSize(elapsedMs: number): void {
    this.minRoundTripMs = Math.min(this.minRoundTripMs, elapsedMs);
    const factor = elapsedMs < this.minRoundTripMs + CHUNK_DELAY_MS ? 1.5 : 0.5;
    this.chunkBytes = Math.max(MIN_CHUNK_BYTES, Math.min(factor * this.chunkBytes, MAX_CHUNK_BYTES));
  }
}
