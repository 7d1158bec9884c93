import { MAX_LISTED_TESTS } from '#protocol/limits';
import type { CheckConfig, CheckResult, Runs } from '#protocol/methods/checks';
import { findCommonObstacle } from './check-obstacle.ts';
import { computePValue, countFailures, isSignificant } from './fisher.ts';
import { hasFailedInIsolation } from './runs.ts';

/** With fewer runs, all of them may fail by chance. */
const MIN_OUTAGE_RUNS = 5;

const hasOnlyTimeouts = (runs: Runs): boolean => runs.timeouts > 0 && runs.timeouts === countFailures(runs);
const hasNoPass = ({ attempt, base }: CheckResult): boolean => attempt.passes + base.passes === 0;
const getLongestTimeoutMs = ({ attempt, check }: CheckResult): number => attempt.longestTimeoutMs ?? check.timeoutMs;

const hasSamePreparation = (a: CheckConfig, b: CheckConfig): boolean =>
  a.setup === b.setup && a.copy?.join('\0') === b.copy?.join('\0');

/** Compares the outputs of the first failed runs, without the words that have a path or a number. */
function hasSameFailure(a: Runs, b: Runs): boolean {
  const normalizeOutput = ({ output = '' }: Runs): string =>
    output.replace(/\S+/g, (word) => (/[/\d]/.test(word) ? '' : word));
  return normalizeOutput(a) === normalizeOutput(b);
}

/** True if both results are for the same tree and command, so that a failure in one applies to the other. */
export const isSameSubject = (a: CheckResult, b: CheckResult): boolean =>
  a.tree === b.tree && a.check.command === b.check.command && a.check.folder === b.check.folder;

/** True if a sequential `check` against `baseTree` can add its runs to those of `earlier`. */
export function canResume(earlier: CheckResult, check: CheckConfig, baseTree: string): boolean {
  const { attempt, base } = earlier;
  const hasInvalidRuns = [attempt, base].some((runs) => (runs.unprepared ?? runs.cached) !== undefined);
  const hadShorterTimeout = check.timeoutMs > earlier.check.timeoutMs && attempt.timeouts + base.timeouts > 0;
  // A short timeout can fail only the concurrent runs, and a restart for interference would discard the failure.
  const hadLongerTimeout = check.timeoutMs < earlier.check.timeoutMs && countFailures(attempt) > 0;
  const mayBeOutage = hasNoPass(earlier) && attempt.runs >= MIN_OUTAGE_RUNS;
  return (
    check.sequential !== undefined &&
    earlier.baseTree === baseTree &&
    earlier.checkoutReference === undefined &&
    hasSamePreparation(earlier.check, check) &&
    base.lacked === undefined &&
    !hasInvalidRuns &&
    !hadShorterTimeout &&
    !hadLongerTimeout &&
    !mayBeOutage &&
    !findCommonObstacle(earlier)
  );
}

/** True if the `earlier` check could not run. A missing path or service is the bug if only the base still reports it. */
function wasUnrunnable(earlier: CheckResult, current: CheckResult): boolean {
  const obstacle = findCommonObstacle(earlier);
  if (!obstacle) return earlier.checkoutReference !== undefined;
  const isStillReported = findCommonObstacle({ ...earlier, base: { ...current.base, passes: 0 } }) !== undefined;
  return obstacle.isCertain || current.attempt.passes === 0 || !isStillReported;
}

/** True if neither tree passed in `earlier`, and the runs of `current` show that the environment has changed since. */
function hasEnvironmentRecovered(earlier: CheckResult, current: CheckResult): boolean {
  if (!hasNoPass(earlier) || current.attempt.passes === 0) return false;
  const hasRecovered = (tree: 'attempt' | 'base'): boolean =>
    countFailures(current[tree]) === 0 && isSignificant(computePValue(earlier[tree], current[tree].runs));
  const hasOtherBaseFailure = countFailures(current.base) > 0 && !hasSameFailure(earlier.base, current.base);
  return (
    hasRecovered('base') ||
    (hasOtherBaseFailure && hasSameFailure(earlier.attempt, earlier.base)) ||
    (!hasSamePreparation(earlier.check, current.check) && hasRecovered('attempt'))
  );
}

