import { formatAge } from '#protocol/duration';
import type { ItemDocument } from '#protocol/views';
import { getTerminalSize } from '../input/terminal.ts';
import { formatNotificationSequence } from '../output/notifications.ts';
import { BoardPage } from './board/page.ts';
import { renderHeader, renderKeyBar, renderPromptBanner } from './chrome.ts';
import { Dialog } from './components/dialog.ts';
import type { Binding, DashboardContext, Page } from './components/page.ts';
import type { DialogSpec } from './components/page.ts';
import { HelpPage } from './help.ts';
import { Notices } from './notices.ts';
import { PanesPage } from './panes/page.ts';
import { DashboardOverview } from './subscriptions/overview.ts';
import type { Input } from './terminal/input.ts';
import { createSpan, fitBlock, type Line, renderParagraph } from './terminal/line.ts';
import { Screen } from './terminal/screen.ts';

/** The layout is designed for 60x15, and still works at this size. */
const MIN_SIZE = { cols: 40, rows: 12 };
/** The header, the notice line and the key bar. */
const CHROME_ROWS = 3;
const AGE_STEPS_MS = [86_400_000, 3_600_000, 60_000, 1000];
/** Age updates are rounded up to this interval, so that they share one draw. */
const AGE_RESOLUTION_MS = 1000;

function isTooSmall(): boolean {
  const { cols, rows } = getTerminalSize();
  return cols < MIN_SIZE.cols || rows < MIN_SIZE.rows;
}

/** Renders the current page and dispatches input to it. */
class Dashboard implements DashboardContext {
  private readonly screen = new Screen(this);
  private readonly notices = new Notices();
  private readonly panesPage = new PanesPage(this);
  private readonly boardPage = new BoardPage(this);
  private page: Page = this.panesPage;
  /** Queue of dialogs. Only the first is shown. */
  private readonly dialogs: Dialog[] = [];
  private isDrawScheduled = false;
  private drawDueAt = Infinity;
  private drawTimer: NodeJS.Timeout | undefined;

  constructor(
    readonly overview: DashboardOverview,
    private readonly onQuit: () => void,
  ) {
    overview.events.on('change', () => this.redraw());
    overview.events.on('notification', (item) => this.screen.write(formatNotificationSequence(item, process.env)));
    this.panesPage.fanLauncher.loadDefaultAgents();
    this.screen.acquire();
  }

  private get dialog(): Dialog | undefined {
    return this.dialogs[0];
  }

  /** Coalesces any number of changes into one draw. */
  redraw(): void {
    if (this.isDrawScheduled) return;
    this.isDrawScheduled = true;
    setImmediate(() => {
      [this.isDrawScheduled, this.drawDueAt] = [false, Infinity];
      clearTimeout(this.drawTimer);
      this.draw();
    });
  }

  /** The next draw cancels the request. A `time` in the past is ignored. */
  redrawAt(time: number): void {
    if (time <= Date.now() || time >= this.drawDueAt) return;
    this.drawDueAt = time;
    clearTimeout(this.drawTimer);
    this.drawTimer = setTimeout(() => this.redraw(), Math.min(time - Date.now() + 1, AGE_STEPS_MS[0]!));
  }

  formatLiveAge(isoTime: string): string {
    const since = Date.parse(isoTime);
    const ms = Math.max(0, Date.now() - since);
    const step = AGE_STEPS_MS.find((each) => ms >= each) ?? AGE_RESOLUTION_MS;
    this.redrawAt(Math.ceil((since + ms - (ms % step) + step) / AGE_RESOLUTION_MS) * AGE_RESOLUTION_MS);
    return formatAge(isoTime);
  }

  showSuccess(text: string): void {
    this.notices.showSuccess(text);
    this.redraw();
  }

  showError(error: unknown, prefix?: string): void {
    this.notices.showError(error, prefix);
    this.redraw();
  }

  trackProgress<Value>(label: string, operation: Promise<Value>): Promise<Value> {
    this.redraw();
    return this.notices.trackProgress(label, operation).finally(() => this.redraw());
  }

  showDialog(spec: DialogSpec): Promise<string[] | undefined> {
    this.redraw();
    return new Promise((resolve) => {
      const onClose = (values: string[] | undefined): void => {
        this.dialogs.shift();
        resolve(values);
      };
      this.dialogs.push(new Dialog(spec, onClose));
    });
  }

  openPage(page: Page = this.panesPage): void {
    if (page !== this.page) this.page.deactivate();
    this.page = page;
    this.redraw();
  }

