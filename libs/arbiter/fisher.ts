export interface RunCounts {
  runs: number;
  passes: number;
}

export const SIGNIFICANCE_LEVEL = 0.05;
/** 0 of 3 against 3 of 3 gives exactly 0.05; floating-point error must not make that significant. */
const EPSILON = 1e-12;
/** The probability that the recommended number of runs gives a significant result. */
const STATISTICAL_POWER = 0.8;

export const countFailures = ({ runs, passes }: RunCounts): number => runs - passes;

/**
 * One-sided Fisher's exact test for an attempt with no failures: the probability that all failures occur in the base if
 * both have the same failure rate.
 */
export function computePValue(base: RunCounts, attemptRuns: number): number {
  let pValue = 1;
  for (let failure = 0; failure < countFailures(base); failure++) {
    pValue *= (base.runs - failure) / (base.runs + attemptRuns - failure);
  }
  return pValue;
}

export const isSignificant = (pValue: number): boolean => pValue < SIGNIFICANCE_LEVEL - EPSILON;

/** The probability of a significant result after `runs` runs of each tree, if the base fails at `failureRate`. */
function computePower(runs: number, failureRate: number): number {
  let insignificantProbability = 0;
  let combinations = 1;
  for (let failures = 0; failures <= runs; failures++) {
    if (isSignificant(computePValue({ runs, passes: runs - failures }, runs))) return 1 - insignificantProbability;
    insignificantProbability += combinations * failureRate ** failures * (1 - failureRate) ** (runs - failures);
    combinations *= (runs - failures) / (failures + 1);
  }
  return 0;
}

/**
 * Estimates the runs per tree that are needed to confirm a real fix. A base with no failures is assumed to fail on its
 * next run.
 */
export function estimateRequiredRuns(base: RunCounts): number {
  const failureRate = countFailures(base) > 0 ? countFailures(base) / base.runs : 1 / (base.runs + 1);
  let runs = base.runs + 1;
  while (computePower(runs, failureRate) < STATISTICAL_POWER) runs++;
  return runs;
}
