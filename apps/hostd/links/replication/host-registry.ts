import { EventEmitter } from 'node:events';
import type { Caller, TargetPane } from '#arbiter/authorize';
import { isUnsnoozed } from '#arbiter/inbox';
import { compareInboxItems } from '#arbiter/inbox-order';
import { formatSuggestion } from '#arbiter/suggestions';
import { formatAddress, LOCAL_HOST } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import type { HostDocument, ItemDocument, ItemView, PaneDocument, PaneView } from '#protocol/views';

/** The local host, or the replica of a linked host. */
export interface HostView {
  readonly name: string;
  readonly isLocal: boolean;
  readonly isStale: boolean;
  listPanes(): PaneView[];
  getPane(id: string): PaneView | undefined;
  listAlerts(): ItemView[];
  describe(): HostDocument;
}

export interface HostedPane {
  host: HostView;
  pane: PaneView;
}

export interface HostedItem {
  host: HostView;
  pane?: PaneView;
  item: ItemView;
}

export interface RegistryEvents {
  /** `localPaneId` is set if a local pane changed. */
  change: [localPaneId?: string];
}

export const toIsoTime = (time: number): string => new Date(time).toISOString();

const compareByAge = (a: PaneView, b: PaneView): number => a.created - b.created || (a.id < b.id ? -1 : 1);

export function toTarget({ host, pane }: HostedPane): TargetPane {
  return { ...pane, host: host.name, isLocal: host.isLocal };
}

/** An in-memory index of the panes and inbox items of all hosts. */
export class HostRegistry {
  constructor(
    readonly local: HostView,
    private readonly listLinkedHosts: () => HostView[],
    readonly events: EventEmitter<RegistryEvents>,
    /** Whether the fan named `fan` on `host` only holds the remote attempts of a local fan. */
    private readonly isRemotePartOfLocalFan: (host: HostView, fan: string) => boolean = () => false,
  ) {}

  /** Returns all hosts, or only the one called `name`. */
  listHosts(name?: string): HostView[] {
    return name === undefined ? [this.local, ...this.listLinkedHosts()] : [this.getHost(name)];
  }

  /** Only the owner gets `route` and `reason`, which may contain secrets. */
  getHostDocuments(name: string | undefined, caller: Caller): HostDocument[] {
    const redactedFields = caller.role === 'owner' ? {} : { route: null, reason: null };
    return this.listHosts(name).map((host) => ({ ...host.describe(), ...redactedFields }));
  }

  getHost(name: string | undefined): HostView {
    if (name === undefined || name === LOCAL_HOST) return this.local;
    // A link's alias takes precedence, in case the local host was later given the same name.
    const host = [...this.listLinkedHosts(), this.local].find((candidate) => candidate.name === name);
    if (host) return host;
    const names = this.listHosts().map((candidate) => candidate.name);
    const hint = `${formatSuggestion(name, names)}The hosts are ${names.join(', ')}. \`fleet host add ${name}\` links to another.`;
    throw new FleetError('not_found', `there is no host "${name}"`, hint);
  }

  /** Grouped by host, oldest first. Sorting is needed because panes finish starting in any order. */
  listPanes(hostName?: string, predicate: (pane: PaneView) => boolean = () => true): HostedPane[] {
    return this.listHosts(hostName).flatMap((host) =>
      host
        .listPanes()
        .filter(predicate)
        .sort(compareByAge)
        .map((pane) => ({ host, pane })),
    );
  }

  /** Returns the inbox items, most urgent first. With `snoozed`, returns the snoozed items instead. */
  listItems(hostName?: string, { snoozed = false } = {}): HostedItem[] {
    const paneItems = this.listPanes(hostName, ({ items }) => items.length > 0).flatMap(({ host, pane }) =>
      pane.items.map((item) => ({ host, pane, item })),
    );
    const hostItems = this.listHosts(hostName).flatMap((host) => host.listAlerts().map((item) => ({ host, item })));
    // Each host expires its snoozes by its own clock. The local clock is used only while that host is stale.
    const isShown = ({ host, item }: HostedItem): boolean => isUnsnoozed(item, host.isStale ? Date.now() : 0);
    return [...paneItems, ...hostItems]
      .filter((entry) => isShown(entry) !== snoozed)
      .sort((a, b) => compareInboxItems(a.item, b.item));
  }

  /**
   * Returns a function that formats a pane's shortest address: the bare name if the pane is local and no remote pane
   * has that name.
   */
  createAddressFormatter(): (host: HostView, name: string) => string {
    let remoteNames: Set<string> | undefined;
    return (host, name) =>
      host.isLocal && !(remoteNames ??= this.collectRemoteNames()).has(name) ? name : formatAddress(host.name, name);
  }

  toPaneDocuments(panes: HostedPane[]): PaneDocument[] {
    const getAddress = this.createAddressFormatter();
    return panes.map(({ host, pane: { items: _items, since, ...pane } }) => ({
      host: host.name,
      address: getAddress(host, pane.name),
      ...pane,
      created: toIsoTime(pane.created),
      since: toIsoTime(since),
      stale: host.isStale,
    }));
  }

  toItemDocuments(items: HostedItem[]): ItemDocument[] {
    const getAddress = this.createAddressFormatter();
    return items.map(({ host, pane, item: { snoozed_until: _until, ...item } }) => ({
      ...item,
      choices: item.choices ?? [],
      resets_at: item.resets_at === undefined ? null : toIsoTime(item.resets_at),
      host: host.name,
      pane: pane?.name ?? null,
      address: pane ? getAddress(host, pane.name) : null,
      since: toIsoTime(item.since),
      stale: host.isStale,
    }));
  }

  /** Resolves at the next change for which `isRelevant` returns true, or when `signal` aborts. */
  waitForChange(signal: AbortSignal, isRelevant: (localPaneId?: string) => boolean = () => true): Promise<void> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve();
      const finishWaiting = (): void => {
        this.events.off('change', onChange);
        signal.removeEventListener('abort', finishWaiting);
        resolve();
      };
      const onChange = (localPaneId?: string): void => (isRelevant(localPaneId) ? finishWaiting() : undefined);
      this.events.on('change', onChange);
      signal.addEventListener('abort', finishWaiting);
    });
  }

  /** Returns the names of the panes and fans on linked hosts. */
  private collectRemoteNames(): Set<string> {
    const names = new Set<string>();
    for (const host of this.listLinkedHosts()) {
      for (const { name, fan } of host.listPanes()) {
        if (fan === null) names.add(name);
        else if (!this.isRemotePartOfLocalFan(host, fan)) names.add(name).add(fan);
      }
    }
    return names;
  }
}
