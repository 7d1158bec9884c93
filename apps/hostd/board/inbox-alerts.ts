import { isDeepStrictEqual } from 'node:util';
import { findDependencyFailure } from '#arbiter/board/dependencies';
import { formatBoardAddress, describeActor } from '#arbiter/board/shards';
import { describeLostClaim } from '#arbiter/board/tasks';
import { findUnfinishedWork } from '#arbiter/board/unfinished-work';
import type { Actor, Task } from '#protocol/board-rows';
import { formatTruncatedList } from '#protocol/text';
import type { Pane } from '../panes/pane.ts';
import type { Panes } from '../panes/panes.ts';
import type { HostAlerts, NewAlert } from '../storage/host-alerts.ts';
import type { BoardState } from './board-state.ts';
import { describePaneExit, hasFailed, type PaneEntries } from './pane-entries.ts';

const KEY_PREFIX = 'board ';
const LAST_LINES = 5;
const MAX_OUTPUT_LENGTH = 500;

interface AlertDependencies {
  state: BoardState;
  entries: PaneEntries;
  panes: Panes;
  alerts: HostAlerts;
}

const hasLostWorker = ({ end, silence }: Task): boolean => end?.outcome === 'died' || silence !== undefined;

function findActorPane(panes: Panes, { shards }: BoardState, by: Actor | undefined): Pane | undefined {
  const pane = by?.hostId === shards.own.hostId ? panes.get(by.pane?.id ?? '') : undefined;
  return pane?.run?.pid === by?.pane?.run ? pane : undefined;
}

interface AbandonedTask {
  address: string;
  task: Task;
}

function getGhostMessage(entries: PaneEntries, pane: Pane, tasks: AbandonedTask[]): string | undefined {
  const { exit, silence, end } = entries.getMetadata(pane);
  const names = formatTruncatedList(tasks.map(({ address }) => address));
  if (pane.isAlive) return tasks[0] ? `task ${names} ${tasks[0].task.silence}` : silence;
  if (tasks.length > 0) return exit && `left task ${names} unfinished; ${exit}`;
  return hasFailed(pane) && end?.outcome !== 'done' && !exit?.startsWith('did not start') ? exit : undefined;
}

/** Omits the box-drawing characters of an agent's TUI. */
function formatLastOutput({ driver }: Pane): string {
  const lines = driver.getLastLines(4 * LAST_LINES).filter((line) => /[\p{L}\p{N}]/u.test(line));
  const output = lines.slice(-LAST_LINES).map((line) => line.replace(/[\s\u2500-\u259f]+/g, ' ').trim());
  return output.join(' | ').slice(-MAX_OUTPUT_LENGTH);
}

/**
 * Returns the clauses of `message` that the pane's error lacks. A disconnected pane's error already has its exit and
 * changed files.
 */
function findNewClauses(pane: Pane, message: string): string[] {
  const { result, ending } = pane.status;
  const isReported = (clause: string): boolean =>
    result?.message?.includes(clause) === true ||
    (ending?.how === 'disconnected' && (clause === describePaneExit(pane) || clause.startsWith('changed files: ')));
  return message.split('; ').filter((clause) => !isReported(clause));
}

/** One failure produces one inbox item: an existing error item is extended, and stays seen if it was seen. */
function reportGhost(pane: Pane, message: string | undefined, hasTasks: boolean): void {
  const withOutput = (clauses: string[]): string[] => {
    const output = formatLastOutput(pane);
    return output ? [...clauses, `last output: ${output}`] : clauses;
  };
  const { result, ending } = pane.status;
  const hasError = ending !== undefined && result?.state === 'error';
  if (hasError) {
    const added = message === undefined ? [] : findNewClauses(pane, message);
    // After a reboot, a pane's last output is unrelated to its exit.
    const showsOutput = message !== undefined && (ending.how !== 'disconnected' || added.length > 0);
    pane.apply({ type: 'failure_summary', clauses: showsOutput ? withOutput(added) : [] });
  }
  const isAlert = message !== undefined && !hasError && (pane.isAlive || hasTasks);
  pane.apply({ type: 'alert', kind: 'ghost', message: isAlert ? withOutput([message]).join('; ') : undefined });
}

