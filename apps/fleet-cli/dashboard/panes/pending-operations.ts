import type { DashboardContext } from '../components/page.ts';
import type { Cursor } from './cursor.ts';
import type { PendingRow } from './rows.ts';

/** A request that will create a row. */
export interface PendingOperation {
  reportProgress(progressText: string): void;
  /** Replaces the placeholder with the row `key`. The cursor follows, unless the user has moved it. */
  complete(key: string): void;
  /** Removes the placeholder, restores the selection, and shows `error` if given. */
  rollBack(error?: unknown, prefix?: string): void;
}

/** Gives each request a selected placeholder row from the moment that it starts. */
export class PendingOperations {
  readonly pending = new Set<PendingRow>();
  private sequence = 0;

  constructor(
    private readonly context: DashboardContext,
    private readonly cursor: Cursor,
  ) {}

  begin(kind: PendingRow['kind'], name: string): PendingOperation {
    const { context, cursor, pending } = this;
    const row: PendingRow = { key: `pending ${++this.sequence}`, kind, name, progressText: '' };
    const previousKey = cursor.key;
    let { key } = row;
    pending.add(row);
    cursor.select(key, Date.now());
    context.redraw();
    return {
      reportProgress(progressText) {
        row.progressText = progressText;
        context.redraw();
      },
      complete(rowKey) {
        pending.delete(row);
        if (cursor.key === key && rowKey !== key) cursor.select(rowKey, Date.now());
        key = rowKey;
      },
      rollBack(error, prefix) {
        pending.delete(row);
        if (cursor.key === key) cursor.autoSelect(previousKey, Date.now());
        cursor.release();
        if (error) context.showError(error, prefix);
      },
    };
  }
}
