import { join } from 'node:path';
import { formatAge } from '#protocol/duration';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { CheckedParams, Result } from '#protocol/methods';
import type { FleetPaths } from '#protocol/paths';
import { formatCount } from '#protocol/text';
import { preserveIgnoredPaths } from '#worktree/ignored';
import { keepAttempt, type KeepMode } from '#worktree/keep';
import { readIdentityVariables } from '#worktree/repository';
import type { CleanupCoordinator } from '../../cleanup/cleanup-coordinator.ts';
import { findAttemptPaneView, requireAttemptLink, type Snapshot } from '../../fans/attempt-host.ts';
import { createCommitMessage, createKeepRequest } from '../../fans/attempt-snapshot.ts';
import type { Fan, FanAttempt } from '../../fans/fan-store.ts';
import { requireAttempt } from '../../fans/locate-fan.ts';
import { toIsoTime } from '../../links/replication/host-registry.ts';
import type { Panes } from '../../panes/panes.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToAttempt } from '../../rpc/resolve-attempt.ts';
import type { ActivityLog } from '../../storage/activity-log.ts';
import {
  type ComparisonDependencies,
  type EvaluatedAttempt,
  listUnreadRepositories,
} from '../../verification/comparison-row.ts';
import { evaluateAttempts } from '../../verification/comparison.ts';
import { toPathspec } from '../verification/resolve-attempts.ts';

const CANCEL_TIMEOUT_MS = 2000;

function parseKeepMode(
  { commit, commits, branch, merge, message, attempt }: CheckedParams<'keep'>,
  fan: Fan,
): KeepMode {
  const isCommitted = commit === true || commits === true || branch !== undefined;
  if (merge && isCommitted) {
    const hint = 'Run it with --merge alone, resolve the conflicts, and commit.';
    throw new FleetError('usage', '--merge leaves conflict markers, which do not belong in a commit', hint);
  }
  if (!isCommitted && message !== undefined) {
    throw new FleetError('usage', '--message is for a commit', 'Add --commit or --branch NAME.');
  }
  if (!isCommitted) return { as: 'edits', markers: merge === true };
  const commitMessage = message?.trim() || createCommitMessage(fan, attempt);
  return branch === undefined
    ? { as: 'commit', message: commitMessage }
    : { as: 'branch', branch, message: commitMessage };
}

/**
 * Prefers the user's git identity from the start of the fan, because an agent may have configured its own since. Falls
 * back to the current identity.
 */
async function withIdentity({ repository }: Fan, env: Environment): Promise<Environment> {
  const [currentIdentity, initialIdentity] = await Promise.all([
    readIdentityVariables({ ...repository, settings: undefined }, env),
    readIdentityVariables(repository, env),
  ]);
  return { ...env, ...currentIdentity, ...initialIdentity };
}

/** After a `keep`, no attempt of `fan` continues by itself when its usage limit resets. */
async function cancelContinuations(dependencies: ComparisonDependencies & { panes: Panes }, fan: Fan): Promise<void> {
  const cancellations = fan.attempts.map(async (attempt) => {
    const view = findAttemptPaneView(dependencies, fan, attempt);
    if (!view?.alive) return;
    const pane = dependencies.panes.get(view.id);
    if (pane?.status.usageLimit) await pane.applyAndSave({ type: 'continuation_cancelled' });
    const link = requireAttemptLink(dependencies, attempt);
    const options = { signal: AbortSignal.timeout(CANCEL_TIMEOUT_MS) };
    if (link && !link.isStale) await link.call('interrupt', { pane: view.name, id: view.id, keepsTurn: true }, options);
  });
  // The work has been kept, so a host that is unreachable or runs 0.1.0 does not fail the command.
  await Promise.allSettled(cancellations);
}

export type KeepDependencies = ComparisonDependencies & {
  paths: FleetPaths;
  panes: Panes;
  activityLog: ActivityLog;
  cleanupCoordinator: CleanupCoordinator;
};

type PreparedKeep = FanAttempt & Snapshot & { env: Environment };

