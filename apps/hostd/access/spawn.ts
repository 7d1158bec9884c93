import { authorizeRequest, type Caller, createDeniedError } from '#arbiter/authorize';
import { validateGrant } from '#arbiter/grants';
import { planSpawn } from '#arbiter/spawning';
import type { Panes } from '../panes/panes.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';
import { getCaller } from './caller.ts';

type PanePermissions = Pick<PaneSpec, 'grants' | 'unconfined' | 'spawnedBy' | 'writable'>;

/**
 * Returns the permission fields of a new pane's spec. Throws if `requester` may not start such a pane. The spawn limits
 * hold only if `panes.start` is called in the same tick.
 */
export function planChildPermissions(
  { panes }: { panes: Panes },
  requester: Caller,
  requested: Pick<PanePermissions, 'grants' | 'unconfined'>,
): PanePermissions {
  requested.grants.forEach(validateGrant);
  const permissions = { grants: [...new Set(requested.grants)], unconfined: requested.unconfined };
  // Its grants may have been revoked since the request arrived.
  const caller = requester.role === 'pane' && requester.id ? getCaller({ paneId: requester.id }, { panes }) : requester;
  if (caller.role === 'owner') return permissions;
  if (caller.role !== 'pane')
    throw authorizeRequest(caller, 'spawn') ?? createDeniedError('only a pane or the owner may start a pane');
  const parent = panes.get(caller.id ?? '')?.spec;
  const spawnedBy = planSpawn({ ...caller, spawnedBy: parent?.spawnedBy }, permissions, panes.listLineages());
  // The child can write only its parent's worktree, whatever its working directory is.
  return { ...permissions, spawnedBy, writable: parent?.writable };
}
