import { FleetError } from '#protocol/errors';
import type { CheckedParams } from '#protocol/methods';
import type { PaneView } from '#protocol/views';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';

/** An unseen result counts, because a program may clear its status directly after reporting one. */
function hasReached(pane: PaneView, until: CheckedParams<'wait'>['until']): boolean {
  if (pane.retries?.pending) return false;
  const unseen = pane.state === 'unknown' || pane.state === 'idle' ? pane.items.map(({ state }) => state) : [];
  const reached: string[] = [pane.state, ...unseen, ...(pane.alive ? [] : ['exit'])];
  return until.some((expectedState) => reached.includes(expectedState));
}

export const waitMethod = defineMethod({
  name: 'wait',
  permission: 'read',
  locate: routeToPane,
  // Served from the replica, so that a wait survives a link disconnect.
  fromReplica: true,
  async handle({ registry, location, params, signal }) {
    for (;;) {
      const host = location.host.isLocal ? location.host : registry.getHost(location.host.name);
      const pane = params.id ? host.getPane(params.id) : host.listPanes().find(({ name }) => name === params.pane);
      // A stale replica's state of a running pane may be outdated.
      if (!host.isStale || pane?.alive === false || signal.aborted) {
        if (!pane) throw new FleetError('not_found', `${params.pane} has been removed`, '`fleet ls` lists the panes.');
        const [document] =
          hasReached(pane, params.until) || signal.aborted ? registry.toPaneDocuments([{ host, pane }]) : [];
        if (document) return document;
        if (!pane.alive && !pane.retries?.pending) {
          const message = `${pane.name} ended before it was ${params.until.join(' or ')}: ${pane.message}`;
          throw new FleetError('not_running', message, `\`fleet peek ${pane.name}\` shows its last screen.`);
        }
      }
      await registry.waitForChange(signal, (changed) => changed === (host.isLocal ? pane?.id : undefined));
    }
  },
});
