import PQueue from 'p-queue';

/** Delay before a failed save is retried. */
const RETRY_MS = 3000;

/** Runs one save at a time. All requests made during a save share the next one. */
export class DebouncedWriter {
  private readonly queue = new PQueue({ concurrency: 1 });
  /** The save that is queued and has not started. */
  private next: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private dueAt = Infinity;
  private isClosed = false;

  constructor(
    private readonly save: () => Promise<void>,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** Resolves once the current state has been stored. */
  saveNow(): Promise<void> {
    this.next ??= this.queue.add(() => this.runSave());
    // `onFailure` receives the error, so a caller may ignore the result.
    this.next.catch(() => {});
    return this.next;
  }

  scheduleSave(delayMs: number): void {
    if (this.isClosed || this.next || performance.now() + delayMs >= this.dueAt) return;
    this.unschedule();
    this.dueAt = performance.now() + delayMs;
    this.timer = setTimeout(() => void this.saveNow(), delayMs);
  }

  /** Runs any scheduled save immediately. Never rejects. */
  async flush(): Promise<void> {
    if (this.timer) await this.saveNow().catch(() => {});
    await this.waitForQueuedSaves();
  }

  /** No save runs after this resolves. */
  close(): Promise<void> {
    this.isClosed = true;
    this.unschedule();
    return this.waitForQueuedSaves();
  }

  /** Unlike `onIdle`, this does not wait for saves that are requested later. */
  private waitForQueuedSaves(): Promise<void> {
    return this.queue.add(() => {});
  }

  private async runSave(): Promise<void> {
    // An idle queue starts its task synchronously. The save must include the caller's other changes in this tick.
    await Promise.resolve();
    this.next = undefined;
    this.unschedule();
    try {
      if (!this.isClosed) await this.save();
    } catch (error) {
      this.onFailure(error);
      this.scheduleSave(RETRY_MS);
      throw error;
    }
  }

  private unschedule(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.dueAt = Infinity;
  }
}
