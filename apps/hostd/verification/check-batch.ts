import { randomUUID } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { RunScheduler, type ScheduledTree } from '#arbiter/run-scheduler';
import { describeExit, formatRunOutput, NO_RUNS } from '#arbiter/runs';
import { needsTestsOnBase } from '#arbiter/test-evidence';
import { compareTestLists, type TestResult } from '#arbiter/test-results';
import { FleetError } from '#protocol/errors';
import type { CheckProgress, CheckResult, Runs } from '#protocol/methods/checks';
import type { FleetPaths } from '#protocol/paths';
import type { AttemptChanges } from '#worktree/change-record';
import { Git } from '#worktree/git';
import { selectIgnoredInCheckout } from '#worktree/standalone-checkout';
import { writeSubmoduleEdits } from '#worktree/submodule-changes';
import { type CheckContext, type CheckDependencies, type CheckRun, CheckWorkspace } from './check-workspace.ts';
import { findCheckoutReference } from './checkout-paths.ts';
import { createTestsOnBaseCommit, runTestsOnBase } from './tests-on-base.ts';
import { UptimeClock } from './uptime-clock.ts';

/** Each workspace needs its own setup, which is worthwhile only for this many runs. */
const MIN_RUNS_PER_WORKSPACE = 10;
/** Small enough that the failures of one iteration alone never prove a fix. */
const MAX_WORKSPACES = 4;

/** A tree to be checked. */
export interface CheckTarget {
  commit: string;
  tree: string;
  /** Holds the edits inside submodules, which `commit` lacks. */
  changes?: AttemptChanges;
  stage: CheckProgress['stage'];
  /** Set if its directory could not be prepared. */
  setupFailure?: Pick<Runs, 'unprepared' | 'output'>;
}

export interface AttemptTarget extends CheckTarget {
  /** The files that it adds to the base. */
  added: string[];
  /** A path in `added` that the base's ignore rules match, which suggests an installed dependency. */
  ignoredAddedPath?: string;
  /** The runs so far, including those of an earlier check that this one continues. */
  result: CheckResult;
}

interface BatchOptions {
  /** No run starts after this time from the end of the setups, except the first run of each tree. */
  budgetMs: number;
  onProgress: () => void;
  onIteration: () => Promise<void>;
}

export const getChecksDirectory = (paths: FleetPaths): string => join(paths.data, 'checks');

/** Limits the concurrent setup commands and runs of all fans on this host. */
const hostQueue = new PQueue();

const getCheckConcurrency = ({ agentLimiter }: CheckDependencies): number =>
  Math.max(1, Math.min(availableParallelism(), agentLimiter.freeSlots));

function shuffleItems<Item>(items: Item[]): Item[] {
  return items
    .map((item) => ({ item, sortKey: Math.random() }))
    .sort((a, b) => a.sortKey - b.sortKey)
    .map(({ item }) => item);
}

/**
 * Runs a check on the base and on some local attempts. Each iteration runs the targets in a new random order, so that
 * system load affects all of them equally, as the statistical tests assume.
 */
export class CheckBatch {
  private readonly workspaces = new Map<CheckTarget, CheckWorkspace[]>();
  /** The largest complete report of each tree. */
  private readonly testLists = new Map<CheckTarget, TestResult[]>();
  private readonly triedOnBase = new Set<AttemptTarget>();
  private readonly queue: PQueue;
  private scheduler: RunScheduler | undefined;

  constructor(
    private readonly context: CheckContext,
    private readonly base: CheckTarget,
    private readonly attempts: AttemptTarget[],
    private readonly options: BatchOptions,
  ) {
    this.queue = new PQueue({ concurrency: Math.min(availableParallelism(), context.check.jobs ?? Infinity) });
  }

  get baseRuns(): Runs {
    return this.scheduler?.baseRuns ?? NO_RUNS;
  }

  hasRun({ result }: AttemptTarget): boolean {
    return this.scheduler?.hasRun(result) === true;
  }

  async run(): Promise<void> {
    const targets = [this.base, ...this.attempts];
    const { dependencies, check } = this.context;
    const concurrency = Math.min(this.queue.concurrency, getCheckConcurrency(dependencies));
    // A sequential check may end after a few runs.
    const runCount = check.sequential ? 1 : check.repeat;
    const maxCount = Math.min(concurrency / targets.length, runCount / MIN_RUNS_PER_WORKSPACE, MAX_WORKSPACES);
    const workspaceCount = Math.max(1, Math.floor(maxCount));
    const createWorkspace = (): CheckWorkspace => this.createWorkspace();
    for (const target of targets) this.workspaces.set(target, Array.from({ length: workspaceCount }, createWorkspace));
    try {
      await this.runConcurrently(
        targets.flatMap((target) =>
          this.getWorkspaces(target).map((workspace) => () => this.prepareWorkspace(target, workspace)),
        ),
      );
      const ready = this.attempts.filter(({ stage }) => stage !== 'unprepared');
      if (this.base.stage === 'unprepared' || ready.length === 0) return;
      const results = ready.map(({ result }) => result);
      this.scheduler = new RunScheduler(check, results, { concurrency: this.queue.concurrency, workspaceCount });
      const readyTargets = new Map<ScheduledTree, CheckTarget>(ready.map((target) => [target.result, target]));
      await this.runIterations(this.scheduler, readyTargets.set('base', this.base));
    } finally {
      for (const workspace of [...this.workspaces.values()].flat()) workspace.close();
    }
  }