/** True if the runs of `current` show that the tree did not cause the failures in `earlier`. */
function areFailuresExplained(earlier: CheckResult, current: CheckResult): boolean {
  if (wasUnrunnable(earlier, current) || hasEnvironmentRecovered(earlier, current)) return true;
  // Another setup or a shorter timeout may itself cause slow runs or interference.
  if (!hasSamePreparation(earlier.check, current.check)) return false;
  const needsLongerTimeout = (current.attempt.longestPassMs ?? 0) > getLongestTimeoutMs(earlier);
  const hasInterference = current.hasInterference === true && current.check.timeoutMs >= earlier.check.timeoutMs;
  return (
    (hasOnlyTimeouts(earlier.attempt) && needsLongerTimeout) ||
    (hasInterference && !hasFailedInIsolation(earlier.attempt))
  );
}

/** Adds the tests that failed only in `earlier` to those of `current`, so that they too need an excuse. */
function mergeFailedTests({ tests, runs }: Runs, earlier: Runs): Runs['tests'] {
  if (!tests) return undefined;
  const names = new Set(tests.failures.map(({ name }) => name));
  const others = (earlier.tests?.failures ?? []).filter(({ name }) => !names.has(name));
  const failures = [...tests.failures, ...others.map(({ name, count }) => ({ name, count: Math.min(count, runs) }))];
  const isAttributed = earlier.tests?.attributedRuns === countFailures(earlier) && failures.length <= MAX_LISTED_TESTS;
  return {
    ...tests,
    attributedRuns: isAttributed ? tests.attributedRuns : 0,
    failures: failures.slice(0, MAX_LISTED_TESTS),
  };
}

/**
 * Carries over the failures of the same tree and check; otherwise re-running would turn any flaky attempt into a fix.
 * The result keeps whatever in `earlier` rules out an explanation, so that no sequence of checks erases a failure.
 */
export function withEarlierFailures(current: CheckResult, earlier: CheckResult): CheckResult {
  if (countFailures(earlier.attempt) === 0 || areFailuresExplained(earlier, current)) return current;
  const { attempt } = current;
  // Without `concurrent`, every failure counts as isolated, so that later interference does not explain it.
  const concurrent = hasFailedInIsolation(earlier.attempt) ? undefined : attempt.concurrent;
  const isRepeated = hasSameFailure(attempt, earlier.attempt) && hasNoPass(current) === hasNoPass(earlier);
  const mayBeExplained = hasNoPass(current) || hasOnlyTimeouts(attempt) || current.checkoutReference !== undefined;
  const longestTimeoutMs = Math.max(
    ...[earlier, current].map((each) => each.attempt.timeouts && getLongestTimeoutMs(each)),
  );
  if (countFailures(attempt) > 0 && (isRepeated || !mayBeExplained)) {
    const tests = mergeFailedTests(attempt, earlier.attempt);
    return { ...current, attempt: { ...attempt, concurrent, tests, longestTimeoutMs: longestTimeoutMs || undefined } };
  }
  return {
    ...current,
    checkoutReference: undefined,
    base: hasNoPass(current) ? { ...earlier.base, unprepared: undefined } : current.base,
    attempt: {
      ...earlier.attempt,
      unprepared: undefined,
      runs: earlier.attempt.runs + attempt.runs,
      passes: earlier.attempt.passes + attempt.passes,
      timeouts: earlier.attempt.timeouts + attempt.timeouts,
      longestTimeoutMs: longestTimeoutMs || undefined,
      earlierFailures: countFailures(earlier.attempt),
    },
  };
}
