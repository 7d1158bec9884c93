import { findDependencyFailure, markMetDependencies, getDependencyWaitReason } from '#arbiter/board/dependencies';
import { reconcileLocks } from '#arbiter/board/locks';
import { getHeartbeatDeadline } from '#arbiter/board/progress';
import { MIN_HEARTBEAT_MS } from '#protocol/board-limits';
import type { Resource, LockRequest, Actor, PaneRow, Task } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import type { StartCondition } from '../panes/start-condition.ts';
import type { HostAlerts } from '../storage/host-alerts.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';
import type { Service } from '../system/service.ts';
import { BoardState, type BoardStateDependencies } from './board-state.ts';
import { DuplicateDetector } from './duplicate-detector.ts';
import { describeFailure, type FailureSummaryDependencies } from './failure-summary.ts';
import { reconcileAlerts } from './inbox-alerts.ts';
import { LockClients, getRunSessionId } from './lock-clients.ts';
import { NameResolver } from './name-resolver.ts';
import { PaneEntries } from './pane-entries.ts';
import { resolveResource } from './resolve-resource.ts';
import { StatusFiles } from './status-files.ts';
import { TaskQueue } from './task-queue.ts';
import { TaskScheduler, type TaskSchedulerDependencies } from './task-scheduler.ts';

/** Delay between an agent slot becoming free and the start of the next task. */
const FREE_SLOT_DELAY_MS = 100;

export type BoardDependencies = BoardStateDependencies & TaskSchedulerDependencies & { alerts: HostAlerts };

/** A request from another host was not validated locally, so text that fails to resolve becomes a plain name. */
function resolveRequestedResources({ names, cwd }: LockRequest): Resource[] {
  return names.map((name) => {
    try {
      return resolveResource(name, cwd);
    } catch {
      return { kind: 'name', name };
    }
  });
}

function createDependencyCondition(state: BoardState, entries: PaneEntries): StartCondition {
  return {
    appliesTo: ({ after = [] }) => after.length > 0,
    async waitUntilMet(pane, { signal, onWait }) {
      const { name } = pane.spec;
      if (pane.status.wasReached) return;
      await entries.resolveDependencies(pane);
      for (;;) {
        const dependencies = entries.getMetadata(pane).after ?? [];
        const after = markMetDependencies(state.shards, dependencies);
        if (after !== dependencies) entries.updateMetadata(pane, { after });
        const failure = findDependencyFailure(state.shards, after);
        if (failure)
          throw new FleetError('conflict', failure, `When the dependency is done, run \`fleet resume ${name}\`.`);
        const reason = getDependencyWaitReason(state.shards, after);
        if (reason === undefined) return;
        onWait(reason);
        await state.waitForChange(signal);
        signal.throwIfAborted();
      }
    },
  };
}

function createLockCondition(state: BoardState, lockClients: LockClients): StartCondition {
  return {
    appliesTo: ({ locks = [] }) => locks.length > 0,
    async waitUntilMet(pane, context) {
      const { locks = [], cwd, startedFrom: from } = pane.spec;
      const hostRequests = lockClients.groupResourcesByHost(locks, { cwd, from });
      await lockClients.acquire(
        { hold: getRunSessionId(pane), by: state.createActor(pane), within: [], waits: true, wants: hostRequests },
        context,
      );
    },
  };
}

/** Detects workers that missed their heartbeats, and records a summary of the failure. */
class LivenessMonitor {
  private readonly pendingKeys = new Set<string>();
  private readonly monitoringSince = Date.now();

  constructor(
    private readonly state: BoardState,
    private readonly entries: PaneEntries,
    private readonly dependencies: FailureSummaryDependencies,
  ) {}

  reconcile(): void {
    const { own } = this.state.shards;
    const now = Date.now();
    const checkHeartbeat = (row: Task | PaneRow): void => {
      const dueAt = getHeartbeatDeadline(row, this.monitoringSince);
      if (dueAt <= now) void this.recordMissedHeartbeats(row);
      else if (dueAt < Infinity) this.state.scheduleReconcile(dueAt - now + 1);
    };
    for (const task of own.task.values()) if (task.claimedBy) checkHeartbeat(task);
    for (const pane of own.pane.values()) checkHeartbeat(pane);
  }

  private async recordMissedHeartbeats(row: Task | PaneRow): Promise<void> {
    const { state } = this;
    const key = `${row.type} ${row.id}`;
    const pane = row.type === 'pane' ? this.dependencies.panes.get(row.paneId) : undefined;
    const by: Actor | undefined = row.type === 'task' ? row.claimedBy : pane && state.createActor(pane);
    if (!by || this.pendingKeys.has(key)) return;
    this.pendingKeys.add(key);
    const cause = `missed three heartbeats, expected every ${(row.heartbeat?.intervalMs ?? 0) / 1000}s`;
    const silence = await describeFailure(this.dependencies, state.shards, by, cause);
    this.pendingKeys.delete(key);
    if (state.shards.own[row.type].get(row.id) !== row) state.scheduleReconcile(0);
    else if (row.type === 'task') state.tryUpdate(() => state.store.commit({ put: [{ ...row, silence }] }));
    else if (pane) state.tryUpdate(() => this.entries.updateMetadata(pane, { silence, heartbeat: row.heartbeat }));
  }
}

