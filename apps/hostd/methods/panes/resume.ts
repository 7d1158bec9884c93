import { FleetError } from '#protocol/errors';
import { shellQuote } from '#protocol/text';
import type { Attempt, Fan, FanStore } from '../../fans/fan-store.ts';
import { getAttemptEnvironment } from '../../fans/launch-attempts.ts';
import { requireAttempt, requireWorktreePath } from '../../fans/locate-fan.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';
import { waitUntilQueued } from './run.ts';
import type { Panes } from '../../panes/panes.ts';
import type { VerificationService } from '../../verification/verification-service.ts';

/** Agents find a conversation by the directory in which it began. */
function requireUnmovedWorktree(fan: Fan, attempt: Attempt): void {
  const path = requireWorktreePath(fan, attempt);
  if (path === attempt.worktree) return;
  const hint = `Move it back: git worktree move ${shellQuote(path)} ${shellQuote(attempt.worktree)}`;
  throw new FleetError(
    'not_found',
    `the worktree was moved to ${path}, and its agent can resume only where it began`,
    hint,
  );
}

export const resumeMethod = defineMethod({
  name: 'resume',
  // The pane receives the caller's environment, which can make it execute the caller's code.
  permission: 'owner',
  locate: routeToPane,
  async handle(
    call,
    { panes, fans, verification }: { panes: Panes; fans: FanStore; verification: VerificationService },
  ) {
    const pane = call.getPane();
    const origin = await call.getOrigin();
    const { env } = origin;
    const fanAttempt = fans.find(pane.spec.fan) && (await requireAttempt(fans, pane.spec.name, origin));
    if (fanAttempt) requireUnmovedWorktree(fanAttempt.fan, fanAttempt.attempt);
    if (fanAttempt) verification.setEnvironment(fanAttempt.fan, env);
    const paneEnv = fanAttempt ? await getAttemptEnvironment(fanAttempt.fan, fanAttempt.attempt, env) : env;
    const resumed = await panes.resume(pane, paneEnv, call.params.headless);
    await waitUntilQueued(pane, call.signal);
    return { pid: pane.view.pid, resumed };
  },
});
