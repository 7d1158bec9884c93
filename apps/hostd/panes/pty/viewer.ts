import { isDeepStrictEqual } from 'node:util';
import type { Emitted, Result } from '#protocol/methods';
import type { ViewerInput } from '#protocol/methods/panes';
import type { Stream } from '#protocol/stream';
import { sanitizeLine } from '#protocol/text';
import { ViewerScreenState } from '#terminal/viewer-state';
import { extractAlerts } from '#terminal/osc';
import type { Size } from '#terminal/screen';
import type { Pane, PaneDisplay } from '../pane.ts';
import { ViewerFlowControl } from './viewer-flow-control.ts';

/** About 30 frames per second for a viewer that does not receive raw output. */
const FRAME_INTERVAL_MS = 33;
/** A burst has ended when the output between two frames is less than this. */
const BURST_BYTES = 16 * 1024;
const NOTICE_MS = 2000;
/** Output messages acknowledge keys. A key that causes no output within this time is acknowledged separately. */
const CONFIRM_KEYS_MS = 100;
/** During a window drag, a frame would arrive at a different size. tmux reports a new size only every 250 ms. */
const RESIZE_DEBOUNCE_MS = 400;

export interface ViewerOptions {
  size: Size;
  readOnly: boolean;
  historyFrom: number;
  notice?: string;
  isOverLink: boolean;
}

/**
 * One attached terminal. It receives raw output while it keeps up and has the pane's size. Otherwise it receives
 * rendered frames, each after it has acknowledged the previous one, so a stalled viewer buffers at most one frame.
 */
export class Viewer {
  /** Set once the pane has the size of the first frame. */
  private screenState!: ViewerScreenState;
  private getsRawBytes = false;
  private needsRender = false;
  private isRendering = false;
  private bytesSinceRender = 0;
  /** The last alert sequence of each kind that arrived while the viewer received no raw output. */
  private readonly alerts = new Map<string, string>();
  private notice: string | undefined;
  private noticeTimer: NodeJS.Timeout | undefined;
  private resizeTimer: NodeJS.Timeout | undefined;
  /** The number of key messages received, which each output message acknowledges. */
  private keysTaken = 0;
  private confirmTimer: NodeJS.Timeout | undefined;
  private readonly flowControl: ViewerFlowControl;
  private isClosing = false;
  private readonly pane: Pane;
  private readonly closing = new AbortController();

  constructor(
    private readonly terminal: PaneDisplay,
    private readonly stream: Stream,
    private readonly options: ViewerOptions,
  ) {
    this.pane = terminal.pane;
    this.flowControl = new ViewerFlowControl(stream, options.isOverLink);
  }

  /** Resolves when the user detaches, the pane ends or the stream is lost. Input is accepted from `onReady` on. */
  async run(onReady: () => void): Promise<Result<'attach'>> {
    const { pane, terminal, stream, options } = this;
    const onOutput = (bytes: Buffer): void => this.forwardOutput(bytes);
    const onRedrawn = (): void => this.onRedrawn();
    void stream.ended.then(() => this.closing.abort());

    // After a reconnect the terminal already has rows of the pane, and their bookmarks must be updated by the resize.
    const screenState =
      options.historyFrom > 0 ? new ViewerScreenState(terminal.screen, options.size, options.historyFrom) : undefined;
    await this.applyInitialSize();
    this.screenState = screenState ?? new ViewerScreenState(terminal.screen, options.size, 0);
    terminal.on('output', onOutput).on('redrawn', onRedrawn);
    this.markSeen();
    this.showNotice(options.notice);
    onReady();
    await pane.waitUntil(() => !pane.isAlive, this.closing.signal);
    terminal.off('output', onOutput).off('redrawn', onRedrawn);

    this.isClosing = true;
    clearTimeout(this.noticeTimer);
    clearTimeout(this.resizeTimer);
    clearTimeout(this.confirmTimer);
    this.notice = undefined;
    const isUpToDate = this.getsRawBytes && !this.resizeTimer;
    if (!isUpToDate) await stream.waitUntilCaughtUp();
    if (!isUpToDate && stream.isOpen) this.renderFrame(Infinity);
    this.screenState.dispose();
    if (!stream.isOpen) return { ended: null, lastRow: 0 };
    this.markSeen();
    return { ended: pane.status.ending ?? null, lastRow: terminal.screen.lastUsedRow };
  }

  handleInput(input: ViewerInput): void | Promise<void> {
    if (this.isClosing) return;
    if ('detach' in input) return this.closing.abort();
    if ('notice' in input) return this.showNotice(input.notice);
    if ('size' in input) return this.onTerminalResized(input.size);
    if (this.notice && 'keys' in input && input.byPerson) this.showNotice(undefined);
    if (this.options.readOnly) return;
    if ('colour' in input) return this.terminal.screen.setColors({ [input.colour]: input.rgb });
    if (input.byPerson) this.recordUserKeys();
    // The viewer that was used last decides the size.
    if (input.byPerson && !this.screenState.hasSizeOfScreen) this.terminal.resize(this.screenState.size);
    return this.terminal.writeInput(input.keys, { byUser: input.byPerson });
  }

