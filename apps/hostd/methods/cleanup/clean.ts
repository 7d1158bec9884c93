import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { CleanupResult } from '#protocol/methods/cleanup';
import { formatCount } from '#protocol/text';
import { getAttemptRef } from '#worktree/refs';
import type { CleanupCoordinator } from '../../cleanup/cleanup-coordinator.ts';
import { getAttemptHostName, type HostLookup } from '../../fans/attempt-host.ts';
import { type Fan, type FanStore, getAttemptPaneName } from '../../fans/fan-store.ts';
import { getWorktreePath } from '../../fans/locate-fan.ts';
import { type Call, defineMethod, type Location, type RoutingContext, type RoutingServices } from '../../rpc/method.ts';
import { routeToFan } from '../../rpc/resolve-attempt.ts';
import type { ActivityLog } from '../../storage/activity-log.ts';

interface CleanMethodDependencies extends HostLookup {
  fans: FanStore;
  cleanupCoordinator: CleanupCoordinator;
  activityLog: ActivityLog;
}

function routeToWholeFan<Params extends { fan: string; host?: string }>(
  params: Params,
  context: RoutingContext,
  services: RoutingServices,
): Location<Params> {
  const location = routeToFan(params, context, services);
  const name = location.params.fan;
  if (!name.includes('/')) return location;
  throw new FleetError('usage', `${name} is one attempt`, `Name the whole fan, ${name.split('/')[0]}.`);
}

function buildCleanupReport(
  dependencies: CleanMethodDependencies,
  call: Call<'clean' | 'restore'>,
  recorded: Fan,
  results: CleanupResult[],
): Result<'clean'> {
  const fan = dependencies.fans.find(recorded.name) ?? recorded;
  const attempts = fan.attempts.map((attempt) => {
    const { is_saved: isSaved, ...result } = results.find(({ name }) => name === attempt.name) as CleanupResult;
    return {
      ...result,
      name: getAttemptPaneName(fan, attempt),
      host: getAttemptHostName(dependencies, attempt, call.hostName),
      worktree: getWorktreePath(fan, attempt),
      ref: isSaved === false ? null : getAttemptRef(fan.name, attempt.name),
    };
  });
  return { fan: fan.name, address: call.getAddress(fan.name), attempts };
}

export const cleanMethod = defineMethod({
  name: 'clean',
  permission: 'owner',
  locate: routeToWholeFan,
  async handle(call, dependencies: CleanMethodDependencies) {
    const { params } = call;
    const fan = dependencies.fans.get(params.fan);
    if (dependencies.fans.startingNames.has(fan.name)) {
      throw new FleetError('busy', `${fan.name} is still starting`, 'Run the command again after it has started.');
    }
    const origin = await call.getOrigin();
    const { cleanupCoordinator, activityLog } = dependencies;
    const { results, leftovers } = params.forget
      ? await cleanupCoordinator.forget(fan.name, origin)
      : { results: await cleanupCoordinator.clean(fan.name, origin), leftovers: undefined };
    const cleanedCount = results.filter(({ state }) => state === 'cleaned').length;
    const message = params.forget
      ? 'deleted permanently'
      : `${cleanedCount} of ${formatCount(results.length, 'attempt')}`;
    activityLog.record({ name: fan.name, type: 'cleaned', message });
    return { ...buildCleanupReport(dependencies, call, fan, results), leftovers };
  },
});

export const restoreMethod = defineMethod({
  name: 'restore',
  permission: 'owner',
  locate: routeToWholeFan,
  async handle(call, dependencies: CleanMethodDependencies) {
    const fan = dependencies.fans.get(call.params.fan);
    const results = await dependencies.cleanupCoordinator.restore(fan.name, await call.getOrigin());
    return buildCleanupReport(dependencies, call, fan, results);
  },
});
