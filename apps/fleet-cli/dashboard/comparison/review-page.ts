import { describeSentComments, formatLocation } from '#client/fan-text';
import type { PatchLocation } from '#client/patch';
import { FleetError } from '#protocol/errors';
import type { Comment } from '#protocol/methods/review';
import { formatCount } from '#protocol/text';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import type { Size } from '../../input/terminal.ts';
import type { Binding, DashboardContext, Page } from '../components/page.ts';
import { createSpan, fitBlock, fitLine, type Line, renderRule, withAttributes } from '../terminal/line.ts';
import { PatchView } from './patch.ts';
import type { PatchRow } from './patch-rows.ts';

const WHEEL_ROWS = 3;

const isSelectable = ({ location, comment }: PatchRow): boolean => location !== undefined || comment !== undefined;

/** Shows one attempt's diff with a cursor. Only a key press reloads it, so a comment targets the displayed line. */
export class ReviewPage implements Page {
  private patch: PatchView | undefined;
  private isSinceReview = false;
  /** The rows that were last drawn, and the index of the selected one. */
  private rows: PatchRow[] = [];
  private selectedIndex = 0;
  private top = 0;
  private height = 1;

  constructor(
    private readonly context: DashboardContext,
    /** `host` is the fan's origin host. */
    private readonly target: { address: string; host: string },
    private readonly previousPage: Page,
  ) {}

  draw({ cols, rows }: Size): Line[] {
    if (this.context.overview.client)
      this.patch ??= new PatchView(this.context, this.target.address, this.isSinceReview);
    this.adoptRows(this.patch?.rows ?? []);
    const { lines = [], rowIndexes = [] } = this.patch?.render(cols - 2) ?? {};
    this.height = Math.max(1, rows - 1);
    // The headers above the first line, and the footnote below the last one, scroll into view with it.
    const first = this.rows.slice(0, this.selectedIndex).some(isSelectable)
      ? rowIndexes.indexOf(this.selectedIndex)
      : 0;
    const isLast = !this.rows.slice(this.selectedIndex + 1).some(isSelectable);
    const last = isLast ? lines.length - 1 : rowIndexes.lastIndexOf(this.selectedIndex);
    this.top = Math.min(Math.max(this.top, last - this.height + 1), first);

    const body = lines.slice(this.top, this.top + this.height).map((line, y) => {
      const index = rowIndexes[this.top + y] ?? -1;
      const isSelected = index === this.selectedIndex;
      const onClick = (): void => this.moveSelection(index - this.selectedIndex);
      return withAttributes(fitLine([createSpan(isSelected ? '› ' : '  ', 'key'), ...line], cols), {
        isSelected,
        onClick,
      });
    });
    const title = [
      createSpan(this.target.address, 'strong'),
      createSpan(this.isSinceReview ? ' since the last review' : ''),
    ];
    const status = [createSpan(`${formatCount(this.countPending(), 'pending comment')}`, 'faint')];
    return fitBlock([renderRule(title, status, cols), ...body], { cols, rows });
  }

  getBindings(): Binding[] {
    const { location, comment, text = '' } = this.rows[this.selectedIndex] ?? {};
    const bindMove = (offset: number, ...keys: string[]): Binding => ({ keys, run: () => this.moveSelection(offset) });
    const toggleRange = (): void => {
      this.isSinceReview = !this.isSinceReview;
      this.deactivate();
    };
    return [
      { keys: ['escape', 'q'], label: 'back', run: () => this.context.openPage(this.previousPage) },
      ...(location ? [{ keys: ['c', 'enter'], label: 'comment', run: () => this.addComment(location, text) }] : []),
      ...(comment ? [{ keys: ['x'], label: 'remove', run: () => this.removeComment(comment) }] : []),
      { keys: ['S'], label: this.countPending() > 0 ? 'send' : undefined, run: () => this.sendComments() },
      { keys: ['s'], label: this.isSinceReview ? 'all changes' : 'since review', run: toggleRange },
      { ...bindMove(1, 'j', 'down'), label: 'move' },
      bindMove(-1, 'k', 'up'),
      bindMove(this.height, 'page-down', ' ', 'ctrl-d'),
      bindMove(-this.height, 'page-up', 'ctrl-u'),
      bindMove(Infinity, 'G', 'end'),
      bindMove(-Infinity, 'g', 'home'),
      { keys: ['R'], label: 'refresh', run: () => this.deactivate() },
    ];
  }

  onWheel(direction: number): void {
    this.moveSelection(direction * WHEEL_ROWS);
  }

  deactivate(): void {
    this.patch?.close();
    this.patch = undefined;
  }

  /** Keeps the selection on the same line of code when comments are inserted or removed. */
  private adoptRows(rows: PatchRow[]): void {
    if (rows === this.rows) return;
    const selected = this.rows[this.selectedIndex];
    this.rows = rows;
    if (selected && rows.includes(selected)) this.selectedIndex = rows.indexOf(selected);
    this.moveSelection(0);
  }

  private moveSelection(offset: number): void {
    const indexes = this.rows.flatMap((row, index) => (isSelectable(row) ? index : []));
    const target = this.selectedIndex + offset;
    const nearest =
      offset < 0
        ? (indexes.findLast((index) => index <= target) ?? indexes[0])
        : indexes.find((index) => index >= target);
    this.selectedIndex = nearest ?? indexes.at(-1) ?? this.selectedIndex;
  }

  private countPending(): number {
    return this.rows.filter(({ comment }) => comment?.state === 'pending').length;
  }

  private async addComment(location: PatchLocation, code: string): Promise<void> {
    const { context, patch } = this;
    if (this.isSinceReview && location.side === 'old')
      throw new FleetError('usage', 'this line is in neither the attempt nor its base', 'Press s to show all changes.');
    const fields = [{ label: 'Comment' }];
    const [text] =
      (await context.showDialog({ title: formatLocation(location), text: code.trim(), fields, confirmLabel: 'add' })) ??
      [];
    if (text === undefined) return;
    const params = {
      origin: getCallerOrigin(),
      attempt: this.target.address,
      ...location,
      text,
      version: patch?.version,
    };
    await context.overview.daemon.call('comment.add', params);
    patch?.loadComments();
  }

  private async removeComment({ id, text }: Comment): Promise<void> {
    if (!(await this.context.showDialog({ title: 'Remove this comment?', text, confirmLabel: 'remove' }))) return;
    await this.context.overview.daemon.call('comment.rm', { host: this.target.host, ids: [id] });
    this.patch?.loadComments();
  }

  /** Sends only the comments that are shown: a reviewer may have added others since. */
  private async sendComments(): Promise<void> {
    const { context } = this;
    const { address } = this.target;
    const ids = this.rows.flatMap(({ comment }) => (comment?.state === 'pending' ? comment.id : []));
    if (ids.length === 0) return context.showSuccess(`${address} has no pending comments`);
    const title = `Send ${formatCount(ids.length, 'comment')} to ${address}?`;
    if (!(await context.showDialog({ title, confirmLabel: 'send' }))) return;
    const sending = context.overview.daemon.call('comment.send', { origin: getCallerOrigin(), fan: address, ids });
    const [outcome] = (await context.trackProgress(`Sending to ${address}`, sending)).attempts;
    if (outcome?.error) throw FleetError.fromBody(outcome.error);
    if (outcome) context.showSuccess(describeSentComments(outcome));
    this.patch?.loadComments();
  }
}
