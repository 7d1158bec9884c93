import type { SharedRow, ShardUpdate } from '#protocol/board-rows';
import { KeyedPublisher } from '#protocol/replication';
import type { RowKey, MutableBoardShard } from './board-shard.ts';
import type { BoardState } from './board-state.ts';
import { getShardHeader } from './peer-board-replica.ts';

/** Tracks the board changes not yet sent to one subscriber. On a slow link only the latest state of a row is sent. */
export class BoardPublisher {
  /** `stop` unsubscribes from the shard. */
  private readonly watched = new Map<MutableBoardShard, { publisher: KeyedPublisher<SharedRow>; stop: () => void }>();
  private lastHeaders = '';

  constructor(
    private readonly state: BoardState,
    private readonly subscriberId: string,
  ) {}

  /** Returns undefined if nothing has changed since the last call. */
  takeUpdates(): ShardUpdate[] | undefined {
    const shards = this.selectShards();
    for (const shard of this.watched.keys()) if (!shards.includes(shard)) this.unwatch(shard);
    const updates = shards.map((shard) => this.takeShardUpdate(shard));
    const headers = JSON.stringify(shards.map(({ hostId, name, isStale }) => [hostId, name, isStale]));
    const hasChanges =
      headers !== this.lastHeaders || updates.some(({ isWhole, put, drop }) => isWhole || put[0] || drop[0]);
    this.lastHeaders = headers;
    return hasChanges ? updates : undefined;
  }

  close(): void {
    for (const shard of this.watched.keys()) this.unwatch(shard);
  }

  /** Hosts dialed from this one see each other only through it. A relayed shard is never relayed again. */
  private selectShards(): MutableBoardShard[] {
    const { replicas, store } = this.state;
    const isDialed = (hostId: string): boolean => replicas.findLink(hostId) !== undefined;
    const others = replicas.listDirectShards().filter(({ hostId }) => hostId !== this.subscriberId && isDialed(hostId));
    return [store.shard, ...(isDialed(this.subscriberId) ? others : [])];
  }

  private takeShardUpdate(shard: MutableBoardShard): ShardUpdate {
    const isForSubscriber = (row: SharedRow): boolean => row.type !== 'wish' || row.on === this.subscriberId;
    const publisher = this.watched.get(shard)?.publisher;
    if (!publisher) {
      this.watch(shard);
      return { ...getShardHeader(shard), isWhole: true, put: shard.listRows().filter(isForSubscriber), drop: [] };
    }
    const delta = publisher.takeDelta();
    const put = delta.flatMap(([, row]) => row ?? []).filter(isForSubscriber);
    const drop = delta.flatMap(([key, row]) => (row ? [] : (JSON.parse(key) as RowKey)));
    return { ...getShardHeader(shard), isWhole: false, put, drop };
  }

  private watch(shard: MutableBoardShard): void {
    const publisher = new KeyedPublisher<SharedRow>();
    const watcher = ({ type, id }: RowKey): void => publisher.set(JSON.stringify({ type, id }), shard[type].get(id));
    shard.watchers.add(watcher);
    this.watched.set(shard, { publisher, stop: () => shard.watchers.delete(watcher) });
  }

  private unwatch(shard: MutableBoardShard): void {
    this.watched.get(shard)?.stop();
    this.watched.delete(shard);
  }
}
