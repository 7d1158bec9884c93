import { formatAddress } from '#protocol/address';
import type { LockEntry } from '#protocol/board-document';
import type { Lock } from '#protocol/board-rows';
import { describeHolder } from './locks.ts';
import { formatResource, isOverlapping } from './resources.ts';
import { getActorKey, type BoardShards, isHostStale } from './shards.ts';

export const isHolderStale = (shards: BoardShards, { by }: Lock): boolean => isHostStale(shards, by.hostId);

/** Each resource that is held, with the lock that holds it. */
export function listHeldResources(shards: BoardShards): { lock: Lock; address: string; entry: LockEntry }[] {
  return shards.all.flatMap((shard) => {
    const table = [...shard.lock.values()].sort((a, b) => a.order - b.order);
    const waiters = table.filter(({ state }) => state === 'waiting');
    return table
      .filter(({ state }) => state === 'held')
      .flatMap((lock) =>
        lock.resources.map((resource) => ({
          lock,
          // The address as written on the holder's host.
          address: formatAddress(lock.by.hostId === shard.hostId ? undefined : shard.name, formatResource(resource)),
          entry: {
            resource: formatResource(resource),
            host: shard.name,
            holder: describeHolder(shards, lock),
            since: new Date(lock.since).toISOString(),
            stale: shard.isStale || isHolderStale(shards, lock),
            waiting: waiters
              .filter(({ resources }) => resources.some((requested) => isOverlapping(requested, resource)))
              .map((waiter) => describeHolder(shards, waiter)),
          },
        })),
      );
  });
}

/** Keyed by `getActorKey` of the holder. Commands outside panes have no identity and are omitted. */
export function groupLocksByPane(held: ReturnType<typeof listHeldResources>): Map<string, string[]> {
  const byPane = new Map<string, string[]>();
  for (const { lock, address } of held) {
    if (lock.by.pane) byPane.set(getActorKey(lock.by), [...(byPane.get(getActorKey(lock.by)) ?? []), address]);
  }
  return byPane;
}
