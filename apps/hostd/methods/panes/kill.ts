import { decideAgainstRetry } from '#arbiter/check-retries';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { Panes } from '../../panes/panes.ts';

export const killMethod = defineMethod({
  name: 'kill',
  permission: 'manage',
  locate: routeToPane,
  async handle(call, { panes }: { panes: Panes }) {
    const pane = call.getPane();
    const wasAlive = pane.isAlive;
    // A program that has exited must not be started again when its check fails.
    const decision = wasAlive ? undefined : decideAgainstRetry(pane.status);
    if (decision) pane.apply(decision);
    await panes.kill(pane);
    return { was_alive: wasAlive };
  },
});
