import type { PaneSummary } from '#protocol/methods/inbox';
import type { HostDocument, ItemDocument } from '#protocol/views';
import { getItemStyle, getPaneStyle } from '../components/state-styles.ts';
import type { DashboardOverview } from '../subscriptions/overview.ts';

interface RowBase {
  key: string;
  host: HostDocument;
  name: string;
  pane?: PaneSummary;
  /** The item that keys act on: the row's own item, or the most urgent item of its pane. */
  item?: ItemDocument;
}

/** `isRemoved` marks an item that has left the inbox but keeps its row, so that the cursor does not move. */
export type ItemRow = RowBase & { type: 'item'; item: ItemDocument; isRemoved?: true };
export type PaneRow = RowBase & { type: 'pane'; pane: PaneSummary };
export type GroupRow = RowBase & { type: 'host' | 'fan'; panes: PaneSummary[]; isFolded: boolean };
/** Placeholder for a requested host or fan that does not exist yet. */
export type PendingRow = { key: string; kind: 'host' | 'fan'; name: string; progressText: string };
export type Row = ItemRow | PaneRow | GroupRow | (RowBase & PendingRow & { type: 'pending' });

export interface Listing {
  inbox: ItemRow[];
  tree: Row[];
}

interface ListOptions {
  filter: string;
  folded: ReadonlySet<string>;
  pending: PendingRow[];
}

type RowSource = Pick<DashboardOverview, 'hosts' | 'panes' | 'itemsByUrgency' | 'client' | 'disconnectedAt'>;

export const getHostKey = (host: string): string => `host ${host}`;
export const getFanKey = (host: string, fan: string): string => `fan ${host}:${fan}`;
export const getPaneKey = ({ host, id }: Pick<PaneSummary, 'host' | 'id'>): string => `pane ${host}:${id}`;
export const getItemKey = ({ host, id }: ItemDocument): string => `item ${host}:${id}`;

const compareNames = new Intl.Collator('en', { numeric: true }).compare;

function groupBy<Value>(values: Value[], getKey: (value: Value) => string): Map<string, Value[]> {
  const groups = new Map<string, Value[]>();
  for (const value of values) {
    const key = getKey(value);
    if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  }
  return groups;
}

/** Marks everything as stale while the daemon is disconnected. */
function readOverview(source: RowSource): { hosts: HostDocument[]; panes: PaneSummary[]; items: ItemDocument[] } {
  const current = { hosts: source.hosts, panes: [...source.panes.values()], items: [...source.itemsByUrgency] };
  if (source.client) return current;
  const outage = {
    link: 'stale',
    stale_since: source.disconnectedAt,
    reason: 'the daemon here is not running',
  } as const;
  return {
    hosts: current.hosts.map((host) => ({ ...host, ...outage })),
    panes: current.panes.map((pane) => ({ ...pane, stale: true })),
    items: current.items.map((item) => ({ ...item, stale: true })),
  };
}

/** Panes are sorted by name, so that a state change never reorders them. */
export function listRows(source: RowSource, { filter, folded, pending }: ListOptions): Listing {
  const { hosts, panes, items } = readOverview(source);
  const words = filter.toLowerCase().split(' ').filter(Boolean);
  const matchesFilter = (...texts: (string | null | undefined)[]): boolean =>
    words.every((word) => texts.some((text) => text?.toLowerCase().includes(word)));
  const hostsByName = new Map(hosts.map((host) => [host.name, host]));
  const panesByAddress = new Map(panes.map((pane) => [pane.address, pane]));
  const itemsByAddress = groupBy(items, ({ address }) => address ?? '');

  const inbox = items.flatMap((item): ItemRow[] => {
    const [host, pane] = [hostsByName.get(item.host), panesByAddress.get(item.address ?? '')];
    const isShown =
      host && matchesFilter(item.host, item.address, pane?.agent, getItemStyle(item, pane).label, item.message);
    return isShown ? [{ type: 'item', key: getItemKey(item), name: item.address ?? item.host, host, pane, item }] : [];
  });

  const shown = panes.filter((pane) =>
    matchesFilter(pane.host, pane.address, pane.agent, getPaneStyle(pane).label, pane.message),
  );
  const panesByHost = groupBy(
    shown.sort((a, b) => compareNames(a.name, b.name)),
    ({ host }) => host,
  );
  const createPendingRows = (kind: PendingRow['kind']): Row[] =>
    pending.filter((each) => each.kind === kind).map((each) => ({ type: 'pending', host: hosts[0]!, ...each }));
  const createHostRows = (host: HostDocument): Row[] => {
    const createGroupRows = (
      type: GroupRow['type'],
      key: string,
      name: string,
      members: PaneSummary[],
      children: Row[],
    ): Row[] => {
      const isFolded = folded.has(key) && words.length === 0;
      return [{ type, key, name, host, panes: members, isFolded }, ...(isFolded ? [] : children)];
    };
    const createPaneRow = (pane: PaneSummary): Row => {
      const name = pane.fan ? pane.name.slice(pane.fan.length + 1) : pane.name;
      return { type: 'pane', key: getPaneKey(pane), name, host, pane, item: itemsByAddress.get(pane.address)?.[0] };
    };
    const hostPanes = panesByHost.get(host.name) ?? [];
    const children = [...groupBy(hostPanes, ({ fan }) => fan ?? '')]
      .sort(([a], [b]) => compareNames(a, b))
      .flatMap(([fan, members]) =>
        fan
          ? createGroupRows('fan', getFanKey(host.name, fan), fan, members, members.map(createPaneRow))
          : members.map(createPaneRow),
      );
    const isShown = hostPanes.length > 0 || matchesFilter(host.name);
    const rows = isShown ? createGroupRows('host', getHostKey(host.name), host.name, hostPanes, children) : [];
    return host === hosts[0] ? [...rows, ...createPendingRows('fan')] : rows;
  };
  return { inbox, tree: [...hosts.flatMap(createHostRows), ...createPendingRows('host')] };
}

/** Returns the panes that a key on `row` acts on. */
export function getRowPanes(row: Row): PaneSummary[] {
  return row.type === 'fan' ? row.panes : row.pane ? [row.pane] : [];
}

/** Returns the blocked item of `row`, if it has one. */
export function getRowPrompt(row: Row | undefined): ItemDocument | undefined {
  return row?.item?.state === 'blocked' && !(row.type === 'item' && row.isRemoved) ? row.item : undefined;
}
