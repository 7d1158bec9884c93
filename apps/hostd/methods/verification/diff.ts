import { parseAddress } from '#protocol/address';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { hasPath, streamDiff } from '#worktree/diff';
import { Git } from '#worktree/git';
import { findReviewedCommit } from '#worktree/last-review';
import { getAttemptRef } from '#worktree/refs';
import { alignSubmodules } from '#worktree/submodule-changes';
import type { Snapshot } from '../../fans/attempt-host.ts';
import type { AttemptHosts } from '../../fans/attempt-hosts.ts';
import { type Fan, type FanStore, getAttemptPaneName } from '../../fans/fan-store.ts';
import { requireAttempt } from '../../fans/locate-fan.ts';
import { toIsoTime } from '../../links/replication/host-registry.ts';
import { defineMethod, type RoutingContext } from '../../rpc/method.ts';
import { findFanHost } from '../../rpc/resolve-attempt.ts';
import { toPathspec } from './resolve-attempts.ts';

function createNotComparableError(reason: string): FleetError {
  return new FleetError('usage', `those attempts are ${reason}`, 'Diff each against its base instead.');
}

/** Without `--`, the second argument may be an attempt or a path. */
function isAttemptAddress(argument: string, { registry }: RoutingContext, fans: FanStore): boolean {
  const fan = /^(?:[^:/]+:)?([^:/]+)\/[^/]+$/.exec(argument)?.[1];
  return (
    fan !== undefined &&
    (fans.hasName(fan) || registry.listPanes().some(({ pane }) => pane.name === parseAddress(argument).name))
  );
}

/** One attempt is compared with its own base, and two with each other. */
async function selectCommitsToCompare(
  repository: Fan['repository'],
  snapshots: Snapshot[],
  env: Environment,
): Promise<string[]> {
  const [first, second] = snapshots.map(({ changes }) => changes);
  if (!first || !second) return first ? [first.base, first.commit] : [];
  const git = Git.inStore(repository, env);
  const aligned = await Promise.all([alignSubmodules(git, first, second), alignSubmodules(git, second, first)]);
  return aligned.map(({ commit }) => commit);
}

export const diffMethod = defineMethod({
  name: 'diff',
  permission: 'owner',
  locate(params, context, services) {
    const addresses = params.attempts.filter(
      (argument, index) => index === 0 || isAttemptAddress(argument, context, services.fans),
    );
    const found = addresses.map((address) => findFanHost(address, params, context, services));
    const [host = context.registry.local, other] = new Set(found.map((attempt) => attempt.host));
    if (other) throw createNotComparableError('of fans that were started on different hosts');
    const attempts = [...found.map(({ name }) => name), ...params.attempts.slice(addresses.length)];
    return { host, params: { ...params, host: undefined, attempts } };
  },
  async handle(call, { fans, attemptHosts }: { fans: FanStore; attemptHosts: AttemptHosts }) {
    const { params, signal } = call;
    const [first = '', second] = params.attempts;
    const isPath = second !== undefined && !fans.find(second.split('/')[0]);
    const origin = await call.getOrigin();
    const located = await requireAttempt(fans, first, origin);
    const { fan } = located;
    const found = second === undefined || isPath ? [located] : [located, await requireAttempt(fans, second, origin)];
    const { repository } = fan;
    if (params.sinceReview && found.length > 1)
      throw new FleetError('usage', '--since-review takes only one attempt', 'Omit the second attempt.');
    if (found.some((each) => each.fan.repository.gitDir !== repository.gitDir))
      throw createNotComparableError('in different repositories');
    const paths = [...(isPath ? [second] : []), ...(params.paths ?? [])].map((path) =>
      toPathspec(fan, path, params.origin?.cwd),
    );

    const { env } = origin;
    const snapshots = await Promise.all(
      found.map(async (each) => ({
        name: getAttemptPaneName(each.fan, each.attempt),
        ...(await attemptHosts.getByAttempt(each.attempt).getLatestSnapshot(each.fan, each.attempt, env)),
      })),
    );
    const [start = '', to = ''] = await selectCommitsToCompare(repository, snapshots, env);
    const ref = getAttemptRef(fan.name, located.attempt.name);
    const from = params.sinceReview ? await findReviewedCommit(repository, ref, start, env) : start;
    if (isPath && !(await hasPath(repository, { commits: [from, to], pathspec: paths[0] ?? '', env }))) {
      throw new FleetError(
        'not_found',
        `"${second}" is neither an attempt nor a path in the repository`,
        `\`fleet compare ${fan.name}\` lists both.`,
      );
    }
    const { stat, nameOnly, forPerson: forUser, columns } = params;
    await streamDiff(repository, { from, to, stat, nameOnly, paths, forUser, columns, env, signal }, call.emit);
    const older_copies = snapshots.flatMap(({ name, stale }) =>
      stale ? { name, copy_from: toIsoTime(stale.asOf), reason: stale.reason } : [],
    );
    return { from, to, base: snapshots[0]?.changes.base, older_copies };
  },
});
