/** Changes to a keyed collection. A null value deletes the key. A snapshot is a delta from the empty collection. */
export type Delta<Value> = [key: string, value: Value | null][];

/** The flow control of the stream that a publisher writes to. */
export interface DeltaStream {
  readonly isOpen: boolean;
  readonly isBackedUp: boolean;
  waitUntilCaughtUp(): Promise<unknown>;
}

/**
 * Tracks the changes to a keyed collection that one subscriber has not been sent. Only the latest value of a key is
 * pending, so a slow subscriber costs at most one entry per key. Values must not be mutated after `set`.
 */
export class KeyedPublisher<Value> {
  private readonly latest = new Map<string, Value>();
  private readonly pending = new Map<string, Value | null>();
  private isWaitingForStream = false;

  /** A value for which `isEqual` returns true is not published again. By default every `set` is published. */
  constructor(private readonly isEqual: (value: Value, previous: Value) => boolean = () => false) {}

  /** Records a change to one key. An undefined `value` deletes the key. */
  set(key: string, value: Value | undefined): void {
    const previous = this.latest.get(key);
    if (value !== undefined && previous !== undefined && this.isEqual(value, previous)) return;
    if (value === undefined) this.latest.delete(key);
    else this.latest.set(key, value);
    this.pending.set(key, value ?? null);
  }

  /** Records the difference to the complete collection `entries`, for a source without per-key change events. */
  replaceAll(entries: Iterable<readonly [string, Value]>): void {
    const removedKeys = new Set(this.latest.keys());
    for (const [key, value] of entries) {
      removedKeys.delete(key);
      this.set(key, value);
    }
    for (const key of removedKeys) this.set(key, undefined);
  }

  /** Publishes the next value of `key` even if it is unchanged, for example after a failed delivery. */
  invalidate(key: string): void {
    this.latest.delete(key);
  }

  /** Returns the pending changes, which then count as sent. */
  takeDelta(): Delta<Value> {
    const delta = [...this.pending];
    this.pending.clear();
    return delta;
  }

  /**
   * Passes the pending changes to `send` one at a time, synchronously until `stream` applies backpressure, and resumes
   * when it has drained. Calls `onFlushed` when no change is pending. Every call must pass equivalent arguments.
   */
  flush(stream: DeltaStream, send: (key: string, value: Value | null) => void, onFlushed?: () => void): void {
    if (this.isWaitingForStream || !stream.isOpen) return;
    for (const [key, value] of this.pending) {
      if (stream.isBackedUp) {
        this.isWaitingForStream = true;
        void stream.waitUntilCaughtUp().then(() => {
          this.isWaitingForStream = false;
          this.flush(stream, send, onFlushed);
        });
        return;
      }
      this.pending.delete(key);
      send(key, value);
    }
    onFlushed?.();
  }
}

/** A subscriber's replica of a keyed collection. Each subscription starts with a new one, and changes it by `apply`. */
export class KeyedReplica<Value> extends Map<string, Value> {
  /** The sum of `getCost` over the values, with which the subscriber can limit the memory that a peer uses. */
  totalCost = 0;

  constructor(private readonly getCost: (value: Value) => number = () => 0) {
    super();
  }

  apply(delta: Delta<Value>): void {
    for (const [key, value] of delta) {
      const previous = this.get(key);
      if (previous !== undefined) this.totalCost -= this.getCost(previous);
      if (value === null) this.delete(key);
      else {
        this.set(key, value);
        this.totalCost += this.getCost(value);
      }
    }
  }
}
