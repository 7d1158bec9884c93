import type { CheckConfig, CheckResult, Runs } from '#protocol/methods/checks';
import { countFailures } from './fisher.ts';
import { hasPortConflict } from './run-output.ts';
import {
  addRun,
  countConcurrentFailures,
  countIsolatedPasses,
  hasFailedInIsolation,
  NO_RUNS,
  type RunOutcome,
} from './runs.ts';
import { GREEN_BASE_RUNS, MAX_SEQUENTIAL_RUNS } from './sequential.ts';
import { decideWithTestEvidence } from './test-evidence.ts';

/** A tree that fails this often in concurrent runs, and passes the isolated runs in between, shows interference. */
const INTERFERENCE_FAILURES = 3;
/** Interference is ruled out for all trees after this many concurrent groups in which every run passed. */
const CLEAN_GROUP_LIMIT = 3;
/** Interference is ruled out for one tree after it has passed this many concurrent runs. */
const CONCURRENT_PASS_LIMIT = 10;

/** The base, or the result of one attempt's tree. */
export type ScheduledTree = 'base' | CheckResult;

const getNextMultiple = (count: number, step: number): number => (Math.floor(count / step) + 1) * step;

/** Each concurrent failure requires one isolated run more than the last, so that a periodic failure occurs in one. */
function needsIsolatedRun(runs: Runs): boolean {
  const failureCount = Math.min(countConcurrentFailures(runs), INTERFERENCE_FAILURES);
  return countIsolatedPasses(runs) < (failureCount * (failureCount + 1)) / 2;
}

/**
 * Decides which trees of one host run next, and adds each outcome to `results`, which share the runs of the base.
 *
 * Concurrent runs may interfere through a database, a lock file or a port. A tree that has failed only in concurrent
 * runs therefore alternates between isolated and concurrent runs, until it fails in isolation or interference is shown
 * or ruled out. If it is shown, the runs restart one at a time.
 */
export class RunScheduler {
  baseRuns: Runs;
  private readonly startedTrees = new Set<ScheduledTree>();
  /** A later `verify` continues to the next multiple of each limit. */
  private readonly limits = new Map<CheckResult, { green: number; total: number }>();
  private isSerial: boolean;
  private hasPortConflict = false;
  private groupCount = 0;
  private cleanGroupCount = 0;
  /** The passes that the current concurrent group still needs to be clean. */
  private missingGroupPasses = 0;

  /** `workspaceCount` is the number of runs of one tree that can be active at once. */
  constructor(
    private readonly check: CheckConfig,
    private readonly results: CheckResult[],
    private readonly capacity: { concurrency: number; workspaceCount: number },
  ) {
    this.baseRuns = results.reduce((longest, { base }) => (base.runs > longest.runs ? base : longest), NO_RUNS);
    const hasInterference = results.some((result) => result.hasInterference);
    this.isSerial = capacity.concurrency === 1 || hasInterference;
    for (const result of results) {
      const green = getNextMultiple(result.base.runs, GREEN_BASE_RUNS);
      const total = getNextMultiple(Math.max(result.base.runs, result.attempt.runs), MAX_SEQUENTIAL_RUNS);
      this.limits.set(result, { green, total });
    }
  }

  /** Returns groups to run one after another; the runs in a group are concurrent. It is empty when the check is done. */
  planIteration(): ScheduledTree[][] {
    if (!this.isSerial && this.detectInterference()) this.restartSerially();
    // Without `concurrent`, a failure counts as isolated, so that a later check does not attribute it to interference.
    for (const result of this.results)
      if (countConcurrentFailures(result.attempt) > 0 && this.isInterferenceRuledOut(result.attempt))
        result.attempt = { ...result.attempt, concurrent: undefined };
    const runs: ScheduledTree[] = [];
    for (const tree of this.listTrees()) for (let count = this.countNextRuns(tree); count > 0; count--) runs.push(tree);
    const isolated = runs.filter((tree) => this.needsIsolation(tree));
    const group = runs.filter((tree) => !isolated.includes(tree));
    if (group.length > 1) this.groupCount++;
    this.missingGroupPasses = group.length;
    return [...isolated.map((tree) => [tree]), ...(group.length > 0 ? [group] : [])];
  }

  recordRun(tree: ScheduledTree, outcome: RunOutcome): void {
    if (outcome.isConcurrent && outcome.exitCode !== 0 && hasPortConflict(outcome.output)) {
      this.hasPortConflict = true;
      return;
    }
    if (outcome.isConcurrent && outcome.exitCode === 0 && --this.missingGroupPasses === 0) this.cleanGroupCount++;
    if (tree === 'base') {
      const receivers = this.results.filter((result) => countFailures(result.attempt) > 0 || this.needsBaseRun(result));
      const previous = this.baseRuns;
      this.baseRuns = addRun(previous, outcome);
      for (const result of receivers)
        result.base = result.base === previous ? this.baseRuns : addRun(result.base, outcome);
    } else tree.attempt = addRun(tree.attempt, outcome);
    this.startedTrees.add(tree);
  }

