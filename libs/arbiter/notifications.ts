/** A pane that re-enters a state within this interval is flapping, until one of its items lasts this long. */
export const FLAP_DEBOUNCE_MS = 30_000;

export interface NotifiableItem {
  /** Stable for the lifetime of the item. */
  key: string;
  /** Shared by all items of one pane in one state. */
  topic: string;
}

export interface NotificationState {
  /** For each current item, the time at which to announce it, or null if it has been announced. */
  dueAt: ReadonlyMap<string, number | null>;
  /** For each topic, when an item last appeared. Entries older than FLAP_DEBOUNCE_MS are dropped. */
  appearedAt: ReadonlyMap<string, number>;
}

export interface NotificationPlan<Item> {
  state: NotificationState;
  announce: Item[];
  /** When to plan again if no item changes earlier. */
  nextAt: number | undefined;
}

/**
 * Announces each new item immediately. For a flapping pane, announces only the first item and the one that persists.
 */
export function planNotifications<Item extends NotifiableItem>(
  previous: NotificationState,
  items: readonly Item[],
  now: number,
): NotificationPlan<Item> {
  const appearedAt = new Map([...previous.appearedAt].filter(([, at]) => now - at < FLAP_DEBOUNCE_MS));
  const dueAt = new Map<string, number | null>();
  const announce: Item[] = [];
  let nextAt: number | undefined;
  for (const item of items) {
    if (dueAt.has(item.key)) continue;
    let due = previous.dueAt.get(item.key);
    if (due === undefined) {
      due = appearedAt.has(item.topic) ? now + FLAP_DEBOUNCE_MS : now;
      appearedAt.set(item.topic, now);
    }
    if (due !== null && due <= now) announce.push(item);
    else if (due !== null) nextAt = Math.min(nextAt ?? due, due);
    dueAt.set(item.key, due !== null && due > now ? due : null);
  }
  return { state: { dueAt, appearedAt }, announce, nextAt };
}
