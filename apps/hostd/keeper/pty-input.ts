import { writeSync } from 'node:fs';
import { getErrno } from '#protocol/errors';

/** Above this, the daemon is asked to pause input, and query responses are dropped. */
const CONGESTED_BYTES = 64 * 1024;
const MAX_RETRY_MS = 64;

/** Writes to a PTY in order. libuv would block on a full PTY, because it cannot reopen a master. */
export class PtyInput {
  isCongested = false;
  private readonly queue: Buffer[] = [];
  private queuedBytes = 0;
  private retryTimer: NodeJS.Timeout | undefined;
  private retryMs = 1;
  private isClosed = false;

  constructor(
    private readonly fd: number,
    private readonly onCongestion: (congested: boolean) => void,
  ) {}

  write(bytes: Buffer): void {
    if (this.isClosed) return;
    this.queue.push(bytes);
    this.queuedBytes += bytes.length;
    if (!this.retryTimer) this.flush();
    this.setCongested(this.isCongested || this.queuedBytes > CONGESTED_BYTES);
  }

  /** Must be called before the descriptor is closed, because its number will be reused. */
  close(): void {
    this.isClosed = true;
    clearTimeout(this.retryTimer);
    this.setCongested(false);
  }

  private flush(): void {
    this.retryTimer = undefined;
    try {
      for (let next = this.queue[0]; next; next = this.queue[0]) {
        const written = writeSync(this.fd, next);
        this.queuedBytes -= written;
        this.retryMs = 1;
        if (written === next.length) this.queue.shift();
        else this.queue[0] = next.subarray(written);
      }
      this.setCongested(false);
    } catch (error) {
      if (getErrno(error) !== 'EAGAIN') return this.close();
      this.retryTimer = setTimeout(() => this.flush(), this.retryMs);
      this.retryMs = Math.min(2 * this.retryMs, MAX_RETRY_MS);
    }
  }

  private setCongested(congested: boolean): void {
    if (congested === this.isCongested) return;
    this.isCongested = congested;
    this.onCongestion(congested);
  }
}
