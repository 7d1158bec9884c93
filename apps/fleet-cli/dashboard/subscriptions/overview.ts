import { EventEmitter } from 'node:events';
import { compareInboxItems } from '#arbiter/inbox-order';
import type { DaemonClient } from '#client/daemon-client';
import { OverviewReplica } from '#client/overview-replica';
import { FleetError } from '#protocol/errors';
import type { ItemDocument } from '#protocol/views';
import { LocalDaemonClient, openTransport, openTransportIfRunning } from '../../daemon/local-client.ts';

/** The overview replica of the local daemon, with the events and the item order that the dashboard uses. */
export class DashboardOverview extends OverviewReplica {
  readonly events = new EventEmitter<{ change: []; notification: [ItemDocument] }>().setMaxListeners(0);
  private sortedItems: ItemDocument[] | undefined;

  constructor() {
    super({
      connect: openTransport,
      connectIfRunning: openTransportIfRunning,
      createClient: () => new LocalDaemonClient(),
      onChange: () => {
        this.sortedItems = undefined;
        this.events.emit('change');
      },
      onNotification: (item) => void this.events.emit('notification', item),
    });
  }

  /** The connected client. Throws if the daemon is disconnected. */
  get daemon(): DaemonClient {
    if (this.client) return this.client;
    throw new FleetError('disconnected', 'the daemon is disconnected, and nothing was sent', 'R starts it again.');
  }

  /** Cached until the next change, because every key press and draw reads it. */
  get itemsByUrgency(): readonly ItemDocument[] {
    return (this.sortedItems ??= [...this.items.values()]
      .map((item) => ({ ...item, since: Date.parse(item.since), item }))
      .sort(compareInboxItems)
      .map(({ item }) => item));
  }
}
