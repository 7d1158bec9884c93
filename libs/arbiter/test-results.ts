import { MAX_LISTED_TESTS } from '#protocol/limits';
import type { TestChanges, TestTally } from '#protocol/methods/test-evidence';

/**
 * `failed` is a failed assertion, and `threw` an exception or a panic while the test ran. `error` is the use of a name
 * that does not exist, or a failure of unknown kind. `unloaded` is a file or package that did not load.
 */
export type TestStatus = 'passed' | 'skipped' | 'failed' | 'threw' | 'error' | 'unloaded';

export interface TestResult {
  /** The names of its suites and its own, joined with NAME_SEPARATOR. Unique within a report. */
  name: string;
  status: TestStatus;
}

/** The per-test results of one run. */
export interface TestReport {
  results: TestResult[];
  /** False if `results` has only the failed tests. */
  isComplete: boolean;
}

export const NAME_SEPARATOR = ' > ';

export const hasFailed = ({ status }: TestResult): boolean => status !== 'passed' && status !== 'skipped';
const getOwnName = (name: string): string => name.split(NAME_SEPARATOR).at(-1) ?? name;
const getSuiteName = (name: string): string => name.slice(0, -getOwnName(name).length);

/** Adds the report of one run to `tally`. `exitCode` is undefined if the run timed out. */
export function addTestReport(
  tally: TestTally | undefined,
  report: TestReport,
  exitCode: number | undefined,
): TestTally {
  const counts = new Map(tally?.failures.map(({ name, count }) => [name, count]));
  const failed = exitCode === 0 ? [] : report.results.filter(hasFailed);
  for (const { name } of failed) counts.set(name, (counts.get(name) ?? 0) + 1);
  const reportedCount = report.isComplete ? report.results.length : 0;
  const testCount = Math.max(tally?.testCount ?? 0, reportedCount);
  // A run with fewer tests stopped early, so one of the remaining tests might have failed too.
  const isAttributed = exitCode !== undefined && failed.length > 0 && reportedCount === testCount && report.isComplete;
  const earlierRuns = tally?.testCount === testCount ? tally.attributedRuns : 0;
  return {
    testCount,
    attributedRuns: counts.size > MAX_LISTED_TESTS ? 0 : earlierRuns + Number(isAttributed),
    failures: Array.from(counts, ([name, count]) => ({ name, count })).slice(0, MAX_LISTED_TESTS),
  };
}

/** Maps each test that `other` lacks to the nearest preceding test that `other` has. */
function findUnmatchedTests(results: TestResult[], other: Map<string, TestStatus>): Map<string, string> {
  const predecessors = new Map<string, string>();
  let predecessor = '';
  for (const { name, status } of results) {
    if (other.has(name)) predecessor = name;
    else if (status !== 'unloaded') predecessors.set(name, predecessor);
  }
  return predecessors;
}

/**
 * A test counts as renamed if it keeps its own name in another suite, or if a new name takes its position in the same
 * suite.
 */
export function compareTestLists(base: TestResult[], attempt: TestResult[]): TestChanges {
  const indexByName = (results: TestResult[]): Map<string, TestStatus> =>
    new Map(results.map(({ name, status }) => [name, status]));
  const [baseStatuses, attemptStatuses] = [indexByName(base), indexByName(attempt)];
  const removed = findUnmatchedTests(base, attemptStatuses);
  const added = findUnmatchedTests(attempt, baseStatuses);
  const oldNames = new Map<string, string>();
  const getPosition = (name: string, predecessor: string): string => `${getSuiteName(name)}\0${predecessor}`;
  for (const getKey of [getOwnName, getPosition]) {
    const candidates = new Map<string, string[]>();
    for (const [name, predecessor] of [...added].reverse()) {
      const key = getKey(name, predecessor);
      if (candidates.get(key)?.push(name) === undefined) candidates.set(key, [name]);
    }
    for (const [name, predecessor] of removed) {
      const newName = candidates.get(getKey(name, predecessor))?.pop();
      if (newName === undefined) continue;
      oldNames.set(newName, name);
      added.delete(newName);
      removed.delete(name);
    }
  }
  const skipped = attempt.filter(
    ({ name, status }) =>
      status === 'skipped' && (baseStatuses.get(oldNames.get(name) ?? name) ?? 'skipped') !== 'skipped',
  );
  return {
    added: [...added.keys()].slice(0, MAX_LISTED_TESTS),
    skipped: skipped.map(({ name }) => name).slice(0, MAX_LISTED_TESTS),
    removed: [...removed.keys()].slice(0, MAX_LISTED_TESTS),
    renamed: Array.from(oldNames, ([to, from]) => ({ from, to })).slice(0, MAX_LISTED_TESTS),
  };
}
