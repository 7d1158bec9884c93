import { setImmediate as waitForNextIteration, setTimeout as delay } from 'node:timers/promises';
import PQueue from 'p-queue';
import { FleetError } from '#protocol/errors';

/** An agent's parallel tools and hooks need about 12 connections. Each uses one file descriptor of the daemon. */
export const MAX_CONNECTIONS = 64;
/** Twice the number of calls needed to wait on every pane that one pane may spawn. */
export const MAX_OPEN_CALLS = 256;
/** These costs allow 200 requests and 2 MB of input per second. */
const REQUEST_COST_MS = 5;
const BYTES_PER_MS = 2048;
/** A request costs this multiple of its synchronous run time, so one caller gets at most 25% of the daemon's time. */
const TIME_FACTOR = 4;
/** The budget that an idle caller may use without delay. */
const BURST_MS = 2000;

/** The limits of one caller. Requests above the rate are delayed, and requests above the counts are rejected. */
export class RateLimiter {
  connectionCount = 0;
  private openCallCount = 0;
  private chargedUntil = 0;
  private readonly admissions = new PQueue({ concurrency: 1 });

  /** How long the caller's next request must wait. */
  get throttleDelayMs(): number {
    return Math.max(0, this.chargedUntil - performance.now() - BURST_MS);
  }

  get isUnused(): boolean {
    return this.connectionCount === 0 && this.openCallCount === 0 && this.chargedUntil < performance.now();
  }

  chargeBytes(byteCount: number): void {
    this.chargeTime(byteCount / BYTES_PER_MS);
  }

  /**
   * Starts `call` after this caller's earlier calls, in a separate event loop iteration, so that other callers are not
   * starved.
   */
  async runThrottled<Result>(call: () => Promise<Result>): Promise<Result> {
    if (this.openCallCount >= MAX_OPEN_CALLS) {
      this.chargeTime(REQUEST_COST_MS);
      throw new FleetError(
        'limit',
        `this caller has ${MAX_OPEN_CALLS} calls open`,
        'End some of these calls, then try again.',
      );
    }
    this.openCallCount++;
    const admission = this.admissions.add(async () => {
      if (this.throttleDelayMs > 0) await delay(this.throttleDelayMs);
    });
    void this.admissions.add(() => waitForNextIteration());
    await admission;
    const startedAt = performance.now();
    const result = call();
    this.chargeTime(Math.max(REQUEST_COST_MS, TIME_FACTOR * (performance.now() - startedAt)));
    return result.finally(() => this.openCallCount--);
  }

  private chargeTime(costMs: number): void {
    this.chargedUntil = Math.max(this.chargedUntil, performance.now()) + costMs;
  }
}
