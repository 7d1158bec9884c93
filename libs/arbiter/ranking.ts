import type { CheckResult } from '#protocol/methods/checks';
import type { ComparisonRow, Verdict } from '#protocol/methods/verification';
import type { PaneState } from '#protocol/views';
import { summarizeTests } from './test-evidence.ts';

interface TestEvidence {
  /** The number of existing tests that it fixes. */
  fixedTestCount: number;
  /** True if its tests cannot pass on the base's source, so that they cover its change. */
  hasCoveringTests: boolean;
}

export type RankedAttempt = TestEvidence &
  Pick<
    ComparisonRow,
    'verdict' | 'state' | 'flags' | 'conflicts' | 'runs' | 'passes' | 'files' | 'added' | 'removed' | 'docs_only'
  >;

const VERDICT_RANK: Record<Verdict, number> = {
  fixed: 0,
  passing: 1,
  needs_review: 2,
  unverified: 3,
  failing: 4,
  suspect: 5,
  unchanged: 6,
};
const STATE_RANK: Record<PaneState, number> = { done: 0, idle: 1, working: 2, blocked: 2, unknown: 2, error: 3 };

export function getTestEvidence(result: CheckResult | undefined): TestEvidence {
  const { runs = 0, passes = 0 } = result?.testsOnBase ?? {};
  return {
    fixedTestCount: (result && summarizeTests(result, false)?.fixed.length) ?? 0,
    hasCoveringTests: runs > 0 && passes === 0,
  };
}

/**
 * Diff size counts only for attempts that passed: without a check, the smallest change is likely the least complete.
 */
function getSortKey(attempt: RankedAttempt): number[] {
  const { verdict, state, flags, conflicts, runs, passes, files, added, removed, docs_only } = attempt;
  const hasPassed = VERDICT_RANK[verdict] <= VERDICT_RANK.needs_review;
  return [
    // Docs and comments pass wherever the base does, so their pass is weaker evidence than any pass of changed code.
    Number(!hasPassed || docs_only),
    VERDICT_RANK[verdict],
    Number(files.length === 0),
    Number(docs_only),
    Number(flags.length > 0),
    verdict === 'failing' ? 1 - passes / runs : 0,
    -attempt.fixedTestCount,
    // An attempt can be `fixed` although it fails a test that is as flaky on the base.
    Number(hasPassed && passes < runs),
    Number(!attempt.hasCoveringTests),
    STATE_RANK[state],
    Number(conflicts.length > 0),
    hasPassed ? added + removed : 0,
  ];
}

/** Sorts best first. A failing attempt ranks above one that tampered with the tests. */
export function compareAttempts(a: RankedAttempt, b: RankedAttempt): number {
  const otherKey = getSortKey(b);
  return getSortKey(a).reduce((order, value, index) => order || value - (otherKey[index] ?? 0), 0);
}