  async runSuspended<Value>(operation: () => Promise<Value>): Promise<Value> {
    this.page.deactivate();
    this.screen.release();
    return operation().finally(() => this.screen.acquire());
  }

  onInput(input: Input): void {
    this.notices.onKey();
    this.runAction(() => {
      if (input.type === 'key') this.press(input.key);
      else if (input.type === 'click') this.screen.clickAt(input.x, input.y);
      else if (input.type === 'paste') (this.dialog ?? this.page.field)?.insert(input.text);
      else (this.dialog ?? this.page).onWheel(input.direction);
    });
  }

  press(key: string): void {
    // No content is visible, so only the quit keys work.
    if (isTooSmall() && key !== 'q' && key !== 'ctrl-c') return;
    if (this.dialog) return this.dialog.press(key);
    const { priorityBindings, pageBindings, globalBindings } = this.getBindings();
    const binding = [...priorityBindings, ...pageBindings, ...globalBindings].find(({ keys }) => keys.includes(key));
    if (binding) this.runAction(() => binding.run());
    else this.page.field?.press(key);
  }

  private runAction(action: () => unknown): void {
    this.redraw();
    void new Promise((resolve) => resolve(action())).then(
      () => this.redraw(),
      (error: unknown) => this.showError(error),
    );
  }

  private getBindings(): Record<'priorityBindings' | 'pageBindings' | 'globalBindings', Binding[]> {
    const { page, overview } = this;
    const quit = (): void => {
      this.screen.release();
      this.onQuit();
    };
    const priorityBindings: Binding[] = [
      { keys: ['ctrl-c'], run: quit },
      { keys: ['ctrl-l'], run: () => this.screen.repaint() },
      { keys: ['ctrl-z'], run: () => this.runSuspended(async () => process.kill(0, 'SIGTSTP')) },
    ];
    if (page.field) return { priorityBindings, pageBindings: page.getBindings(), globalBindings: [] };
    if (!overview.client)
      priorityBindings.push({ keys: ['R'], run: () => this.trackProgress('Starting the daemon', overview.connect()) });
    const globalBindings = [
      { keys: ['?'], label: 'keys', run: () => this.openPage(new HelpPage(this, page)) },
      { keys: ['q'], label: 'quit', run: quit },
      { keys: ['1'], run: () => this.openPage() },
      { keys: ['2', 'b'], run: () => this.openPage(this.boardPage) },
      { keys: ['tab'], run: () => this.goToNextItem() },
    ];
    return { priorityBindings, pageBindings: page.getBindings(), globalBindings };
  }

  private goToNextItem(): void {
    const item = this.findHiddenPrompt() ?? this.panesPage.findNextItem();
    if (!item) return this.showSuccess('Nothing needs you');
    this.panesPage.selectItem(item);
    this.openPage();
  }

  /** Returns the oldest blocked item, unless a prompt is already visible. */
  private findHiddenPrompt(): ItemDocument | undefined {
    if (!this.overview.client || (this.page === this.panesPage && this.panesPage.isShowingPrompt)) return undefined;
    return this.overview.itemsByUrgency.find(({ state, stale }) => state === 'blocked' && !stale);
  }

  private draw(): void {
    if (!this.screen.isAcquired) return;
    const size = getTerminalSize();
    const { cols, rows } = size;
    const { size: count } = this.overview.items;
    const title = count > 0 ? `fleet (${count})` : 'fleet';
    if (isTooSmall())
      return this.screen.show(
        fitBlock(renderParagraph('This window is too small for the dashboard.', 'plain', cols), size),
        title,
      );

    const body = this.page.draw({ cols, rows: rows - CHROME_ROWS });
    const prompt = this.findHiddenPrompt();
    const notices = this.notices.render(cols, (time) => this.redrawAt(time));
    if (prompt && !this.dialog) notices.push(renderPromptBanner(this, prompt, cols));
    const footer: Line[] = notices.length > 0 ? notices : [[createSpan('─'.repeat(cols), 'rule')]];
    const { pageBindings, globalBindings } = this.getBindings();
    const above = [
      renderHeader(this, this.page === this.boardPage, cols),
      ...body.slice(0, body.length + 1 - footer.length),
    ];
    const page = this.dialog?.drawOver(above, cols) ?? above;
    const keys = this.dialog ? [] : renderKeyBar(this, pageBindings, globalBindings, cols);
    this.screen.show(fitBlock([...page, ...footer, keys], size), title);
  }
}

/** Runs the dashboard on the terminal, and resolves when the user quits. */
export async function openDashboard(): Promise<void> {
  const overview = new DashboardOverview();
  await overview.connect();
  await new Promise<void>((quit) => new Dashboard(overview, quit));
}
