import { authorizeRequest, type Caller } from '#arbiter/authorize';
import type { Inbox } from '#protocol/methods/inbox';
import { type HostedPane, type HostedItem, toTarget } from '../../links/replication/host-registry.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { runSubscription, emitIfChanged } from '../../rpc/subscription.ts';

/** A pane may list itself and the panes that it has a `read` grant for. */
export function createReadFilter(caller: Caller): (entry: HostedPane | HostedItem) => boolean {
  return ({ host, pane }) => !authorizeRequest(caller, 'read', pane && toTarget({ host, pane }));
}

export function readInbox(call: Pick<Call<'inbox'>, 'caller' | 'registry'>, host?: string): Inbox {
  const { registry, caller } = call;
  return {
    hosts: registry.getHostDocuments(host, caller),
    items: registry.toItemDocuments(registry.listItems(host).filter(createReadFilter(caller))),
    snoozed: registry.listItems(host, { snoozed: true }).filter(createReadFilter(caller)).length,
  };
}

export const inboxMethod = defineMethod({
  name: 'inbox',
  permission: 'identified',
  async handle(call) {
    const { host, watch } = call.params;
    const read = (): Inbox => readInbox(call, host);
    if (watch) await runSubscription(call, call.registry, emitIfChanged(read, call.emit));
    return read();
  },
});