  /** True if `tree` has a run in this check. Each tree gets one, whatever the time budget. */
  hasRun(tree: ScheduledTree): boolean {
    return this.startedTrees.has(tree);
  }

  isFinished(tree: ScheduledTree): boolean {
    return this.countNextRuns(tree) === 0 && (tree === 'base' || !this.needsBaseRun(tree));
  }

  private listTrees(): ScheduledTree[] {
    return ['base', ...this.results];
  }

  private getRuns(tree: ScheduledTree): Runs {
    return tree === 'base' ? this.baseRuns : tree.attempt;
  }

  private getRunLimit(result: CheckResult): number {
    const { green = 0, total = 0 } = this.limits.get(result) ?? {};
    return countFailures(result.base) === 0 ? Math.min(green, total) : total;
  }

  private needsBaseRun(result: CheckResult): boolean {
    if (!this.check.sequential) return result.base.runs < this.check.repeat;
    if (!this.hasRun('base')) return true;
    return decideWithTestEvidence(result) === 'needs-base' && result.base.runs < this.getRunLimit(result);
  }

  private needsAttemptRun(result: CheckResult): boolean {
    if (!this.hasRun(result) || this.mayHaveInterference(result)) return true;
    const decision = decideWithTestEvidence(result);
    return decision !== 'failing' && decision !== 'settled' && result.attempt.runs < this.getRunLimit(result);
  }

  private countNextRuns(tree: ScheduledTree): number {
    const { check, capacity, results } = this;
    if (!check.sequential) return Math.min(capacity.workspaceCount, check.repeat - this.getRuns(tree).runs);
    if (tree !== 'base') return Number(this.needsAttemptRun(tree));
    // An attempt with possible interference needs another run to be concurrent with.
    return Number(results.some((result) => this.needsBaseRun(result) || this.mayHaveInterference(result)));
  }

  private isInterferenceRuledOut({ concurrent }: Runs): boolean {
    return this.cleanGroupCount >= CLEAN_GROUP_LIMIT || (concurrent?.passes ?? 0) >= CONCURRENT_PASS_LIMIT;
  }

  private mayHaveInterference(tree: ScheduledTree): boolean {
    const runs = this.getRuns(tree);
    return (
      !this.isSerial && !this.isInterferenceRuledOut(runs) && countFailures(runs) > 0 && !hasFailedInIsolation(runs)
    );
  }

  private needsIsolation(tree: ScheduledTree): boolean {
    if (this.isSerial) return true;
    if (this.mayHaveInterference(tree)) return needsIsolatedRun(this.getRuns(tree));
    if (tree !== 'base' || this.results.some((result) => this.mayHaveInterference(result))) return false;
    // A failure that other runs caused must not count as one that an attempt fixed.
    return this.results.some(
      (result) => this.needsBaseRun(result) && countFailures(result.base) > 0 && !hasFailedInIsolation(result.base),
    );
  }

  private detectInterference(): boolean {
    if (this.hasPortConflict) return true;
    const trees = this.listTrees();
    const affected = trees.filter((tree) => this.mayHaveInterference(tree)).map((tree) => this.getRuns(tree));
    if (affected.some((runs) => countFailures(runs) >= INTERFERENCE_FAILURES && !needsIsolatedRun(runs))) return true;
    // `--repeat` may end before that. Then a failure in every concurrent group is sufficient.
    if (this.check.sequential || !trees.every((tree) => this.isFinished(tree))) return false;
    const failureCount = affected.reduce((sum, runs) => sum + countFailures(runs), 0);
    return this.groupCount > 1 && failureCount >= this.groupCount && affected.some(countIsolatedPasses);
  }

  /** Discards all runs, except those of an attempt with a failure that interference does not explain. */
  private restartSerially(): void {
    for (const result of this.results) {
      if (countFailures(result.attempt) === 0 || this.mayHaveInterference(result)) {
        result.attempt = NO_RUNS;
        this.startedTrees.delete(result);
      }
      result.base = NO_RUNS;
      result.hasInterference = true;
      this.limits.set(result, { green: GREEN_BASE_RUNS, total: MAX_SEQUENTIAL_RUNS });
    }
    this.baseRuns = NO_RUNS;
    this.startedTrees.delete('base');
    this.isSerial = true;
  }
}
