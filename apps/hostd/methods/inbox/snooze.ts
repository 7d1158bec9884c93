import { FleetError } from '#protocol/errors';
import { toIsoTime } from '../../links/replication/host-registry.ts';
import { findInboxEntries } from '../../panes/pane-view.ts';
import { routeToItem } from '../../rpc/resolve-item.ts';
import { defineMethod } from '../../rpc/method.ts';
import { BY_ID_OR_PANE } from './ack.ts';

export const snoozeMethod = defineMethod({
  name: 'snooze',
  permission: 'manage',
  locate: (params, context) => routeToItem(params, context, BY_ID_OR_PANE),
  async handle(call) {
    const { item, ms } = call.params;
    if (!call.location.pane)
      throw new FleetError('usage', `${item} does not belong to a pane`, `Use \`fleet ack ${item}\`.`);
    const pane = call.getPane();
    const until = Date.now() + ms;
    const serials = findInboxEntries(pane, item).map(({ episode }) => episode.serial);
    await pane.applyAndSave({ type: 'snoozed', serials, until });
    return { id: item, until: toIsoTime(until) };
  },
});
