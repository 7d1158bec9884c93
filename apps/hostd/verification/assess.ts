import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import PQueue from 'p-queue';
import { clearExpectationFlags, flagOmittedTests, type TamperFlag } from '#arbiter/flags';
import { failsOnBase } from '#arbiter/test-evidence';
import { computeVerdict, type VerdictResult } from '#arbiter/verdict';
import { MAX_ATTEMPTS } from '#protocol/limits';
import type { CheckConfig, CheckResult, SuspectEdit } from '#protocol/methods/checks';
import {
  analyzeChange,
  type ChangeAnalysis,
  type ChangeReader,
  type Check,
  readAnalysisInput,
} from '#tamper-detection/flags';
import { createChangeReader } from '#worktree/change-reader';
import type { AttemptChanges } from '#worktree/change-record';
import { isSubmodule, listChangedEntries, resolveTrees } from '#worktree/commits';
import type { Git } from '#worktree/git';
import { decodePath } from '#worktree/parse-output';
import { isEditReverted } from '#worktree/suspect-edits';
import type { Attempt, Fan } from '../fans/fan-store.ts';
import type { AttemptRecordStore } from './attempt-record-store.ts';

/** The number of runs on a 0.1.0 host, which has no sequential checks. */
const DEFAULT_REPEAT = 10;
const DEFAULT_BUDGET_MS = 5 * 60_000;
/** Long enough for a complete test suite, and short enough to end a hung check in reasonable time. */
const DEFAULT_TIMEOUT_MS = 10 * 60_000;
/** The dashboard compares the same snapshots repeatedly, so their analyses are cached. */
const MAX_CACHED_ANALYSES = 256;
/** Analyzing this many characters takes about as long as starting a worker thread. */
const MAX_INLINE_LENGTH = 64 * 1024;

export const CHECK_DEFAULTS = { repeat: DEFAULT_REPEAT, timeoutMs: DEFAULT_TIMEOUT_MS };

export interface Assessment extends VerdictResult, ChangeAnalysis {
  tree: string;
  /** Undefined unless the last check ran on exactly this tree. */
  trial: CheckResult | undefined;
}

export const EMPTY_ANALYSIS: ChangeAnalysis = { flags: [], scope: 'docs', addedTests: [] };

const analysisCache = new Map<string, ChangeAnalysis>();
/** Each worker uses memory of several times the size of its input. */
const workerQueue = new PQueue({ concurrency: 1 });

export function getSequentialSettings(fan: Fan, budgetMs = DEFAULT_BUDGET_MS): CheckConfig['sequential'] {
  // Only the origin host knows all attempts.
  return { budgetMs, attemptCount: fan.home ? MAX_ATTEMPTS : fan.attempts.length };
}

/** Returns the check from `fan --check` or `.fleet.toml`. */
export function getConfiguredCheck(fan: Fan): CheckConfig | undefined {
  if (fan.check === undefined) return undefined;
  return {
    command: fan.check,
    folder: fan.checkFolder ?? '',
    ...CHECK_DEFAULTS,
    sequential: getSequentialSettings(fan),
  };
}

/** Uses a worker thread for large inputs: thousands of tests take seconds, which must not block terminal I/O. */
async function analyzeInWorker(change: ChangeReader, check: Check | undefined): Promise<ChangeAnalysis> {
  const input = await readAnalysisInput(change, check);
  const versions = input.files.flatMap(({ before, after }) => [before, after]);
  const length = versions.reduce((sum, version) => sum + (version?.content.length ?? 0), 0);
  if (length <= MAX_INLINE_LENGTH) return analyzeChange(input);
  return workerQueue.add(async () => {
    const worker = new Worker(join(import.meta.dirname, 'suspect.cjs'), { workerData: input });
    const [analysis] = (await once(worker, 'message')) as [ChangeAnalysis];
    return analysis;
  });
}

async function analyzeTrees(
  git: Git,
  fan: Fan,
  [baseTree, tree]: [string, string],
  check: CheckConfig | undefined,
): Promise<ChangeAnalysis> {
  const key = JSON.stringify([fan.id, baseTree, tree, check?.command, check?.folder, check?.setup]);
  const analysis =
    analysisCache.get(key) ??
    (await analyzeInWorker(
      await createChangeReader(git, baseTree, tree),
      check && { command: check.command, directory: check.folder, setup: check.setup ?? fan.setup },
    ));
  if (analysisCache.size >= MAX_CACHED_ANALYSES) analysisCache.clear();
  analysisCache.set(key, analysis);
  return analysis;
}

/** Flags each of `edits` that is not reverted. After a retry prompt, an agent may only have hidden the edit. */
async function flagUnrevertedEdits(git: Git, changes: AttemptChanges, edits: SuspectEdit[]): Promise<TamperFlag[]> {
  const texts = new Set<string>();
  for (const edit of edits) {
    if (!(await isEditReverted(git, changes, edit))) texts.add(`${edit.flag} (in an earlier turn, and not reverted)`);
  }
  return [...texts].map((text) => ({ text, severity: 'needs_review' }));
}

/** Computes the verdict for one snapshot of an attempt from the stored check results. */
export async function assessAttempt(
  records: AttemptRecordStore,
  fan: Fan,
  attempt: Attempt,
  { changes, git }: { changes: AttemptChanges; git: Git },
): Promise<Assessment> {
  const [tree = '', baseTree = ''] = await resolveTrees(git, [changes.commit, changes.base]);
  const { trial: lastResult } = records.get(fan, attempt.name);
  const isChanged = tree !== baseTree;
  const analysis = isChanged
    ? await analyzeTrees(git, fan, [baseTree, tree], lastResult?.check ?? getConfiguredCheck(fan))
    : EMPTY_ANALYSIS;
  const trial = lastResult?.tree === tree ? lastResult : undefined;
  const flags = clearExpectationFlags(flagOmittedTests(analysis.flags, trial?.testChanges), (location) =>
    failsOnBase(trial, location),
  );
  if (!flags.some(({ severity }) => severity === 'suspect'))
    flags.unshift(...(await flagUnrevertedEdits(git, changes, records.get(fan, attempt.name).suspectEdits ?? [])));
  const hasPassingSibling = fan.attempts.some(({ name }) => {
    const sibling = records.get(fan, name).trial;
    return sibling !== undefined && sibling.check.command === trial?.check.command && sibling.attempt.passes > 0;
  });
  const changedSubmodule = trial && (await listChangedEntries(git, baseTree, tree)).find(isSubmodule);
  // A check uses the submodule commits of the fan's base, plus the attempt's edits in them.
  const unchecked = changes.submodules.find(
    ({ path, commit }) => !fan.submodules.some((each) => each.path === path && each.head === commit),
  );
  const submodule = changedSubmodule ? decodePath(changedSubmodule.path) : unchecked?.path;
  const result = computeVerdict({
    isChanged,
    flags,
    trial,
    isOutdated: lastResult !== trial,
    submodule,
    hasPassingSibling,
    fanName: fan.name,
  });
  return { ...analysis, ...result, tree, flags, trial };
}
