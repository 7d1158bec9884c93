import type { CheckResult, Runs } from '#protocol/methods/checks';
import type { TestSummary } from '#protocol/methods/test-evidence';
import { formatCount, formatTruncatedList } from '#protocol/text';
import { findCommonObstacle } from './check-obstacle.ts';
import { computePValue, countFailures, isSignificant, type RunCounts } from './fisher.ts';
import type { TestLocation } from './flags.ts';
import { hasFailedInIsolation } from './runs.ts';
import { compareSequentially, decideResult, GREEN_BASE_RUNS, type RunDecision } from './sequential.ts';

/** A flaky test fails this often on one tree, and passes as often on another, with a probability of at most 1/256. */
export const REPETITION_COUNT = 4;
/** The decision for the whole check uses most of the error rate, so the per-test decisions share a quarter of it. */
const PER_TEST_CORRECTION = 4;
/** After an attempt has failed, the base gets this many runs to fail another test, which the attempt may have fixed. */
const SEARCH_RUNS = { deterministic: 8, intermittent: 16 };
const MAX_NAMED_TESTS = 3;

/** The runs of one test that has failed on either tree. */
interface TestComparison {
  name: string;
  base: RunCounts;
  attempt: RunCounts;
}

interface TestDecisions {
  /** The tests that failed only on the base. */
  candidates: (TestComparison & { pValue: number; needsBaseFailures: boolean })[];
  fixed: string[];
  /** The tests that fail only on the attempt, or significantly more often there. */
  broken: TestComparison[];
  /** The tests that are as flaky on the base. */
  shared: string[];
  /** True if every failed run of the attempt is explained by its failed tests, and it runs all of the base's tests. */
  isAccountedFor: boolean;
}

const formatTestNames = (names: string[]): string =>
  formatTruncatedList(
    names.map((name) => `"${name}"`),
    MAX_NAMED_TESTS,
  );

/** One-sided Fisher's exact test: whether `attempt` fails significantly more often than `base`. */
function isSignificantlyWorse({ attempt, base }: TestComparison): boolean {
  const failureCount = countFailures(attempt) + countFailures(base);
  let [logWeight, tail, total] = [0, 0, 0];
  const first = Math.max(0, failureCount - base.runs);
  const logWeights: number[] = [];
  for (let count = first; count <= Math.min(failureCount, attempt.runs); count++) {
    logWeights.push(logWeight);
    logWeight += Math.log(
      ((attempt.runs - count) * (failureCount - count)) / ((count + 1) * (base.runs - failureCount + count + 1)),
    );
  }
  const maximum = Math.max(...logWeights);
  for (const [index, each] of logWeights.entries()) {
    total += Math.exp(each - maximum);
    if (first + index >= countFailures(attempt)) tail += Math.exp(each - maximum);
  }
  return isSignificant(tail / total);
}

function compareTests({ attempt, base, testChanges }: CheckResult): TestComparison[] {
  const newNames = new Map(testChanges?.renamed.map(({ from, to }) => [from, to]));
  const baseFailures = new Map(base.tests?.failures.map(({ name, count }) => [newNames.get(name) ?? name, count]));
  const attemptFailures = new Map(attempt.tests?.failures.map(({ name, count }) => [name, count]));
  const toCounts = ({ runs }: Runs, failureCount = 0): RunCounts => ({ runs, passes: runs - failureCount });
  return Array.from(new Set([...baseFailures.keys(), ...attemptFailures.keys()]), (name) => ({
    name,
    base: toCounts(base, baseFailures.get(name)),
    attempt: toCounts(attempt, attemptFailures.get(name)),
  }));
}

/** Decides for each test. The Bonferroni correction counts the tests that have failed: no other can be significant. */
function decideTests(result: CheckResult): TestDecisions {
  const { attempt, base, check, testChanges } = result;
  const tests = compareTests(result);
  const omitted = new Set([...(testChanges?.removed ?? []), ...(testChanges?.skipped ?? [])]);
  const hasOnlyAttributedFailures = countFailures(attempt) === (attempt.tests?.attributedRuns ?? 0);
  const comparisonCount = tests.length * (countFailures(attempt) > 0 ? PER_TEST_CORRECTION : 1);
  const candidates = tests
    .filter((test) => hasOnlyAttributedFailures && countFailures(test.attempt) === 0 && !omitted.has(test.name))
    .map((test) => {
      if (!check.sequential)
        return { ...test, pValue: comparisonCount * computePValue(test.base, attempt.runs), needsBaseFailures: false };
      const comparison = compareSequentially(test.attempt, test.base, comparisonCount * check.sequential.attemptCount);
      const needsBaseFailures = comparison.missingBaseFailures > 0 || !hasFailedInIsolation(base);
      return { ...test, pValue: needsBaseFailures ? 1 : comparison.pValue, needsBaseFailures };
    });
  const failing = tests.filter((test) => countFailures(test.attempt) > 0);
  const broken = failing.filter((test) => countFailures(test.base) === 0 || isSignificantlyWorse(test));
  const isBaseRunnable = base.passes > 0 || base.lacked === undefined;
  return {
    candidates,
    fixed: candidates.filter(({ pValue }) => isBaseRunnable && isSignificant(pValue)).map(({ name }) => name),
    broken,
    shared: failing.filter((test) => !broken.includes(test)).map(({ name }) => name),
    isAccountedFor: hasOnlyAttributedFailures && testChanges !== undefined && omitted.size === 0,
  };
}

const areFailuresExcused = ({ fixed, broken, isAccountedFor }: TestDecisions): boolean =>
  isAccountedFor && fixed.length > 0 && broken.length === 0;

