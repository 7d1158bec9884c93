import { randomUUID } from 'node:crypto';
import { canResume, isSameSubject, withEarlierFailures } from '#arbiter/earlier-results';
import { countFailures } from '#arbiter/fisher';
import { NO_RUNS } from '#arbiter/runs';
import { estimateRemainingRuns } from '#arbiter/sequential';
import type { CheckProgress, CheckResult } from '#protocol/methods/checks';
import { createChangeReader } from '#worktree/change-reader';
import type { AttemptChanges } from '#worktree/change-record';
import { resolveTrees } from '#worktree/commits';
import { Git } from '#worktree/git';
import { collapseSubmodules } from '#worktree/submodule-changes';
import { readChanges } from '../fans/attempt-snapshot.ts';
import { type Attempt, getAttemptPaneName } from '../fans/fan-store.ts';
import { assessAttempt } from './assess.ts';
import { type AttemptTarget, CheckBatch, type CheckTarget } from './check-batch.ts';
import type { CheckContext } from './check-workspace.ts';

/** Each holds the output of a failed run. */
const MAX_FAILED_RESULTS = 8;

export interface CheckRequest {
  attempts: Attempt[];
  /** True to discard earlier results for the same trees. */
  fresh: boolean;
  /** True if no user started the check. */
  isAutomatic?: boolean;
  onProgress?: (progress: Omit<CheckProgress, 'host'>[]) => void;
}

/** The attempts that have the same tree and base. */
interface CheckedTree extends AttemptTarget {
  attempts: Attempt[];
  changes: AttemptChanges;
  /** The attempts' own base, so that upstream commits that they have moved to do not affect the verdict. */
  base: CheckTarget;
  /** An earlier result that `result` does not continue, but whose failures still count. */
  earlier?: CheckResult;
  verdict?: string;
}

const hasFailure = ({ attempt }: CheckResult): boolean => countFailures(attempt) > 0;

/** Omits an attempt that is unreadable or unchanged. */
async function createCheckTargets({ fan, check, env }: CheckContext, attempts: Attempt[]): Promise<CheckedTree[]> {
  const git = Git.inStore(fan.repository, env);
  const bases = new Map<string, CheckTarget>();
  const targets = new Map<string, CheckedTree>();
  const snapshots = attempts.map(async (attempt) => {
    const changes = await readChanges(fan, attempt, env).catch(() => undefined);
    if (!changes) return [];
    const outer = await collapseSubmodules(git, changes);
    const commits = [changes.commit, changes.base, outer.base];
    const [tree = '', expandedBase, baseTree = ''] = await resolveTrees(git, commits);
    if (tree === expandedBase) return [];
    const { paths } = await createChangeReader(git, outer.base, outer.commit);
    const added = paths.flatMap(({ before, after }) => (before ? [] : (after ?? [])));
    return [{ attempt, changes, outer, tree, baseTree, added }];
  });
  for (const { attempt, changes, outer, tree, baseTree, added } of (await Promise.all(snapshots)).flat()) {
    const base = bases.get(baseTree) ?? { commit: outer.base, tree: baseTree, stage: 'waiting' };
    bases.set(baseTree, base);
    const result: CheckResult = { id: '', at: 0, tree, baseTree, check, attempt: NO_RUNS, base: NO_RUNS };
    const key = `${baseTree} ${tree}`;
    const attempts = [...(targets.get(key)?.attempts ?? []), attempt];
    targets.set(key, { commit: outer.commit, tree, changes, added, stage: 'waiting', result, base, attempts });
  }
  return [...targets.values()];
}

/** Continues from the stored result of the same tree and command, preferring one with a failure. */
function loadEarlierResult({ dependencies, fan, check }: CheckContext, target: CheckedTree): void {
  const candidates = target.attempts
    .map(({ name }) => dependencies.records.get(fan, name))
    .flatMap(({ trial, failedTrials = [] }) => (trial ? [trial, ...failedTrials] : failedTrials))
    .filter((candidate) => isSameSubject(candidate, target.result));
  const earlier = candidates.find(hasFailure) ?? candidates[0];
  if (earlier && canResume(earlier, check, target.base.tree)) target.result = { ...earlier, check };
  else target.earlier = earlier;
}

