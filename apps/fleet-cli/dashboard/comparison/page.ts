import { getShortName } from '#client/fan-text';
import type { CheckProgress, Comparison, ComparisonRow } from '#protocol/methods/verification';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import type { Size } from '../../input/terminal.ts';
import type { Binding, DashboardContext, Page } from '../components/page.ts';
import { ScrollState } from '../components/scroll-state.ts';
import {
  createGap,
  createSpan,
  fitBlock,
  fitLine,
  indentLines,
  joinColumns,
  type Line,
  renderRule,
  withAttributes,
} from '../terminal/line.ts';
import { keepAttempt, showFailedRun, startReviewer, updateAttempt, verifyFan } from './actions.ts';
import { PatchView } from './patch.ts';
import { ReviewPage } from './review-page.ts';
import { renderNotes, renderSummary, renderVerdict } from './summary.ts';

/** In a narrower column, most lines of code would wrap. */
const MIN_COLUMN_COLS = 56;
const MAX_SUMMARY_RATIO = 1 / 3;

/** Shows a fan's ranked attempts, and below them as many diffs as fit side by side. */
export class ComparisonPage implements Page {
  private comparison: Comparison | undefined;
  private selectedName: string | undefined;
  private progress: CheckProgress[] = [];
  /** Keyed by attempt address and snapshot commit. */
  private readonly patches = new Map<string, PatchView>();
  private readonly scrollState = new ScrollState();
  /** The states and verdicts of the attempts at the last comparison. */
  private comparedStateKey: string | undefined;
  private isLoading = false;
  private isVisible = false;

  constructor(
    private readonly context: DashboardContext,
    private readonly target: { fan: string; host: string; attempt: string | undefined },
  ) {
    this.selectedName = target.attempt;
  }

  private get selectedRow(): ComparisonRow | undefined {
    const attempts = this.comparison?.attempts ?? [];
    return attempts.find(({ name }) => name === this.selectedName) ?? attempts[0];
  }

  draw(size: Size): Line[] {
    this.isVisible = true;
    this.refresh();
    const { comparison, selectedRow: row } = this;
    const title = [createSpan(this.target.fan, 'strong')];
    if (!comparison || !row)
      return fitBlock([renderRule(title, [], size.cols), [createSpan('  Comparing…', 'faint')]], size);
    this.selectedName = row.name;
    const { attempts, base } = comparison;
    const index = attempts.indexOf(row);
    /** Scrolls by full pages, so that the layout is stable while the selection moves within a page. */
    const getCurrentPage = <Entry>(entries: Entry[], length: number): Entry[] => {
      const start = Math.max(0, Math.min(index - (index % length), entries.length - length));
      return entries.slice(start, start + length);
    };

    const summary = renderSummary(attempts, this.progress).map((line, y) =>
      withAttributes(fitLine([createSpan(y === index ? '› ' : '  ', 'key'), ...line], size.cols), {
        isSelected: y === index,
        onClick: () => (this.selectedName = attempts[y]!.name),
      }),
    );
    const baseLabel = `against ${base.label}${base.runs > 0 ? `, which passes ${base.passes}/${base.runs}` : ''}`;
    const head = [
      renderRule(title, [createSpan(baseLabel, 'faint')], size.cols),
      ...getCurrentPage(summary, Math.max(1, Math.floor(size.rows * MAX_SUMMARY_RATIO))),
    ];
    const shown = getCurrentPage(attempts, Math.max(1, Math.floor(size.cols / MIN_COLUMN_COLS)));
    return [...head, ...this.renderColumns(shown, { cols: size.cols, rows: size.rows - head.length })];
  }