/** A pane's output appears only in its own inbox item on its own host, never on the board. */
function reconcilePaneAlerts({ state, entries, panes }: AlertDependencies): void {
  const { shards } = state;
  const abandonedTasks = new Map<Pane, AbandonedTask[]>();
  for (const shard of shards.all) {
    for (const task of shard.task.values()) {
      const pane = hasLostWorker(task) && findActorPane(panes, state, task.claimedBy);
      if (!pane) continue;
      const address = formatBoardAddress(shards, shard.hostId, task.id);
      abandonedTasks.set(pane, [...(abandonedTasks.get(pane) ?? []), { address, task }]);
    }
  }
  for (const pane of panes.all()) {
    const message = getGhostMessage(entries, pane, abandonedTasks.get(pane) ?? []);
    if (message === entries.getMetadata(pane).told) continue;
    entries.updateMetadata(pane, { told: message });
    reportGhost(pane, message, abandonedTasks.has(pane));
  }
}

/** Stores each pane's unfinished work during its turn, so that the turn's inbox item includes it immediately. */
function reconcileUnfinishedWork({ state, panes }: AlertDependencies): void {
  const workByPaneId = findUnfinishedWork(state.shards);
  for (const pane of panes.all()) {
    const work = workByPaneId.get(pane.spec.id);
    if (!isDeepStrictEqual(work, pane.status.unfinishedWork)) pane.apply({ type: 'unfinished_work', work });
  }
}

function getTaskAlert(state: BoardState, task: Task): Omit<NewAlert, 'key'> | undefined {
  const { id, end, silence, claimedBy } = task;
  if (end?.outcome === 'failed') {
    const by = claimedBy ? ` in ${describeActor(state.shards, claimedBy)}` : '';
    return { state: 'error', kind: 'task', message: `task ${id} failed${by}${end.reason ? `: ${end.reason}` : ''}` };
  }
  if (!end && task.block?.cause === 'conflict') {
    const message = `task ${id} cannot start: ${task.block.reason}; after a fix, run \`fleet task retry ${id}\``;
    return { kind: 'task', message };
  }
  const lostClaim = describeLostClaim(state.shards, task);
  if (lostClaim) return { kind: 'ghost', message: `task ${id}: ${lostClaim}` };
  if (!hasLostWorker(task) || !claimedBy) return undefined;
  const row = state.connectedShards
    .find(({ hostId }) => hostId === claimedBy.hostId)
    ?.pane.get(claimedBy.pane?.name ?? '');
  const isInLocalInbox = claimedBy.hostId === state.shards.own.hostId || state.replicas.findLink(claimedBy.hostId);
  if (isInLocalInbox && row && row.run === claimedBy.pane?.run) return undefined;
  const cause = end ? end.reason : `${describeActor(state.shards, claimedBy)} ${silence}`;
  return { kind: 'ghost', message: `task ${id}: ${cause}` };
}

/** Raises an inbox alert for each current problem on the board, and withdraws those that are resolved. */
export function reconcileAlerts(dependencies: AlertDependencies): void {
  const { state, alerts } = dependencies;
  const { shards } = state;
  reconcilePaneAlerts(dependencies);
  reconcileUnfinishedWork(dependencies);
  const expectedAlerts = new Map<string, Omit<NewAlert, 'key'>>();
  const taskIdsByFailure = new Map<string, string[]>();
  for (const task of shards.own.task.values()) {
    const alert = getTaskAlert(state, task);
    if (alert) expectedAlerts.set(`${KEY_PREFIX}task ${task.id}`, alert);
    const failure = task.end || task.claimedBy ? undefined : findDependencyFailure(shards, task.after);
    if (failure && !taskIdsByFailure.has(failure)) taskIdsByFailure.set(failure, []);
    if (failure) taskIdsByFailure.get(failure)?.push(task.id);
  }
  for (const [failure, ids] of taskIdsByFailure) {
    const message = `task ${formatTruncatedList(ids)} will not start: ${failure}`;
    expectedAlerts.set(`${KEY_PREFIX}after ${failure}`, { kind: 'task', message });
  }
  for (const key of alerts.listKeys()) if (key.startsWith(KEY_PREFIX) && !expectedAlerts.has(key)) alerts.withdraw(key);
  for (const [key, alert] of expectedAlerts) alerts.raise({ key, ...alert });
}
