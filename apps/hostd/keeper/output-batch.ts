import { ByteWriter } from '#terminal/byte-writer';

/** The daemon handles a batch synchronously, so its size bounds the delay of a key. */
const BATCH_BYTES = 56 * 1024;
const BATCH_MS = 2;
/** More reads than this within BATCH_MS indicate a burst, not an echo or a redraw. */
const QUIET_READS = 3;

/** Forwards low-rate output immediately, and high-rate output in batches. */
export class OutputBatch {
  /** Set only during a burst. */
  private pending: { batch: ByteWriter; timer: NodeJS.Timeout } | undefined;
  private windowStart = 0;
  private readCount = 0;

  constructor(private readonly onOutput: (bytes: Buffer) => void) {}

  /** The caller reuses `chunk` after this returns. */
  add(chunk: Buffer): void {
    if (!this.pending && this.isQuiet()) return this.onOutput(Buffer.from(chunk));
    this.pending ??= { batch: new ByteWriter(), timer: setTimeout(() => this.flush(), BATCH_MS) };
    const { batch, timer } = this.pending;
    batch.writeBytes(chunk);
    if (batch.length < BATCH_BYTES) return;
    timer.refresh();
    this.emitBatch(batch);
  }

  flush(): void {
    const { pending } = this;
    if (!pending) return;
    clearTimeout(pending.timer);
    this.pending = undefined;
    this.emitBatch(pending.batch);
  }

  private isQuiet(): boolean {
    const now = performance.now();
    if (now - this.windowStart > BATCH_MS) {
      this.windowStart = now;
      this.readCount = 0;
    }
    return ++this.readCount <= QUIET_READS;
  }

  private emitBatch(batch: ByteWriter): void {
    const bytes = Buffer.from(batch.bytes);
    batch.length = 0;
    if (bytes.length > 0) this.onOutput(bytes);
  }
}
