import { FleetError } from '#protocol/errors';
import type { PaneState } from '#protocol/views';
import {
  formatGrant,
  coversGrant,
  maySpawnOn,
  type PaneLocation,
  type Right,
  RIGHTS,
  getGrantedRights,
} from './grants.ts';

export type Caller =
  | { role: 'owner' }
  /** A pane on a host that has dialed this one has `remote` instead of `id`. */
  | {
      role: 'pane';
      id?: string;
      name: string;
      grants: readonly string[];
      confined?: boolean;
      remote?: { hostId: string; id: string };
    }
  /** A host that this one has dialed, calling on its own behalf or for one of its panes. */
  | { role: 'guest'; host: { name: string; id: string }; pane?: { id: string; name: string } }
  /** A process for which the kernel's data shows neither that it is in a pane nor that it is outside all panes. */
  | { role: 'unknown' };

export type PaneCaller = Extract<Caller, { role: 'pane' }>;

export interface TargetPane extends PaneLocation {
  id: string;
  state: PaneState;
  grants: readonly string[];
  confined: boolean;
  spawned_by?: readonly string[];
  /**
   * `descendants` and `isExempt` (the pane runs unconfined by request) are set only on the host that authorizes
   * input.
   */
  descendants?: readonly TargetPane[];
  isExempt?: boolean;
}

/**
 * The permission that a method requires. `none`: any caller, even an unidentified one. `board`: the owner, any pane or
 * a guest; the board checks ownership of tasks and locks itself. `identified`: the owner or any identified pane; the
 * caller gets only the name of a pane that it may not read. `self`: the owner or the target itself. `watch`: the right
 * to read the target, except for the target itself, whose output would loop. `spawn`: the right to start panes on the
 * addressed host.
 */
export type RequiredPermission = 'none' | 'board' | 'identified' | 'owner' | 'self' | 'watch' | 'spawn' | Right;

const RUN_OUTSIDE_HINT = 'No grant allows this. Run the command from a terminal outside fleet.';

export function createDeniedError(message: string, hint: string = RUN_OUTSIDE_HINT): FleetError {
  return new FleetError('denied', message, hint);
}

export function createMissingGrantError({ name }: PaneCaller, grant: string): FleetError {
  const quotedGrant = /[*?]/.test(grant) ? `'${grant}'` : grant;
  return createDeniedError(
    `pane ${name} lacks the grant ${grant}`,
    `The owner gives it with \`fleet grant ${name} ${quotedGrant}\`.`,
  );
}

function isDescendant(caller: PaneCaller, target: TargetPane): boolean {
  return caller.id !== undefined && (target.spawned_by?.includes(caller.id) ?? false);
}

/** A pane has every right over its descendants while it may spawn on their host. */
export function getCallerRights(caller: PaneCaller, target: TargetPane): readonly Right[] {
  return isDescendant(caller, target) && maySpawnOn(caller.grants, target)
    ? RIGHTS
    : getGrantedRights(caller.grants, target);
}

/**
 * Returns the grants to send with a forwarded request: the rights over `target`, or `spawn`, in the remote host's
 * notation.
 */
export function getForwardedGrants(caller: PaneCaller, host: string, target: TargetPane | undefined): string[] {
  if (target) return getCallerRights(caller, target).map((right) => `${right}:${target.name}`);
  return maySpawnOn(caller.grants, { host, isLocal: false }) ? ['spawn'] : [];
}

/** Returns the part of `permission` that can be checked before the request's target is resolved. */
export function getPreliminaryPermission(permission: RequiredPermission): RequiredPermission {
  return permission === 'none' || permission === 'owner' || permission === 'board' ? permission : 'identified';
}

/** The single authorization check, for a pane or a host. Returns the denial, or undefined if the request is allowed. */
export function authorizeRequest(
  caller: Caller,
  permission: RequiredPermission,
  subject?: TargetPane | Omit<PaneLocation, 'name'>,
): FleetError | undefined {
  if (caller.role === 'guest') {
    const message = `${caller.host.name} was dialed from here, and may use only the board`;
    return permission === 'board'
      ? undefined
      : createDeniedError(message, 'Run the command on the host that created the link.');
  }
  if (caller.role === 'owner' || permission === 'none') return undefined;
  if (caller.role === 'unknown') {
    return createDeniedError(
      'this process has no rights: it has left its pane, or runs in a sandbox that is not a pane',
    );
  }
  if (permission === 'identified' || permission === 'board') return undefined;
  if (permission === 'spawn' && subject) {
    return maySpawnOn(caller.grants, subject)
      ? undefined
      : createMissingGrantError(caller, formatGrant(permission, { ...subject, name: '' }));
  }
  if (permission === 'owner' || permission === 'spawn' || !subject || !('id' in subject)) {
    return createDeniedError(`only the owner may do this, not pane ${caller.name}`);
  }
  if (subject.isLocal && caller.id === subject.id) return authorizeSelfAccess(caller, permission);
  if (permission === 'self') {
    return createDeniedError(
      `pane ${caller.name} cannot set the status of ${subject.name}`,
      'A pane can report only its own status.',
    );
  }
  const right = permission === 'watch' ? 'read' : permission;
  if (!getCallerRights(caller, subject).includes(right))
    return createMissingGrantError(caller, formatGrant(right, subject));
  return right === 'send' ? authorizeInput(caller, subject) : undefined;
}

function authorizeSelfAccess({ name }: PaneCaller, permission: 'self' | 'watch' | Right): FleetError | undefined {
  if (permission === 'watch') return createDeniedError(`pane ${name} cannot be shown inside itself`);
  if (permission === 'send') return createDeniedError(`pane ${name} cannot type into itself`);
  // Otherwise a pane could remove its own alerts from the inbox.
  return permission === 'manage' ? createDeniedError(`pane ${name} cannot manage itself`) : undefined;
}

/** Input runs commands with the rights of `target`, so `target` must have no right that `caller` lacks. */
function authorizeInput(caller: PaneCaller, target: TargetPane): FleetError | undefined {
  if (target.state === 'blocked') {
    return createDeniedError(
      `${target.name} is waiting for the user, and no grant allows a pane to answer`,
      'Send the text when the pane is no longer blocked.',
    );
  }
  const isSameHost = target.isLocal && caller.id !== undefined;
  if (isSameHost ? caller.confined && !target.confined : target.isExempt) {
    return createDeniedError(`${target.name} is unconfined, and so has more rights than pane ${caller.name}`);
  }
  const createEscalationError = (grant: string): FleetError =>
    createDeniedError(
      `${target.name} holds ${grant}, which pane ${caller.name} does not`,
      isSameHost ? createMissingGrantError(caller, grant).hint : RUN_OUTSIDE_HINT,
    );
  // The same pattern matches different panes on different hosts, so grants are comparable only on one host.
  const excessGrant = target.grants.find((grant) => !isSameHost || !coversGrant(caller.grants, grant));
  if (excessGrant) return createEscalationError(excessGrant);
  for (const child of target.descendants?.filter((each) => maySpawnOn(target.grants, each)) ?? []) {
    const heldRights = isDescendant(caller, target) ? RIGHTS : getCallerRights(caller, child);
    const missingRight = RIGHTS.find((right) => !heldRights.includes(right));
    if (missingRight) return createEscalationError(formatGrant(missingRight, child));
  }
  return undefined;
}
