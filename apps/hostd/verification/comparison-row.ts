import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { TamperFlag } from '#arbiter/flags';
import { NO_USAGE } from '#arbiter/usage';
import type { Environment } from '#protocol/environment';
import type { Connection } from '#protocol/connection';
import { FleetError } from '#protocol/errors';
import type { ComparisonRow, FlagDetail } from '#protocol/methods/verification';
import { formatTruncatedList } from '#protocol/text';
import { isOlder } from '#protocol/version';
import { type AttemptChanges, describeAmbiguity } from '#worktree/change-record';
import { Git } from '#worktree/git';
import { readDiffStats } from '#worktree/snapshot';
import { findAttemptPaneView, getAttemptHostName, type HostLookup } from '../fans/attempt-host.ts';
import type { AttemptHosts } from '../fans/attempt-hosts.ts';
import { type Attempt, type Fan, type FanStore, getAttemptPaneName } from '../fans/fan-store.ts';
import { getWorktreePath } from '../fans/locate-fan.ts';
import { toIsoTime } from '../links/replication/host-registry.ts';
import { assessAttempt, type Assessment, EMPTY_ANALYSIS } from './assess.ts';
import type { AttemptCheckState, VerificationService } from './verification-service.ts';

export interface ComparisonDependencies extends HostLookup {
  fans: FanStore;
  attemptHosts: AttemptHosts;
  verification: VerificationService;
}

export interface ComparisonContext {
  dependencies: ComparisonDependencies;
  /** The caller's names for hosts and attempts appear in the rows. */
  caller: { hostName: string; getAddress(name: string): string; connection: Pick<Connection, 'peerVersion'> };
}

export interface EvaluatedAttempt {
  attempt: Attempt;
  row: ComparisonRow;
  assessment: Assessment | undefined;
  changes?: AttemptChanges;
}

interface SnapshotContext {
  changes: AttemptChanges;
  env: Environment;
}

/** About one screen. */
const MAX_LISTED_FLAGS = 50;

function listFlags(flags: TamperFlag[]): FlagDetail[] {
  const listed = flags.slice(0, MAX_LISTED_FLAGS).map(({ text, severity }) => ({ text, severity }));
  const omitted = flags.slice(MAX_LISTED_FLAGS);
  const severity = omitted.find((flag) => flag.severity !== 'cleared')?.severity ?? 'cleared';
  return omitted.length > 0 ? [...listed, { text: `and ${omitted.length} more`, severity }] : listed;
}

/** A 0.1.0 caller rejects a result with the verdict `needs_review`, and itself reports such attempts as `suspect`. */
export function toCallerRow({ caller }: ComparisonContext, row: ComparisonRow): ComparisonRow {
  const isUnknownToCaller = row.verdict === 'needs_review' && isOlder(caller.connection.peerVersion, '0.2.0');
  return isUnknownToCaller ? { ...row, verdict: 'suspect' } : row;
}

/** Lists the attempt's nested repositories that contain work which `changes` lacks. */
export async function listUnreadRepositories(
  dependencies: { attemptHosts: AttemptHosts },
  fan: Fan,
  attempt: Attempt,
  { changes, env }: SnapshotContext,
): Promise<string[]> {
  const paths = await dependencies.attemptHosts.getByAttempt(attempt).listNestedRepositories(fan, attempt, env);
  return paths.filter((path) => !changes.inspected.some((each) => each.path === path));
}

/** Without this flag, an attempt whose only changes are in an unreadable submodule would appear unchanged. */
async function getSubmoduleFlags(
  dependencies: { attemptHosts: AttemptHosts },
  fan: Fan,
  attempt: Attempt,
  snapshotContext: SnapshotContext,
): Promise<string[]> {
  // The agent may check out a submodule that the user has not.
  if (fan.submodules.length === 0 && !existsSync(join(fan.repository.root, '.gitmodules'))) return [];
  const paths = await listUnreadRepositories(dependencies, fan, attempt, snapshotContext).catch(() => []);
  return paths.length > 0
    ? [`any changes that it made inside ${formatTruncatedList(paths)} are not shown, checked or kept`]
    : [];
}

