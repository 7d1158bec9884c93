import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Call } from './method.ts';

/** Limits one subscription to about 10% of the daemon's time, whatever the rate of changes. */
const THROTTLE_FACTOR = 10;

/** A pane may have many subscriptions, so each has a longer minimum interval. */
const MIN_PANE_INTERVAL_MS = 250;

/** Calls `send` now and after each change, until the caller disconnects. Changes during a send are coalesced. */
export async function runSubscription(
  { caller, signal }: Pick<Call<'overview'>, 'caller' | 'signal'>,
  source: { waitForChange(signal: AbortSignal): Promise<unknown> },
  send: () => Promise<void> | undefined,
  minIntervalMs = 0,
): Promise<void> {
  const intervalMs = Math.max(minIntervalMs, caller.role === 'owner' ? 0 : MIN_PANE_INTERVAL_MS);
  while (!signal.aborted) {
    const changed = source.waitForChange(signal);
    const startedAt = performance.now();
    const sent = send();
    await Promise.all([sent, changed, delay(Math.max(intervalMs, THROTTLE_FACTOR * (performance.now() - startedAt)))]);
  }
}

/** Returns a `send` function that emits the result of `read` if it differs from the last one emitted. */
export function emitIfChanged<Document>(
  read: () => Document,
  emit: (document: Document) => Promise<void>,
): () => Promise<void> | undefined {
  let sent: Document | undefined;
  return () => {
    const current = read();
    return isDeepStrictEqual(current, sent) ? undefined : emit((sent = current));
  };
}
