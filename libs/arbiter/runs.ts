import type { Runs } from '#protocol/methods/checks';
import { countFailures } from './fisher.ts';
import { findCachedPass, findMissingDependency } from './run-output.ts';
import { addTestReport, type TestReport } from './test-results.ts';

/** The outcome of one run of a check. */
export interface RunOutcome {
  /** Undefined if the run timed out. */
  exitCode: number | undefined;
  output: string;
  durationMs: number;
  /** True if it was started together with other runs. */
  isConcurrent: boolean;
  tests?: TestReport;
  missingResource?: string;
}

type CommandExit = Pick<RunOutcome, 'exitCode' | 'output'>;

export const NO_RUNS: Runs = { runs: 0, passes: 0, timeouts: 0 };

export const describeExit = ({ exitCode }: CommandExit): string =>
  exitCode === undefined ? 'it ran out of time' : `it exited with code ${exitCode}`;

export const formatRunOutput = (exit: CommandExit): string =>
  `${exit.output.replace(/(?<=[^\n])$/, '\n')}[${describeExit(exit)}]\n`;

export const countConcurrentFailures = (runs: Runs): number => countFailures(runs.concurrent ?? NO_RUNS);
export const countIsolatedPasses = (runs: Runs): number => runs.passes - (runs.concurrent?.passes ?? 0);
export const hasFailedInIsolation = (runs: Runs): boolean => countFailures(runs) > countConcurrentFailures(runs);

/** Returns `previous` with one more run. */
export function addRun(previous: Runs, outcome: RunOutcome): Runs {
  const { exitCode, output, durationMs, isConcurrent } = outcome;
  const passCount = Number(exitCode === 0);
  const runs = { ...previous, runs: previous.runs + 1, passes: previous.passes + passCount };
  if (outcome.tests) runs.tests = addTestReport(previous.tests, outcome.tests, exitCode);
  if (isConcurrent) {
    const concurrent = previous.concurrent ?? NO_RUNS;
    runs.concurrent = { runs: concurrent.runs + 1, passes: concurrent.passes + passCount };
  }
  if (exitCode === 0) {
    runs.longestPassMs = Math.max(runs.longestPassMs ?? 0, durationMs);
    runs.cached ??= findCachedPass(output);
  } else {
    if (exitCode === undefined) {
      runs.timeouts++;
      runs.longestTimeoutMs = Math.max(runs.longestTimeoutMs ?? 0, durationMs);
    }
    runs.output ??= formatRunOutput(outcome);
    runs.missingResource ??= outcome.missingResource;
    runs.lacked ??= findMissingDependency(output, exitCode);
  }
  return runs;
}