export async function buildComparisonRow(
  { dependencies, caller }: ComparisonContext,
  fan: Fan,
  attempt: Attempt,
  env: Environment,
  checkState: AttemptCheckState | undefined,
): Promise<EvaluatedAttempt> {
  const name = getAttemptPaneName(fan, attempt);
  // Read before the snapshot, so that a row in state `done` includes all of the changes.
  const view = findAttemptPaneView(dependencies, fan, attempt);
  const { attemptHosts, verification } = dependencies;
  const { agent, branch, failure } = attempt;
  const { lastWords, usage } = verification.records.get(fan, attempt.name);
  const { checking = false, workedMs } = checkState ?? {};
  const commonFields = {
    name,
    address: caller.getAddress(name),
    host: getAttemptHostName(dependencies, attempt, caller.hostName),
    agent,
    state: view?.state ?? (failure ? 'error' : 'unknown'),
    message: (view?.alive ? view.message : undefined) ?? failure ?? lastWords ?? view?.message ?? null,
    seconds: workedMs === undefined ? null : Math.round(workedMs / 100) / 10,
    usage: view?.usage ?? usage ?? NO_USAGE,
    worktree: getWorktreePath(fan, attempt),
    branch,
    checking,
    same_as: null,
    conflicts: [],
  };
  const createRow = (
    snapshotFields: Pick<ComparisonRow, 'commit' | 'copy_from' | 'files' | 'added' | 'removed'>,
    { verdict, reason, flags, scope, trial, pValue, requiredRuns, remainingRuns }: Omit<Assessment, 'tree'>,
    notes: string[],
  ): ComparisonRow => ({
    ...commonFields,
    ...snapshotFields,
    verdict,
    reason,
    flags: [...listFlags(flags).flatMap(({ text, severity }) => (severity === 'cleared' ? [] : text)), ...notes],
    flag_details: listFlags(flags),
    docs_only: scope === 'docs' && snapshotFields.files.length > 0,
    check: trial?.check.command ?? null,
    runs: trial?.attempt.runs ?? 0,
    passes: trial?.attempt.passes ?? 0,
    base_runs: trial?.base.runs ?? 0,
    base_passes: trial?.base.passes ?? 0,
    p_value: pValue ?? null,
    runs_to_settle: requiredRuns ?? null,
    runs_needed: remainingRuns ?? null,
  });
  try {
    const { changes, stale } = await attemptHosts.getByAttempt(attempt).getLatestSnapshot(fan, attempt, env);
    const [size, assessment, unreadFlags] = await Promise.all([
      readDiffStats(fan.repository, changes.base, changes.commit, env),
      assessAttempt(verification.records, fan, attempt, { changes, git: Git.inStore(fan.repository, env) }),
      stale ? [] : getSubmoduleFlags(dependencies, fan, attempt, { changes, env }),
    ]);
    if (view?.verdict && view.verdict !== assessment.verdict && !checking)
      verification.findMonitor(fan, attempt)?.scheduleAssessment();
    const reason = checking && assessment.verdict === 'unverified' ? 'it is being checked' : assessment.reason;
    const notes = [
      ...unreadFlags,
      ...(stale?.isMissing ? [`only what was saved earlier is shown: ${stale.reason}`] : []),
      ...changes.ambiguities.map((each) => `its changes ${describeAmbiguity(each)}`),
    ];
    const copy_from = stale && !stale.isMissing ? toIsoTime(stale.asOf) : null;
    const row = createRow({ commit: changes.snapshot, copy_from, ...size }, { ...assessment, reason }, notes);
    return { attempt, assessment, changes, row };
  } catch (error) {
    // One unreadable worktree must not hide the others.
    const reason = `its work cannot be read: ${FleetError.from(error).message}`;
    const noSnapshot = { commit: null, copy_from: null, files: [], added: 0, removed: 0 };
    const row = createRow(noSnapshot, { ...EMPTY_ANALYSIS, verdict: 'unverified', reason, trial: undefined }, [reason]);
    return { attempt, assessment: undefined, row };
  }
}
