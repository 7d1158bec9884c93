import { getPaneKey, getRowPrompt, type ItemRow, type Listing, type Row } from './rows.ts';

/** For this time after a key press, the selected row keeps its screen line while other rows are added or removed. */
export const HOLD_MS = 5000;
/** A key press within this time of an automatic selection change was intended for the previous selection. */
export const REACTION_MS = 700;

export type Section = keyof Listing;

const clamp = (value: number, min: number, max: number): number => Math.max(min, Math.min(value, max));

/** The rows of the last draw, and the selected row. */
export class Cursor {
  rows: Listing = { inbox: [], tree: [] };
  key: string | undefined;
  heldUntil = 0;
  private readonly scrollOffsets: Record<Section, number> = { inbox: 0, tree: 0 };
  private autoSelectedAt = -Infinity;
  private lastPromptId: string | undefined;
  /** The key of the user's selection while its row is missing. A daemon that has just started may not list it yet. */
  private missingKey: string | undefined;

  get allRows(): Row[] {
    return [...this.rows.inbox, ...this.rows.tree];
  }

  get row(): Row | undefined {
    return this.allRows.find(({ key }) => key === this.key);
  }

  /** Whether the user has had time to see the current selection. */
  isSeen(now: number): boolean {
    return now - this.autoSelectedAt >= REACTION_MS;
  }

  /** Selects a row for the user. `key` may identify a row that the next update adds. */
  select(key: string | undefined, now: number): void {
    if (key !== this.key) this.autoSelectedAt = -Infinity;
    [this.key, this.missingKey] = [key, undefined];
    this.lastPromptId = getRowPrompt(this.row)?.id;
    this.hold(now);
  }

  /** Selects a row automatically, which starts the REACTION_MS guard. */
  autoSelect(key: string | undefined, now: number): void {
    this.select(key, now);
    this.autoSelectedAt = now;
  }

  move(offset: number, now: number): void {
    const { allRows } = this;
    const index = clamp(this.findSelectedIndex(allRows) + offset, 0, allRows.length - 1);
    this.select(allRows[index]?.key, now);
  }

  hold(now: number): void {
    this.heldUntil = now + HOLD_MS;
  }

  /** Ends the hold. Call when the user has rearranged the rows. */
  release(): void {
    this.heldUntil = 0;
  }

  /** `isFiltered` means that missing rows were removed by a change of the filter. */
  update(listing: Listing, now: number, isFiltered = false): void {
    const { rows: before, allRows: allBefore, row: selected } = this;
    this.rows = { inbox: isFiltered ? listing.inbox : this.stabilizeInbox(listing, now), tree: listing.tree };
    if (this.allRows.some(({ key }) => key === this.missingKey)) this.autoSelect(this.missingKey, now);
    if (!this.row) this.selectFallback(selected, allBefore, now, isFiltered);
    for (const section of ['inbox', 'tree'] as const) {
      const oldIndex = this.findSelectedIndex(before[section]);
      const newIndex = this.findSelectedIndex(this.rows[section]);
      if (oldIndex >= 0 && newIndex >= 0) this.scrollOffsets[section] += newIndex - oldIndex;
    }
    const promptId = getRowPrompt(this.row)?.id;
    if (promptId && this.lastPromptId && promptId !== this.lastPromptId) this.autoSelectedAt = now;
    this.lastPromptId = promptId ?? this.lastPromptId;
  }

  /**
   * Returns the index of the row on the first line of `section`. It is negative while blank lines hold the selection in
   * position.
   */
  computeScrollOffset(section: Section, height: number, now: number): number {
    const rows = this.rows[section];
    const index = this.findSelectedIndex(rows);
    let top = this.scrollOffsets[section];
    if (index < 0 || now >= this.heldUntil) top = clamp(top, 0, rows.length - height);
    if (index >= 0) top = clamp(top, index - height + 1, index);
    return (this.scrollOffsets[section] = top);
  }

  private findSelectedIndex(rows: Row[]): number {
    return rows.findIndex(({ key }) => key === this.key);
  }

  /** Keeps the order of the inbox rows up to the cursor. New rows are added below it, regardless of urgency. */
  private stabilizeInbox({ inbox, tree }: Listing, now: number): ItemRow[] {
    const before = this.rows.inbox;
    const previousKeys = new Set(before.map(({ key }) => key));
    const remaining = new Map(inbox.map((row) => [row.key, row]));
    const kept = before.slice(0, this.findSelectedIndex(before) + 1).flatMap((oldRow): ItemRow[] => {
      const isSuccessor = ({ key, pane }: ItemRow): boolean =>
        !previousKeys.has(key) && !!pane && pane.id === oldRow.pane?.id;
      const row = remaining.get(oldRow.key) ?? [...remaining.values()].find(isSuccessor);
      if (row) {
        remaining.delete(row.key);
        if (oldRow.key === this.key) this.key = row.key;
        return [row];
      }
      if (oldRow.key === this.key && !oldRow.isRemoved) this.hold(now);
      const { pane = oldRow.pane, host = oldRow.host } =
        tree.find(({ key }) => oldRow.pane && key === getPaneKey(oldRow.pane)) ?? {};
      return now < this.heldUntil ? [{ ...oldRow, pane, host, isRemoved: true }] : [];
    });
    return [...kept, ...remaining.values()];
  }

  /** Selects the pane of a removed item, or else the nearest remaining row. */
  private selectFallback(removedRow: Row | undefined, before: Row[], now: number, isFiltered: boolean): void {
    const { allRows } = this;
    const keys = new Set(allRows.map(({ key }) => key));
    const ownPane = removedRow?.pane && getPaneKey(removedRow.pane);
    if (ownPane && keys.has(ownPane)) {
      this.key = ownPane;
      return;
    }
    const index = removedRow ? before.indexOf(removedRow) : 0;
    const neighbors = removedRow && !isFiltered ? [...before.slice(index), ...before.slice(0, index).reverse()] : [];
    const first = allRows.find(({ type }) => type !== 'host') ?? allRows[0];
    this.key = (neighbors.find(({ key }) => keys.has(key)) ?? first)?.key;
    if (removedRow && !isFiltered) this.autoSelectedAt = now;
    if (removedRow?.type === 'pane' && !isFiltered) this.missingKey ??= removedRow.key;
    this.lastPromptId = undefined;
  }
}
