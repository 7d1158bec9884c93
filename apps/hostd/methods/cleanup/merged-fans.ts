import { FleetError } from '#protocol/errors';
import type { Origin } from '#protocol/methods';
import { Git } from '#worktree/git';
import { areChangesMerged, listMergeTargets } from '#worktree/merged-changes';
import { findAttemptPaneView, getIdleStateKey, type HostLookup } from '../../fans/attempt-host.ts';
import type { AttemptHosts } from '../../fans/attempt-hosts.ts';
import type { FanStore } from '../../fans/fan-store.ts';
import { requireFan } from '../../fans/locate-fan.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';

interface MergedFansDependencies extends HostLookup {
  fans: FanStore;
  attemptHosts: AttemptHosts;
}

/** Whether the changes of one idle attempt are merged. Throws if that depends on an attempt that cannot be read. */
async function isFanMerged(dependencies: MergedFansDependencies, name: string, origin: Origin): Promise<boolean> {
  const { env } = origin;
  const fan = await requireFan(dependencies.fans, name, origin);
  const git = Git.inStore(fan.repository, env);
  const targets = await listMergeTargets(git, fan.base.label);
  let failure: FleetError | undefined;
  for (const attempt of fan.attempts) {
    const view = findAttemptPaneView(dependencies, fan, attempt);
    if (view && getIdleStateKey(view) === undefined) continue;
    try {
      const { changes, stale } = await dependencies.attemptHosts
        .getByAttempt(attempt)
        .getLatestSnapshot(fan, attempt, env);
      if (stale && !stale.isMissing) throw new FleetError('unreachable', stale.reason, 'Run the command again later.');
      if (await areChangesMerged(git, changes, targets)) return true;
    } catch (error) {
      failure = FleetError.from(error);
    }
  }
  if (failure) throw failure;
  return false;
}

export const mergedFansMethod = defineMethod({
  name: 'fans.merged',
  permission: 'owner',
  locate: routeToHost,
  async handle(call, dependencies: MergedFansDependencies) {
    const origin = await call.getOrigin();
    const merged: string[] = [];
    const unknown: { address: string; reason: string }[] = [];
    for (const { name, home } of dependencies.fans.listOpen()) {
      if (home || dependencies.fans.startingNames.has(name) || call.signal.aborted) continue;
      const address = call.getAddress(name);
      try {
        if (await isFanMerged(dependencies, name, origin)) merged.push(address);
      } catch (error) {
        unknown.push({ address, reason: FleetError.from(error).message });
      }
    }
    return { merged, unknown };
  },
});
