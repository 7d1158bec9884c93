import { join } from 'node:path';
import { z } from 'zod';
import type { ShardUpdate } from '#protocol/board-rows';
import { FIRST_RETRY_MS } from '#protocol/retry';
import type { InboundLinks } from '../links/inbound-links.ts';
import type { Link } from '../links/link.ts';
import type { Links } from '../links/links.ts';
import type { PeerHost } from '../links/peer-call.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import type { MutableBoardShard } from './board-shard.ts';
import type { BoardStoreDependencies } from './board-store.ts';
import { PeerBoardReplica, storedPeerReplicaSchema } from './peer-board-replica.ts';

const SAVE_MS = 2000;
const MAX_RETRY_MS = 60_000;
/** A host that dialed this one sends no notice when it removes its link, so its rows expire after this time. */
const INBOUND_REPLICA_TTL_MS = 24 * 60 * 60_000;

const storedSchema = z.object({ sources: z.array(storedPeerReplicaSchema) });

export interface BoardReplicasDependencies extends BoardStoreDependencies {
  links: Pick<Links, 'all'>;
  inboundLinks: InboundLinks;
}

interface Subscription {
  peer: PeerHost;
  isInbound: boolean;
  controller: AbortController;
}

/** Replicas of the other hosts' board shards, updated over the connected links. */
export class BoardReplicas {
  readonly document: PersistentDocument<z.infer<typeof storedSchema>>;
  private readonly peerReplicas = new Map<string, PeerBoardReplica>();
  /** At most one stream per host: with two, the slower one could overwrite newer rows. */
  private readonly subscriptions = new Map<string, Subscription>();

  constructor(
    private readonly dependencies: BoardReplicasDependencies,
    private readonly onChange: () => void,
  ) {
    this.document = new PersistentDocument({
      path: join(dependencies.paths.state, 'board-copies.json'),
      schema: storedSchema,
      corruptFiles: dependencies.corruptFiles,
      serialize: () => ({ sources: [...this.peerReplicas.values()].map((replica) => replica.toStored()) }),
      onSaveFailure: () => dependencies.log.error('failed to save the board replicas'),
    });
    for (const stored of this.document.load()?.sources ?? []) {
      const replica = PeerBoardReplica.restore(stored);
      this.peerReplicas.set(replica.hostId, replica);
    }
  }

  findLink(hostId: string): Link | undefined {
    return this.dependencies.links.all().find(({ spec }) => spec.hostId === hostId);
  }

  /** Returns the daemon from which the shard of `hostId` is currently received. */
  findPeer(hostId: string): PeerHost | undefined {
    return this.peerReplicas.get(hostId)?.own?.isStale === false ? this.subscriptions.get(hostId)?.peer : undefined;
  }

  /** Returns the shards of directly linked hosts, connected or not. */
  listDirectShards(): MutableBoardShard[] {
    return [...this.peerReplicas.values()].flatMap(({ hostId, own }) =>
      own ? [Object.assign(own, { name: this.findLink(hostId)?.name ?? own.name })] : [],
    );
  }

  /** Returns one shard per host, sorted by name. Prefers current to stale, then direct to relayed. */
  listShards(): MutableBoardShard[] {
    const peerReplicas = [...this.peerReplicas.values()];
    const isExpired = ({ hostId, isStale }: MutableBoardShard): boolean =>
      isStale && !this.findLink(hostId) && peerReplicas.every((replica) => !this.isRecent(replica, hostId));
    const candidates = [...this.listDirectShards(), ...peerReplicas.flatMap(({ shards }) => [...shards.values()])];
    const shardsByHostId = new Map<string, MutableBoardShard>();
    for (const shard of candidates.sort((a, b) => Number(a.isStale) - Number(b.isStale))) {
      if (shard.hostId !== this.dependencies.identity.id && !shardsByHostId.has(shard.hostId))
        shardsByHostId.set(shard.hostId, shard);
    }
    return [...shardsByHostId.values()]
      .filter((shard) => !isExpired(shard))
      .sort((a, b) => a.name.localeCompare(b.name));
  }

  /** Subscribes to every reachable host, and deletes the replicas of removed hosts. */
  refresh(): void {
    const { links, inboundLinks } = this.dependencies;
    for (const [hostId, { peer, isInbound, controller }] of this.subscriptions) {
      // After a host reconnects, its old connection is obsolete even if it still appears open.
      const inboundLink = inboundLinks.get(hostId);
      if (isInbound === (inboundLink !== undefined) && (peer === inboundLink || peer === this.findLink(hostId)))
        continue;
      this.subscriptions.delete(hostId);
      controller.abort();
      this.markStale(hostId);
    }
    for (const inboundLink of inboundLinks.all()) this.subscribe(inboundLink.hostId, inboundLink, FIRST_RETRY_MS);
    for (const link of links.all()) {
      if (!link.isStale && link.spec.hostId !== undefined) this.subscribe(link.spec.hostId, link, FIRST_RETRY_MS);
    }
    for (const { hostId, hasDialed } of this.peerReplicas.values()) {
      if (hasDialed || this.findLink(hostId)) continue;
      this.peerReplicas.delete(hostId);
      this.notifyChange();
    }
  }

  private isRecent({ shards, own, heardAt }: PeerBoardReplica, hostId: string): boolean {
    return shards.has(hostId) && (own?.isStale === false || Date.now() - heardAt < INBOUND_REPLICA_TTL_MS);
  }

  private subscribe(hostId: string, peer: PeerHost, retryMs: number): void {
    if (this.subscriptions.has(hostId)) return;
    const isInbound = this.dependencies.inboundLinks.get(hostId) === peer;
    const controller = new AbortController();
    const { signal } = controller;
    this.subscriptions.set(hostId, { peer, isInbound, controller });
    const onMessage = (updates: ShardUpdate[]): void => {
      if (signal.aborted) return;
      const replica = this.peerReplicas.get(hostId) ?? new PeerBoardReplica(hostId);
      replica.hasDialed = isInbound;
      this.peerReplicas.set(hostId, replica);
      replica.apply(updates);
      retryMs = FIRST_RETRY_MS;
      this.notifyChange();
    };
    const onEnd = (): void => {
      if (signal.aborted) return;
      this.markStale(hostId);
      setTimeout(() => {
        if (signal.aborted) return;
        this.subscriptions.delete(hostId);
        const link = this.findLink(hostId);
        const next = this.dependencies.inboundLinks.get(hostId) ?? (link?.isStale ? undefined : link);
        if (next) this.subscribe(hostId, next, Math.min(2 * retryMs, MAX_RETRY_MS));
      }, retryMs);
    };
    void peer.call('board.follow', {}, { onMessage, signal }).then(onEnd, onEnd);
  }

  private markStale(hostId: string): void {
    if (this.peerReplicas.get(hostId)?.own?.isStale !== false) return;
    this.peerReplicas.get(hostId)?.markStale();
    this.notifyChange();
  }

  private notifyChange(): void {
    this.document.scheduleSave(SAVE_MS);
    this.onChange();
  }
}
