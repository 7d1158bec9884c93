import { FleetError } from '#protocol/errors';
import { authorizeRequest, createDeniedError, createMissingGrantError, type PaneCaller } from './authorize.ts';
import { coversGrant } from './grants.ts';

/** Allows a lead pane, its workers and two levels of helpers. A deeper chain is probably a loop. */
export const MAX_SPAWN_DEPTH = 3;
/** Per host, for all descendants of one pane that the owner started. Each running agent costs money and memory. */
export const MAX_RUNNING_SPAWNED = 16;
/** Each exited pane retains its history and a row in `ls`. */
export const MAX_RETAINED_SPAWNED = 128;

export interface PaneLineage {
  spawnedBy?: readonly string[];
  isAlive: boolean;
}

export interface SpawnRequest {
  grants: readonly string[];
  unconfined?: boolean;
}

/**
 * Returns the lineage of a pane that `parent` starts on this host. Throws if `parent` may not spawn, or would delegate
 * rights that it lacks.
 */
export function planSpawn(
  parent: PaneCaller & { spawnedBy?: readonly string[] },
  request: SpawnRequest,
  panes: readonly PaneLineage[],
): string[] {
  const rejection = authorizeRequest(parent, 'spawn', { host: '', isLocal: true });
  if (rejection) throw rejection;
  if (parent.remote && request.grants.length > 0) {
    throw createDeniedError(`pane ${parent.name} cannot pass grants to a pane on another host`, 'Omit --grant.');
  }
  const excessGrant = request.grants.find((grant) => !coversGrant(parent.grants, grant));
  if (excessGrant) throw createMissingGrantError(parent, excessGrant);
  if (request.unconfined && parent.confined !== false)
    throw createDeniedError(`pane ${parent.name} cannot start an unconfined pane`);

  const lineage = [...(parent.spawnedBy ?? []), parent.id ?? parent.remote?.id ?? ''];
  if (lineage.length > MAX_SPAWN_DEPTH) {
    throw createDeniedError(
      `pane ${parent.name} is ${MAX_SPAWN_DEPTH} spawns deep, which is the limit`,
      'Spawn from one of its ancestors instead.',
    );
  }
  const descendants = panes.filter(({ spawnedBy }) => spawnedBy?.[0] === lineage[0]);
  const createLimitError = (count: string, hint: string): FleetError =>
    new FleetError('limit', `the spawn tree of pane ${parent.name} has ${count}, which is the limit`, hint);
  if (descendants.filter(({ isAlive }) => isAlive).length >= MAX_RUNNING_SPAWNED) {
    throw createLimitError(
      `${MAX_RUNNING_SPAWNED} spawned panes running`,
      'Wait for one to exit, or use `fleet kill`.',
    );
  }
  if (descendants.length >= MAX_RETAINED_SPAWNED)
    throw createLimitError(`${MAX_RETAINED_SPAWNED} spawned panes`, 'Remove some with `fleet rm`.');
  return lineage;
}

/**
 * Returns the `grants` that a descendant keeps when its ancestor's grants change from `before` to `after`. A revoked
 * right is removed from all descendants.
 */
export function getRemainingGrants(
  grants: readonly string[],
  before: readonly string[],
  after: readonly string[],
): string[] {
  return grants.filter((grant) => coversGrant(after, grant) || !coversGrant(before, grant));
}
