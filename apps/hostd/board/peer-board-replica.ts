import { z } from 'zod';
import { type SharedRow, type ShardUpdate, shardUpdateSchema } from '#protocol/board-rows';
import { createProtocolError } from '#protocol/framing';
import { MutableBoardShard } from './board-shard.ts';

/** Fits a full queue with its panes and locks, and is below the maximum message size. */
const MAX_SHARD_LENGTH = 48 * 1024 * 1024;

const getRowLength = (row: SharedRow): number => JSON.stringify(row).length;

export const storedPeerReplicaSchema = z.object({
  /** Whether the peer dialed this host. */
  hasDialed: z.boolean(),
  /** The time of the last update or disconnect. */
  heardAt: z.int(),
  shares: z.array(shardUpdateSchema).min(1),
});

export function getShardHeader(shard: MutableBoardShard): Omit<ShardUpdate, 'isWhole' | 'put' | 'drop'> {
  const { hostId, name, isStale, asOf } = shard;
  return { hostId, name, isStale, asOf: Math.min(asOf, Date.now()) };
}

/** The shards received from one peer: its own and, if it dialed this host, those of the other hosts that it dialed. */
export class PeerBoardReplica {
  shards = new Map<string, MutableBoardShard>();
  hasDialed = false;
  heardAt = Date.now();

  constructor(readonly hostId: string) {}

  get own(): MutableBoardShard | undefined {
    return this.shards.get(this.hostId);
  }

  static restore({ hasDialed, heardAt, shares }: z.infer<typeof storedPeerReplicaSchema>): PeerBoardReplica {
    const replica = Object.assign(new PeerBoardReplica(shares[0]?.hostId ?? ''), { hasDialed });
    replica.apply(shares);
    replica.markStale();
    return Object.assign(replica, { heardAt });
  }

  toStored(): z.infer<typeof storedPeerReplicaSchema> {
    const shards = [...this.shards.values()].map((shard) => ({
      ...getShardHeader(shard),
      isWhole: true,
      put: shard.listRows(),
      drop: [],
    }));
    return { hasDialed: this.hasDialed, heardAt: this.heardAt, shares: shards };
  }

  apply(updates: ShardUpdate[]): void {
    if (updates[0]?.hostId !== this.hostId)
      throw createProtocolError('the first board shard has the id of another host');
    // A host that this one dialed may send only its own shard.
    const accepted = this.hasDialed ? updates : updates.slice(0, 1);
    const shards = new Map<string, MutableBoardShard>();
    for (const { hostId, name, isStale, asOf, isWhole, put, drop } of accepted) {
      const shard = isWhole ? new MutableBoardShard(hostId, getRowLength) : this.shards.get(hostId);
      if (!shard) throw createProtocolError('received a board delta without a snapshot');
      Object.assign(shard, { name, asOf, isStale: isStale && hostId !== this.hostId });
      for (const key of drop) shard.drop(key);
      for (const row of put) shard.put(row);
      if (shard.totalCost > MAX_SHARD_LENGTH) {
        this.shards.delete(hostId);
        throw createProtocolError(`a board shard has more than ${MAX_SHARD_LENGTH} characters`);
      }
      shards.set(hostId, shard);
    }
    this.shards = shards;
    this.heardAt = Date.now();
  }

  markStale(): void {
    for (const shard of this.shards.values()) shard.isStale = true;
    this.heardAt = Date.now();
  }
}
