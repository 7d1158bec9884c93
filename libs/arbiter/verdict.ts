import type { Runs, CheckResult } from '#protocol/methods/checks';
import type { Verdict } from '#protocol/methods/verification';
import { formatCount } from '#protocol/text';
import { findCommonObstacle } from './check-obstacle.ts';
import { computePValue, countFailures, isSignificant, estimateRequiredRuns } from './fisher.ts';
import { applyFlags, type TamperFlag } from './flags.ts';
import { countIsolatedPasses, hasFailedInIsolation } from './runs.ts';
import { compareSequentially, estimateRemainingRuns } from './sequential.ts';
import { describeExcusedFailures, describeFailedTests, evaluateTestsOnBase } from './test-evidence.ts';

export interface VerdictResult {
  verdict: Verdict;
  reason: string;
  pValue?: number;
  /** The total number of runs per tree that would likely be conclusive. */
  requiredRuns?: number;
  /** For an undecided sequential check: the estimated number of further runs per tree. */
  remainingRuns?: number;
}

export interface VerdictInput {
  isChanged: boolean;
  flags: readonly TamperFlag[];
  /** The check result for exactly the tree that is evaluated. */
  trial: CheckResult | undefined;
  /** Only an earlier tree was checked. */
  isOutdated: boolean;
  /** A submodule that the attempt moved or added. Checks run with the base's submodules. */
  submodule?: string;
  /** True if another attempt has passed the same check, so that the check can run. */
  hasPassingSibling?: boolean;
  fanName?: string;
}

const createUnverified = (reason: string): VerdictResult => ({ verdict: 'unverified', reason });
const isUnrunnable = ({ passes, lacked }: Runs): boolean => passes === 0 && lacked !== undefined;

function describeFailures(runs: Runs): string {
  const timeouts = runs.timeouts > 0 ? ` (${runs.timeouts} timed out)` : '';
  return `failed ${countFailures(runs)} of ${formatCount(runs.runs, 'run')}${timeouts}`;
}

function describeAttemptFailures(trial: CheckResult): string {
  const runs = trial.attempt;
  const mayHaveInterference =
    !hasFailedInIsolation(runs) && runs.passes > 0 && countIsolatedPasses(runs) === runs.passes;
  return [
    describeFailures(runs),
    mayHaveInterference ? ', but only while other runs were active' : '',
    describeFailedTests(trial),
    runs.earlierFailures === countFailures(runs) ? '; that was in an earlier check, which --fresh discards' : '',
  ].join('');
}

function describeUndecided(trial: CheckResult, passed: string, pValue: number): VerdictResult {
  const { base } = trial;
  const remainingRuns = estimateRemainingRuns(trial);
  if (remainingRuns === 0) return { verdict: 'passing', reason: `${passed}, but so did the base`, pValue };
  const needed = formatCount(remainingRuns, 'more run');
  const reason =
    countFailures(base) === 0
      ? `${passed}, but so did the base; it needs ${needed} to show whether the base is flaky`
      : `${passed}, but the base ${describeFailures(base)}, which may be chance; it needs about ${needed}`;
  return { verdict: 'passing', reason, pValue, remainingRuns, requiredRuns: base.runs + remainingRuns };
}

function compareWithBase(trial: CheckResult): VerdictResult {
  const { attempt, base } = trial;
  const { sequential } = trial.check;
  const passed = `passed ${attempt.runs} of ${formatCount(attempt.runs, 'run')}`;
  if (isUnrunnable(base)) {
    return { verdict: 'passing', reason: `${passed}, but the base's failures prove nothing: ${base.lacked}` };
  }
  const pValue = sequential
    ? compareSequentially(attempt, base, sequential.attemptCount).pValue
    : computePValue(base, attempt.runs);
  if (isSignificant(pValue) && (!sequential || hasFailedInIsolation(base))) {
    return {
      verdict: 'fixed',
      reason: `${passed}, and the base ${describeFailures(base)}, which is unlikely to be chance`,
      pValue,
    };
  }
  if (sequential) return describeUndecided(trial, passed, pValue);
  const runs = estimateRequiredRuns(base);
  const reason =
    countFailures(base) === 0
      ? `${passed}, but so did the base; if the base is flaky, ${runs} runs or more are needed to show it`
      : `${passed}, but the base ${describeFailures(base)}, which may be chance; ${runs} runs would likely be conclusive`;
  return { verdict: 'passing', reason, pValue, requiredRuns: runs };
}

/** Returns the verdict of an attempt with no failures, or only excused ones, without regard to its flags. */
function evaluatePasses(trial: CheckResult, submodule: string | undefined): VerdictResult {
  if (submodule !== undefined)
    return createUnverified(`it changes the submodule ${submodule}, and was checked without that change`);
  const { cached } = trial.attempt;
  if (cached !== undefined)
    return createUnverified(
      `the test runner took the result from its cache (${cached}); disable caching in the check command`,
    );
  const excused = countFailures(trial.attempt) > 0 ? describeExcusedFailures(trial) : undefined;
  if (excused) return { verdict: 'fixed', ...excused };
  const testsOnBase = evaluateTestsOnBase(trial);
  return testsOnBase?.verdict === 'fixed' ? testsOnBase : { ...compareWithBase(trial), ...testsOnBase };
}

/** Returns the reason why the runs say nothing about the attempt, with the next step. */
function describeInvalidCheck(
  trial: CheckResult,
  { hasPassingSibling, fanName = 'FAN' }: VerdictInput,
): string | undefined {
  const { attempt, base, checkoutReference } = trial;
  if (attempt.unprepared !== undefined) return `its set-up failed: ${attempt.unprepared}`;
  if (base.unprepared !== undefined) return `the base's set-up failed: ${base.unprepared}`;
  if (checkoutReference !== undefined)
    return `the check would test your checkout, because ${checkoutReference} has its absolute path; use a relative path`;
  const obstacle = findCommonObstacle(trial);
  if (!obstacle || (!obstacle.isCertain && hasPassingSibling)) return undefined;
  return `the check cannot run: ${obstacle.cause}; ${obstacle.nextStep.replace('FAN', fanName)}`;
}

export function computeVerdict(input: VerdictInput): VerdictResult {
  const { isChanged, flags, trial, isOutdated, submodule } = input;
  if (!isChanged) return { verdict: 'unchanged', reason: 'it has changed nothing' };
  if (!trial)
    return createUnverified(isOutdated ? 'it has changed since it was checked' : 'no check has been run on it');
  const { attempt, base, check } = trial;
  const invalidReason = describeInvalidCheck(trial, input);
  if (invalidReason !== undefined) return createUnverified(invalidReason);
  if (countFailures(attempt) > 0 && !describeExcusedFailures(trial))
    return { verdict: 'failing', reason: describeAttemptFailures(trial) };
  if (Math.min(attempt.runs, base.runs) < (check.sequential ? 1 : check.repeat))
    return createUnverified('its check was interrupted');
  return applyFlags(evaluatePasses(trial, submodule), flags);
}