/**
 * This host's view of the fleet's tasks and locks. It is level-triggered: after any change, `reconcile` derives all
 * updates from the current rows, so a daemon crash or a disconnect cannot lose an event.
 */
export class Board implements Service {
  readonly state: BoardState;
  readonly names: NameResolver;
  readonly entries: PaneEntries;
  readonly duplicates: DuplicateDetector;
  readonly queue: TaskQueue;
  readonly scheduler: TaskScheduler;
  readonly lockClients: LockClients;
  readonly files: StatusFiles;
  readonly dependencyCondition: StartCondition;
  readonly lockCondition: StartCondition;
  private readonly livenessMonitor: LivenessMonitor;

  constructor(private readonly dependencies: BoardDependencies) {
    const state = (this.state = new BoardState(dependencies));
    this.names = new NameResolver(state, dependencies);
    this.entries = new PaneEntries(state, this.names, dependencies);
    this.duplicates = new DuplicateDetector(state, dependencies);
    this.queue = new TaskQueue(state, this.duplicates, dependencies);
    this.scheduler = new TaskScheduler(state, dependencies);
    this.livenessMonitor = new LivenessMonitor(state, this.entries, dependencies);
    this.lockClients = new LockClients(state, this.names, dependencies);
    this.files = new StatusFiles(state, dependencies);
    this.dependencyCondition = createDependencyCondition(state, this.entries);
    this.lockCondition = createLockCondition(state, this.lockClients);
  }

  start(): void {
    const { state } = this;
    const { registry, inboundLinks, panes } = this.dependencies;
    state.open({ onChange: () => this.files.onChange(), reconcile: () => this.reconcile() });
    for (const { spec } of panes.all()) this.entries.refresh(spec.id);
    let isRefreshing = false;
    const refreshLinks = (): void => {
      if (isRefreshing) return;
      isRefreshing = true;
      // Deferred, so that a host that has just dialed receives the id of this host first.
      setImmediate(() => {
        isRefreshing = false;
        if (state.isOpen) state.replicas.refresh();
        state.refreshName();
      });
    };
    inboundLinks.on('change', refreshLinks);
    registry.events.on('change', (paneId) => {
      if (paneId === undefined) return refreshLinks();
      this.entries.onChange(paneId);
      if (this.scheduler.isWaitingForSlot) state.scheduleReconcile(FREE_SLOT_DELAY_MS);
    });
    state.replicas.refresh();
    state.reconcileNow();
    this.files.start();
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.state.close(), this.files.close()]);
  }

  /** Rejects a pane that could never start: an unknown `--after`, a dependency cycle, or an invalid lock resource. */
  async validatePaneStart(
    spec: Partial<Pick<PaneSpec, 'name' | 'after' | 'locks' | 'heartbeatMs' | 'startedFrom'>>,
  ): Promise<void> {
    const { name, after = [], locks = [], heartbeatMs = Infinity, startedFrom: from } = spec;
    if (heartbeatMs < MIN_HEARTBEAT_MS) {
      throw new FleetError(
        'usage',
        `the heartbeat interval must be at least ${MIN_HEARTBEAT_MS}ms`,
        'Use a longer interval, such as 30s.',
      );
    }
    this.lockClients.groupResourcesByHost(locks, { from });
    await this.names.resolveDependencies(after, { name, type: 'pane', from });
  }

  private reconcile(): void {
    const { state, entries } = this;
    const { panes, alerts } = this.dependencies;
    state.tryUpdate(() => entries.reconcile());
    state.tryUpdate(() => this.lockClients.reconcile());
    state.tryUpdate(() => this.updateLockTable());
    state.tryUpdate(() => this.scheduler.reconcile());
    state.tryUpdate(() => this.queue.reconcile());
    state.tryUpdate(() => this.livenessMonitor.reconcile());
    state.tryUpdate(() => reconcileAlerts({ state, entries, panes, alerts }));
  }

  private updateLockTable(): void {
    const { shards, connectedShards, store } = this.state;
    const table = reconcileLocks({
      shards,
      connectedShards,
      resolveResources: resolveRequestedResources,
      now: Date.now(),
    });
    const retainedIds = new Set(table.map(({ id }) => id));
    store.commit({
      put: table.filter((lock) => lock !== shards.own.lock.get(lock.id)),
      drop: [...shards.own.lock.values()].filter(({ id }) => !retainedIds.has(id)),
    });
  }
}
