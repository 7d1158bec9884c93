import { parseAgentSpecs } from '#arbiter/agent-spec';
import type { Caller } from '#arbiter/authorize';
import { describeDependency, listAgentDependencies } from '#arbiter/board/dependencies';
import { compareTaskPriority, findTaskBlocker } from '#arbiter/board/tasks';
import { appendCompletionRequest } from '#arbiter/board/unfinished-work';
import { occupiesSlot } from '#arbiter/placement';
import { findFreeName, toSlug } from '#arbiter/names';
import { MAX_SHORT_TEXT_LENGTH } from '#protocol/board-limits';
import type { Task } from '#protocol/board-rows';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { FAN_METHODS } from '#protocol/methods/fans';
import { formatTruncatedList } from '#protocol/text';
import { openRepository } from '#worktree/repository';
import { getCaller } from '../access/caller.ts';
import { planChildPermissions } from '../access/spawn.ts';
import { assertSafeRepository } from '../access/task-repository.ts';
import { findAttemptHostView } from '../fans/attempt-host.ts';
import type { ParentPane } from '../fans/callbacks.ts';
import { type FanAttempt, isUnfinished } from '../fans/fan-store.ts';
import { startFan, type StartFanDependencies } from '../fans/start-fan.ts';
import type { AgentLimiter } from '../panes/agent-limiter.ts';
import { readLoginOrigin } from '../system/login-environment.ts';
import type { BoardState } from './board-state.ts';
import type { BoardStore } from './board-store.ts';

/** Applies without `max_agents`, so that a long queue does not start all its agents at once. */
const MAX_CONCURRENT_TASKS_PER_HOST = 8;

/** The minimum delay before the work of a dependency is fetched again. */
const FETCH_RETRY_MS = 5000;

export interface TaskSchedulerDependencies extends StartFanDependencies {
  agentLimiter: AgentLimiter;
}

/** Starts the task's agent as the fan `name`. Without `env`, the agent gets the login environment. */
async function launchTask(
  dependencies: StartFanDependencies,
  store: BoardStore,
  task: Task,
  name: string,
  { env, parentPane, predecessors }: { env?: Environment; parentPane?: ParentPane; predecessors: FanAttempt[] },
): Promise<void> {
  const { id, agent = '' } = task;
  const { text = '', cwd = '/', hosts, headless, fanOptions } = store.brief.get(id) ?? {};
  await store.journal.sync();
  const origin = { cwd, env: env ?? (await readLoginOrigin(process.env as Environment)).env };
  if (task.addedBy.pane) await assertSafeRepository(dependencies.paths, origin);
  // A built-in or ACP agent keeps running after its turn, so it must report the task's completion itself.
  const { command, protocol } = dependencies.settings.read().agents[parseAgentSpecs(agent)[0]?.agent ?? ''] ?? {};
  const prompt = command === undefined || protocol ? appendCompletionRequest(text, id) : text;
  const retries = task.isChecked ? (fanOptions?.retries ?? 0) : undefined;
  const params = FAN_METHODS.fan.params.parse({ ...fanOptions, retries, prompt, agents: agent, name, hosts, headless });
  const gitDir = predecessors.length > 0 && (await openRepository(origin.cwd, origin.env)).gitDir;
  const { starts } = await startFan(dependencies, params, origin, {
    parentPane,
    predecessors: predecessors.filter(({ fan }) => fan.repository.gitDir === gitDir),
  });
  const error = starts[0]?.error;
  if (error) throw FleetError.fromBody(error);
}

/** Starts each ready task that names an agent as a fan of one attempt, when a slot is free. */
export class TaskScheduler {
  /** True while a ready task is waiting, so that each pane state change triggers a reconcile. */
  isWaitingForSlot = false;
  /** Keyed by fan name. */
  private readonly starting = new Map<string, Task>();
  /** Environments are never written to disk. After a restart, a task gets the login environment. */
  private readonly environments = new Map<string, Environment>();

  constructor(
    private readonly state: BoardState,
    private readonly dependencies: TaskSchedulerDependencies,
  ) {}

