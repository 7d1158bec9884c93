import { EXIT, FleetError } from './errors.ts';

/**
 * How long a daemon stores a key. A caller retries for half as long, so a laptop that resumes a day later retries
 * nothing.
 */
export const KEY_LIFETIME_MS = 60 * 60_000;
/** How long a request that may have taken effect waits for its host to reconnect. */
const RECONNECT_TIMEOUT_MS = 30_000;
/** Stops retrying a call that crashes each new daemon. */
const MAX_QUICK_FAILURES = 20;
const QUICK_FAILURE_MS = 1000;

export const FIRST_RETRY_MS = 50;
/** The maximum delay after the host is reachable again. */
const MAX_RETRY_MS = 2000;

export const getNextRetryMs = (retryMs: number): number => Math.min(2 * retryMs, MAX_RETRY_MS);

/** A key need not be secret, because it is scoped to its caller. Loading node:crypto would slow each command. */
export const createIdempotencyKey = (): string =>
  [Date.now(), Math.random(), Math.random()].map((part) => part.toString(36)).join('');

/** Retries `send` immediately after each disconnection, while `canRetry` returns true. */
export async function retryOnDisconnect<Result>(send: () => Promise<Result>, canRetry: () => boolean): Promise<Result> {
  for (let quickFailureCount = 0; ;) {
    const startedAt = Date.now();
    try {
      return await send();
    } catch (error) {
      quickFailureCount = Date.now() - startedAt < QUICK_FAILURE_MS ? quickFailureCount + 1 : 0;
      if (FleetError.from(error).code !== 'disconnected' || quickFailureCount > MAX_QUICK_FAILURES || !canRetry())
        throw error;
    }
  }
}

export interface IdempotentSendOptions {
  signal?: AbortSignal;
  onWait?: (reason: FleetError) => void;
  canRetry?: () => boolean;
  /** Called if the request was sent only once, so that no duplicate can still be in flight. */
  onKeyReleased?: (key: string) => void;
}

/**
 * Retries a request with one idempotency key until it gets a response. Fails immediately if the host was never reached.
 * If the host disconnected during the request, waits for it and passes the reason to `onWait`.
 */
export async function sendWithIdempotencyKey<Result>(
  send: (key: string) => Promise<Result>,
  { signal, onWait, onKeyReleased, canRetry = () => true }: IdempotentSendOptions = {},
): Promise<Result> {
  const key = createIdempotencyKey();
  const retryDeadline = Date.now() + KEY_LIFETIME_MS / 2;
  let disconnectedAt: number | undefined;
  const recordDisconnect = (): boolean => (disconnectedAt = Date.now()) < retryDeadline && canRetry();
  for (let retryMs = FIRST_RETRY_MS; ; retryMs = getNextRetryMs(retryMs)) {
    try {
      return await retryOnDisconnect(() => send(key), recordDisconnect);
    } catch (cause) {
      const error = FleetError.from(cause);
      const isHostDown = disconnectedAt !== undefined && error.exitCode === EXIT.unreachable;
      // `protocol` and `stopped` errors also close a connection with requests in flight.
      if (!isHostDown && error.code !== 'protocol' && error.code !== 'stopped') throw cause;
      if (disconnectedAt !== undefined && error.code === 'unreachable') {
        onWait?.(error);
        await new Promise((resolve) => setTimeout(resolve, retryMs));
        signal?.throwIfAborted();
        if (Date.now() < Math.min(disconnectedAt + RECONNECT_TIMEOUT_MS, retryDeadline)) continue;
      }
      const hint = 'The command may have taken effect. Check, for example with `fleet ls`, before you run it again.';
      throw new FleetError(error.code, error.message, hint);
    } finally {
      if (disconnectedAt === undefined) onKeyReleased?.(key);
    }
  }
}
