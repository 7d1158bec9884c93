const HEARTBEAT_INTERVAL_MS = 5000;
/** With the grace period, an unresponsive link times out after 13 s. It survives a stall of 8 s. */
const IDLE_TIMEOUT_MS = 12_000;
/** Timers run before reads, so a busy process needs time to read the data that has already arrived. */
const GRACE_PERIOD_MS = 1000;

/** An object under Node, and a number in a browser. */
type Timer = ReturnType<typeof setTimeout> | number;

/** Keeps `timer` from holding a Node process open. */
const unrefTimer = (timer: Timer): Timer => (typeof timer === 'object' ? timer.unref() : timer);

/** Sends heartbeats over a link, and detects when the peer has stopped sending. */
export class Heartbeat {
  private static readonly all = new Set<Heartbeat>();
  /** One timer for all links, because a process wake-up costs more than a heartbeat. */
  private static intervalTimer: Timer | undefined;

  private lastReceivedAt = performance.now();
  private idleTimer = this.startIdleTimer();
  private graceTimer: Timer | undefined;

  constructor(private readonly link: { sendHeartbeat(): void; onTimeout(): void }) {
    Heartbeat.all.add(this);
    Heartbeat.intervalTimer ??= unrefTimer(
      setInterval(() => Heartbeat.all.forEach((each) => each.link.sendHeartbeat()), HEARTBEAT_INTERVAL_MS),
    );
  }

  /** Any received data resets the timeout, because a heartbeat may be queued behind bulk data. */
  recordActivity(): void {
    this.lastReceivedAt = performance.now();
    if (typeof this.idleTimer === 'object') this.idleTimer.refresh();
    else {
      clearTimeout(this.idleTimer);
      this.idleTimer = this.startIdleTimer();
    }
    clearTimeout(this.graceTimer);
  }

  stop(): void {
    clearTimeout(this.idleTimer);
    clearTimeout(this.graceTimer);
    Heartbeat.all.delete(this);
    if (Heartbeat.all.size > 0) return;
    clearInterval(Heartbeat.intervalTimer);
    Heartbeat.intervalTimer = undefined;
  }

  private startIdleTimer(): Timer {
    return unrefTimer(setTimeout(() => this.startGracePeriod(), IDLE_TIMEOUT_MS));
  }

  private startGracePeriod(): void {
    // A late timer means that this process was suspended, and the processes that carry the link may have been too.
    const wasSuspended = performance.now() - this.lastReceivedAt > IDLE_TIMEOUT_MS + GRACE_PERIOD_MS;
    const graceMs = GRACE_PERIOD_MS + (wasSuspended ? HEARTBEAT_INTERVAL_MS : 0);
    this.graceTimer = unrefTimer(setTimeout(() => this.link.onTimeout(), graceMs));
  }
}
