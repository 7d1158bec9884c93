import { isDeepStrictEqual } from 'node:util';
import type { OverviewChange, PaneSummary } from '#protocol/methods/inbox';
import { KeyedPublisher } from '#protocol/replication';
import type { HostDocument, ItemDocument, PaneDocument } from '#protocol/views';
import type { HostedPane } from '../../links/replication/host-registry.ts';
import { defineMethod } from '../../rpc/method.ts';
import { runSubscription } from '../../rpc/subscription.ts';
import { readInbox, createReadFilter } from './inbox.ts';

/** Faster updates of a list are not readable. */
const MIN_INTERVAL_MS = 100;

type ListedPane = HostedPane & { address: string; isStale: boolean };

/** Views are immutable, so comparing references is enough. */
const isSamePane = (a: ListedPane, b: ListedPane): boolean =>
  a.pane === b.pane && a.address === b.address && a.isStale === b.isStale;

const toSummary = ({ records: _records, ...summary }: PaneDocument): PaneSummary => summary;

export const overviewMethod = defineMethod({
  name: 'overview',
  permission: 'identified',
  async handle(call) {
    const { registry } = call;
    const panePublisher = new KeyedPublisher(isSamePane);
    const itemPublisher = new KeyedPublisher<ItemDocument>(isDeepStrictEqual);
    let last: { hosts: HostDocument[]; snoozed: number } | undefined;

    const sendChange = (): Promise<void> | undefined => {
      const inbox = readInbox(call);
      const getAddress = registry.createAddressFormatter();
      const toListedEntry = ({ host, pane }: HostedPane): [string, ListedPane] => [
        `${host.name}:${pane.id}`,
        { host, pane, address: getAddress(host, pane.name), isStale: host.isStale },
      ];
      panePublisher.replaceAll(registry.listPanes().filter(createReadFilter(call.caller)).map(toListedEntry));
      itemPublisher.replaceAll(inbox.items.map((item) => [`${item.host}:${item.id}`, item]));
      const paneDelta = panePublisher.takeDelta();
      // One call for all changed panes, because each call collects the remote names.
      const documents = registry.toPaneDocuments(paneDelta.flatMap(([, entry]) => entry ?? [])).values();
      const change: OverviewChange = {
        hosts: isDeepStrictEqual(inbox.hosts, last?.hosts) ? undefined : inbox.hosts,
        panes: paneDelta.map(([key, entry]) => [key, entry && toSummary(documents.next().value!)]),
        items: itemPublisher.takeDelta(),
        snoozed: inbox.snoozed,
      };
      const hasChanges =
        change.hosts || change.panes.length + change.items.length > 0 || inbox.snoozed !== last?.snoozed;
      last = inbox;
      return hasChanges ? call.emit(change) : undefined;
    };
    await runSubscription(call, registry, sendChange, MIN_INTERVAL_MS);
    return {};
  },
});
