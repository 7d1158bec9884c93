import { FleetError } from '#protocol/errors';
import { findInboxEntries } from '../../panes/pane-view.ts';
import { routeToItem } from '../../rpc/resolve-item.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { HostAlerts } from '../../storage/host-alerts.ts';

export const BY_ID_OR_PANE = {
  acceptsPanes: true,
  notFound: (item: string): FleetError =>
    new FleetError('not_found', `"${item}" is not in the inbox`, '`fleet inbox` lists the items.'),
};

export const ackMethod = defineMethod({
  name: 'ack',
  permission: 'manage',
  locate: (params, context) => routeToItem(params, context, BY_ID_OR_PANE),
  async handle(call, { alerts }: { alerts: HostAlerts }) {
    const { item } = call.params;
    if (!call.location.pane) return { id: item, seen: await alerts.markSeen(item) };
    const pane = call.getPane();
    // A blocked item is removed only when the pane is no longer blocked.
    const entries = findInboxEntries(pane, item).filter(({ state }) => state !== 'blocked');
    if (entries.length > 0)
      await pane.applyAndSave({ type: 'seen', serials: entries.map(({ episode }) => episode.serial) });
    return { id: item, seen: entries.length > 0 };
  },
});
