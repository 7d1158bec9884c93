import { isDeepStrictEqual } from 'node:util';
import type { PromptBoxState } from '#arbiter/delivery';
import type { ScreenState, DialogState } from '#arbiter/screen-state';
import type { TerminalEvent } from '#terminal/screen';
import type { MonitoredPane } from '../monitored-pane.ts';
import type { ScreenText } from '../../agents/agent.ts';

/** A screen state is applied once two scans this far apart agree, so that a partly rendered screen is ignored. */
const SCAN_INTERVAL_MS = 150;
/** An agent that shows the same unrecognized screen for this long, before its first status, is treated as blocked. */
const STARTUP_STALL_MS = 10_000;

const extractLetters = (line: string): string => line.replace(/\d+[a-z]?|\P{L}/gu, '');

/** The countdown in a retry indicator changes while the state stays the same. */
const omitCountdown = (screenState: ScreenState | undefined): unknown =>
  screenState?.shows === 'working' ? { ...screenState, retrying: screenState.retrying !== undefined } : screenState;

/** Parses an agent's title and screen for status that its reports omit. It scans only after output or a hook. */
export class ScreenMonitor {
  private scanTimer: NodeJS.Timeout | undefined;
  private stallTimer: NodeJS.Timeout | undefined;
  private lastScan: { screenState: ScreenState | undefined } | undefined;
  private hasNewOutput = false;
  private shown: { lines: readonly string[]; words: string[] } = { lines: [], words: [] };

  /** `onProgress` is called when the words on the screen change. Spinners and clocks do not count. */
  constructor(
    private readonly pane: MonitoredPane,
    private readonly getScreenText: () => ScreenText,
    private readonly onProgress: () => void,
    private readonly readPromptBox: () => PromptBoxState | undefined,
  ) {}

  onOutput(events: readonly TerminalEvent[]): void {
    const { agent, status } = this.pane;
    if (!agent || status.prelude) return;
    this.hasNewOutput = this.scanTimer !== undefined;
    this.scanTimer ??= setTimeout(() => this.scan(), SCAN_INTERVAL_MS);
    this.stallTimer?.refresh();

    if (status.current.state === 'blocked' && status.firstDialog === undefined) {
      this.detectDialog();
    } else if (!agent.app && !this.isSeenWorking) {
      // A short turn may begin and end between two scans.
      const titles = new Set(events.flatMap((event) => (event.type === 'title' ? event.title : [])).slice(-4));
      const screenState = [...titles].map((title) => this.readScreen(title)).find((each) => each?.shows === 'working');
      if (!screenState) return;
      this.lastScan = undefined;
      this.applyScreenState(screenState);
    }
  }

  /** A hook that reports `blocked` discards the last screen state, and may arrive after the dialog's last output. */
  onHook(): void {
    if (this.pane.status.current.state === 'blocked')
      this.scanTimer ??= setTimeout(() => this.scan(), SCAN_INTERVAL_MS);
  }

  /** Applies an open dialog immediately, without waiting for a stable screen. */
  detectDialog(): void {
    const screenState = this.readScreen();
    if (screenState?.shows === 'dialog') this.applyScreenState(screenState);
  }

  dispose(): void {
    clearTimeout(this.scanTimer);
    clearTimeout(this.stallTimer);
  }

  private get isSeenWorking(): boolean {
    return this.pane.status.current.state === 'working' && this.lastScan?.screenState?.shows === 'working';
  }

  private readScreen(title?: string): ScreenState | undefined {
    const { agent } = this.pane;
    const screenText = this.getScreenText();
    return agent?.readScreen({ ...screenText, title: title ?? screenText.title });
  }

  private applyScreenState(screenState: ScreenState | undefined): void {
    this.pane.apply({ type: 'screen', screenState, infersTurns: !this.pane.agent?.app });
  }

  private scan(): void {
    this.scanTimer = undefined;
    if (!this.pane.isAlive) return;
    const { agent } = this.pane;
    const screenText = this.getScreenText();
    this.detectProgress(screenText.lines);

    // A redraw of the stalled screen does not change the state.
    const stalledState = this.pane.status.dialog && this.getStalledState();
    const screenState =
      agent?.readScreen(screenText) ??
      this.readEmptyConversation() ??
      (stalledState?.message === this.pane.status.dialog?.message ? stalledState : undefined);
    const isQuiet = !this.hasNewOutput;
    const isStable =
      this.lastScan !== undefined &&
      isDeepStrictEqual(omitCountdown(screenState), omitCountdown(this.lastScan.screenState));
    if (isStable || isQuiet) this.applyScreenState(screenState);
    if (this.pane.status.current.state === 'unknown') {
      this.stallTimer ??= setTimeout(() => this.onStall(), STARTUP_STALL_MS);
    }
    this.lastScan = isQuiet ? undefined : { screenState };
    this.hasNewOutput = false;
    if (!isQuiet) this.scanTimer = setTimeout(() => this.scan(), SCAN_INTERVAL_MS);
  }

  /** An agent that was resumed in an empty conversation shows no finished turn, so its prompt box marks it as ready. */
  private readEmptyConversation(): ScreenState | undefined {
    const { resumed, inferred } = this.pane.status;
    const isReady = resumed?.isEmpty && !inferred && this.readPromptBox() === 'empty';
    return isReady ? { source: 'screen', shows: 'ready' } : undefined;
  }

  private detectProgress(lines: readonly string[]): void {
    const { shown } = this;
    const words = lines.map((line, y) => (line === shown.lines[y] ? shown.words[y]! : extractLetters(line)));
    if (words.join('') !== shown.words.join('')) this.onProgress();
    this.shown = { lines, words };
  }

  private getStalledState(): DialogState | undefined {
    const { agent } = this.pane;
    const screenText = this.getScreenText();
    if (agent?.isRestarting?.(screenText)) return undefined;
    const lastLine = screenText.lines.findLast((line) => /\p{L}/u.test(line));
    return lastLine
      ? { shows: 'dialog', source: 'screen', message: `stopped at start-up: ${lastLine.trim()}` }
      : undefined;
  }

  private onStall(): void {
    this.stallTimer = undefined;
    if (this.pane.isAlive && this.pane.status.current.state === 'unknown')
      this.applyScreenState(this.getStalledState());
  }
}
