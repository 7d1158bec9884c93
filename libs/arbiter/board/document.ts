import type { BoardDocument, CompletedEntry, NextEntry, TaskEntry, TaskState } from '#protocol/board-document';
import { MAX_FINISHED_TASKS } from '#protocol/board-limits';
import type { Actor, PaneRow, Task } from '#protocol/board-rows';
import {
  describeDependency,
  findDependencyFailure,
  getDependencyWaitReason,
  listUnmetDependencies,
} from './dependencies.ts';
import { listHeldResources, groupLocksByPane } from './lock-entries.ts';
import {
  formatBoardAddress,
  describeActor,
  getActorHostName,
  findActorPaneRow,
  getActorKey,
  type BoardShard,
  type BoardShards,
  isHostStale,
} from './shards.ts';
import { compareTaskPriority, describeLostClaim } from './tasks.ts';

export type BoardContent = Omit<BoardDocument, 'last_updated'>;

const toIsoTime = (time: number | undefined): string | null =>
  time === undefined ? null : new Date(time).toISOString();

const compareNewestFirst = (a: CompletedEntry, b: CompletedEntry): number =>
  Number(a.finished_at < b.finished_at) - Number(a.finished_at > b.finished_at);

function getWorker({ hostId, name }: BoardShard, row: Task | PaneRow): Actor | undefined {
  if (row.type === 'task') return row.claimedBy;
  return { hostId, host: name, pane: { id: row.paneId, name: row.id, run: row.run }, at: 0 };
}

/** A task is blocked while the pane that works on it is. */
function getBlockReason(shards: BoardShards, row: Task | PaneRow): string | undefined {
  const reason = row.block?.reason ?? getDependencyWaitReason(shards, row.after);
  const paneRow = row.type === 'pane' ? row : row.claimedBy && findActorPaneRow(shards, row.claimedBy);
  return reason ?? paneRow?.block?.reason ?? paneRow?.waitsFor;
}

/**
 * Returns the panes that the entry of a task represents: a pane that was started for the task, and a pane that has
 * claimed the task and has not reported its result.
 */
function collectTaskPanes(shards: BoardShards): Set<PaneRow> {
  const panes = new Set<PaneRow>();
  const startingFans = new Set<string>();
  for (const shard of shards.all) {
    for (const { agent, claimedBy, end, fan } of shard.task.values()) {
      const isRepresented = agent !== undefined || !end || end.outcome === 'died';
      const row = claimedBy && isRepresented && findActorPaneRow(shards, claimedBy);
      if (row) panes.add(row);
      else if (fan !== undefined && !claimedBy && !end) startingFans.add(fan);
    }
  }
  for (const shard of startingFans.size > 0 ? shards.all : [])
    for (const row of shard.pane.values()) if (startingFans.has(row.fan ?? '')) panes.add(row);
  return panes;
}

function getAlertMessage(shards: BoardShards, shard: BoardShard, row: Task | PaneRow): string | undefined {
  const { end } = row;
  if (end?.outcome === 'done' || end?.outcome === 'killed' || (row.type === 'pane' && row.isSeen)) return undefined;
  if (end) return end.outcome === 'died' ? end.reason : `failed${end.reason ? `: ${end.reason}` : ''}`;
  const failure = findDependencyFailure(shards, row.after);
  const lostClaim = row.type === 'task' && shard === shards.own ? describeLostClaim(shards, row) : undefined;
  const paneRow = row.type === 'task' && row.claimedBy ? findActorPaneRow(shards, row.claimedBy) : undefined;
  return lostClaim ?? row.silence ?? paneRow?.silence ?? (failure && `will not start: ${failure}`);
}

/**
 * Each task, and each pane that no task represents, is in one list, and also in `alerts` while it has a problem. A
 * failed one is only in `alerts`.
 */
