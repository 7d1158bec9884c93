import { FleetError } from '#protocol/errors';
import type { PaneSummary } from '#protocol/methods/inbox';
import type { ItemDocument } from '#protocol/views';
import type { Size } from '../../input/terminal.ts';
import type { Binding, DashboardContext, Page } from '../components/page.ts';
import { TextField } from '../components/text-field.ts';
import { Preview } from '../subscriptions/preview.ts';
import { joinColumns, type Line } from '../terminal/line.ts';
import { RowActions } from './actions.ts';
import { Cursor } from './cursor.ts';
import { renderDetail } from './detail.ts';
import { FanLauncher } from './fan-launcher.ts';
import { addHost } from './hosts.ts';
import { getInboxHeight, renderLists } from './lists.ts';
import { PendingOperations } from './pending-operations.ts';
import { getRowBindings } from './row-bindings.ts';
import { getFanKey, getHostKey, getItemKey, getRowPrompt, listRows, type Row } from './rows.ts';

/** At this width or more, the preview is beside the lists instead of below them. */
const SIDE_BY_SIDE_COLS = 140;
/** Fits a pane of the default 120 columns, if the lists leave enough space. */
const MAX_PREVIEW_COLS = 122;
const MIN_LIST_COLS = 76;
/** Fits a title, and a prompt with its keys. */
const MIN_DETAIL_ROWS = 4;
const MIN_DETAIL_RATIO = 0.34;
const DOUBLE_CLICK_MS = 400;

/** Shows the inbox, the pane list, and the screen of the selected pane. */
export class PanesPage implements Page {
  private readonly cursor = new Cursor();
  private readonly foldedKeys = new Set<string>();
  private filter = new TextField();
  private drawnFilter = '';
  private isFiltering = false;
  private isZoomed = false;
  private pageRows = 1;
  private lastClick = { key: '', at: 0 };
  /** The last row that was shown successfully. A failed switch returns to it. */
  private lastShownKey: string | undefined;
  /** A failed switch is undone once per pane. Otherwise the cursor could never move past that pane. */
  private readonly failedPaneIds = new Set<string>();
  private readonly preview: Preview;
  private readonly actions: RowActions;
  private readonly pendingOperations: PendingOperations;
  readonly fanLauncher: FanLauncher;

  constructor(private readonly context: DashboardContext) {
    this.actions = new RowActions(context);
    this.pendingOperations = new PendingOperations(context, this.cursor);
    this.fanLauncher = new FanLauncher(context, this.pendingOperations);
    this.preview = new Preview({
      onScreen: () => context.redraw(),
      onFailure: (pane, error) => this.undoSwitch(pane, error),
    });
  }

  get field(): TextField | undefined {
    return this.isFiltering ? this.filter : undefined;
  }

  get isShowingPrompt(): boolean {
    return getRowPrompt(this.cursor.row) !== undefined;
  }

  /** Cycles through the blocked items, or through all items if no other is blocked. */
  findNextItem(): ItemDocument | undefined {
    const items = this.context.overview.itemsByUrgency;
    const index = items.findIndex(({ id }) => id === this.cursor.row?.item?.id);
    const others = [...items.slice(index + 1), ...items.slice(0, Math.max(0, index))];
    return others.find(({ state, stale }) => state === 'blocked' && !stale) ?? others[0] ?? items[0];
  }

  selectItem(item: ItemDocument): void {
    this.filter = new TextField();
    this.cursor.select(getItemKey(item), Date.now());
  }

  draw(size: Size): Line[] {
    const { context, cursor, filter, isFiltering, preview } = this;
    const row = this.updateRows();
    const drawDetail = (area: Size): Line[] => {
      const { lines, isComplete } = renderDetail(row, preview, area, context);
      this.actions.visiblePromptId = isComplete ? getRowPrompt(row)?.id : undefined;
      return lines;
    };
    if (this.isZoomed) return drawDetail(size);

    const { cols, rows } = size;
    const inboxRows = getInboxHeight(rows);
    const drawLists = (area: Size): Line[] => {
      this.pageRows = Math.max(1, area.rows - inboxRows - 3);
      const view = { cursor, filter, isFiltering, onClick: (clicked: Row) => this.handleClick(clicked) };
      return renderLists(view, { ...area, inboxRows }, context);
    };
    if (cols >= SIDE_BY_SIDE_COLS) {
      const left = Math.max(MIN_LIST_COLS, Math.floor(cols * 0.45), cols - MAX_PREVIEW_COLS - 1);
      return joinColumns([drawLists({ cols: left, rows }), drawDetail({ cols: cols - left - 1, rows })]);
    }
    const maxListRows = rows - Math.max(MIN_DETAIL_ROWS, Math.round(rows * MIN_DETAIL_RATIO));
    // Adds two headings, and a blank line below the last row.
    const height = Math.min(maxListRows, inboxRows + 2 + cursor.rows.tree.length + 1);
    return [...drawLists({ cols, rows: height }), ...drawDetail({ cols, rows: rows - height })];
  }

