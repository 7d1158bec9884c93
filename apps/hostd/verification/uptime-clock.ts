const TICK_MS = 100;
/** A longer interval between two ticks means that the machine slept or the daemon was stopped. */
const MAX_TICK_INTERVAL_MS = 1000;

/** Measures the time in which this process was running, and calls `onExpiry` once that reaches `limitMs`. */
export class UptimeClock {
  private countedMs = 0;
  private lastTickAt = performance.now();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly limitMs: number,
    private readonly onExpiry?: () => void,
  ) {
    this.scheduleTick();
  }

  get elapsedMs(): number {
    const intervalMs = performance.now() - this.lastTickAt;
    return this.countedMs + (intervalMs > MAX_TICK_INTERVAL_MS ? 0 : intervalMs);
  }

  get isExpired(): boolean {
    return this.countedMs >= this.limitMs;
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private scheduleTick(): void {
    this.timer = setTimeout(() => this.countTick(), Math.min(TICK_MS, this.limitMs - this.countedMs));
  }

  private countTick(): void {
    this.countedMs = this.elapsedMs;
    this.lastTickAt = performance.now();
    if (this.isExpired) this.onExpiry?.();
    else this.scheduleTick();
  }
}
