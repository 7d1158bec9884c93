import { FleetError } from '#protocol/errors';
import { FIRST_RETRY_MS, getNextRetryMs } from '#protocol/retry';

/** Whether the link stays down until the user repairs it. Each retry would be a failed login on the server. */
export function requiresUserAction({ code }: FleetError): boolean {
  return ['needs_login', 'not_installed', 'host_key_unknown', 'host_key_changed'].includes(code);
}

/** Whether to reconnect after `error`. An unreachable host is retried only if it was connected before. */
export function isRetryable({ code }: FleetError, wasConnected: boolean): boolean {
  return code === 'disconnected' || (wasConnected && code === 'unreachable');
}

/**
 * Calls `connect` until it resolves, with exponential backoff. `connect` calls `resetBackoff` when the connection
 * works. If `shouldRetry` returns false, the error is rethrown.
 */
export async function runWithReconnect<Result>(
  connect: (resetBackoff: () => void) => Promise<Result>,
  shouldRetry: (error: FleetError) => boolean | Promise<boolean>,
): Promise<Result> {
  for (let retryMs = FIRST_RETRY_MS; ; retryMs = getNextRetryMs(retryMs)) {
    try {
      return await connect(() => (retryMs = FIRST_RETRY_MS));
    } catch (error) {
      if (!(await shouldRetry(FleetError.from(error)))) throw error;
      await new Promise((resolve) => setTimeout(resolve, retryMs));
    }
  }
}
