import type { Progress } from '#protocol/board-rows';
import type { TaskChange } from '#protocol/methods/board';

const MAX_MISSED_HEARTBEATS = 3;

/** Every change counts as a heartbeat. */
export function applyProgressChange<Work extends Progress>(work: Work, change: TaskChange, now: number): Work {
  const alive = { ...work, silence: undefined, heartbeat: work.heartbeat && { ...work.heartbeat, last: now } };
  switch (change.type) {
    case 'beat':
      return { ...alive, heartbeat: { ...work.heartbeat, last: now } };
    case 'block':
      return {
        ...alive,
        block: { reason: change.reason, eta: change.etaMs === undefined ? undefined : now + change.etaMs },
      };
    case 'done':
      return { ...alive, block: undefined, end: { outcome: 'done', at: now, result: change.result } };
    case 'fail':
      return { ...alive, block: undefined, end: { outcome: 'failed', at: now, reason: change.reason } };
    default:
      return { ...alive, block: undefined };
  }
}

/**
 * Returns the time of the third missed heartbeat, counted from `monitoringSince` at the earliest. Blocked work has no
 * deadline.
 */
export function getHeartbeatDeadline({ heartbeat, block, end, silence }: Progress, monitoringSince: number): number {
  if (!heartbeat?.intervalMs || block || end || silence !== undefined) return Infinity;
  return Math.max(heartbeat.last, monitoringSince) + MAX_MISSED_HEARTBEATS * heartbeat.intervalMs;
}
