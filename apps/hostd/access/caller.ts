import type { Caller } from '#arbiter/authorize';
import { formatAddress } from '#protocol/address';
import type { Panes } from '../panes/panes.ts';

export type PeerIdentity = 'owner' | 'unknown' | { paneId: string; pid?: number };

/** Returns the caller with its current grants. */
export function getCaller(identity: PeerIdentity, { panes }: { panes: Panes }): Caller {
  if (typeof identity === 'string') return { role: identity };
  const spec = panes.get(identity.paneId)?.spec;
  if (!spec) return { role: 'unknown' };
  return { role: 'pane', id: spec.id, name: spec.name, grants: spec.grants, confined: spec.confined };
}

export function formatCaller(caller: Caller): string {
  if (caller.role === 'guest') return formatAddress(caller.host.name, caller.pane?.name ?? '');
  return caller.role === 'pane' ? caller.name : `(${caller.role})`;
}
