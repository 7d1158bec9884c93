import type { Lock, LockRequest } from '#protocol/board-rows';

/** The resources that one session requests from one host. */
export type HostLockRequest = Pick<LockRequest, 'on' | 'names' | 'cwd'>;

export type AcquisitionStep =
  | { type: 'held' }
  /** The request has no response yet, or is queued. */
  | { type: 'wait'; request: LockRequest }
  | { type: 'rejected'; rejection: NonNullable<Lock['refusal']> }
  /** With `withdrawsExisting`, the session's current requests are deleted first. */
  | { type: 'request'; hostRequests: HostLockRequest[]; waits: boolean; withdrawsExisting: boolean };

/**
 * Acquires locks on several hosts, all or none. The session queues on one host while holding nothing, then tries the
 * others without waiting. If one of those is held, it releases everything and queues on that host.
 */
export function getNextAcquisitionStep(
  session: { hostRequests: readonly HostLockRequest[]; waits: boolean; lockRequests: readonly LockRequest[] },
  findLock: (request: LockRequest) => Lock | undefined,
): AcquisitionStep {
  const { hostRequests, waits, lockRequests } = session;
  if (lockRequests.length === 0)
    return { type: 'request', hostRequests: hostRequests.slice(0, 1), waits, withdrawsExisting: false };
  for (const request of lockRequests) {
    const rejection = findLock(request)?.refusal;
    if (!rejection) continue;
    if (!waits || rejection.cause !== 'taken') return { type: 'rejected', rejection };
    const contended = hostRequests.filter(({ on }) => on === request.on);
    return { type: 'request', hostRequests: contended, waits, withdrawsExisting: true };
  }
  const pending = lockRequests.find((request) => findLock(request)?.state !== 'held');
  if (pending) return { type: 'wait', request: pending };
  const remaining = hostRequests.filter(({ on }) => !lockRequests.some((request) => request.on === on));
  if (remaining.length === 0) return { type: 'held' };
  return { type: 'request', hostRequests: remaining, waits: false, withdrawsExisting: false };
}
