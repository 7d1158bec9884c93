import type { OverviewChange, PaneSummary } from '#protocol/methods/inbox';
import { KeyedReplica } from '#protocol/replication';
import { FIRST_RETRY_MS, getNextRetryMs } from '#protocol/retry';
import type { HostDocument, ItemDocument } from '#protocol/views';
import type { DaemonClient, DaemonTransport } from './daemon-client.ts';

export interface OverviewReplicaOptions {
  /** Opens a transport for `connect`. It may start the daemon. */
  connect: () => Promise<DaemonTransport>;
  /** Opens a transport for an automatic retry, or resolves with undefined if no daemon is running. */
  connectIfRunning: () => Promise<DaemonTransport | undefined>;
  createClient: () => DaemonClient;
  /** Called after each snapshot, delta and disconnect. */
  onChange: () => void;
  /** Called for each new inbox item that the user should be notified of. */
  onNotification: (item: ItemDocument) => void;
}

/** A replica of all hosts, panes and inbox items. After a disconnect it keeps the last state and resubscribes. */
export class OverviewReplica {
  hosts: HostDocument[] = [];
  panes = new KeyedReplica<PaneSummary>();
  items = new KeyedReplica<ItemDocument>();
  snoozed = 0;
  /** Undefined while the daemon is disconnected. */
  client: DaemonClient | undefined;
  disconnectedAt = new Date().toISOString();
  private connecting: Promise<void> | undefined;
  private retryTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly options: OverviewReplicaOptions) {}

  /** Resolves after the first snapshot. */
  async connect(): Promise<void> {
    await this.useTransport(await this.options.connect());
  }

  private useTransport(transport: DaemonTransport): Promise<void> | undefined {
    if (this.client || this.connecting) transport.close();
    else this.connecting = this.subscribe(transport).finally(() => (this.connecting = undefined));
    return this.connecting;
  }

  private async subscribe(transport: DaemonTransport): Promise<void> {
    const client = this.options.createClient();
    client.useTransport(transport);
    await new Promise<void>((resolve, reject) => {
      void client
        .open('overview', {}, (change) => {
          this.applyChange(client, change);
          resolve();
        })
        .then((stream) => stream.waitForResult())
        .catch(reject)
        .finally(() => {
          transport.close();
          if (this.client === client) this.handleDisconnect();
        });
      void client.open('notifications', {}, (item) => this.options.onNotification(item));
    });
  }

  private applyChange(client: DaemonClient, change: OverviewChange): void {
    // The first message from a new client is a snapshot.
    if (this.client !== client)
      [this.client, this.panes, this.items] = [client, new KeyedReplica(), new KeyedReplica()];
    this.hosts = change.hosts ?? this.hosts;
    this.snoozed = change.snoozed;
    this.panes.apply(change.panes);
    this.items.apply(change.items);
    this.options.onChange();
  }

  private handleDisconnect(): void {
    this.client = undefined;
    this.disconnectedAt = new Date().toISOString();
    this.options.onChange();
    this.scheduleRetry(FIRST_RETRY_MS);
  }

  /** Retries never start the daemon: the keeper restarts a crashed one, and a stopped one must stay stopped. */
  private scheduleRetry(delayMs: number): void {
    const retry = async (): Promise<void> => {
      await this.options
        .connectIfRunning()
        .then((transport) => transport && this.useTransport(transport))
        .catch(() => {});
      if (!this.client) this.scheduleRetry(getNextRetryMs(delayMs));
    };
    clearTimeout(this.retryTimer);
    this.retryTimer = setTimeout(() => void retry(), delayMs);
  }
}
