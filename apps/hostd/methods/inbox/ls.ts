import type { Panes } from '../../panes/panes.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';
import { createReadFilter } from './inbox.ts';

export const lsMethod = defineMethod({
  name: 'ls',
  permission: 'identified',
  handle(call, { panes, settings }: { panes: Panes; settings: SettingsFile }) {
    // An idle pane has no event that would apply an edited price.
    const { prices } = settings.readLastValid();
    for (const pane of panes.all()) pane.setPrices(prices);
    const { registry, params, caller } = call;
    return {
      hosts: registry.getHostDocuments(params.host, caller),
      panes: registry.toPaneDocuments(registry.listPanes(params.host).filter(createReadFilter(caller))),
    };
  },
});