/** Returns the reason for `fixed` if the attempt fixes a test, and fails only tests that are as flaky on the base. */
export function describeExcusedFailures(result: CheckResult): { reason: string; pValue: number } | undefined {
  const decisions = decideTests(result);
  if (!areFailuresExcused(decisions)) return undefined;
  const { fixed, shared, candidates } = decisions;
  return {
    reason: `it fixes ${formatTestNames(fixed)}; it still fails ${formatTestNames(shared)}, but so does the base`,
    pValue: Math.min(...candidates.map(({ pValue }) => pValue)),
  };
}

/** Returns the end of the reason for `failing`. */
export function describeFailedTests({ attempt }: CheckResult): string {
  const names = attempt.tests?.failures.map(({ name }) => name) ?? [];
  return names.length > 0 ? `: ${formatTestNames(names)}` : '';
}

/** Whether the attempt's tests should now be run on the base's source. */
export function needsTestsOnBase({ attempt, base, check, testsOnBase }: CheckResult): boolean {
  const requiredRuns = check.sequential ? REPETITION_COUNT : check.repeat;
  const isGreen = (runs: Runs): boolean => runs.runs >= requiredRuns && countFailures(runs) === 0;
  return testsOnBase === undefined && isGreen(base) && isGreen(attempt);
}

/** Returns what the tests of an attempt that never failed prove on the source of a base that never failed. */
export function evaluateTestsOnBase({
  attempt,
  base,
  testsOnBase,
}: CheckResult): { verdict: 'fixed' | 'passing'; reason: string } | undefined {
  if (!testsOnBase || countFailures(base) > 0) return undefined;
  const { runs, passes, added, changed, errors } = testsOnBase;
  const passed = `passed ${attempt.runs} of ${formatCount(attempt.runs, 'run')}`;
  const toPassing = (reason: string): { verdict: 'passing'; reason: string } => ({
    verdict: 'passing',
    reason: `${passed}, but ${reason}`,
  });
  if (changed.length > 0)
    return toPassing(
      `it changes what ${formatTestNames(changed.map(({ name }) => name))} expects, which proves no fix`,
    );
  if (added.length > 0) {
    const tests = `${added.length > 1 ? 'tests' : 'test'} ${formatTestNames(added)}`;
    const evidence = `its new ${tests} failed ${runs} of ${runs} runs on the base's source`;
    return isSignificant(computePValue({ runs, passes }, attempt.runs))
      ? { verdict: 'fixed', reason: `${passed}, and ${evidence}` }
      : toPassing(`that is too few to prove a fix, although ${evidence}`);
  }
  if (passes > 0) return toPassing("so did the base, and its tests also pass on the base's source");
  const failure =
    errors.length > 0
      ? `${formatTestNames(errors)} does not load or uses a name that does not exist`
      : 'its tests do not compile, or no single one fails every run';
  return toPassing(`on the base's source ${failure}, which proves no fix`);
}

/** Whether the changed expectation at `location` fails on the base's source. */
export function failsOnBase(result: CheckResult | undefined, location: TestLocation): boolean {
  // A constant or a snapshot makes a test fail whose own text is unchanged.
  return (result?.testsOnBase?.changed ?? []).some(
    ({ path, test }) => test === location.test && (test === undefined || path === location.path),
  );
}

function decideAfterFailure(result: CheckResult): RunDecision {
  const { attempt, base } = result;
  // A refused connection may also be a flaky test's race.
  if (findCommonObstacle(result)?.isCertain === false && base.runs < REPETITION_COUNT) return 'needs-base';
  if (result.testChanges === undefined) return 'failing';
  const decisions = decideTests(result);
  const { candidates, fixed, broken, isAccountedFor } = decisions;
  if (!isAccountedFor || broken.some(isSignificantlyWorse)) return 'failing';
  if (areFailuresExcused(decisions)) return 'settled';
  // The base may yet fail the remaining tests too.
  if (fixed.length > 0) return base.runs < GREEN_BASE_RUNS ? 'needs-base' : 'failing';
  if (candidates.length > 0 && base.lacked === undefined)
    return candidates.every(({ needsBaseFailures }) => needsBaseFailures) ? 'needs-base' : 'needs-attempt';
  const { testCount = 0, failures = [] } = attempt.tests ?? {};
  const searchRuns = attempt.passes + base.passes > 0 ? SEARCH_RUNS.intermittent : SEARCH_RUNS.deterministic;
  return testCount > failures.length && base.runs < searchRuns ? 'needs-base' : 'failing';
}

/** Extends `decideResult` with the evidence from single tests. */
export function decideWithTestEvidence(result: CheckResult): RunDecision {
  if (result.checkoutReference !== undefined) return 'settled';
  if (countFailures(result.attempt) > 0) return decideAfterFailure(result);
  return evaluateTestsOnBase(result)?.verdict === 'fixed' ? 'settled' : decideResult(result);
}

/** Returns undefined if no run reported a test. */
export function summarizeTests(result: CheckResult, isFixed: boolean): TestSummary | undefined {
  const { attempt, base, testChanges, testsOnBase } = result;
  if (!attempt.tests && !base.tests && !testsOnBase) return undefined;
  const decisions = decideTests(result);
  const { fixed, broken, shared } = decisions;
  const isExcused = isFixed && areFailuresExcused(decisions);
  return {
    ...(testChanges ?? { added: [], skipped: [], removed: [], renamed: [] }),
    fixed,
    broken: broken.map(({ name }) => name),
    failing: isExcused ? [] : shared,
    excused: isExcused ? shared : [],
    failing_on_base: testsOnBase?.added ?? [],
  };
}