  private createWorkspace(): CheckWorkspace {
    const parent = getChecksDirectory(this.context.dependencies.paths);
    return new CheckWorkspace(this.context, join(parent, randomUUID().slice(0, 8)));
  }

  private getWorkspaces(target: CheckTarget): CheckWorkspace[] {
    return this.workspaces.get(target) ?? [];
  }

  /** Waits for all tasks, even after an error, so that no run outlives its directory. */
  private async runConcurrently(tasks: (() => Promise<void>)[]): Promise<void> {
    const { dependencies, signal } = this.context;
    const runInHostQueue = (task: () => Promise<void>): Promise<void> => {
      hostQueue.concurrency = getCheckConcurrency(dependencies);
      const waiting = new AbortController();
      const cancelWait = (): void => waiting.abort(signal.reason);
      signal.throwIfAborted();
      signal.addEventListener('abort', cancelWait);
      return hostQueue.add(() => (signal.removeEventListener('abort', cancelWait), task()), { signal: waiting.signal });
    };
    const settledResults = await Promise.allSettled(tasks.map((task) => this.queue.add(() => runInHostQueue(task))));
    for (const settled of settledResults) if (settled.status === 'rejected') throw settled.reason;
  }

  private async prepareWorkspace(target: CheckTarget, workspace: CheckWorkspace): Promise<void> {
    const { fan, env, signal } = this.context;
    if (target.stage === 'waiting') target.stage = 'preparing';
    this.options.onProgress();
    const fail = (unprepared: string, output?: string): void => {
      Object.assign(target, { stage: 'unprepared', setupFailure: { unprepared, output } });
    };
    try {
      await workspace.checkOut(target.commit);
      for (const attempt of target === this.base ? this.attempts : []) {
        [attempt.ignoredAddedPath] = await selectIgnoredInCheckout(workspace.directory, attempt.added, env);
      }
      const { result } = this.attempts.find((attempt) => attempt === target) ?? {};
      if (result) result.checkoutReference = await findCheckoutReference(this.context, target.commit);
      if (target.changes) await writeSubmoduleEdits(fan, target.changes, workspace.directory, env);
      const failed = await workspace.prepare();
      if (failed) fail(describeExit(failed), formatRunOutput(failed));
    } catch (error) {
      signal.throwIfAborted();
      fail(FleetError.from(error).message.slice(0, 1000));
    }
    this.options.onProgress();
  }

  private recordTestList(target: CheckTarget, { tests }: CheckRun): void {
    if (!tests?.isComplete || tests.results.length <= (this.testLists.get(target)?.length ?? 0)) return;
    this.testLists.set(target, tests.results);
    for (const attempt of this.attempts.filter((each) => target === this.base || target === each)) {
      const [baseList, attemptList] = [this.testLists.get(this.base), this.testLists.get(attempt)];
      if (baseList && attemptList) attempt.result.testChanges = compareTestLists(baseList, attemptList);
    }
  }

  /** Runs the tests of `target` on the base's source. No other run is active, so that none can cause a failure. */
  private async checkTestsOnBase(target: AttemptTarget): Promise<void> {
    const { fan, env } = this.context;
    const { result } = target;
    this.triedOnBase.add(target);
    const git = Git.inStore(fan.repository, env);
    const commit = await createTestsOnBaseCommit(git, this.base.commit, target.commit);
    if (commit === undefined) return;
    const workspace = this.createWorkspace();
    const combined: CheckTarget = { commit, tree: commit, stage: 'waiting' };
    const runTests = async (): Promise<void> => {
      await this.prepareWorkspace(combined, workspace);
      if (combined.stage === 'unprepared') return;
      const request = { git, base: this.base.commit, commit, changes: result.testChanges };
      result.testsOnBase = await runTestsOnBase({ ...request, runCheck: () => workspace.runCheck() });
    };
    await this.runConcurrently([runTests]).finally(() => workspace.close());
  }

  private async runIterations(scheduler: RunScheduler, targets: Map<ScheduledTree, CheckTarget>): Promise<void> {
    const { budgetMs, onProgress, onIteration } = this.options;
    const budget = new UptimeClock(budgetMs);
    // An active run is never aborted for the budget, because that would hide slow failures.
    const canStart = (tree: ScheduledTree): boolean => !budget.isExpired || !scheduler.hasRun(tree);
    const runGroup = (group: ScheduledTree[]): Promise<void> => {
      const runs = [...targets].flatMap(([tree, target]) =>
        this.getWorkspaces(target)
          .slice(0, group.filter((each) => each === tree).length)
          .map((workspace) => async () => {
            if (!canStart(tree)) return;
            const run = await workspace.runCheck();
            this.recordTestList(target, run);
            scheduler.recordRun(tree, { ...run, isConcurrent: group.length > 1 });
            onProgress();
          }),
      );
      return this.runConcurrently(shuffleItems(runs));
    };
    try {
      for (;;) {
        for (const target of this.attempts) {
          const isDue = scheduler.hasRun(target.result) && needsTestsOnBase(target.result);
          if (isDue && !budget.isExpired && !this.triedOnBase.has(target)) await this.checkTestsOnBase(target);
        }
        const groups = scheduler.planIteration();
        const isComplete = !groups.flat().some(canStart);
        for (const [tree, target] of targets)
          target.stage = isComplete || scheduler.isFinished(tree) ? 'done' : 'running';
        await onIteration();
        if (isComplete) return;
        for (const group of shuffleItems(groups)) await runGroup(group);
      }
    } finally {
      budget.stop();
    }
  }
}
