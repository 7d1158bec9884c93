import { compareInboxItems } from '#arbiter/inbox-order';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { PaneSummary } from '#protocol/methods/inbox';
import { KeyedReplica } from '#protocol/replication';
import type { HostDocument, ItemDocument } from '#protocol/views';
import { daemon, keepSubscribed } from './daemon.ts';
import { redeemPairingCode, TOKEN_KEY } from './gateway.ts';
import { createStore } from './store.ts';

type ConnectionState =
  | { status: 'connecting' | 'live' }
  /** The page shows what it knew at `since`, and reconnects. */
  | { status: 'stale'; since: string; error: FleetError }
  /** `error` is absent if this browser has no token. */
  | { status: 'unpaired'; error?: FleetError };

/** What `fleet ls` and `fleet inbox` list, in their order. */
interface Overview {
  /** False until the first snapshot. */
  isLoaded: boolean;
  hosts: HostDocument[];
  panes: PaneSummary[];
  items: ItemDocument[];
  snoozed: number;
}

const connectionStore = createStore<ConnectionState>({ status: 'connecting' });
const overviewStore = createStore<Overview>({ isLoaded: false, hosts: [], panes: [], items: [], snoozed: 0 });
const deviceStore = createStore<Result<'device.get'> | undefined>(undefined);

export const useConnection = connectionStore.useValue;
export const useOverview = overviewStore.useValue;
export const useDevice = deviceStore.useValue;

/** Whether this device has full access. */
export const useHasFullAccess = (): boolean => useDevice()?.read_only === false;

export async function refreshDevice(): Promise<void> {
  deviceStore.set(await daemon.call('device.get', {}));
}

const nameCollator = new Intl.Collator('en', { numeric: true });
const compareItems = (a: ItemDocument, b: ItemDocument): number =>
  compareInboxItems({ ...a, since: Date.parse(a.since) }, { ...b, since: Date.parse(b.since) });

function subscribeToOverview(): void {
  let [panes, items] = [new KeyedReplica<PaneSummary>(), new KeyedReplica<ItemDocument>()];
  keepSubscribed('overview', {
    getParams: () => ({}),
    onOpen: () => void refreshDevice().catch(() => {}),
    onMessage(change, isFirst) {
      if (isFirst) [panes, items] = [new KeyedReplica(), new KeyedReplica()];
      panes.apply(change.panes);
      items.apply(change.items);
      overviewStore.set({
        isLoaded: true,
        hosts: change.hosts ?? overviewStore.get().hosts,
        panes: [...panes.values()].sort((a, b) => nameCollator.compare(a.name, b.name)),
        items: [...items.values()].sort(compareItems),
        snoozed: change.snoozed,
      });
      if (isFirst) connectionStore.set({ status: 'live' });
    },
    onDisconnect(error) {
      const state = connectionStore.get();
      const since = state.status === 'stale' ? state.since : new Date().toISOString();
      connectionStore.set({ status: 'stale', since, error });
    },
    onEnd(outcome) {
      const error = 'error' in outcome ? outcome.error : undefined;
      if (error && error.code !== 'denied')
        connectionStore.set({ status: 'stale', since: new Date().toISOString(), error });
      else connectionStore.set({ status: 'unpaired', error: localStorage.getItem(TOKEN_KEY) ? error : undefined });
    },
  });
}

/** Tells the daemon that a page is visible, so that it sends no push message. */
function reportVisibility(): void {
  let unsubscribe: (() => void) | undefined;
  const updateSubscription = (): void => {
    unsubscribe?.();
    if (!document.hidden) unsubscribe = keepSubscribed('device.view', { getParams: () => ({}), onMessage() {} });
  };
  document.addEventListener('visibilitychange', updateSubscription);
  updateSubscription();
}

/** Returns the code in a pairing URL. */
export const findPairingCode = (url: string): string | undefined => /#pair=([\w-]+)/.exec(url)?.[1];

async function pairAndConnect(): Promise<void> {
  const code = findPairingCode(location.hash);
  if (code) {
    history.replaceState(null, '', location.pathname);
    await redeemPairingCode(code).catch((error: unknown) => {
      // A paired browser may open its used link again.
      if (!localStorage.getItem(TOKEN_KEY)) throw error;
    });
  }
  subscribeToOverview();
  reportVisibility();
}

/** Pairs this browser if the URL has a code, and keeps the overview up to date. */
export function startSession(): void {
  addEventListener('hashchange', () => findPairingCode(location.hash) && location.reload());
  pairAndConnect().catch((error: unknown) =>
    connectionStore.set({ status: 'unpaired', error: FleetError.from(error) }),
  );
}
