import { EventEmitter } from 'node:events';
import { type BoardContent, buildBoardContent } from '#arbiter/board/document';
import type { BoardShard, BoardShards } from '#arbiter/board/shards';
import type { Actor } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import type { Pane } from '../panes/pane.ts';
import { BoardReplicas, type BoardReplicasDependencies } from './board-replicas.ts';
import { BoardStore } from './board-store.ts';

/** Delay before an update that could not be stored is retried. */
const RETRY_MS = 3000;
const MAX_TIMER_MS = 2 ** 31 - 1;

export interface BoardStateDependencies extends BoardReplicasDependencies {
  registry: { readonly local: { readonly name: string } };
}

interface BoardObserver {
  /** Called synchronously for each change. */
  onChange(): void;
  /** Called from a timer after changes, and when the delay of `scheduleReconcile` has passed. */
  reconcile(): void;
}

/** The rows that this host stores or replicates, the views derived from them, and the schedule of reconciliation. */
export class BoardState {
  readonly store: BoardStore;
  readonly replicas: BoardReplicas;

  private readonly events = new EventEmitter<{ change: [] }>().setMaxListeners(0);
  private cache: { shards?: BoardShards; connectedShards?: BoardShard[]; content?: BoardContent } = {};
  private scheduledReconcile: { at: number; timer: NodeJS.Timeout } | undefined;
  /** Set between `open` and `close`. */
  private observer: BoardObserver | undefined;

  constructor(private readonly dependencies: BoardStateDependencies) {
    this.store = new BoardStore(dependencies, () => this.notifyChange());
    this.replicas = new BoardReplicas(dependencies, () => this.notifyChange());
  }

  get isOpen(): boolean {
    return this.observer !== undefined;
  }

  get shards(): BoardShards {
    const own = this.store.shard;
    return (this.cache.shards ??= { own, all: [own, ...this.replicas.listShards()] });
  }

  /** The shards of this host and of the directly linked hosts that are connected. */
  get connectedShards(): BoardShard[] {
    return (this.cache.connectedShards ??= [
      this.store.shard,
      ...this.replicas.listDirectShards().filter(({ isStale }) => !isStale),
    ]);
  }

  get content(): BoardContent {
    return (this.cache.content ??= buildBoardContent(this.shards));
  }

  open(observer: BoardObserver): void {
    this.observer = observer;
    this.store.shard.name = this.dependencies.registry.local.name;
    this.tryUpdate(() => this.store.journal.recreateIfMissing());
  }

  async close(): Promise<void> {
    this.observer = undefined;
    clearTimeout(this.scheduledReconcile?.timer);
    this.tryUpdate(() => this.store.journal.recreateIfMissing());
    await Promise.allSettled([this.store.journal.sync(), this.replicas.document.flush()]);
  }

  /** Without `pane`, the actor is a command run by the owner. */
  createActor(pane?: Pane): Actor {
    const { hostId, name: host } = this.store.shard;
    const run = pane && { id: pane.spec.id, name: pane.spec.name, run: pane.run?.pid ?? 0 };
    return { hostId, host, pane: run, at: Date.now() };
  }

  /** Rereads the host name, which comes from the settings file and has no change event. */
  refreshName(): void {
    const { name } = this.dependencies.registry.local;
    if (name === this.store.shard.name) return;
    this.store.shard.name = name;
    this.notifyChange();
  }

  notifyChange(): void {
    this.cache = {};
    this.scheduleReconcile(0);
    this.observer?.onChange();
    this.events.emit('change');
  }

  /** Resolves at the next change, or when `signal` fires. */
  waitForChange(signal: AbortSignal): Promise<unknown> {
    return EventEmitter.once(this.events, 'change', { signal }).catch(() => {});
  }

  scheduleReconcile(delayMs: number): void {
    const at = performance.now() + delayMs;
    if (!this.isOpen || (this.scheduledReconcile && this.scheduledReconcile.at <= at)) return;
    clearTimeout(this.scheduledReconcile?.timer);
    const timer = setTimeout(() => this.reconcileNow(), Math.min(delayMs, MAX_TIMER_MS));
    this.scheduledReconcile = { at, timer };
  }

  reconcileNow(): void {
    clearTimeout(this.scheduledReconcile?.timer);
    this.scheduledReconcile = undefined;
    this.observer?.reconcile();
  }

  /** Runs an update that no caller awaits. A failure is logged, and a later `reconcile` retries it. */
  tryUpdate(change: () => void): void {
    try {
      change();
    } catch (error) {
      this.dependencies.log.error({ code: FleetError.from(error).code }, 'board update failed');
      this.scheduleReconcile(RETRY_MS);
    }
  }
}