/** Fetches the attempt's changes. Throws if they may be outdated, unless the `stale` parameter is set. */
export async function prepareKeep(call: Call<'keep' | 'pr'>, dependencies: KeepDependencies): Promise<PreparedKeep> {
  const { params } = call;
  const origin = await call.getOrigin();
  const { fan, attempt } = await requireAttempt(dependencies.fans, params.attempt, origin);
  if (fan.home) throw new FleetError('usage', `the checkout of ${fan.name} is on ${fan.home.name}`, 'Run it there.');
  const { env } = origin;
  const { changes, stale } = await dependencies.attemptHosts.getByAttempt(attempt).getLatestSnapshot(fan, attempt, env);
  const isFinal = fan.cleanedAt !== undefined && !dependencies.cleanupCoordinator.isUnfinished(fan);
  if (stale && (stale.isMissing || !isFinal) && !params.stale) {
    const hint = `Add --stale to keep its work as it was ${formatAge(toIsoTime(stale.asOf))} ago.`;
    const code = stale.isMissing ? 'not_found' : 'unreachable';
    throw new FleetError(code, `${params.attempt} may have changed since: ${stale.reason}`, hint);
  }
  return { fan, attempt, env, changes, stale };
}

/** `evaluated` is undefined unless the attempt's verdict is for exactly the changes that were kept. */
export async function executeKeep(
  call: Call<'keep' | 'pr'>,
  dependencies: KeepDependencies,
  { fan, attempt, env, changes, stale, pathspecs }: PreparedKeep & { pathspecs?: string[] },
  mode: KeepMode,
): Promise<{ kept: Result<'keep'>; evaluated: EvaluatedAttempt | undefined }> {
  const { params } = call;
  const nested = stale ? [] : await listUnreadRepositories(dependencies, fan, attempt, { changes, env });
  const options = {
    request: {
      ...createKeepRequest(fan, attempt, changes),
      name: params.attempt,
      mine: params.mine,
      appliesAll: params.all,
      acceptsAmbiguous: params.acceptAmbiguous,
      preservesCommits: params.commits,
      pathspecs,
    },
    mode,
    journals: join(dependencies.paths.state, 'keeps'),
    env: mode.as === 'edits' ? env : await withIdentity(fan, env),
  };
  const { submodules, ...keepResult } = await preserveIgnoredPaths(fan.repository, { paths: fan.copy, env }, () =>
    keepAttempt(fan.repository, options),
  );
  await cancelContinuations(dependencies, fan);
  const [current] =
    stale || pathspecs
      ? []
      : await evaluateAttempts({ dependencies, caller: call }, fan, [attempt], env).catch(() => []);
  const evaluated = current?.changes?.commit === changes.commit ? current : undefined;
  const kept = {
    attempt: params.attempt,
    fan: call.getAddress(fan.name),
    checkout: fan.repository.root,
    ...keepResult,
    left_out: [...new Set([...submodules, ...nested])],
    branch: mode.as === 'branch' ? mode.branch : null,
    verdict: evaluated?.row.verdict ?? null,
  };
  return { kept, evaluated };
}

export const keepMethod = defineMethod({
  name: 'keep',
  permission: 'owner',
  locate: routeToAttempt,
  async handle(call, dependencies: KeepDependencies) {
    const { params } = call;
    const mode = parseKeepMode(params, dependencies.fans.attempt(params.attempt).fan);
    const prepared = await prepareKeep(call, dependencies);
    const pathspecs = params.paths?.map((path) => toPathspec(prepared.fan, path, params.origin?.cwd));
    const { kept } = await executeKeep(call, dependencies, { ...prepared, pathspecs }, mode);
    const { files, branch, commit } = kept;
    const destination = branch ? `on the branch ${branch}` : commit ? `as commit ${commit.slice(0, 7)}` : 'as edits';
    const message = `${formatCount(files.length, 'file')} ${destination}`;
    if (files.length > 0) dependencies.activityLog.record({ name: params.attempt, type: 'kept', message });
    return kept;
  },
});