function storeResult({ dependencies: { records }, fan, check }: CheckContext, target: CheckedTree): void {
  const { result, earlier, ignoredAddedPath } = target;
  const attempt = { ...result.attempt, ...target.setupFailure };
  const lacked =
    result.base.lacked ?? (ignoredAddedPath && `it lacks ${ignoredAddedPath}, an ignored file that the attempt adds`);
  const base = { ...result.base, ...target.base.setupFailure, lacked };
  // An origin host on 0.1.0 takes a result with fewer than `repeat` runs for an interrupted one.
  const repeat = check.sequential ? Math.max(1, Math.min(check.repeat, attempt.runs, base.runs)) : check.repeat;
  const current = { ...result, at: Date.now(), check: { ...check, repeat }, attempt, base };
  // After a failed setup, `earlier` stays in `failedTrials` for the next check.
  const isDeferred = earlier !== undefined && attempt.runs === 0;
  const trial = earlier && !isDeferred ? withEarlierFailures(current, earlier) : current;
  for (const { name } of target.attempts) {
    const { trial: previous, failedTrials = [] } = records.get(fan, name);
    const others = [...(previous ? [previous] : []), ...failedTrials].filter(
      (other) => hasFailure(other) && (isDeferred || !isSameSubject(other, trial)),
    );
    records.update(fan, name, {
      trial: { ...trial, id: randomUUID() },
      failedTrials: others.slice(0, MAX_FAILED_RESULTS),
    });
  }
}

/** Checks local attempts against their bases, and stores the results. */
export async function checkAttempts(context: CheckContext, request: CheckRequest): Promise<void> {
  const all = await createCheckTargets(context, request.attempts);
  if (!request.fresh) for (const target of all) loadEarlierResult(context, target);
  const bases = new Set(all.map(({ base }) => base));
  const budgetMs = (context.check.sequential?.budgetMs ?? Infinity) / bases.size;
  for (const base of bases) {
    const targets = all.filter((target) => target.base === base);
    await checkAgainstBase(context, base, targets, { ...request, budgetMs });
  }
}

function listProgress({ fan, check }: CheckContext, target: CheckedTree): Omit<CheckProgress, 'host'>[] {
  const { stage, result, verdict } = target;
  const { runs, passes } = result.attempt;
  const remainingRuns = stage === 'done' || hasFailure(result) ? 0 : estimateRemainingRuns(result);
  const repeat = check.sequential ? runs + remainingRuns : check.repeat;
  return target.attempts.map((attempt) => ({
    name: getAttemptPaneName(fan, attempt),
    stage,
    runs,
    passes,
    repeat,
    verdict,
  }));
}

async function checkAgainstBase(
  context: CheckContext,
  base: CheckTarget,
  targets: CheckedTree[],
  { isAutomatic, budgetMs, onProgress }: CheckRequest & { budgetMs: number },
): Promise<void> {
  const { fan, check, env } = context;
  const { records } = context.dependencies;
  const reportProgress = (): void => {
    if (!onProgress) return;
    const attempts = targets.flatMap((target) => listProgress(context, target));
    const { runs, passes } = batch.baseRuns;
    const repeat = Math.max(runs, ...attempts.map((attempt) => attempt.repeat));
    onProgress([{ name: 'base', stage: base.stage, runs, passes, repeat }, ...attempts]);
  };
  // A stored result marks a tree as checked, so an interrupted automatic check would never be continued.
  const keepsPartialResults = check.sequential !== undefined && !isAutomatic;
  const storeResults = (isComplete: boolean): void => {
    for (const target of targets) {
      const isUsable = target.stage === 'done' || hasFailure(target.result) || keepsPartialResults;
      if (isComplete || (isUsable && batch.hasRun(target))) storeResult(context, target);
    }
  };
  const onIteration = async (): Promise<void> => {
    storeResults(false);
    for (const target of onProgress ? targets : []) {
      const snapshot = { changes: target.changes, git: Git.inStore(fan.repository, env) };
      if (target.stage !== 'done') target.verdict = undefined;
      else target.verdict ??= (await assessAttempt(records, fan, target.attempts[0]!, snapshot)).verdict;
    }
    reportProgress();
  };
  const batch = new CheckBatch(context, base, targets, { budgetMs, onProgress: reportProgress, onIteration });

  let isComplete = false;
  try {
    reportProgress();
    await batch.run();
    isComplete = true;
  } finally {
    storeResults(isComplete);
    await records.save(fan);
  }
}
