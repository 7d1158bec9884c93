import { isHolderStale } from '#arbiter/board/lock-entries';
import { describeHolder, rejectLock } from '#arbiter/board/locks';
import { formatResource, isOverlapping, splitResource } from '#arbiter/board/resources';
import type { Lock } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import { formatTruncatedList } from '#protocol/text';
import type { Board } from '../../board/board.ts';
import { resolveResource } from '../../board/resolve-resource.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';

export const lockBreakMethod = defineMethod({
  name: 'lock.break',
  permission: 'owner',
  locate(params, context) {
    const isHost = (name: string): boolean => context.registry.listHosts().some((host) => host.name === name);
    const { host = params.host, name: resource } = splitResource(params.resource, isHost);
    return routeToHost({ ...params, host, resource }, context);
  },
  async handle({ params }, { board }: { board: Board }) {
    const { shards, store } = board.state;
    const requested = resolveResource(params.resource, params.origin?.cwd);
    const held = [...shards.own.lock.values()].filter(({ state }) => state === 'held');
    // A label from `lock ls` selects exactly one lock. Without an exact match, a path selects every overlapping lock.
    const exact = held.filter(({ resources }) =>
      resources.some((each) => formatResource(each) === formatResource(requested)),
    );
    const locks =
      exact.length > 0
        ? exact
        : held.filter(({ resources }) => resources.some((each) => isOverlapping(each, requested)));
    if (locks.length === 0) {
      throw new FleetError(
        'not_found',
        `nobody holds ${formatResource(requested)} on ${shards.own.name}`,
        '`fleet lock ls` lists the locks.',
      );
    }
    const broken = locks.flatMap((lock) =>
      lock.resources.map((each) => ({
        resource: formatResource(each),
        holder: describeHolder(shards, lock),
        stale: isHolderStale(shards, lock),
      })),
    );
    const formatReason = ({ resources }: Lock): string =>
      `the owner broke the lock on ${formatTruncatedList(resources.map(formatResource))}`;
    store.commit({ put: locks.map((lock) => rejectLock(lock, 'broken', formatReason(lock))) });
    await store.journal.sync();
    return { broken };
  },
});