  getBindings(): Binding[] {
    const { cursor, context } = this;
    const bindMove = (offset: number, ...keys: string[]): Binding => ({
      keys,
      run: () => cursor.move(offset, Date.now()),
    });
    const arrows = [bindMove(1, 'down', 'ctrl-n'), bindMove(-1, 'up', 'ctrl-p')];
    const clear: Binding = {
      keys: ['escape'],
      label: 'clear the filter',
      run: () => this.setFilter(new TextField(), false),
    };
    if (this.isFiltering)
      return [{ keys: ['enter'], label: 'keep the filter', run: () => (this.isFiltering = false) }, clear, ...arrows];
    const toggleZoom = (): boolean => (this.isZoomed = !this.isZoomed);
    const escapeBindings = this.isZoomed
      ? [{ keys: ['escape', 'z'], label: 'back', run: toggleZoom }]
      : this.filter.text
        ? [clear]
        : [];
    const rowDependencies = { context, cursor, actions: this.actions, fold: this.fold.bind(this) };
    return [
      ...escapeBindings,
      ...(cursor.row ? getRowBindings(cursor.row, rowDependencies) : []),
      { keys: ['f'], label: 'fan', run: () => this.fanLauncher.promptAndStart() },
      { keys: ['/'], label: 'filter', run: () => this.setFilter(this.filter, true) },
      { keys: ['z'], label: this.isZoomed ? undefined : 'zoom', run: toggleZoom },
      { keys: ['H'], run: () => addHost(context, this.pendingOperations) },
      ...arrows,
      bindMove(1, 'j'),
      bindMove(-1, 'k'),
      bindMove(Infinity, 'G', 'end'),
      bindMove(-Infinity, 'g', 'home'),
      bindMove(this.pageRows, 'page-down', 'ctrl-d'),
      bindMove(-this.pageRows, 'page-up', 'ctrl-u'),
    ];
  }

  onWheel(offset: number): void {
    this.cursor.move(offset, Date.now());
  }

  deactivate(): void {
    this.preview.setPane(undefined, undefined);
  }

  /** Rows change only here, immediately before a draw, so a key always acts on the rows that are on the screen. */
  private updateRows(): Row | undefined {
    const { cursor, context, foldedKeys, preview } = this;
    const { overview } = context;
    const isFiltered = this.filter.text !== this.drawnFilter;
    this.drawnFilter = this.filter.text;
    if (isFiltered) cursor.release();
    const listing = listRows(overview, {
      filter: this.filter.text,
      folded: foldedKeys,
      pending: [...this.pendingOperations.pending],
    });
    cursor.update(listing, Date.now(), isFiltered);
    context.redrawAt(cursor.heldUntil);
    const { row } = cursor;
    preview.setPane(row?.pane, overview.client);
    // `setPane` may have reported a failure, which moves the cursor back.
    if (cursor.row !== row) return this.updateRows();
    if (!row?.pane || preview.lines) this.lastShownKey = row?.key;
    if (row?.pane && preview.lines) this.failedPaneIds.delete(row.pane.id);
    return row;
  }

  private undoSwitch(pane: PaneSummary, error: FleetError): void {
    const { cursor, lastShownKey } = this;
    this.context.redraw();
    if (this.preview.lines || cursor.row?.pane?.id !== pane.id || this.failedPaneIds.has(pane.id)) return;
    this.failedPaneIds.add(pane.id);
    if (cursor.allRows.some(({ key }) => key === lastShownKey)) cursor.autoSelect(lastShownKey, Date.now());
    const hint = error.code === 'disconnected' ? `R on ${pane.host} reconnects.` : error.hint;
    this.context.showError(new FleetError(error.code, error.message, hint), `Cannot switch to ${pane.address}`);
  }

  private setFilter(filter: TextField, isFiltering: boolean): void {
    [this.filter, this.isFiltering, this.isZoomed] = [filter, isFiltering, false];
  }

  /** For a pane row, folds its fan or host. */
  private fold(row: Row, shouldFold: boolean): void {
    const { host, pane } = row;
    const key = !pane ? row.key : pane.fan ? getFanKey(host.name, pane.fan) : getHostKey(host.name);
    if (row.type === 'item') return;
    if (!shouldFold) return void this.foldedKeys.delete(key);
    this.foldedKeys.add(key);
    this.cursor.select(key, Date.now());
    this.cursor.release();
  }

  private handleClick({ key }: Row): void {
    const now = Date.now();
    const isDouble = key === this.lastClick.key && now - this.lastClick.at < DOUBLE_CLICK_MS;
    this.lastClick = { key: isDouble ? '' : key, at: now };
    this.isFiltering = false;
    this.cursor.select(key, now);
    if (isDouble) this.context.press('enter');
  }
}