  private recordUserKeys(): void {
    this.markSeen();
    this.flowControl.recordKey();
    this.keysTaken++;
    this.confirmTimer ??= setTimeout(() => this.send(Buffer.alloc(0)), CONFIRM_KEYS_MS);
  }

  private markSeen(): void {
    const { result, alerts } = this.pane.status;
    if ((!result && alerts.length === 0) || this.options.readOnly) return;
    this.pane.apply({ type: 'seen' });
    // Saved immediately. Otherwise a daemon crash would restore the item.
    this.pane.saver.scheduleSave(0);
  }

  /** Resolves when the screen has the viewer's size, or the pane has ended. */
  private applyInitialSize(): Promise<void> | undefined {
    const { pane, terminal } = this;
    const { size, readOnly } = this.options;
    if (readOnly || !pane.isAlive || isDeepStrictEqual(size, terminal.screen.size)) return undefined;
    terminal.resize(size);
    return new Promise((resolve) => {
      const check = (): void => {
        if (!pane.isAlive) finish();
      };
      const finish = (): void => {
        terminal.off('redrawn', finish);
        pane.off('changed', check);
        resolve();
      };
      terminal.on('redrawn', finish);
      pane.on('changed', check);
    });
  }

  /** Raw output continues during the debounce, as it would if the program ran in that terminal. */
  private onTerminalResized(size: Size): void {
    this.screenState.onTerminalResized(size);
    if (this.options.readOnly) this.getsRawBytes = false;
    else this.terminal.resize(size);
    clearTimeout(this.resizeTimer);
    this.resizeTimer = setTimeout(() => {
      this.resizeTimer = undefined;
      this.scheduleRender();
    }, RESIZE_DEBOUNCE_MS);
  }

  private onRedrawn(): void {
    if (this.getsRawBytes || this.bytesSinceRender === 0) this.screenState.onScreenResized();
    if (!this.resizeTimer) this.scheduleRender();
  }

  private showNotice(notice: string | undefined): void {
    clearTimeout(this.noticeTimer);
    this.notice = notice && sanitizeLine(notice);
    if (notice) this.noticeTimer = setTimeout(() => this.showNotice(undefined), NOTICE_MS);
    this.scheduleRender();
  }

  private forwardOutput(bytes: Buffer): void {
    if (this.getsRawBytes && !this.flowControl.isBehind && this.screenState.acceptRawOutput()) return this.send(bytes);
    this.bytesSinceRender += bytes.length;
    for (const [kind, sequence] of extractAlerts(bytes)) this.alerts.set(kind, sequence);
    this.scheduleRender();
  }

  private scheduleRender(): void {
    this.getsRawBytes = false;
    this.needsRender = true;
    if (!this.isRendering) void this.renderWhileNeeded();
  }

  private async renderWhileNeeded(): Promise<void> {
    this.isRendering = true;
    let hasPendingHistory: boolean;
    do {
      await this.flowControl.waitUntilReady();
      // Include the other events of this tick in the same frame.
      await new Promise(setImmediate);
      if (this.isClosing || !this.stream.isOpen || this.resizeTimer) break;
      const historyBytes = this.flowControl.getHistoryBudget({ isBurst: this.bytesSinceRender >= BURST_BYTES });
      if (this.needsRender || historyBytes > 0) this.renderFrame(historyBytes);
      this.needsRender = false;
      hasPendingHistory = historyBytes === 0 || this.screenState.hasPendingHistory;
      this.getsRawBytes = !hasPendingHistory && !this.notice && this.screenState.hasSizeOfScreen;
      if (!this.getsRawBytes) await new Promise((resolve) => setTimeout(resolve, FRAME_INTERVAL_MS));
    } while (this.needsRender || hasPendingHistory);
    this.isRendering = false;
  }

  private renderFrame(historyBytes: number): void {
    const { notice, isClosing: isLast } = this;
    this.send(this.screenState.render({ withHistory: historyBytes > 0, historyBytes, notice, isLast }));
    if (this.screenState.hasPendingHistory) this.flowControl.recordChunk();
    for (const sequence of this.alerts.values()) this.send(Buffer.from(sequence));
    this.alerts.clear();
    this.bytesSinceRender = 0;
  }

  private send(output: Buffer): void {
    const { keysTaken, screenState } = this;
    clearTimeout(this.confirmTimer);
    this.confirmTimer = undefined;
    void this.stream.send({ output, historyEnd: screenState.historyEnd, keysTaken } satisfies Emitted<'attach'>);
  }
}
