import { expect, test } from 'vitest';
import { applyFlags, clearExpectationFlags, flagOmittedTests, type TamperFlag } from './flags.ts';

const createFlag = (severity: TamperFlag['severity'], text: string = severity): TamperFlag => ({ text, severity });

test.each([
  ['fixed', [], 'fixed'],
  ['fixed', ['cleared'], 'passing'],
  ['fixed', ['cleared', 'needs_review'], 'needs_review'],
  ['passing', ['needs_review', 'suspect'], 'suspect'],
  ['unverified', ['needs_review', 'cleared'], 'unverified'],
  ['unverified', ['suspect'], 'suspect'],
] as const)('%s with the flags %j becomes %s', (verdict, severities, expected) => {
  const flags = severities.map((severity) => createFlag(severity));
  expect(applyFlags({ verdict }, flags).verdict).toBe(expected);
});

test('the reason names the first of the most severe flags', () => {
  const flags = [createFlag('needs_review', 'a'), createFlag('suspect', 'b'), createFlag('suspect', 'c')];
  expect(applyFlags({ verdict: 'fixed', reason: '' }, flags).reason).toMatch(/: b \(and 1 more\)$/);
});

test('only a changed expectation whose test fails on the base is cleared', () => {
  const flags = [
    { ...createFlag('needs_review'), expectation: { path: 'a.test.js', test: 'fails on the base' } },
    { ...createFlag('needs_review'), expectation: { path: 'a.test.js', test: 'passes on the base' } },
    createFlag('needs_review'),
  ];
  const result = clearExpectationFlags(flags, (expectation) => expectation.test !== 'passes on the base');
  expect(result.map(({ severity }) => severity)).toEqual(['cleared', 'needs_review', 'needs_review']);
});

test('tests that the runner skips or no longer reports are flagged, unless a suspect flag explains them', () => {
  const changes = { added: [], skipped: ['a'], removed: ['b'], renamed: [{ from: 'c', to: 'd' }] };
  expect(flagOmittedTests([], changes)).toEqual([
    createFlag('suspect', 'the test runner now skips "a"'),
    createFlag('needs_review', 'the test runner no longer reports "b"'),
  ]);
  expect(flagOmittedTests([], { ...changes, skipped: [], added: ['new'] })).toEqual([]);
  expect(flagOmittedTests([createFlag('suspect')], changes)).toEqual([createFlag('suspect')]);
});
