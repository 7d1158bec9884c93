import { type NumberedEvent, getEventCost, WINDOW_BYTES, type EventWithBytes } from '../../keeper/messages.ts';

/** An echo or a small redraw, which is cheaper to handle than to queue. */
const IMMEDIATE_BYTES = 1024;
/** The scheduler yields to the event loop at this interval. */
const TIME_SLICE_MS = 1;
/** After a key, other panes' bursts are throttled for this long, so that the CPU is idle for the next key. */
const TYPING_WINDOW_MS = 200;
/** The delay between two throttled batches. It allows about 5 MB per second. */
const THROTTLE_INTERVAL_MS = 10;
/**
 * Small events share a throttled time slice up to this cost. Otherwise the backlog of a few busy agents would keep
 * growing.
 */
const THROTTLED_SLICE_BYTES = 32 * 1024;
const CREDIT_STEP_BYTES = WINDOW_BYTES / 4;

/** Schedules keeper events fairly: each run's events stay in order, and none waits behind another run's burst. */
export class EventScheduler {
  /** The runs with queued events, in round-robin order. */
  private readonly queues = new Map<number, EventWithBytes[]>();
  private readonly uncredited = new Map<number, number>();
  private immediate: NodeJS.Immediate | undefined;
  private throttleTimer: NodeJS.Timeout | undefined;
  private lastInput = { run: 0, at: -Infinity };

  constructor(
    private readonly handle: (event: NumberedEvent, bytes: Buffer) => void,
    private readonly giveCredit: (run: number, bytes: number) => void,
  ) {}

  add(event: NumberedEvent, bytes: Buffer): void {
    const queue = this.queues.get(event.run);
    if (queue) queue.push({ event, bytes });
    else if (bytes.length <= IMMEDIATE_BYTES) return this.handleEvent({ event, bytes });
    else this.queues.set(event.run, [{ event, bytes }]);
    this.schedule();
  }

  recordInput(run: number): void {
    this.lastInput = { run, at: performance.now() };
    this.schedule();
  }

  /** Handles all queued events synchronously. */
  drain(): void {
    this.processQueues(Infinity, Infinity);
  }

  private get isThrottled(): boolean {
    return performance.now() - this.lastInput.at < TYPING_WINDOW_MS && !this.queues.has(this.lastInput.run);
  }

  private schedule(): void {
    if (this.immediate || this.queues.size === 0) return;
    if (this.isThrottled) {
      this.throttleTimer ??= setTimeout(() => this.runTimeSlice(), THROTTLE_INTERVAL_MS);
    } else {
      this.immediate = setImmediate(() => this.runTimeSlice());
    }
  }

  private runTimeSlice(): void {
    clearImmediate(this.immediate);
    clearTimeout(this.throttleTimer);
    this.immediate = this.throttleTimer = undefined;
    this.processQueues(performance.now() + TIME_SLICE_MS, this.isThrottled ? THROTTLED_SLICE_BYTES : Infinity);
    this.schedule();
  }

  /** Handles one event per run, round-robin, and at least one. */
  private processQueues(deadline: number, maxBytes: number): void {
    let bytes = 0;
    for (const [run, queue] of this.queues) {
      const next = queue.shift()!;
      this.queues.delete(run);
      if (queue.length > 0) this.queues.set(run, queue);
      this.handleEvent(next);
      bytes += getEventCost(next.bytes);
      if (bytes >= maxBytes || performance.now() >= deadline) return;
    }
  }

  private handleEvent({ event, bytes }: EventWithBytes): void {
    this.handle(event, bytes);
    const pendingCredit = (this.uncredited.get(event.run) ?? 0) + getEventCost(bytes);
    if (pendingCredit >= CREDIT_STEP_BYTES) this.giveCredit(event.run, pendingCredit);
    if (pendingCredit >= CREDIT_STEP_BYTES || event.type === 'exit') this.uncredited.delete(event.run);
    else this.uncredited.set(event.run, pendingCredit);
  }
}
