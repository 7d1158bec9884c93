import { formatAddress } from '#protocol/address';
import type { Actor, Lock, PaneRow, Task, LockRequest } from '#protocol/board-rows';

/** One host's rows, by id. */
export interface BoardShard {
  readonly hostId: string;
  readonly name: string;
  readonly isStale: boolean;
  readonly asOf: number;
  readonly task: ReadonlyMap<string, Task>;
  readonly pane: ReadonlyMap<string, PaneRow>;
  /** The lock requests of this host's processes. Each map is named after the stored `type` of its rows. */
  readonly wish: ReadonlyMap<string, LockRequest>;
  readonly lock: ReadonlyMap<string, Lock>;
}

/** All shards that one host has: its own and its replicas. */
export interface BoardShards {
  own: BoardShard;
  /** Starts with `own`. */
  all: readonly BoardShard[];
}

export function findShard({ all }: BoardShards, hostId: string): BoardShard | undefined {
  return all.find((shard) => shard.hostId === hostId);
}

/** A host that has left the board counts as stale. */
export const isHostStale = (shards: BoardShards, hostId: string): boolean =>
  findShard(shards, hostId)?.isStale !== false;

export function formatBoardAddress(shards: BoardShards, hostId: string, name: string): string {
  return formatAddress(hostId === shards.own.hostId ? undefined : (findShard(shards, hostId)?.name ?? '?'), name);
}

export function getActorHostName(shards: BoardShards, actor: Actor): string {
  return findShard(shards, actor.hostId)?.name ?? actor.host;
}

export function describeActor(shards: BoardShards, actor: Actor): string {
  const host = getActorHostName(shards, actor);
  if (!actor.pane) return `the owner on ${host}`;
  return formatAddress(actor.hostId === shards.own.hostId ? undefined : host, actor.pane.name);
}

/** The key is the same for all runs of one pane, and for all commands of one host that run outside a pane. */
export const getActorKey = (actor: Actor): string => `${actor.hostId} ${actor.pane?.id ?? ''}`;

/** Returns the pane's row only if it describes the actor's run. */
export function findActorPaneRow(shards: BoardShards, { hostId, pane }: Actor): PaneRow | undefined {
  const row = pane && findShard(shards, hostId)?.pane.get(pane.name);
  return row?.paneId === pane?.id && row?.run === pane?.run ? row : undefined;
}

/**
 * Returns how the actor's pane exited, if it is known to have. A replica older than the action may not contain the pane
 * yet.
 */
export function getActorExit(shards: BoardShards, actor: Actor): string | undefined {
  const row = findActorPaneRow(shards, actor);
  if (row || !actor.pane) return row?.exit;
  return (findShard(shards, actor.hostId)?.asOf ?? 0) > actor.at ? 'has ended' : undefined;
}
