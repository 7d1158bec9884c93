import type { Socket } from 'node:net';
import { getErrno, FleetError } from '#protocol/errors';
import type { FleetPaths } from '#protocol/paths';
import type { Access } from '../access/access.ts';
import { type PeerIdentity, getCaller } from '../access/caller.ts';
import type { ProxyClient } from '../access/ssh-proxy/ssh-proxy.ts';
import type { Panes } from '../panes/panes.ts';
import type { KeeperClient } from '../panes/pty/keeper-client.ts';
import type { ProcessInfo } from '../system/platform-interface.ts';
import { getSocketPeer, platform } from '../system/platform.ts';
import { readAncestry, getNamespaceDepth } from '../system/processes.ts';
import { findRateLimiter } from './peer.ts';

export interface IdentifyServices {
  paths: FleetPaths;
  keeper: KeeperClient;
  panes: Panes;
}

/** A parent that exits during a read breaks the chain. The next read finds the new parent. */
const MAX_ANCESTRY_READS = 3;

/** Undefined if the process has exited. A parent pid of 0 or 1 ends the chain, because init may be hidden. */
function readCompleteAncestry(pid: number): ProcessInfo[] | undefined {
  for (let attempt = 0; attempt < MAX_ANCESTRY_READS; attempt++) {
    const ancestry = readAncestry(pid);
    const top = ancestry.at(-1);
    if (top && top.parent <= 1) return ancestry;
    // With `hidepid`, another user's process, such as sshd, exists but cannot be read.
    if (top && isOwnedByOtherUser(top.parent)) return ancestry;
  }
  return undefined;
}

function isOwnedByOtherUser(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return getErrno(error) === 'EPERM';
  }
}

/** A pane's process is a session leader. An orphan stays in that session, and no other process can join it. */
function findAncestorPane(ancestry: ProcessInfo[], { panes }: IdentifyServices): PeerIdentity | undefined {
  const leaders = ancestry.flatMap(({ pid, session }) => [pid, session]);
  const matchingPanes = panes.all().filter(({ isAlive, run }) => isAlive && run && leaders.includes(run.pid));
  const nearest = leaders.map((leader) => matchingPanes.find(({ run }) => run?.pid === leader)).find(Boolean);
  return nearest && { paneId: nearest.spec.id, pid: ancestry[0]?.pid };
}

/** Identifies the peer of `socket` from kernel data alone. Nothing that the peer sends is used. */
export async function identifyPeer(socket: Socket, services: IdentifyServices): Promise<PeerIdentity> {
  const { pid, uid } = getSocketPeer(socket);
  const ancestry = pid && uid === process.getuid?.() ? readCompleteAncestry(pid) : undefined;
  if (!pid || !ancestry) return 'unknown';
  const paneIdentity = findAncestorPane(ancestry, services);
  if (paneIdentity) return paneIdentity;

  const tag = platform.readProcessTag(pid);
  // No process can leave its pid namespace, so this also detects the confined panes of another daemon or of a dead
  // keeper.
  const isInChildNamespace = getNamespaceDepth(pid) !== 0;
  await services.keeper.waitForPendingSpawns();
  // A process can change its own tag, so a tag may only remove permissions.
  const isOrphan =
    ancestry.some((info) => platform.hasPaneVariables(info.pid, services.paths.socket)) ||
    isInChildNamespace ||
    ancestry.some((info) => info.pid === services.keeper.pid) ||
    services.panes.all().some(({ run }) => run && run.id === tag);
  return findAncestorPane(ancestry, services) ?? (isOrphan ? 'unknown' : 'owner');
}

/** Gives a client of the ssh agent proxy the identity, rate limit and audit of a caller of the daemon. */
export async function identifyProxyClient(
  socket: Socket,
  services: IdentifyServices & { access: Access },
): Promise<ProxyClient> {
  const identity = await identifyPeer(socket, services);
  return {
    throttle: (handle) => findRateLimiter(services, identity)?.runThrottled(handle) ?? handle(),
    recordRejection({ message, hint }) {
      // An audit entry has no field for a hint, and ssh cannot show one.
      const denial = new FleetError('denied', `${message}. ${hint}`, hint);
      services.access.recordDenial(getCaller(identity, services), { method: 'ssh', pane: null }, denial);
    },
  };
}
