import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { toSlug } from '#arbiter/names';
import type { Origin } from '#protocol/methods';
import { type FanStore, requireWorktrees } from '../../fans/fan-store.ts';
import { locateFan, requireWorktreePath } from '../../fans/locate-fan.ts';
import { getPortVariables } from '../../fans/ports.ts';
import type { Panes } from '../../panes/panes.ts';
import { defineMethod } from '../../rpc/method.ts';
import { resolveAttemptHost } from '../../rpc/resolve-attempt.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { getLoginShell } from '../../system/login-environment.ts';
import { chooseName, describeStarted } from './run.ts';

/**
 * Returns the directory in which the attempt's agent started (the worktree root if it was deleted), and the attempt's
 * port variables.
 */
async function resolveAttemptOrigin(fans: FanStore, attemptName: string, origin: Origin): Promise<Origin> {
  const { fan: recorded, attempt } = fans.attempt(attemptName);
  requireWorktrees(recorded);
  // A shell is useful even without the repository, to recover files.
  const { fan } = await locateFan(fans, recorded.name, origin);
  const worktree = requireWorktreePath(fan, attempt);
  const subdirectory = join(worktree, fan.repository.prefix);
  return {
    cwd: existsSync(subdirectory) ? subdirectory : worktree,
    env: { ...origin.env, ...getPortVariables(attempt.ports) },
  };
}

export const shellMethod = defineMethod({
  name: 'shell',
  permission: 'owner',
  locate(params, context, services) {
    if (params.attempt === undefined) return routeToHost(params, context);
    const { host, name } = resolveAttemptHost(params.attempt, params, context, services);
    return { host, params: { ...params, host: undefined, attempt: name } };
  },
  async handle(call, { panes, fans }: { panes: Panes; fans: FanStore }) {
    const { params } = call;
    const origin = await call.getOrigin();
    const { cwd, env } =
      params.attempt === undefined ? origin : await resolveAttemptOrigin(fans, params.attempt, origin);
    const stem = toSlug(`shell ${params.attempt?.split('/')[1] ?? ''}`, 'shell');
    const name = chooseName({ panes, fans }, undefined, stem);
    const program = { type: 'command' as const, command: [getLoginShell(env)] };
    const options = { grants: [], isShell: true, unconfined: params.unconfined, startedFrom: call.fromHostId };
    return describeStarted(call, await panes.start({ name, program, cwd, ...options }, env, params.size));
  },
});
