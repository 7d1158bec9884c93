import type { ItemView, Usage } from '#protocol/views';
import { describeRetries, isResultWithheld } from './check-retries.ts';
import { getBlocks, withFallbackMessage } from './pane-status.ts';
import type { StateInterval } from './status-records.ts';
import type { PaneStatus } from './status-schema.ts';
import { describeUsageLimit } from './usage-limit.ts';

export interface InboxEntry {
  state: ItemView['state'];
  kind?: string;
  message?: string;
  choices?: string[];
  episode: StateInterval;
  /**
   * Distinguishes consecutive identical dialogs. It is part of the item id, so an answer to the first cannot reach the
   * second.
   */
  touches: number;
  snoozedUntil?: number;
  resetsAt?: number;
  task?: string;
}

/** Returns the blocks, alerts and unseen result of one pane. */
export function getInboxEntries(status: PaneStatus, usage?: Usage): InboxEntry[] {
  const { alerts, ending, remains = [], snoozes, touches, usageLimit } = status;
  // A usage limit replaces the result of the turn that it ended.
  const limits = usageLimit && !usageLimit.isSeen ? [usageLimit] : [];
  const results =
    status.result && !usageLimit && !isResultWithheld(status) ? [withFallbackMessage(status.result, status)] : [];
  const outcome = [status.verdict?.summary, describeRetries(status, usage)];
  const unfinished = status.result?.state === 'done' && !ending ? status.unfinishedWork : undefined;
  const entries: InboxEntry[] = [
    ...getBlocks(status).map((block) => ({ ...block, state: 'blocked' as const, touches })),
    ...alerts.map((alert) => ({ ...alert, state: 'alert' as const, touches: 0 })),
    ...limits.map((limit) => ({
      state: 'error' as const,
      kind: 'usage_limit',
      message: describeUsageLimit(limit),
      resetsAt: limit.resetsAt,
      episode: limit.episode,
      touches: 0,
    })),
    ...results.map((result) => ({
      ...result,
      task: unfinished?.task,
      message: [unfinished?.message, ...outcome, result.message, ...remains].filter(Boolean).join('; ') || undefined,
      state: result.state === 'done' ? ('done' as const) : ('error' as const),
      kind: ending?.how === 'disconnected' ? 'disconnected' : undefined,
      touches: 0,
    })),
  ];
  return entries.map((entry) => ({
    ...entry,
    snoozedUntil: snoozes.find(({ serial }) => serial === entry.episode.serial)?.until,
  }));
}

export function isUnsnoozed(item: ItemView, now: number): boolean {
  return (item.snoozed_until ?? 0) <= now;
}
