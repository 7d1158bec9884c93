import { MAX_LOCKED_RESOURCES, MAX_RESOURCES_PER_HOST, MAX_RESOURCES_PER_PANE } from '#protocol/board-limits';
import type { Lock, Resource, LockRequest } from '#protocol/board-rows';
import { formatTruncatedList } from '#protocol/text';
import { formatResource, isOverlapping } from './resources.ts';
import { describeActor, getActorHostName, getActorKey, type BoardShard, type BoardShards } from './shards.ts';

export const getLockId = (hostId: string, lockRequest: Pick<LockRequest, 'id'>): string =>
  `${hostId} ${lockRequest.id}`;

const isConflicting = (a: Lock, b: Lock): boolean =>
  a.resources.some((one) => b.resources.some((other) => isOverlapping(one, other)));
const isNestedIn = (inner: Lock, outer: Lock): boolean =>
  inner.by.hostId === outer.by.hostId && inner.within.includes(outer.hold);

export function describeHolder(shards: BoardShards, { by, program }: Lock): string {
  if (by.pane || program === undefined) return describeActor(shards, by);
  return `${program} on ${getActorHostName(shards, by)}`;
}

/**
 * Returns the conflicting holders, then the conflicting earlier waiters. A nested request bypasses waiters that are
 * blocked by its enclosing lock, since they could never be granted first.
 */
export function findBlockingLocks(lock: Lock, table: readonly Lock[]): Lock[] {
  const held = table.filter(({ state }) => state === 'held');
  const enclosing = held.filter((other) => isNestedIn(lock, other));
  const isAhead = (other: Lock): boolean =>
    other.state === 'waiting' && other.order < lock.order && !enclosing.some((outer) => isConflicting(other, outer));
  return [...held, ...table.filter(isAhead)].filter((other) => isConflicting(lock, other));
}

export function describeBlockingLock(shards: BoardShards, lock: Lock, other: Lock): string {
  const shared = other.resources.filter((theirs) => lock.resources.some((ours) => isOverlapping(ours, theirs)));
  const verb = other.state === 'held' ? 'held' : 'awaited';
  return `${formatTruncatedList(shared.map(formatResource))} is ${verb} by ${describeHolder(shards, other)}`;
}

/** Returns the first lock that blocks `start` and transitively waits for it, across all hosts. */
function findDeadlock(start: Lock, tables: readonly (readonly Lock[])[]): Lock | undefined {
  const waiters = tables.flatMap((table) => table.filter(({ state }) => state === 'waiting'));
  const tablesByLock = new Map(tables.flatMap((table) => table.map((lock) => [lock, table] as const)));
  // Each host follows only waits older than its own, so only the newest wait in a cycle is rejected.
  const isOlder = (lock: Lock): boolean =>
    (lock.since - start.since || lock.order - start.order || (lock.id <= start.id ? -1 : 1)) < 0;
  const visited = new Set<Lock>();
  const listAwaitedLocks = (lock: Lock): Lock[] =>
    lock.state === 'held'
      ? waiters.filter((waiter) => isNestedIn(waiter, lock) && isOlder(waiter))
      : findBlockingLocks(lock, tablesByLock.get(lock) ?? []);
  const reachesStart = (lock: Lock): boolean => {
    if (lock === start) return true;
    if (visited.has(lock)) return false;
    visited.add(lock);
    return listAwaitedLocks(lock).some(reachesStart);
  };
  return listAwaitedLocks(start).find(reachesStart);
}

function findExceededLimit(lock: Lock, table: readonly Lock[]): string | undefined {
  const countResources = (isCounted: (other: Lock) => boolean): number =>
    [lock, ...table].reduce((sum, other) => sum + (isCounted(other) ? other.resources.length : 0), 0);
  const limits: [string, number, (other: Lock) => boolean][] = [
    ['pane', MAX_RESOURCES_PER_PANE, ({ by }) => by.pane !== undefined && getActorKey(by) === getActorKey(lock.by)],
    ['host', MAX_RESOURCES_PER_HOST, ({ by }) => by.hostId === lock.by.hostId],
    ['fleet', MAX_LOCKED_RESOURCES, () => true],
  ];
  const [scope, limit] = limits.find(([, max, isCounted]) => countResources(isCounted) > max) ?? [];
  return scope && `one ${scope} may hold or await ${limit} locks here`;
}

export function rejectLock(lock: Lock, cause: NonNullable<Lock['refusal']>['cause'], message: string): Lock {
  return { ...lock, state: 'refused', resources: [], refusal: { cause, message } };
}

export interface LockInputs {
  shards: BoardShards;
  /** The shards of this host and of its connected peers. Only a host's own report releases its locks. */
  connectedShards: readonly BoardShard[];
  resolveResources: (lockRequest: LockRequest) => Resource[];
  now: number;
}

/** Computes this host's next lock table, in request order. Unchanged rows keep their identity. */
export function reconcileLocks({ shards, connectedShards, resolveResources, now }: LockInputs): Lock[] {
  const { own } = shards;
  const isConnected = ({ by }: Lock): boolean => connectedShards.some(({ hostId }) => hostId === by.hostId);
  const lockRequests = new Map(
    connectedShards.flatMap(({ hostId, wish }) =>
      [...wish.values()]
        .filter(({ on, by }) => on === own.hostId && by.hostId === hostId)
        .map((each) => [getLockId(hostId, each), each] as const),
    ),
  );
  const table = [...own.lock.values()].filter((lock) => !isConnected(lock) || lockRequests.has(lock.id));
  table.sort((a, b) => a.order - b.order);

  for (const [id, lockRequest] of lockRequests) {
    if (own.lock.has(id)) continue;
    const { by, hold, within, program } = lockRequest;
    const position = { order: (table.at(-1)?.order ?? 0) + 1, since: now, resources: resolveResources(lockRequest) };
    const lock: Lock = { type: 'lock', id, by, hold, within, program, state: 'waiting', ...position };
    const excess = findExceededLimit(lock, table);
    table.push(excess ? rejectLock(lock, 'limit', excess) : lock);
  }

  // A disconnected waiter keeps its queue position, but is not granted the lock and blocks no one.
  const listActiveLocks = (): Lock[] => table.filter((lock) => lock.state === 'held' || isConnected(lock));
  const remoteTables = shards.all
    .filter((shard) => shard !== own && !shard.isStale)
    .map(({ lock }) => [...lock.values()]);
  const computeNextState = (lock: Lock): Lock => {
    if (lock.state !== 'waiting' || !isConnected(lock)) return lock;
    const [blocker] = findBlockingLocks(lock, listActiveLocks());
    if (!blocker) return { ...lock, state: 'held', since: now };
    if (!lockRequests.get(lock.id)?.waits)
      return rejectLock(lock, 'taken', describeBlockingLock(shards, lock, blocker));
    const deadlockedLock = lock.within.length > 0 && findDeadlock(lock, [listActiveLocks(), ...remoteTables]);
    if (!deadlockedLock) return lock;
    const blockedBy = describeBlockingLock(shards, lock, deadlockedLock);
    return rejectLock(lock, 'deadlock', `${blockedBy}, which cannot end while this waits`);
  };
  for (const [index, lock] of table.entries()) table[index] = computeNextState(lock);
  return table;
}
