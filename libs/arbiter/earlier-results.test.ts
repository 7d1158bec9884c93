import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { CheckConfig, CheckResult, Runs } from '#protocol/methods/checks';
import { findMissingResource } from './check-obstacle.ts';
import { canResume, withEarlierFailures } from './earlier-results.ts';
import { addRun, NO_RUNS, type RunOutcome } from './runs.ts';
import { computeVerdict } from './verdict.ts';

const CHECK: CheckConfig = {
  command: 'c',
  folder: '',
  repeat: 1,
  timeoutMs: 1000,
  sequential: { budgetMs: 1, attemptCount: 1 },
};
const REFUSED = 'Error: connect ECONNREFUSED 127.0.0.1:5432';

function createRuns(count: number, outcome: Partial<RunOutcome>): Runs {
  const run = { exitCode: 0, output: '', durationMs: 10, isConcurrent: false, ...outcome };
  return Array.from({ length: count }).reduce<Runs>((runs) => addRun(runs, run), NO_RUNS);
}
const createPasses = (count: number, durationMs = 10) => createRuns(count, { durationMs });
const createTimeouts = (count: number, durationMs: number) => createRuns(count, { exitCode: undefined, durationMs });
const createFailures = (count: number, output = 'expected 42', isConcurrent = false) =>
  createRuns(count, { exitCode: 1, output, isConcurrent, missingResource: findMissingResource(output) });

function createResult(attempt: Runs, base: Runs, check: Partial<CheckConfig> = {}): CheckResult {
  return { id: '', at: 0, tree: '', baseTree: 'base', check: { ...CHECK, ...check }, attempt, base };
}
const createCommonFailure = (count: number, output?: string, check?: Partial<CheckConfig>) =>
  createResult(createFailures(count, output), createFailures(count, output), check);
const createTimedOutResult = (timeoutMs: number) =>
  createResult(createTimeouts(5, timeoutMs), createTimeouts(5, timeoutMs), { timeoutMs });
const createFix = (check?: Partial<CheckConfig>, baseOutput?: string) =>
  createResult(createPasses(5), createFailures(5, baseOutput), check);
const createSlowPass = (check?: Partial<CheckConfig>) =>
  createResult(createPasses(5, 1500), createPasses(5), { timeoutMs: 9000, ...check });
const withInterference = (result: CheckResult): CheckResult => ({ ...result, hasInterference: true });

function evaluateChecks(...results: CheckResult[]) {
  const trial = results.reduce((earlier, current) => withEarlierFailures(current, earlier));
  return computeVerdict({ isChanged: true, flags: [], trial, isOutdated: false });
}

const SETUP = { setup: 'make' };
const FAILED = createResult(createFailures(1), createPasses(1));
const FAILED_CONCURRENTLY = createResult(createFailures(1, undefined, true), createPasses(1));
const HUNG = createResult(createTimeouts(1, 1000), createPasses(1));

test.each<[string, string, ...CheckResult[]]>([
  ['fixed', 'a service was down', createCommonFailure(1, REFUSED), createFix()],
  ['fixed', 'a program was missing', createCommonFailure(1, 'sh: jest: not found'), createFix(SETUP)],
  ['fixed', 'both trees failed for a cause that is gone', createCommonFailure(5, 'database locked'), createFix()],
  ['fixed', 'another setup passes significantly more often', createCommonFailure(2), createFix(SETUP)],
  ['fixed', 'the runs interfered', FAILED_CONCURRENTLY, withInterference(createFix())],
  ['passing', 'the base has recovered too', createCommonFailure(5), createSlowPass()],
  ['passing', 'a pass needs more time than a run had', HUNG, createSlowPass()],
  ['failing', 'the base fails as it did before', createCommonFailure(5), createFix()],
  ['failing', 'only the base still reports the service', createCommonFailure(1, REFUSED), createFix({}, REFUSED)],
  ['failing', 'another setup passes after one failure', createCommonFailure(1), createFix(SETUP)],
  ['failing', 'a pass is quick with a longer timeout', HUNG, createFix({ timeoutMs: 9000 })],
  ['failing', 'another setup makes a pass slow', HUNG, createSlowPass(SETUP)],
  ['failing', 'a hang is followed by a tiny timeout', HUNG, createTimedOutResult(1), createFix()],
  ['failing', 'fewer jobs pass', FAILED_CONCURRENTLY, createFix({ jobs: 1 })],
  ['failing', 'a short timeout interferes', FAILED_CONCURRENTLY, withInterference(createFix({ timeoutMs: 20 }))],
])('the verdict is %s if %s', (expected, _, ...results) => {
  expect(evaluateChecks(...results).verdict).toBe(expected);
});

test('no sequence of checks erases a failure that the base did not share', () => {
  const laterCheck = fc.constantFrom(
    createCommonFailure(5),
    createCommonFailure(5, 'database locked', SETUP),
    createCommonFailure(5, REFUSED),
    createCommonFailure(1, 'sh: jest: not found', SETUP),
    { ...createCommonFailure(1), checkoutReference: 'check.sh' },
    createTimedOutResult(1),
    FAILED_CONCURRENTLY,
    HUNG,
    createSlowPass(),
    createFix(SETUP),
    withInterference(createFix()),
  );
  const property = fc.property(fc.array(laterCheck, { maxLength: 4 }), (results) => {
    expect(evaluateChecks(FAILED, ...results).verdict).toBe('failing');
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});

test('a test that an earlier check showed to be broken is not excused by a later one', () => {
  const createReportedRuns = (...failedNames: string[]) => {
    const results = ['target', 'flaky', 'stable'].map((name) => ({
      name,
      status: failedNames.includes(name) ? ('failed' as const) : ('passed' as const),
    }));
    return createRuns(20, { exitCode: 1, tests: { results, isComplete: true } });
  };
  const createReportedResult = (...failedNames: string[]): CheckResult => ({
    ...createResult(createReportedRuns(...failedNames), createReportedRuns('target', 'flaky')),
    testChanges: { added: [], skipped: [], removed: [], renamed: [] },
  });
  const excused = createReportedResult('flaky');
  expect(evaluateChecks(excused, excused).verdict).toBe('fixed');
  expect(evaluateChecks(createReportedResult('flaky', 'stable'), excused).verdict).toBe('failing');
});

test('the reason says that a failure is from an earlier check', () => {
  expect(evaluateChecks(FAILED, createFix()).reason).toMatch(/^failed 1 of 6 runs; .* earlier check.* --fresh/);
});

test('runs are continued only against the same base, and not after a timeout or with one that may hide a failure', () => {
  expect(['base', 'other'].map((baseTree) => canResume(FAILED, CHECK, baseTree))).toEqual([true, false]);
  expect(canResume(HUNG, { ...CHECK, timeoutMs: 9000 }, 'base')).toBe(false);
  expect(canResume(FAILED_CONCURRENTLY, { ...CHECK, timeoutMs: 20 }, 'base')).toBe(false);
});