  setEnvironment(tasks: Task[], env: Environment): void {
    for (const { id } of tasks) this.environments.set(id, env);
  }

  reconcile(): void {
    const { shards } = this.state;
    for (const id of this.environments.keys()) if (!shards.own.task.has(id)) this.environments.delete(id);
    const openTasks = [...shards.own.task.values()].filter(({ agent, end }) => agent !== undefined && !end);
    for (const task of openTasks) if (task.fan !== undefined && !task.claimedBy) this.assignClaimant(task, task.fan);
    for (const task of openTasks) if (task.block?.cause === 'unreachable') this.unblockIfReachable(task);
    const unblocked = openTasks.filter((task) => findTaskBlocker(shards, task) === undefined);
    const ready = unblocked.filter((task) => !this.blockForRemoteWork(task)).sort(compareTaskPriority);
    this.isWaitingForSlot = ready.length > 0;
    const busyCount = ready.length > 0 ? openTasks.filter((task) => this.isBusy(task)).length : 0;
    const saturatedGroups = new Set<string>();
    for (const task of ready) {
      const hosts = this.state.store.brief.get(task.id)?.hosts ?? '';
      const group = `${hosts} ${task.addedBy.pane?.id}`;
      if (!saturatedGroups.has(group) && this.hasFreeSlot(task, hosts, busyCount))
        this.startTask(task, this.findFreeFanName(task));
      else saturatedGroups.add(group);
    }
  }

  /** Omits a fan that the user has deleted with `clean --forget`. */
  private listPredecessors(task: Task): FanAttempt[] {
    const { shards } = this.state;
    const fans = listAgentDependencies(shards, task)
      .filter(({ hostId }) => hostId === shards.own.hostId)
      .flatMap(({ fan }) => this.dependencies.fans.find(fan) ?? []);
    return fans.flatMap((fan) => fan.attempts.map((attempt) => ({ fan, attempt })));
  }

  /** The work of a task in another host's queue belongs to a checkout there. Returns whether it blocked `task`. */
  private blockForRemoteWork(task: Task): boolean {
    const { shards, store } = this.state;
    if (task.ignoresRemoteWork || store.brief.get(task.id)?.fanOptions?.base !== undefined) return false;
    const addresses = listAgentDependencies(shards, task)
      .filter(({ hostId }) => hostId !== shards.own.hostId)
      .map((dependency) => describeDependency(shards, dependency));
    if (addresses.length === 0) return false;
    const text = `the work of ${formatTruncatedList(addresses)} is in a checkout on another host; merge it into this checkout if the task needs it`;
    const block = { reason: text.slice(0, MAX_SHORT_TEXT_LENGTH), cause: 'conflict' as const };
    store.commit({ put: [{ ...task, block, ignoresRemoteWork: true }] });
    return true;
  }

  private hasUnreachablePredecessor(task: Task): boolean {
    return this.listPredecessors(task).some(
      ({ attempt }) => findAttemptHostView(this.dependencies, attempt)?.isStale !== false,
    );
  }

  private unblockIfReachable(task: Task): void {
    if (this.hasUnreachablePredecessor(task)) this.state.scheduleReconcile(FETCH_RETRY_MS);
    else this.state.store.commit({ put: [{ ...task, block: undefined }] });
  }

  /** Returns the block for a start that failed before it created the fan, because of the work of a dependency. */
  private findStartBlock(task: Task, { code, message }: FleetError): Task['block'] {
    if (this.dependencies.fans.find(task.fan)) return undefined;
    const reason = message.slice(0, MAX_SHORT_TEXT_LENGTH);
    if (code === 'conflict') return { reason, cause: 'conflict' };
    return code === 'unreachable' && this.hasUnreachablePredecessor(task) ? { reason, cause: code } : undefined;
  }

  private getAuthor({ addedBy }: Task): Caller {
    return addedBy.pane ? getCaller({ paneId: addedBy.pane.id }, this.dependencies) : { role: 'owner' };
  }

