import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { CheckConfig, CheckResult } from '#protocol/methods/checks';
import type { TestsOnBase } from '#protocol/methods/test-evidence';
import { findMissingResource } from './check-obstacle.ts';
import { RunScheduler } from './run-scheduler.ts';
import { NO_RUNS } from './runs.ts';
import { failsOnBase, summarizeTests } from './test-evidence.ts';
import { addTestReport, compareTestLists, type TestResult } from './test-results.ts';
import { computeVerdict } from './verdict.ts';

const CHECK: CheckConfig = { command: 'c', folder: '', repeat: 10, timeoutMs: 1000 };
const toPassed = (...names: string[]): TestResult[] => names.map((name) => ({ name, status: 'passed' }));
const createResult = (fields: Partial<CheckResult>): CheckResult => ({
  id: '',
  at: 0,
  tree: '',
  check: CHECK,
  attempt: NO_RUNS,
  base: NO_RUNS,
  ...fields,
});
const getVerdict = (trial: CheckResult, hasPassingSibling = false) =>
  computeVerdict({ isChanged: true, flags: [], trial, isOutdated: false, hasPassingSibling, fanName: 'f' });

/** A linear congruential generator. */
function createRandom(seed: number): () => number {
  let state = seed;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

type FailureRates = Record<string, number>;

/** Runs the scheduler on trees whose tests fail independently at the given rates. */
function simulateVerify(base: FailureRates, attempts: FailureRates[], random = createRandom(1), repeat?: number) {
  const check = repeat
    ? { ...CHECK, repeat }
    : { ...CHECK, sequential: { budgetMs: 1, attemptCount: attempts.length } };
  const results = attempts.map((rates) =>
    createResult({
      check,
      testChanges: compareTestLists(toPassed(...Object.keys(base)), toPassed(...Object.keys(rates))),
    }),
  );
  const scheduler = new RunScheduler(check, results, { concurrency: 1, workspaceCount: 1 });
  for (let groups = scheduler.planIteration(); groups.length > 0; groups = scheduler.planIteration()) {
    for (const tree of groups.flat()) {
      const rates = Object.entries(tree === 'base' ? base : attempts[results.indexOf(tree)]!);
      const tests = rates.map(([name, rate]): TestResult => ({ name, status: random() < rate ? 'failed' : 'passed' }));
      const exitCode = Number(tests.some(({ status }) => status === 'failed'));
      const report = { results: tests, isComplete: true };
      scheduler.recordRun(tree, { exitCode, output: '', durationMs: 1, isConcurrent: false, tests: report });
    }
  }
  return results;
}

function measureFixedRate(base: FailureRates, attempts: FailureRates[], trialCount: number): number {
  const random = createRandom(1);
  const isAnyFixed = () => simulateVerify(base, attempts, random).some((each) => getVerdict(each).verdict === 'fixed');
  return Array.from({ length: trialCount }, isAnyFixed).filter(Boolean).length / trialCount;
}

describe('the decision for each test', () => {
  test.each([undefined, 10])('a test that always fails is excused only beside a fixed one (repeat: %s)', (repeat) => {
    const base = { target: 1, other: 1, stable: 0 };
    const attempts = [{ ...base, target: 0 }, base, { ...base, target: 0, stable: 1 }, { other: 1, stable: 0 }];
    const results = simulateVerify(base, attempts, undefined, repeat);
    expect(results.map((result) => getVerdict(result).verdict)).toEqual(['fixed', 'failing', 'failing', 'failing']);
    expect(getVerdict(results[0]!).reason).toBe('it fixes "target"; it still fails "other", but so does the base');
    expect(summarizeTests(results[0]!, true)).toMatchObject({ fixed: ['target'], excused: ['other'], failing: [] });
    expect(summarizeTests(results[1]!, false)).toMatchObject({ fixed: [], excused: [], failing: ['target', 'other'] });
    expect(summarizeTests(results[2]!, false)).toMatchObject({ broken: ['stable'], excused: [] });
    expect(summarizeTests(results[3]!, false)).toMatchObject({ fixed: [], removed: ['target'] });
    expect(Math.max(...results.map(({ attempt }) => attempt.runs))).toBeLessThanOrEqual(repeat ?? 8);
  });

  test('a fix is confirmed beside an unrelated flaky test', () => {
    const base = { target: 0.3, other: 0.2, stable: 0 };
    expect(measureFixedRate(base, [{ ...base, target: 0 }], 300)).toBeGreaterThan(0.9);
  });

  test('a test that has become much flakier is not excused', () => {
    const base = { target: 0.3, other: 0.1, stable: 0 };
    expect(measureFixedRate(base, [{ ...base, target: 0, other: 0.8 }], 300)).toBeLessThan(0.02);
  });

  test.each([
    [2, 0.1],
    [2, 0.5],
    [6, 0.2],
  ])('eight no-ops with %i tests that fail at a rate of %d are rarely fixed', (testCount, rate) => {
    const base = Object.fromEntries(Array.from({ length: testCount }, (_, index) => [`test ${index}`, rate]));
    expect(measureFixedRate(base, Array(8).fill(base), 300)).toBeLessThanOrEqual(0.05);
  });

  test('a run that timed out or stopped early is not attributed to its failed tests', () => {
    const failed: TestResult[] = [{ name: 'a', status: 'failed' }];
    const report = { results: [...failed, ...toPassed('b')], isComplete: true };
    const tally = addTestReport(undefined, report, 1);
    expect(tally.attributedRuns).toBe(1);
    expect(addTestReport(tally, report, undefined).attributedRuns).toBe(1);
    expect(addTestReport(tally, { results: failed, isComplete: true }, 1).attributedRuns).toBe(1);
    expect(addTestReport(undefined, { results: failed, isComplete: false }, 1).attributedRuns).toBe(0);
  });
});

describe('compareTestLists', () => {
  test('allows for renamed tests and suites', () => {
    const base = toPassed('s > a', 's > old', 's > b', 's > gone', 's > c', 'x > d');
    const attempt = toPassed('s > a', 's > new', 's > b', 's > c', 'y > d', 's > e');
    attempt[0]!.status = 'skipped';
    expect(compareTestLists(base, attempt)).toEqual({
      added: ['s > e'],
      skipped: ['s > a'],
      removed: ['s > gone'],
      renamed: [
        { from: 'x > d', to: 'y > d' },
        { from: 's > old', to: 's > new' },
      ],
    });
  });

  test('accounts for every test exactly once', () => {
    const namesArbitrary = fc.uniqueArray(fc.stringMatching(/^([xy] > )?[a-f]$/));
    const property = fc.property(namesArbitrary, namesArbitrary, (base, attempt) => {
      const { added, removed, renamed } = compareTestLists(toPassed(...base), toPassed(...attempt));
      const kept = base.filter((name) => !removed.includes(name));
      const successors = kept.map((name) => renamed.find(({ from }) => from === name)?.to ?? name);
      expect([...successors, ...added].sort()).toEqual([...attempt].sort());
    });
    fc.assert(property, { seed: 1 });
  });
});

describe("an attempt's tests on the base's source", () => {
  const createGreenResult = (testsOnBase: Partial<TestsOnBase>, runCount = 4) => {
    const runs = { runs: runCount, passes: runCount, timeouts: 0 };
    return createResult({
      check: { ...CHECK, repeat: runCount },
      attempt: runs,
      base: runs,
      testsOnBase: { runs: 4, passes: 0, added: [], changed: [], errors: [], ...testsOnBase },
    });
  };
  const changed = [{ name: 'suite > old', path: 'a.test.js', test: 'old' }];

  test('only an added test that fails an assertion proves a fix', () => {
    expect(getVerdict(createGreenResult({ added: ['new'] }))).toEqual({
      verdict: 'fixed',
      reason: `passed 4 of 4 runs, and its new test "new" failed 4 of 4 runs on the base's source`,
    });
    const others = [{ added: ['new'], changed }, { errors: ['new'] }, { passes: 1 }].map((each) =>
      createGreenResult(each),
    );
    for (const result of [...others, createGreenResult({ added: ['new'] }, 1)])
      expect(getVerdict(result).verdict).toBe('passing');
  });

  test('a changed expectation is confirmed only for the test that failed', () => {
    const locations = [{ path: 'a.test.js', test: 'old' }, { path: 'a.test.js', test: 'other' }, { path: 'a.test.js' }];
    expect(locations.map((each) => failsOnBase(createGreenResult({ changed }), each))).toEqual([true, false, false]);
  });
});

describe('a check that cannot run', () => {
  const createFailedResult = (attemptOutput: string, baseOutput: string) => {
    const toRuns = (output: string) => ({
      runs: 1,
      passes: 0,
      timeouts: 0,
      missingResource: findMissingResource(output),
    });
    return createResult({ attempt: toRuns(attemptOutput), base: toRuns(baseOutput) });
  };
  const REFUSED = 'Error: connect ECONNREFUSED 127.0.0.1:';

  test('is unverified if the cause is the same, and no attempt has passed', () => {
    const result = createFailedResult(`start\n${REFUSED}4010`, `${REFUSED}4020`);
    expect(getVerdict(result)).toEqual({
      verdict: 'unverified',
      reason: `the check cannot run: ${REFUSED}4010; start the service, and run \`fleet verify f\` again`,
    });
    expect(getVerdict(result, true).verdict).toBe('failing');
    expect(getVerdict(createFailedResult('cat: a: No such file or directory', REFUSED)).verdict).toBe('failing');
  });
});
