import type { Actor, Lock, PaneRow, Task, LockRequest } from '#protocol/board-rows';
import type { BoardShard, BoardShards } from './shards.ts';

export interface ModelShard extends BoardShard {
  isStale: boolean;
  asOf: number;
  task: Map<string, Task>;
  pane: Map<string, PaneRow>;
  wish: Map<string, LockRequest>;
  lock: Map<string, Lock>;
}

export function createEmptyShard(hostId: string): ModelShard {
  const rows = { task: new Map(), pane: new Map(), wish: new Map(), lock: new Map() };
  return { hostId, name: hostId, isStale: false, asOf: Infinity, ...rows };
}

/** Simulated hosts whose updates to each other are delayed or lost. A host persists only its own shard. */
export class ModelFleet {
  now = 1;
  readonly own: Map<string, ModelShard>;
  /** Keyed by `FROM TO`. */
  private readonly replicas = new Map<string, ModelShard>();
  private readonly inFlight = new Map<string, ModelShard[]>();

  constructor(readonly hosts: string[]) {
    this.own = new Map(hosts.map((host) => [host, createEmptyShard(host)]));
  }

  getShard(host: string): ModelShard {
    return this.own.get(host) ?? createEmptyShard(host);
  }

  getVisibleShards(host: string): BoardShards {
    const own = this.getShard(host);
    return { own, all: [own, ...this.hosts.flatMap((other) => this.replicas.get(`${other} ${host}`) ?? [])] };
  }

  createActor(hostId: string, name: string): Actor {
    return { hostId, host: hostId, pane: { id: name, name, run: 1 }, at: this.now++ };
  }

  send(from: string, to: string): void {
    if (from === to) return;
    const shard = this.getShard(from);
    const { task, pane, wish, lock } = shard;
    const rows = { task: new Map(task), pane: new Map(pane), wish: new Map(wish), lock: new Map(lock) };
    const sent = this.inFlight.get(`${from} ${to}`) ?? [];
    this.inFlight.set(`${from} ${to}`, [...sent, { ...shard, ...rows, asOf: this.now++ }]);
  }

  deliver(from: string, to: string): void {
    const shard = this.inFlight.get(`${from} ${to}`)?.shift();
    if (shard) this.replicas.set(`${from} ${to}`, shard);
  }

  /** Only the receiver detects the disconnect. The other end may still treat its replica as current. */
  cut(from: string, to: string): void {
    this.inFlight.delete(`${from} ${to}`);
    const replica = this.replicas.get(`${from} ${to}`);
    if (replica) replica.isStale = true;
  }

  killDaemon(host: string): void {
    for (const other of this.hosts) {
      this.cut(other, host);
      this.cut(host, other);
    }
  }

  deliverAll(): void {
    for (const from of this.hosts) {
      for (const to of this.hosts) {
        this.inFlight.delete(`${from} ${to}`);
        this.send(from, to);
        this.deliver(from, to);
      }
    }
  }
}