  private isBusy({ claimedBy }: Task): boolean {
    const view =
      claimedBy &&
      this.dependencies.registry
        .listHosts()
        .map((host) => host.getPane(claimedBy.pane?.id ?? ''))
        .find(Boolean);
    return view !== undefined && view.alive && (occupiesSlot(view) || view.prelude !== null);
  }

  /** With several `hosts`, the fan picks the least busy one, which enforces its own `max_agents`. */
  private hasFreeSlot(task: Task, hosts: string, busyCount: number): boolean {
    const { agentLimiter } = this.dependencies;
    const freeSlots =
      hosts === '' && agentLimiter.freeSlots < Infinity
        ? agentLimiter.freeSlots
        : hosts.split(',').length * MAX_CONCURRENT_TASKS_PER_HOST - busyCount;
    if (freeSlots <= this.starting.size) return false;
    // The limit on a pane's children counts only existing panes, so these tasks start one at a time.
    if (task.addedBy.pane && [...this.starting.values()].some(({ addedBy }) => addedBy.pane)) return false;
    try {
      planChildPermissions(this.dependencies, this.getAuthor(task), { grants: [] });
      return true;
    } catch (error) {
      return FleetError.from(error).code !== 'limit';
    }
  }

  private findFreeFanName({ id }: Task, usedNames: string[] = []): string {
    const { fans, panes } = this.dependencies;
    const isInUse = (name: string): boolean =>
      usedNames.includes(name) || this.starting.has(name) || fans.hasName(name) || panes.hasName(name);
    return findFreeName(toSlug(id, 'task'), isInUse);
  }

  /** Makes the pane of fan `name` the claimant. If a daemon died before launching that pane, resumes the start. */
  private assignClaimant(task: Task, name: string): void {
    const { store, shards } = this.state;
    const fan = this.dependencies.fans.find(name);
    const hostId = fan?.attempts[0]?.host?.id ?? shards.own.hostId;
    const shard = shards.all.find((each) => each.hostId === hostId);
    const row = fan && [...(shard?.pane.values() ?? [])].find((pane) => pane.fan === name);
    if (shard && row) {
      const claimedBy = { hostId, host: shard.name, pane: { id: row.paneId, name: row.id, run: row.run }, at: 0 };
      store.commit({ put: [{ ...task, claimedBy, heartbeat: { ...task.heartbeat, last: Date.now() } }] });
    } else if (!this.starting.has(name) && (!fan || isUnfinished(fan))) this.startTask(task, name);
  }

  private startTask(task: Task, fan: string, usedNames: string[] = []): void {
    const { state } = this;
    state.store.commit({ put: [{ ...task, fan }] });
    this.starting.set(fan, task);
    const launch = async (): Promise<undefined> => {
      // The agent of a task added by a pane is that pane's child.
      const requireLineage = (): string[] | undefined =>
        planChildPermissions(this.dependencies, this.getAuthor(task), { grants: [] }).spawnedBy;
      requireLineage();
      const parentPane = task.addedBy.pane && { requireLineage };
      const options = { env: this.environments.get(task.id), parentPane, predecessors: this.listPredecessors(task) };
      await launchTask(this.dependencies, state.store, task, fan, options);
    };
    void launch()
      .catch((error: unknown) => FleetError.from(error))
      .then((error) => {
        this.starting.delete(fan);
        state.scheduleReconcile(0);
        const current = state.shards.own.task.get(task.id);
        if (!error || current?.fan !== fan || current.end) return;
        const reason = `its agent did not start: ${error.message}`.slice(0, MAX_SHORT_TEXT_LENGTH);
        state.tryUpdate(() => {
          const block = this.findStartBlock(current, error);
          if (block) state.store.commit({ put: [{ ...current, fan: undefined, block }] });
          // The branches of an earlier fan may already use the name.
          else if (error.code === 'name_in_use')
            this.startTask(current, this.findFreeFanName(task, [...usedNames, fan]), [...usedNames, fan]);
          else state.store.commit({ put: [{ ...current, end: { outcome: 'failed', at: Date.now(), reason } }] });
        });
      });
  }
}
