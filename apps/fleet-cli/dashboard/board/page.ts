import type { DaemonClient } from '#client/daemon-client';
import { subscribe } from '#client/subscription';
import type { BoardExcerpt } from '#protocol/board-document';
import { omitAlertedEntries } from '#protocol/board-document';
import type { FleetError } from '#protocol/errors';
import type { Size } from '../../input/terminal.ts';
import type { Binding, DashboardContext, Page } from '../components/page.ts';
import { createSpan, fitBlock, type Line, renderRule, sliceLine, withAttributes } from '../terminal/line.ts';
import { addTask, changeTask } from './actions.ts';
import { renderBoard, type WorkEntry } from './sections.ts';

/** Maximum entries per list. `fleet status` shows the rest. */
const MAX_ENTRIES = 300;

const getEntryKey = ({ type, address }: WorkEntry): string => `${type} ${address}`;

/** Shows the tasks and locks of every host, and changes tasks. */
export class BoardPage implements Page {
  private board: BoardExcerpt | undefined;
  private failure: FleetError | undefined;
  private client: DaemonClient | undefined;
  private unsubscribe: (() => void) | undefined;
  /** The entries at the last call of `draw`. */
  private entries: WorkEntry[] = [];
  private selectedIndex = 0;
  private selectedKey: string | undefined;
  private top = 0;
  private pageRows = 1;

  constructor(private readonly context: DashboardContext) {}

  draw(size: Size): Line[] {
    const { context, board, failure } = this;
    this.updateSubscription(context.overview.client);
    const placeholder = [
      renderRule([createSpan('Board', 'strong')], [], size.cols),
      [createSpan(`  ${failure?.message ?? ''}`, 'bad')],
    ];
    if (!board || failure) return fitBlock(placeholder, size);
    const lines = renderBoard(omitAlertedEntries(board), size.cols, context);
    this.entries = lines.flatMap(({ work }) => work ?? []);
    // The selection follows its entry to another section. If the entry is gone, the next one is selected.
    const index = this.entries.findIndex((entry) => getEntryKey(entry) === this.selectedKey);
    this.select(index < 0 ? this.selectedIndex : index);
    const selected = this.entries[this.selectedIndex];
    const y = lines.findIndex(({ work }) => work === selected);
    // One line of margin shows the heading of the first section. At the last entry, the lines after it are shown too.
    const lastY = selected === this.entries.at(-1) ? Math.min(lines.length, y + size.rows - 1) : y + 2;
    this.top = Math.max(0, Math.min(Math.max(this.top, lastY - size.rows), y - 1, lines.length - size.rows));
    this.pageRows = size.rows;
    const visible = lines.slice(this.top, this.top + size.rows).map(({ work, render }) => {
      if (!work) return render();
      const onClick = (): void => this.select(this.entries.indexOf(work));
      const marker = createSpan(work === selected ? '›' : ' ', 'key');
      return withAttributes([marker, ...sliceLine(render(), 1, size.cols)], { isSelected: work === selected, onClick });
    });
    return fitBlock(visible, size);
  }

  getBindings(): Binding[] {
    const { context, pageRows } = this;
    const entry = this.entries[this.selectedIndex];
    const bindChange = (key: string, label: string | false, type: 'done' | 'retry' | 'rm'): Binding => ({
      keys: [key],
      label: (entry && label) || undefined,
      run: () => entry && changeTask(context, type, entry),
    });
    const bindMove = (count: number, ...keys: string[]): Binding => ({
      keys,
      run: () => this.select(this.selectedIndex + count),
    });
    const isTask = entry?.type === 'task';
    return [
      { keys: ['a'], label: 'add', run: () => addTask(context) },
      bindChange('D', 'complete', 'done'),
      bindChange('R', isTask && 'retry', 'retry'),
      bindChange('X', isTask && 'remove', 'rm'),
      { keys: ['escape'], label: 'back', run: () => context.openPage() },
      bindMove(1, 'j', 'down'),
      bindMove(-1, 'k', 'up'),
      bindMove(pageRows, 'page-down', ' ', 'ctrl-d'),
      bindMove(-pageRows, 'page-up', 'ctrl-u'),
      bindMove(Infinity, 'G', 'end'),
      bindMove(-Infinity, 'g', 'home'),
    ];
  }

  onWheel(direction: number): void {
    this.select(this.selectedIndex + direction);
  }

  deactivate(): void {
    this.updateSubscription(undefined);
  }

  private select(index: number): void {
    this.selectedIndex = Math.max(0, Math.min(index, this.entries.length - 1));
    const entry = this.entries[this.selectedIndex];
    this.selectedKey = entry && getEntryKey(entry);
  }

  private updateSubscription(daemon: DaemonClient | undefined): void {
    if (daemon === this.client) return;
    this.unsubscribe?.();
    this.client = daemon;
    const setBoard = (board: BoardExcerpt | undefined, failure?: FleetError): void => {
      [this.board, this.failure] = [board, failure];
      this.context.redraw();
    };
    const params = { watch: true, limit: MAX_ENTRIES } as const;
    this.unsubscribe =
      daemon &&
      subscribe(daemon, 'status', params, { onMessage: setBoard, onEnd: (error) => setBoard(this.board, error) });
  }
}
