import { isRetryPending } from '#arbiter/check-retries';
import { type InboxEntry, getInboxEntries } from '#arbiter/inbox';
import { withFallbackMessage, type PaneStatus } from '#arbiter/pane-status';
import { getActivity } from '#arbiter/turn';
import { findPrimaryRecord, toRecordViews } from '#arbiter/status-records';
import { MAX_STATUS_MESSAGE_BYTES } from '#protocol/limits';
import { type ItemView, MAX_CHOICES, type PaneView, type Usage } from '#protocol/views';
import { computeItemId } from '../storage/item-id.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';

const truncateMessage = (message: string | undefined): string | null =>
  message?.slice(0, MAX_STATUS_MESSAGE_BYTES) ?? null;

function getItemId(spec: PaneSpec, { episode, touches }: InboxEntry): string {
  return computeItemId(`${spec.id} ${episode.serial} ${episode.since} ${touches}`);
}

/** Returns the entry whose id is `item`, or all entries if `item` is the pane's name. */
export function findInboxEntries({ spec, status }: { spec: PaneSpec; status: PaneStatus }, item: string): InboxEntry[] {
  return getInboxEntries(status).filter((entry) => item === spec.name || item === getItemId(spec, entry));
}

export function buildPaneView(spec: PaneSpec, status: PaneStatus, pid: number | undefined, usage: Usage): PaneView {
  const { ending: exitStatus, checkRetries } = status;
  const current = withFallbackMessage(status.current, status);
  const toItemView = (entry: InboxEntry): ItemView => ({
    id: getItemId(spec, entry),
    state: entry.state,
    kind: entry.kind ?? null,
    message: truncateMessage(entry.message),
    choices: entry.choices?.slice(0, MAX_CHOICES).map((label) => label.slice(0, MAX_STATUS_MESSAGE_BYTES)),
    since: entry.episode.since,
    snoozed_until: entry.snoozedUntil,
    resets_at: entry.resetsAt,
    task: entry.task,
  });
  return {
    id: spec.id,
    name: spec.name,
    fan: spec.fan ?? null,
    agent: spec.program.agent ?? null,
    pid: pid ?? null,
    cwd: spec.cwd,
    created: spec.createdAt,
    alive: !exitStatus,
    exit_code: exitStatus && exitStatus.how !== 'disconnected' ? exitStatus.code : null,
    confined: spec.confined ?? false,
    driver: spec.headless ? 'headless' : 'pty',
    grants: spec.grants,
    ...(spec.spawnedBy && { spawned_by: spec.spawnedBy }),
    prelude: status.prelude?.stage ?? null,
    verdict: status.verdict?.name ?? null,
    ...(checkRetries && {
      retries: { count: checkRetries.count, limit: checkRetries.limit, pending: isRetryPending(status) },
    }),
    state: current.state,
    kind: current.kind ?? null,
    message: truncateMessage(status.prelude?.message ?? current.message),
    since: current.episode.since,
    source: current.source ?? null,
    progress: findPrimaryRecord(status.records)?.progress ?? null,
    ...getActivity(status, spec.program.type === 'built-in'),
    context_percent: status.contextPercent ?? null,
    usage,
    records: toRecordViews(status.records),
    items: getInboxEntries(status, usage).map(toItemView),
  };
}
