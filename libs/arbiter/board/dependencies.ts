import { formatAddress } from '#protocol/address';
import type { Dependency, PaneRow, Task } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import { formatTruncatedList } from '#protocol/text';
import { formatBoardAddress, type BoardShard, findShard, type BoardShards, isHostStale } from './shards.ts';

export const describeDependency = (shards: BoardShards, { hostId, name }: Dependency): string =>
  formatBoardAddress(shards, hostId, name);

export const getDependencyKey = ({ hostId, type, name }: Dependency): string => `${hostId} ${type} ${name}`;
const findDependencyRow = (shards: BoardShards, { hostId, type, name }: Dependency): Task | PaneRow | undefined =>
  findShard(shards, hostId)?.[type].get(name);

/** A task takes precedence over a pane of the same name. A fan's name selects all its attempts. */
function findInShard({ hostId, task, pane }: BoardShard, name: string): Dependency[] {
  if (task.has(name)) return [{ hostId, type: 'task', name }];
  const panes = [...pane.values()].filter(({ id, fan }) => id === name || fan === name);
  return panes.map(({ id }) => ({ hostId, type: 'pane', name: id }));
}

/**
 * Resolves `name` in `candidates`; the result is empty if there is no match. If several hosts match, selects
 * `preferred`.
 */
export function findDependencies(candidates: readonly BoardShard[], name: string, preferred: string): Dependency[] {
  const matching = candidates.filter((shard) => findInShard(shard, name).length > 0);
  const isAttempts = ({ task, pane }: BoardShard): boolean => !task.has(name) && !pane.has(name);
  const selected = matching.every(isAttempts) ? matching : matching.filter(({ hostId }) => hostId === preferred);
  if (selected.length > 0 || matching.length <= 1) {
    return (selected.length > 0 ? selected : matching).flatMap((shard) => findInShard(shard, name));
  }
  const addresses = matching.map((shard) => formatAddress(shard.name, name));
  throw new FleetError('ambiguous', `"${name}" is on more than one host`, `Write ${addresses.join(' or ')}.`);
}

export function createCycleError(cycle: string[]): FleetError {
  const message = `that would be a cycle: ${cycle.join(' after ')}`;
  return new FleetError('usage', message, 'No member of a cycle can start. Remove one --after.');
}

/** A new name can already have dependents: those of an earlier task or pane with the same name. */
export function assertNoCycle(shards: BoardShards, dependent: Dependency, after: readonly Dependency[]): void {
  const predecessors = new Map(after.map((first) => [getDependencyKey(first), [first, dependent] as const]));
  for (const [key, [step]] of predecessors) {
    if (key === getDependencyKey(dependent)) break;
    for (const next of findDependencyRow(shards, step)?.after ?? []) {
      if (!next.isMet && !predecessors.has(getDependencyKey(next)))
        predecessors.set(getDependencyKey(next), [next, step]);
    }
  }
  const cycle = [dependent];
  const findPredecessor = (step: Dependency): Dependency | undefined => predecessors.get(getDependencyKey(step))?.[1];
  for (let step = findPredecessor(dependent); step; step = findPredecessor(step)) {
    cycle.unshift(step);
    if (step === dependent) throw createCycleError(cycle.map((each) => describeDependency(shards, each)));
  }
}

/** Returns `after` itself if no further dependency is met. */
export function markMetDependencies(shards: BoardShards, after: Dependency[]): Dependency[] {
  if (after.length === 0) return after;
  const isNewlyMet = (each: Dependency): boolean =>
    !each.isMet && findDependencyRow(shards, each)?.end?.outcome === 'done';
  const markMet = (each: Dependency): Dependency => {
    const fan = each.type === 'task' ? findDependencyRow(shards, each)?.fan : undefined;
    return { ...each, isMet: true, ...(fan !== undefined && { fan }) };
  };
  return after.some(isNewlyMet) ? after.map((each) => (isNewlyMet(each) ? markMet(each) : each)) : after;
}

/** Returns the agent tasks that `task` waits for, directly or through tasks without an agent, each with its `fan`. */
export function listAgentDependencies(shards: BoardShards, task: Task): Dependency[] {
  const dependencies = new Map<string, Dependency>();
  const visitedRows = new Set<Task | PaneRow>([task]);
  for (const { after } of visitedRows) {
    for (const dependency of markMetDependencies(shards, after).filter(({ type }) => type === 'task')) {
      const row = findDependencyRow(shards, dependency);
      const fan = dependency.fan ?? row?.fan;
      if (fan !== undefined) dependencies.set(`${dependency.hostId} ${fan}`, { ...dependency, fan });
      else if (row) visitedRows.add(row);
    }
  }
  return [...dependencies.values()];
}

export const listUnmetDependencies = (shards: BoardShards, after: Dependency[]): Dependency[] =>
  after.length === 0 ? after : markMetDependencies(shards, after).filter(({ isMet }) => !isMet);

/** Returns why a dependency can no longer complete. Stale shards are skipped, since the task may have been retried. */
export function findDependencyFailure(shards: BoardShards, after: Dependency[]): string | undefined {
  for (const dependency of listUnmetDependencies(shards, after)) {
    const shard = findShard(shards, dependency.hostId);
    if (!shard) return `the host of ${dependency.name} has left the board`;
    if (shard.isStale) continue;
    const row = findDependencyRow(shards, dependency);
    const name = describeDependency(shards, dependency);
    if (!row) return `${name} was removed`;
    if (row.end?.outcome === 'killed') return `${name} was killed`;
    // The rest of the failure summary appears in the dependency's own alert.
    const reason = row.end?.outcome === 'died' ? row.end.reason?.split('; ')[0] : row.end?.reason;
    if (row.end) return `${name} failed${reason ? `: ${reason}` : ''}`;
  }
  return undefined;
}

/** Returns undefined once all dependencies are done. */
export function getDependencyWaitReason(shards: BoardShards, after: Dependency[]): string | undefined {
  if (after.length === 0) return undefined;
  const names = listUnmetDependencies(shards, after).map(
    (each) => `${describeDependency(shards, each)}${isHostStale(shards, each.hostId) ? ' (stale)' : ''}`,
  );
  if (names.length === 0) return undefined;
  return findDependencyFailure(shards, after) ?? `waiting for ${formatTruncatedList(names)}`;
}

/** The addresses of the tasks and panes that still wait for one of `awaited`. */
export function listDependents(shards: BoardShards, awaited: readonly Dependency[]): string[] {
  const keys = new Set(awaited.map(getDependencyKey));
  return shards.all.flatMap(({ hostId, task, pane }) =>
    [...task.values(), ...pane.values()]
      .filter(({ end, after }) => !end && after.some((each) => !each.isMet && keys.has(getDependencyKey(each))))
      .map(({ id }) => formatBoardAddress(shards, hostId, id)),
  );
}
