import type { Caller } from '#arbiter/authorize';
import { parseAddress } from '#protocol/address';
import type { Connection } from '#protocol/connection';
import type { Environment } from '#protocol/environment';
import type { Request } from '#protocol/methods/request';
import type { Access } from '../access/access.ts';
import { getCaller, type PeerIdentity } from '../access/caller.ts';
import type { RateLimiter } from '../access/rate-limiter.ts';
import type { Panes } from '../panes/panes.ts';

/** The remote end of a connection. */
export interface Peer {
  /** `guestFrom` is a host that this one has dialed. */
  identity: PeerIdentity | { guestFrom: { name: string; id: string } };
  connection: Connection;
  /** Set if the connection comes over a link. */
  loginSession: Environment | undefined;
  /** Set if the connection comes from a paired browser, through the owner's web gateway. */
  deviceId?: string;
}

/** An owner's daemon may send a request on behalf of one of its panes. That can only reduce the owner's permissions. */
export function resolveCaller(
  services: { panes: Panes },
  identity: Peer['identity'],
  relayInfo: Request['relay'],
): Caller {
  const pane = relayInfo?.pane;
  if (typeof identity === 'object' && 'guestFrom' in identity) {
    // A guest can act only for its own panes, whichever host the address names.
    return {
      role: 'guest',
      host: identity.guestFrom,
      pane: pane && { id: pane.id, name: parseAddress(pane.address).name },
    };
  }
  const caller = getCaller(identity, services);
  if (caller.role !== 'owner' || !pane) return caller;
  return { role: 'pane', name: pane.address, grants: pane.grants, remote: { hostId: relayInfo.hostId, id: pane.id } };
}

/** The owner has no limits. A pane that sends a request over a link is limited by its own host. */
export function findRateLimiter({ access }: { access: Access }, identity: Peer['identity']): RateLimiter | undefined {
  if (typeof identity === 'string') return identity === 'owner' ? undefined : access.getRateLimiter(identity);
  if ('paneId' in identity) return access.getRateLimiter(`pane ${identity.paneId}`);
  return access.getRateLimiter(`host ${identity.guestFrom.name}`);
}
