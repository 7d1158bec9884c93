import { type RunEvent, getEventCost, WINDOW_BYTES, type EventWithBytes } from './messages.ts';

/** The maximum unstored output of one pane. Above it the program blocks, and no output is lost. */
const MAX_HELD_BYTES = 16 * 1024 * 1024;
/** The maximum unsent output while a daemon is connected. Small, so that Ctrl-C ends a burst immediately. */
const MAX_UNSENT_BYTES = 256 * 1024;

export interface RunOwner {
  hasDaemon(): boolean;
  /** Called after an event has been appended to the log of `run`. */
  onEvent(run: number): void;
  onCongestion(run: number, congested: boolean): void;
  /** Called after the run's process has been reaped. */
  onReaped(): void;
}

/** The events of one run that no daemon has stored yet. */
export class EventLog {
  lastSeq = 0;
  /** The bytes that the daemon can still accept. The last event sent may make it negative. */
  credit = WINDOW_BYTES;
  private readonly entries: EventWithBytes[] = [];
  private sentCount = 0;
  private heldBytes = 0;
  private unsentBytes = 0;

  constructor(private readonly run: number) {}

  get length(): number {
    return this.entries.length;
  }

  isFull(hasDaemon: boolean): boolean {
    return this.heldBytes > MAX_HELD_BYTES || (hasDaemon && this.unsentBytes > MAX_UNSENT_BYTES);
  }

  append(event: RunEvent, bytes: Buffer = Buffer.alloc(0)): void {
    const entry = { event: { run: this.run, seq: ++this.lastSeq, at: Date.now(), ...event }, bytes };
    this.entries.push(entry);
    this.heldBytes += getEventCost(entry.bytes);
    this.unsentBytes += getEventCost(entry.bytes);
  }

  dequeueUnsent(): EventWithBytes | undefined {
    const entry = this.entries[this.sentCount];
    if (!entry) return undefined;
    this.sentCount++;
    this.unsentBytes -= getEventCost(entry.bytes);
    return entry;
  }

  /** Marks all events as unsent, for a new daemon. */
  rewind(): void {
    this.sentCount = 0;
    this.credit = WINDOW_BYTES;
    this.unsentBytes = this.heldBytes;
  }

  discardThrough(seq: number): void {
    const count = Math.max(0, this.entries.length - (this.lastSeq - seq));
    while (this.sentCount < count && this.dequeueUnsent());
    for (const entry of this.entries.splice(0, count)) this.heldBytes -= getEventCost(entry.bytes);
    this.sentCount = Math.max(0, this.sentCount - count);
  }
}
