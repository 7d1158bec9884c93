import { getAttemptHostName } from '../../fans/attempt-host.ts';
import { getAttemptPaneName, requireWorktrees } from '../../fans/fan-store.ts';
import { requireWorktreePath } from '../../fans/locate-fan.ts';
import { defineMethod, type RoutingServices } from '../../rpc/method.ts';
import { routeToAttempt } from '../../rpc/resolve-attempt.ts';

export const pathMethod = defineMethod({
  name: 'path',
  permission: 'owner',
  locate: routeToAttempt,
  handle(call, dependencies: RoutingServices) {
    const { fan, attempt } = dependencies.fans.attempt(call.params.attempt);
    const name = getAttemptPaneName(fan, attempt);
    requireWorktrees(fan);
    return {
      name,
      host: getAttemptHostName(dependencies, attempt, call.hostName),
      path: attempt.host ? attempt.worktree : requireWorktreePath(fan, attempt),
      local: !attempt.host && call.fromHostId === undefined,
    };
  },
});