  getBindings(): Binding[] {
    const { context, comparison, selectedRow: row } = this;
    const back = { keys: ['escape', 'q'], label: 'back', run: () => context.openPage() };
    if (!comparison || !row) return [back];
    const { attempts } = comparison;
    const moveSelection = (offset: number): void => {
      this.selectedName = attempts.at((attempts.indexOf(row) + offset) % attempts.length)?.name;
    };
    return [
      back,
      {
        keys: ['c', 'enter'],
        label: 'comment',
        run: () => context.openPage(new ReviewPage(context, { address: row.address, host: this.target.host }, this)),
      },
      { keys: ['v'], label: 'verify', run: () => this.runVerification(comparison) },
      {
        keys: ['K'],
        label: 'keep',
        run: () => keepAttempt(context, row).finally(() => (this.comparedStateKey = undefined)),
      },
      {
        keys: ['w'],
        label: row.passes < row.runs ? 'why it failed' : undefined,
        run: () => showFailedRun(context, row),
      },
      { keys: ['right', 'l'], label: attempts.length > 1 ? 'next' : undefined, run: () => moveSelection(1) },
      { keys: ['left', 'h'], run: () => moveSelection(-1) },
      ...this.scrollState.getBindings(),
      { keys: ['r'], label: 'reviewer', run: () => startReviewer(context, comparison) },
      {
        keys: ['u'],
        label: 'update',
        run: () => updateAttempt(context, row).finally(() => (this.comparedStateKey = undefined)),
      },
      { keys: ['R'], label: 'refresh', run: () => this.deactivate() },
    ];
  }

  onWheel(offset: number): void {
    this.scrollState.onWheel(offset);
  }

  deactivate(): void {
    [this.isVisible, this.comparedStateKey] = [false, undefined];
    for (const patch of this.patches.values()) patch.close();
    this.patches.clear();
  }

  private renderColumns(attempts: ComparisonRow[], { cols, rows }: Size): Line[] {
    const availableCols = cols - attempts.length + 1;
    const columns = attempts.map((row, index) => {
      const width = Math.floor((availableCols + index) / attempts.length);
      return {
        row,
        width,
        notes: indentLines(renderNotes(row, width - 2)),
        patch: this.getPatch(row)?.render(width - 1).lines ?? [],
      };
    });
    const noteRows = Math.max(...columns.map(({ notes }) => notes.length));
    const top = this.scrollState.updateLayout(
      noteRows + Math.max(...columns.map(({ patch }) => patch.length)),
      rows - 1,
    );
    return joinColumns(
      columns.map(({ row, width, notes, patch }) => {
        const name =
          row === this.selectedRow
            ? createSpan(` ${getShortName(row.name)} `, 'tab')
            : createSpan(getShortName(row.name), 'strong');
        const below = noteRows + patch.length - top - rows + 1;
        const more = below > 0 ? [createSpan(`↓ ${below} more`, 'faint')] : [];
        const lines = [
          renderRule([name, createGap(1), ...renderVerdict(row, undefined)], more, width),
          ...fitBlock(notes, { cols: width, rows: noteRows }).slice(top),
          ...indentLines(patch.slice(Math.max(0, top - noteRows), top + rows)),
        ];
        const onClick = (): string => (this.selectedName = row.name);
        return fitBlock(lines, { cols: width, rows }).map((line) => withAttributes(line, { onClick }));
      }),
    );
  }

  private getPatch({ address, commit }: ComparisonRow): PatchView | undefined {
    const key = `${address} ${commit}`;
    if (!this.patches.has(key) && this.context.overview.client) {
      for (const [other, patch] of this.patches) {
        if (other.startsWith(`${address} `) && this.patches.delete(other)) patch.close();
      }
      this.patches.set(key, new PatchView(this.context, address));
    }
    return this.patches.get(key);
  }

  /** Reloads the comparison if the state or verdict of an attempt has changed. */
  private refresh(): void {
    const { context, target } = this;
    const attempts = [...context.overview.panes.values()].filter(({ fan }) => fan === target.fan);
    const stateKey = JSON.stringify(attempts.map(({ id, state, verdict }) => [id, state, verdict]));
    if (stateKey === this.comparedStateKey || this.isLoading) return;
    [this.comparedStateKey, this.isLoading] = [stateKey, true];
    const loadComparison = async (): Promise<void> => {
      const params = { origin: getCallerOrigin(), host: target.host, fan: target.fan };
      this.comparison = await context.overview.daemon.call('compare', params);
    };
    void loadComparison()
      .catch((error: unknown) => {
        if (!this.comparison && this.isVisible) context.openPage();
        context.showError(error, `Cannot compare ${target.fan}`);
      })
      .finally(() => {
        this.isLoading = false;
        context.redraw();
      });
  }

  private async runVerification(comparison: Comparison): Promise<void> {
    const onProgress = (progress: CheckProgress[]): void => {
      this.progress = progress;
      this.context.redraw();
    };
    this.comparison =
      (await verifyFan(this.context, comparison, onProgress).finally(() => onProgress([]))) ?? this.comparison;
  }
}
