import { setTimeout as delay } from 'node:timers/promises';
import { createCycleError, findDependencies, assertNoCycle } from '#arbiter/board/dependencies';
import { findShard } from '#arbiter/board/shards';
import { LOCAL_HOST, parseAddress } from '#protocol/address';
import type { Dependency } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import type { PeerHost } from '../links/peer-call.ts';
import type { BoardState, BoardStateDependencies } from './board-state.ts';

/** How long a request waits for a disconnected host to reconnect. */
const RECONNECT_TIMEOUT_MS = 5000;
/** How long to wait for a newly created task or pane to be replicated from another host. */
const REPLICATION_TIMEOUT_MS = 1500;

/** Resolves host and dependency names. `local` means the caller's host, which is `from` for a remote caller. */
export class NameResolver {
  constructor(
    private readonly state: BoardState,
    private readonly dependencies: Pick<BoardStateDependencies, 'links' | 'inboundLinks'>,
  ) {}

  findHostId(name: string, from?: string): string | undefined {
    const { shards, replicas } = this.state;
    if (name === LOCAL_HOST) return from ?? shards.own.hostId;
    const link = this.dependencies.links.all().find((each) => each.name === name);
    const isLocalAlias = this.dependencies.inboundLinks.all().some(({ localAlias }) => localAlias === name);
    if (link || isLocalAlias) return link ? link.spec.hostId : shards.own.hostId;
    const shard = [...shards.all, ...replicas.listDirectShards()].find((each) => each.name === name);
    return (shard ?? this.dependencies.inboundLinks.all().find((peer) => peer.name === name))?.hostId;
  }

  requireHostId(name: string, from?: string): string {
    const hostId = this.findHostId(name, from);
    if (hostId !== undefined) return hostId;
    const names = this.state.shards.all.map((shard) => shard.name);
    throw new FleetError('not_found', `there is no host "${name}"`, `The hosts are ${names.join(', ')}.`);
  }

  getHostName(hostId: string): string {
    const { replicas, shards } = this.state;
    return replicas.findLink(hostId)?.name ?? findShard(shards, hostId)?.name ?? 'the host that started this pane';
  }

  /** A request crosses one link at most. */
  assertDirectlyLinked(hostId: string): void {
    const { replicas, shards } = this.state;
    const isDirect = replicas.listDirectShards().some((shard) => shard.hostId === hostId) || replicas.findLink(hostId);
    if (isDirect || hostId === shards.own.hostId || !findShard(shards, hostId)) return;
    const message = `${shards.own.name} has no direct link to ${this.getHostName(hostId)}`;
    throw new FleetError('unreachable', message, 'Create the task or lock on the host that links to both.');
  }

  async connectToPeer(hostId: string, signal: AbortSignal): Promise<PeerHost> {
    const { replicas } = this.state;
    this.assertDirectlyLinked(hostId);
    if (!this.dependencies.inboundLinks.get(hostId)) await replicas.findLink(hostId)?.connect();
    const peer = await this.waitUntilFound(RECONNECT_TIMEOUT_MS, signal, () => replicas.findPeer(hostId));
    if (peer) return peer;
    const hint = 'Try again when the link is up. `--host local` uses the tasks and locks of this host.';
    throw new FleetError('unreachable', `${this.getHostName(hostId)} cannot be reached`, hint);
  }

  /** Resolves the `--after` values of a new local task or pane `name`. Rejects unknown names and cycles. */
  async resolveDependencies(
    texts: readonly string[],
    { name, type, from }: { name?: string; type: Dependency['type']; from?: string },
  ): Promise<Dependency[]> {
    const { hostId } = this.state.shards.own;
    const preferred = type === 'task' ? hostId : (from ?? hostId);
    const find = (text: string): Dependency[] | undefined => {
      const address = parseAddress(text);
      const requestedHostId = address.host === undefined ? undefined : this.findHostId(address.host, from);
      if (address.name === name && (address.host === undefined || requestedHostId === hostId))
        throw createCycleError([name, name]);
      const candidates = this.state.shards.all.filter(
        (shard) => address.host === undefined || shard.hostId === requestedHostId,
      );
      const found = findDependencies(candidates, address.name, preferred);
      return found.length > 0 ? found : undefined;
    };
    const { links, inboundLinks } = this.dependencies;
    const timeoutMs = links.all().length + inboundLinks.all().length > 0 ? REPLICATION_TIMEOUT_MS : 0;
    const after: Dependency[] = [];
    for (const text of new Set(texts)) {
      const found = await this.waitUntilFound(timeoutMs, undefined, () => find(text));
      const hint = '`fleet status` lists them. Add or start it first.';
      if (!found) throw new FleetError('not_found', `there is no task or pane "${text}" to wait for`, hint);
      after.push(...found);
    }
    // If the daemon restarted without that replica, it would treat the dependency's host as removed.
    if (after.some((each) => each.hostId !== hostId)) await this.state.replicas.document.flush();
    if (name !== undefined) assertNoCycle(this.state.shards, { hostId, type, name }, after);
    return after;
  }

  private async waitUntilFound<Found>(
    timeoutMs: number,
    signal: AbortSignal | undefined,
    find: () => Found | undefined,
  ): Promise<Found | undefined> {
    let found = find();
    if (found !== undefined || timeoutMs === 0) return found;
    const timeout = new AbortController();
    delay(timeoutMs, undefined, { signal })
      .catch(() => {})
      .finally(() => timeout.abort());
    while (found === undefined && !timeout.signal.aborted) {
      await this.state.waitForChange(timeout.signal);
      found = find();
    }
    return found;
  }
}
