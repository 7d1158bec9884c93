import type { ItemView } from '#protocol/views';

// Separate from inbox.ts, which loads the schemas, so that the CLI can sort items without that start-up cost.

type OrderedItem = Pick<ItemView, 'id' | 'state' | 'since'>;

const STATE_RANK: Record<ItemView['state'], number> = { blocked: 0, error: 1, alert: 1, done: 2 };

/** Blocked first, then errors and alerts, then finished work; within each, oldest first. */
export function compareInboxItems(a: OrderedItem, b: OrderedItem): number {
  return STATE_RANK[a.state] - STATE_RANK[b.state] || a.since - b.since || a.id.localeCompare(b.id);
}
