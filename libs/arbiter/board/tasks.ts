import { MAX_CLAIMS_PER_PANE, MAX_FINISHED_TASKS } from '#protocol/board-limits';
import type { Actor, Task } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import type { TaskChange } from '#protocol/methods/board';
import { formatTruncatedList } from '#protocol/text';
import { markMetDependencies, getDependencyWaitReason } from './dependencies.ts';
import { applyProgressChange } from './progress.ts';
import {
  describeActor,
  getActorExit,
  findActorPaneRow,
  getActorKey,
  type BoardShard,
  findShard,
  type BoardShards,
} from './shards.ts';

/** The caller and parameters of one request to this host's queue. */
export interface TaskRequestContext {
  by: Actor;
  /** True for the owner of this host, who may change any task. */
  isOwner: boolean;
  key: string;
  id?: string;
  /** The pid of the process that ran the command. */
  worker?: number;
  now: number;
}

const LIST_HINT = '`fleet task ls` lists the tasks.';

export const compareTaskPriority = (a: Task, b: Task): number => a.priority - b.priority || a.order - b.order;
const isSameActor = (actor: Actor | undefined, by: Actor): boolean =>
  actor !== undefined && getActorKey(actor) === getActorKey(by);

/** Returns why `task` cannot be claimed or started now. */
export function findTaskBlocker(shards: BoardShards, task: Task): string | undefined {
  if (task.end) return task.end.outcome === 'done' ? 'it is done' : 'it has failed';
  if (task.claimedBy) return `${describeActor(shards, task.claimedBy)} has claimed it`;
  if (task.fan !== undefined) return 'its agent is starting';
  return task.block?.reason ?? getDependencyWaitReason(shards, task.after);
}

function requireTask({ own }: BoardShards, id: string): Task {
  const task = own.task.get(id);
  if (task) return task;
  throw new FleetError('not_found', `there is no task "${id}"`, LIST_HINT);
}

function selectReadyTask(shards: BoardShards): Task {
  let best: Task | undefined;
  for (const task of shards.own.task.values()) {
    const isCandidate = !task.end && !task.claimedBy && !task.agent && (!best || compareTaskPriority(task, best) < 0);
    if (isCandidate && findTaskBlocker(shards, task) === undefined) best = task;
  }
  if (best) return best;
  throw new FleetError('not_found', 'no task is ready', LIST_HINT);
}

export function listClaimedTasks(queue: BoardShard, by: Actor): Task[] {
  return [...queue.task.values()].filter(({ end, claimedBy }) => !end && claimedBy && isSameActor(claimedBy, by));
}

/** Returns the claimed task. A retried request returns the same task again. */
export function claimTask(
  shards: BoardShards,
  { by, key, id, worker, now }: TaskRequestContext,
  heartbeatMs?: number,
): Task {
  const alreadyApplied = [...shards.own.task.values()].find(
    (task) => task.keys.claimed === key && isSameActor(task.claimedBy, by),
  );
  if (alreadyApplied) return alreadyApplied;
  const task = id === undefined ? selectReadyTask(shards) : requireTask(shards, id);
  const blocker = findTaskBlocker(shards, task) ?? (task.agent && `it starts ${task.agent} by itself`);
  if (blocker) throw new FleetError('conflict', `${task.id} cannot be claimed: ${blocker}`, LIST_HINT);
  if (by.pane && listClaimedTasks(shards.own, by).length >= MAX_CLAIMS_PER_PANE) {
    const message = `one pane may hold ${MAX_CLAIMS_PER_PANE} tasks at once`;
    throw new FleetError('limit', message, 'Finish some with `fleet task done ID`.');
  }
  const heartbeat = { intervalMs: heartbeatMs ?? task.heartbeat?.intervalMs, last: now };
  return { ...task, claimedBy: by, worker, heartbeat, keys: { ...task.keys, claimed: key } };
}

/** The author may change a task before it is claimed and after it has ended. */
function assertMayChange(
  shards: BoardShards,
  task: Task,
  { by, isOwner }: TaskRequestContext,
  { type }: TaskChange,
): void {
  const isAuthor = isSameActor(task.addedBy, by) && (!task.claimedBy || task.end !== undefined);
  // A claimant may not remove the task. Only the owner may retry it if that starts an agent.
  const isClaimant = isSameActor(task.claimedBy, by) && type !== 'rm';
  const startsAgent = type === 'retry' && task.agent;
  if (isOwner || ((isClaimant || isAuthor) && !startsAgent)) return;
  const responsibleActor = describeActor(shards, task.claimedBy && type !== 'rm' ? task.claimedBy : task.addedBy);
  const hint = 'A pane changes only the tasks that it has claimed or added. The owner may change any.';
  throw new FleetError('denied', `${task.id} is for ${responsibleActor} to change`, hint);
}

function changeTask(shards: BoardShards, task: Task, context: TaskRequestContext, change: TaskChange): Task {
  assertMayChange(shards, task, context, change);
  const keys = { ...task.keys, changed: context.key };
  if (change.type === 'rm') return task;
  if (change.type === 'retry') {
    const { block: _block, silence: _silence, end: _end, claimedBy: _claimedBy, fan: _fan, ...queued } = task;
    return { ...queued, reportedEnd: undefined, keys };
  }
  // The owner may mark a failed task as done.
  const isOverruled = context.isOwner && change.type === 'done' && task.end?.outcome !== 'done';
  if (task.end && !isOverruled) {
    const hint = `\`fleet task retry ${task.id}\` queues it again.`;
    throw new FleetError('conflict', `${task.id} cannot be changed: ${findTaskBlocker(shards, task)}`, hint);
  }
  const changed = { ...applyProgressChange(task, change, context.now), keys };
  // An agent reports during its turn, and the check runs after it.
  const awaitsCheck = task.isChecked && change.type === 'done' && task.claimedBy && !context.isOwner;
  return awaitsCheck ? { ...changed, end: undefined, reportedEnd: changed.end } : changed;
}

