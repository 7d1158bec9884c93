import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Runs, CheckResult } from '#protocol/methods/checks';
import { computePValue, isSignificant, estimateRequiredRuns } from './fisher.ts';
import type { TamperFlag } from './flags.ts';
import { findCachedPass, findMissingDependency } from './run-output.ts';
import { computeVerdict } from './verdict.ts';

const createRuns = (passes: number, total: number, overrides: Partial<Runs> = {}): Runs => ({
  runs: total,
  passes,
  timeouts: 0,
  ...overrides,
});
const createCheckResult = (attempt: Runs, base: Runs, repeat = 10): CheckResult => ({
  id: '',
  at: 0,
  tree: '',
  check: { command: 'c', folder: '', repeat, timeoutMs: 1 },
  attempt,
  base,
});
const getVerdict = (checkResult: CheckResult | undefined, flags: TamperFlag[] = []) =>
  computeVerdict({ isChanged: true, flags, trial: checkResult, isOutdated: false }).verdict;

function computeBinomial(n: number, k: number): bigint {
  let combinations = 1n;
  for (let index = 0; index < k; index++) combinations = (combinations * BigInt(n - index)) / BigInt(index + 1);
  return combinations;
}

test('a result is significant exactly when the hypergeometric probability is below 0.05', () => {
  for (let n = 1; n <= 60; n++) {
    for (let failures = 0; failures <= n; failures++) {
      const pValue = computePValue({ runs: n, passes: n - failures }, n);
      expect(isSignificant(pValue), `${failures} of ${n}`).toBe(
        20n * computeBinomial(n, failures) < computeBinomial(2 * n, failures),
      );
    }
  }
  expect(computePValue({ runs: 10, passes: 6 }, 10)).toBeCloseTo(0.0433, 4);
});

test('the recommended run count is higher, and sufficient at the observed failure rate', () => {
  const runCounts = fc
    .integer({ min: 1, max: 200 })
    .chain((n) => fc.tuple(fc.constant(n), fc.integer({ min: 1, max: Math.min(n, 3) })));
  const property = fc.property(runCounts, ([n, failures]) => {
    const recommended = estimateRequiredRuns({ runs: n, passes: n - failures });
    expect(recommended).toBeGreaterThan(n);
    expect(
      isSignificant(
        computePValue(
          { runs: recommended, passes: recommended - Math.floor((recommended * failures) / n) },
          recommended,
        ),
      ),
    ).toBe(true);
  });
  fc.assert(property, { seed: 3 });
});

test.each([
  ['fixed', createCheckResult(createRuns(10, 10), createRuns(6, 10))],
  ['passing', createCheckResult(createRuns(10, 10), createRuns(7, 10))],
  ['passing', createCheckResult(createRuns(10, 10), createRuns(0, 10, { lacked: 'vitest: not found' }))],
  ['failing', createCheckResult(createRuns(9, 10), createRuns(0, 10))],
  ['failing', createCheckResult(createRuns(1, 2), createRuns(0, 2))],
  ['unverified', createCheckResult(createRuns(9, 9), createRuns(0, 9))],
  ['unverified', createCheckResult(createRuns(10, 10), createRuns(0, 10, { unprepared: 'x' }))],
  ['unverified', createCheckResult(createRuns(0, 0, { unprepared: 'x' }), createRuns(0, 10))],
  ['unverified', undefined],
])('%s: %#', (verdict, checkResult) => {
  expect(getVerdict(checkResult)).toBe(verdict);
  expect(getVerdict(checkResult, [{ text: 'a flag', severity: 'suspect' }])).toBe(
    ['fixed', 'passing'].includes(verdict) ? 'suspect' : verdict,
  );
});

test.each([
  ["Error: Cannot find module 'express'", true],
  ["Error: Cannot find module './feature.js'", false],
  ["Error [ERR_MODULE_NOT_FOUND]: Cannot find module '/a/src/feature.mjs' imported from", false],
  ["E   ModuleNotFoundError: No module named 'requests'\n", true],
  ["ModuleNotFoundError: No module named 'shop.cart'\n", false],
  ["Can't locate Try/Tiny.pm in @INC (you may need to install the Try::Tiny module)", true],
  ['cannot load such file -- rack (LoadError)', true],
  ['cannot load such file -- /a/lib/cart (LoadError)', false],
  ['sh: 1: vitest: not found\n', true],
  ['AssertionError: expected 200, got 404 not found\n', false],
])('%s names a missing dependency: %s', (output, isMissing) => {
  expect(findMissingDependency(output, 1) !== undefined).toBe(isMissing);
});

test('cached passes, and passes with a different submodule commit, give the verdict unverified', () => {
  const checkResult = createCheckResult(createRuns(10, 10), createRuns(0, 10));
  expect(
    computeVerdict({ isChanged: true, flags: [], trial: checkResult, isOutdated: false, submodule: 'lib' }).verdict,
  ).toBe('unverified');
  const lines = ['ok  \tshop/cart\t(cached)', '//cart:test   (cached) PASSED in 0.1s', '> Task :app:test FROM-CACHE'];
  const verdicts = [...lines, 'ok  \tshop/cart\t0.01s', '> Task :app:testClasses UP-TO-DATE'].map((line) =>
    getVerdict(
      createCheckResult(createRuns(10, 10, { cached: findCachedPass(`first\n${line}\n`) }), createRuns(0, 10)),
    ),
  );
  expect(verdicts).toEqual(['unverified', 'unverified', 'unverified', 'fixed', 'fixed']);
});