export function buildBoardContent(shards: BoardShards): BoardContent {
  const held = listHeldResources(shards);
  const locksByActor = groupLocksByPane(held);
  const board: BoardContent = {
    active_tasks: [],
    completed: [],
    blocked: [],
    next_steps: [],
    alerts: [],
    locks: held.map(({ entry }) => entry),
    hosts: shards.all.map(({ name, isStale }) => ({ name, stale: isStale })),
  };
  const ready: { task: Task; entry: NextEntry }[] = [];

  // The fields are spelled out: with thousands of entries, object spread is several times slower.
  const addEntry = (shard: BoardShard, row: Task | PaneRow): void => {
    const { id, type, title: task, end, heartbeat } = row;
    const worker = getWorker(shard, row);
    const address = formatBoardAddress(shards, shard.hostId, id);
    const host = worker ? getActorHostName(shards, worker) : shard.name;
    const stale = shard.isStale || (!end && worker !== undefined && isHostStale(shards, worker.hostId));
    const message = getAlertMessage(shards, shard, row);
    if (message) board.alerts.push({ id, type, address, host, stale, task, message });
    if (end) {
      const outcome = end.outcome === 'died' ? 'failed' : end.outcome;
      const [finished_at, result_path] = [new Date(end.at).toISOString(), end.result ?? null];
      if (!message) board.completed.push({ id, type, address, host, stale, task, finished_at, result_path, outcome });
      return;
    }
    const paneRow = worker && findActorPaneRow(shards, worker);
    const agent = row.agent ?? paneRow?.agent ?? null;
    const reason = getBlockReason(shards, row);
    if (row.type === 'task' && reason === undefined && !worker && row.fan === undefined) {
      ready.push({ task: row, entry: { id, type, address, host, stale, task, priority: row.priority, agent } });
      return;
    }
    const [pane, pid] = [worker?.pane?.name ?? null, paneRow?.pid ?? null];
    const locks = (worker && locksByActor.get(getActorKey(worker))) ?? [];
    const commonFields = { id, type, address, host, stale, task, pane, agent, pid, locks };
    if (reason === undefined) {
      const heartbeat_interval = heartbeat?.intervalMs ? heartbeat.intervalMs / 1000 : null;
      board.active_tasks.push(
        Object.assign(commonFields, { last_heartbeat: toIsoTime(heartbeat?.last), heartbeat_interval }),
      );
    } else {
      const depends_on = listUnmetDependencies(shards, row.after).map((each) => describeDependency(shards, each));
      board.blocked.push(Object.assign(commonFields, { reason, eta: toIsoTime(row.block?.eta), depends_on }));
    }
  };
  const taskPanes = collectTaskPanes(shards);
  // Sorted, so that the arrival order of rows never appears as a change.
  for (const shard of shards.all) {
    for (const task of [...shard.task.values()].sort((a, b) => a.order - b.order)) addEntry(shard, task);
    for (const pane of [...shard.pane.values()].sort((a, b) => (a.id < b.id ? -1 : 1)))
      if (!taskPanes.has(pane)) addEntry(shard, pane);
  }
  board.next_steps = ready.sort((a, b) => compareTaskPriority(a.task, b.task)).map(({ entry }) => entry);
  board.completed.sort(compareNewestFirst).splice(MAX_FINISHED_TASKS);
  return board;
}

function getTaskState({ end, block, claimedBy, fan }: Task, reason: string | undefined): TaskState {
  if (end) return end.outcome === 'done' ? 'done' : 'failed';
  if (block) return 'blocked';
  if (claimedBy || fan !== undefined) return 'claimed';
  return reason === undefined ? 'ready' : 'waiting';
}

/** Lists open tasks in claim order, then finished tasks. */
export function listTaskEntries(shards: BoardShards, hosts: readonly BoardShard[]): TaskEntry[] {
  return hosts.flatMap((shard) =>
    [...shard.task.values()]
      .sort((a, b) => Number(a.end !== undefined) - Number(b.end !== undefined) || compareTaskPriority(a, b))
      .map((task) => {
        const reason = task.end ? task.end.reason : (task.silence ?? getBlockReason(shards, task));
        return {
          id: task.id,
          address: formatBoardAddress(shards, shard.hostId, task.id),
          host: shard.name,
          stale: shard.isStale,
          task: task.title,
          state: getTaskState(task, reason),
          priority: task.priority,
          agent: task.agent ?? null,
          added_by: describeActor(shards, task.addedBy),
          claimed_by: task.claimedBy ? describeActor(shards, task.claimedBy) : null,
          depends_on: task.after.map((each) => describeDependency(shards, each)),
          reason: reason ?? null,
          result_path: task.end?.result ?? null,
        };
      }),
  );
}