/**
 * Workers that share a pane, or run outside any, each select their own claim. A pane's heartbeat applies to all its
 * claims.
 */
function selectCallerTasks({ own }: BoardShards, { by, worker }: TaskRequestContext, { type }: TaskChange): Task[] {
  const claims = listClaimedTasks(own, by);
  const workerClaims = claims.filter((task) => task.worker === worker);
  return workerClaims.length === 0 || (by.pane && type === 'beat') ? claims : workerClaims;
}

/**
 * Returns the affected tasks with `change` applied. The result is empty if no task is named and the caller has no
 * claim.
 */
export function applyTaskChange(shards: BoardShards, context: TaskRequestContext, change: TaskChange): Task[] {
  const { key, id } = context;
  const alreadyApplied = [...shards.own.task.values()].filter(({ keys }) => keys.changed === key);
  if (alreadyApplied.length > 0 && change.type !== 'rm') return alreadyApplied;
  const tasks = id === undefined ? selectCallerTasks(shards, context, change) : [requireTask(shards, id)];
  if (tasks.length > 1 && change.type !== 'beat') {
    const message = `you have claimed more than one task: ${formatTruncatedList(tasks.map((task) => task.id))}`;
    throw new FleetError('ambiguous', message, 'Specify the task id.');
  }
  return tasks.map((task) => changeTask(shards, task, context, change));
}

/** Returns undefined if `task` ends by the same rules as a task without a check. */
function reconcileCheckedTask(shards: BoardShards, task: Task, claimedBy: Actor, now: number): Task | undefined {
  const { pane, hostId } = claimedBy;
  const row = pane && findShard(shards, hostId)?.pane.get(pane.name);
  if (!pane || row?.paneId !== pane.id) return undefined;
  // A retry has started the agent's program again.
  if (row.run !== pane.run) return { ...task, claimedBy: { ...claimedBy, pane: { ...pane, run: row.run } } };
  const reportedEnd = task.reportedEnd ?? (row.end?.outcome === 'done' ? row.end : undefined);
  if (!reportedEnd) return undefined;
  if (row.finalVerdict === undefined) return row.exit === undefined ? task : undefined;
  const reason = `its verdict is ${row.finalVerdict}; see \`fleet why ${pane.name}\``;
  const hasFailed = row.finalVerdict === 'failing' || row.finalVerdict === 'suspect';
  const end = hasFailed ? { outcome: 'failed' as const, at: now, reason } : { ...reportedEnd, at: now };
  return { ...task, block: undefined, silence: undefined, reportedEnd: undefined, end };
}

/** Updates `task` from the state of its dependencies and its claimant. Returns the same object if nothing changed. */
export function reconcileTask(shards: BoardShards, task: Task, now: number): Task {
  if (task.end) return task;
  const { claimedBy, agent } = task;
  if (!claimedBy) {
    const after = markMetDependencies(shards, task.after);
    return after === task.after ? task : { ...task, after };
  }
  const checked = task.isChecked && reconcileCheckedTask(shards, task, claimedBy, now);
  if (checked) return checked === task ? task : reconcileTask(shards, checked, now);
  // A pane started for this task determines its outcome, by report or exit code. Any other claimant that exits has
  // abandoned it.
  const paneEnd = agent === undefined ? undefined : findActorPaneRow(shards, claimedBy)?.end;
  const exit = getActorExit(shards, claimedBy);
  const hasResult = paneEnd?.outcome === 'done' || paneEnd?.outcome === 'failed';
  if (exit === undefined && !hasResult) return task;
  const end = hasResult
    ? paneEnd
    : { outcome: 'died' as const, at: now, reason: `${describeActor(shards, claimedBy)} ${exit}` };
  return { ...task, block: undefined, silence: undefined, end };
}

/**
 * The claimant's host was removed. The pane may still be running, so the task stays claimed, but its result will never
 * arrive.
 */
export function describeLostClaim(shards: BoardShards, { id, end, claimedBy }: Task): string | undefined {
  if (end || !claimedBy?.pane || findShard(shards, claimedBy.hostId)) return undefined;
  const claimant = describeActor(shards, claimedBy);
  return `claimed by ${claimant}, whose host has left the board; \`fleet task retry ${id}\` queues it again`;
}

/** Returns the oldest finished tasks over the limit, which applies separately to successes and failures. */
export function findPrunableTasks({ own }: BoardShards): Task[] {
  const finished = [...own.task.values()].filter(({ end }) => end);
  if (finished.length <= MAX_FINISHED_TASKS) return [];
  finished.sort((a, b) => (b.end?.at ?? 0) - (a.end?.at ?? 0) || b.order - a.order);
  const isDone = ({ end }: Task): boolean => end?.outcome === 'done';
  return [finished.filter(isDone), finished.filter((task) => !isDone(task))].flatMap((kind) =>
    kind.slice(MAX_FINISHED_TASKS),
  );
}
