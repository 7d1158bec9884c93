import { FleetError } from '#protocol/errors';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { Panes } from '../../panes/panes.ts';

export const rmMethod = defineMethod({
  name: 'rm',
  permission: 'manage',
  locate: routeToPane,
  async handle(call, { panes }: { panes: Panes }) {
    const pane = call.getPane();
    const { name, worktree } = pane.spec;
    if (pane.isAlive && !call.params.force) {
      const hint = `End it with \`fleet kill ${call.getAddress(name)}\` first, or add --force.`;
      throw new FleetError('busy', `${name} is still running`, hint);
    }
    await panes.remove(pane);
    return { worktree: worktree?.path ?? null };
  },
});
