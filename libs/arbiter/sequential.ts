import type { CheckResult } from '#protocol/methods/checks';
import { countFailures, isSignificant, type RunCounts, SIGNIFICANCE_LEVEL } from './fisher.ts';
import { hasFailedInIsolation } from './runs.ts';

/** A base that fails 5% of its runs passes this many in a row with a probability below 5%. */
export const GREEN_BASE_RUNS = 60;
/** One `verify` runs a tree at most this often. */
export const MAX_SEQUENTIAL_RUNS = 200;
/** A base that fails 5% of its runs fails this often within `MAX_SEQUENTIAL_RUNS` with a probability above 80%. */
const MAX_REQUIRED_FAILURES = 7;

export interface SequentialComparison {
  isSignificant: boolean;
  /** Corrected for the number of comparisons. */
  pValue: number;
  missingBaseFailures: number;
  missingAttemptRuns: number;
}

/**
 * Tests whether an `attempt` with no failures fails less often than `base`, as one of `comparisonCount` comparisons.
 *
 * Suppose that both fail at the same rate, and that the base passes n runs before its k-th failure. At every rate, the
 * attempt passes its first r(n + k/2) runs with a probability of at most (1 + r)^-k. With k fixed in advance, that is
 * one event in the two sequences of runs. The bound therefore holds for any order of the runs, and however often they
 * are evaluated, interrupted and continued.
 */
export function compareSequentially(
  attempt: RunCounts,
  base: RunCounts,
  comparisonCount: number,
): SequentialComparison {
  const inverseLevel = comparisonCount / SIGNIFICANCE_LEVEL;
  const requiredFailures = Math.min(Math.ceil(Math.log2(inverseLevel)), MAX_REQUIRED_FAILURES);
  const missingBaseFailures = Math.max(0, requiredFailures - countFailures(base));
  const baseLength = base.passes + requiredFailures / 2;
  const requiredRuns = Math.floor((inverseLevel ** (1 / requiredFailures) - 1) * baseLength) + 1;
  const bound = comparisonCount * (1 + attempt.runs / baseLength) ** -requiredFailures;
  const pValue = missingBaseFailures > 0 || countFailures(attempt) > 0 ? 1 : Math.min(1, bound);
  const missingAttemptRuns = Math.max(0, requiredRuns - attempt.runs);
  return { isSignificant: isSignificant(pValue), pValue, missingBaseFailures, missingAttemptRuns };
}

/** `needs-base` asks for more runs of both trees, and `needs-attempt` for more runs of the attempt only. */
export type RunDecision = 'failing' | 'settled' | 'needs-base' | 'needs-attempt';

const compareResult = ({ attempt, base, check }: CheckResult): SequentialComparison =>
  compareSequentially(attempt, base, check.sequential?.attemptCount ?? 1);

/** Decides whether more runs can change the verdict of a sequential check. */
export function decideResult(result: CheckResult): RunDecision {
  const { attempt, base } = result;
  if (countFailures(attempt) > 0) return 'failing';
  if (attempt.cached !== undefined) return 'settled';
  const comparison = compareResult(result);
  // Other runs may have caused all of the base's failures.
  if (comparison.missingBaseFailures > 0 || !hasFailedInIsolation(base)) return 'needs-base';
  return comparison.isSignificant ? 'settled' : 'needs-attempt';
}

/** Estimates the further runs per tree that decide `result`, at the base's observed failure rate. */
export function estimateRemainingRuns(result: CheckResult): number {
  const { base } = result;
  if (countFailures(base) === 0) return Math.max(0, GREEN_BASE_RUNS - base.runs);
  const { missingBaseFailures, missingAttemptRuns } = compareResult(result);
  const failureCount = Math.max(missingBaseFailures, Number(!hasFailedInIsolation(base)));
  return Math.max(missingAttemptRuns, Math.ceil((failureCount * base.runs) / countFailures(base)));
}
