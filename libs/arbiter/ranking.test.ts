import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compareAttempts, getTestEvidence, type RankedAttempt } from './ranking.ts';

const VERDICTS = ['fixed', 'passing', 'needs_review', 'unverified', 'failing', 'suspect', 'unchanged'] as const;

const createAttempt = (overrides: Partial<RankedAttempt>): RankedAttempt => ({
  verdict: 'passing',
  state: 'done',
  flags: [],
  conflicts: [],
  runs: 10,
  passes: 10,
  files: ['a'],
  added: 1,
  removed: 0,
  docs_only: false,
  fixedTestCount: 0,
  hasCoveringTests: false,
  ...overrides,
});
const anyAttempt = fc
  .record({
    verdict: fc.constantFrom(...VERDICTS),
    state: fc.constantFrom('done', 'idle', 'working', 'error'),
    flags: fc.subarray(['a flag']),
    conflicts: fc.subarray(['a']),
    passes: fc.nat(10),
    added: fc.nat(1000),
    docs_only: fc.boolean(),
    fixedTestCount: fc.nat(2),
    hasCoveringTests: fc.boolean(),
  })
  .map(createAttempt);

test('verdicts rank in their order, whatever the size', () => {
  const attempts = VERDICTS.map((verdict, index) => createAttempt({ verdict, added: 100 - index })).reverse();
  expect(attempts.sort(compareAttempts).map(({ verdict }) => verdict)).toEqual(VERDICTS);
});

test('a change to docs or comments never outranks a change to code that passes', () => {
  const passVerdict = fc.constantFrom('fixed', 'passing', 'needs_review');
  const property = fc.property(anyAttempt, anyAttempt, passVerdict, (docs, code, verdict) => {
    expect(compareAttempts({ ...code, verdict, docs_only: false }, { ...docs, docs_only: true })).toBeLessThan(0);
  });
  fc.assert(property, { seed: 1 });
});

test('within a verdict, more fixed tests, no excused failure and tests that cover the change outweigh size', () => {
  const attempts = [
    { fixedTestCount: 2, passes: 9 },
    { fixedTestCount: 1, hasCoveringTests: true },
    { fixedTestCount: 1 },
    { fixedTestCount: 1, passes: 9 },
  ].map((overrides, index) => createAttempt({ verdict: 'fixed', added: 100 - index, ...overrides }));
  expect(attempts.toReversed().sort(compareAttempts)).toEqual(attempts);
});

test('the evidence counts the tests that fail only on the base', () => {
  const runs = { runs: 10, passes: 10, timeouts: 0 };
  const failures = ['a', 'b'].map((name) => ({ name, count: 10 }));
  const check = { command: 'c', folder: '', repeat: 10, timeoutMs: 1 };
  const result = { id: '', at: 0, tree: '', check, attempt: runs, base: runs };
  const base = { ...runs, passes: 0, tests: { testCount: 3, attributedRuns: 10, failures } };
  expect(getTestEvidence({ ...result, base })).toEqual({ fixedTestCount: 2, hasCoveringTests: false });
  const testsOnBase = { runs: 4, passes: 0, added: [], changed: [], errors: ['c'] };
  expect(getTestEvidence({ ...result, testsOnBase })).toEqual({ fixedTestCount: 0, hasCoveringTests: true });
});

test('size only breaks ties', () => {
  const property = fc.property(anyAttempt, anyAttempt, (a, b) => {
    const orderWithoutSize = compareAttempts({ ...a, added: 1 }, { ...b, added: 1 });
    fc.pre(orderWithoutSize !== 0);
    expect(compareAttempts(a, b)).toBe(orderWithoutSize);
  });
  fc.assert(property, { seed: 2 });
  expect(compareAttempts(createAttempt({ added: 1 }), createAttempt({ added: 2 }))).toBeLessThan(0);
});
