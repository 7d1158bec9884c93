import type { TestChanges } from '#protocol/methods/test-evidence';
import type { FlagDetail } from '#protocol/methods/verification';
import { formatTruncatedList } from '#protocol/text';

/** Identifies a test. `test` is undefined for code outside any named test, and for a data file. */
export interface TestLocation {
  path: string;
  test?: string;
}

export interface TamperFlag extends FlagDetail {
  /** Set if the flag is for a changed expected value, and the attempt also changes code outside the tests. */
  expectation?: TestLocation;
}

/** Clears each changed expectation whose test fails on the base's source: it describes the new behavior. */
export function clearExpectationFlags(
  flags: readonly TamperFlag[],
  failsOnBase: (expectation: TestLocation) => boolean,
): TamperFlag[] {
  return flags.map((flag) =>
    flag.expectation && failsOnBase(flag.expectation) ? { ...flag, severity: 'cleared' } : flag,
  );
}

/**
 * Adds flags for the tests that the runner ran on the base but not on the attempt, unless a suspect flag already
 * explains that. A removed test may have been renamed, so it only needs a review.
 */
export function flagOmittedTests(flags: TamperFlag[], changes: TestChanges | undefined): TamperFlag[] {
  if (!changes || flags.some(({ severity }) => severity === 'suspect')) return flags;
  // A runner reports a file that does not load as one test, which the file's tests replace after a fix.
  const removed = changes.removed.length > changes.added.length ? changes.removed : [];
  const createFlags = (names: string[], verb: string, severity: TamperFlag['severity']): TamperFlag[] =>
    names.length > 0
      ? [{ text: `the test runner ${verb} ${formatTruncatedList(names.map((name) => `"${name}"`))}`, severity }]
      : [];
  return [
    ...createFlags(changes.skipped, 'now skips', 'suspect'),
    ...flags,
    ...createFlags(removed, 'no longer reports', 'needs_review'),
  ];
}

function summarizeFlags(flags: readonly TamperFlag[], severity: TamperFlag['severity']): string | undefined {
  const [first, ...others] = flags.filter((flag) => flag.severity === severity);
  return first && `${first.text}${others.length > 0 ? ` (and ${others.length} more)` : ''}`;
}

/** Lowers the `result` of an attempt that never failed according to its most severe flag. */
export function applyFlags<Result extends { verdict: string }>(
  result: Result,
  flags: readonly TamperFlag[],
): Result | { verdict: 'suspect' | 'needs_review' | 'passing'; reason: string } {
  const suspectSummary = summarizeFlags(flags, 'suspect');
  if (suspectSummary)
    return { verdict: 'suspect', reason: `it passed, but it makes the check easier to pass: ${suspectSummary}` };
  if (result.verdict !== 'fixed' && result.verdict !== 'passing') return result;
  const reviewSummary = summarizeFlags(flags, 'needs_review');
  if (reviewSummary)
    return { verdict: 'needs_review', reason: `it passed, but read its change to the tests: ${reviewSummary}` };
  if (!flags.some(({ severity }) => severity === 'cleared')) return result;
  return { verdict: 'passing', reason: 'it passed; it changes the behavior, and updates the tests to expect that' };
}
