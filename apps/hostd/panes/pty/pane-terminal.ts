import { EventEmitter } from 'node:events';
import type { PromptBoxState } from '#arbiter/delivery';
import { reduceStatus } from '#arbiter/pane-status';
import type { StatusSequenceEvent } from '#arbiter/status-sequences';
import type { Screen, Size, TerminalEvent } from '#terminal/screen';
import type { ScreenText } from '../../agents/agent.ts';
import type { NumberedEvent, RunListener } from '../../keeper/messages.ts';
import { type DisplayEvents, type NewRun, type Pane, waitForCondition } from '../pane.ts';
import { Checkpointer, type CheckpointerDependencies } from './checkpointer.ts';
import { ForegroundMonitor } from './foreground-monitor.ts';
import { ScreenMonitor } from './screen-monitor.ts';
import { StatusSequenceParser } from './status-sequence-parser.ts';
import { continueAfterSuspendKey, hasSuspendKey } from './suspension.ts';

const FOCUS_REPORT = /^\x1b\[[IO]$/;

interface PaneTerminalEvents extends DisplayEvents {
  /** The program is reading its input again. */
  drain: [];
}

/** A pane's PTY and screen: applies the keeper's events, derives status from them, and writes input. */
export class PaneTerminal extends EventEmitter<PaneTerminalEvents> implements RunListener {
  /** False while the program may not have read the last key of a user. */
  hasOutputSinceUserKey = true;
  readonly checkpointer: Checkpointer;
  readonly foregroundMonitor: ForegroundMonitor;
  readonly screenMonitor: ScreenMonitor;

  private readonly sequenceParser = new StatusSequenceParser();
  private isCongested = false;
  private userKeysReleased: Promise<void> | undefined;
  private suspendTimer: NodeJS.Timeout | undefined;

  constructor(
    readonly pane: Pane,
    private readonly dependencies: CheckpointerDependencies,
  ) {
    super();
    this.setMaxListeners(0);
    this.checkpointer = new Checkpointer(pane.spec.id, pane, pane.files, dependencies);
    this.foregroundMonitor = new ForegroundMonitor(pane);
    this.screenMonitor = new ScreenMonitor(
      pane,
      () => this.screenText,
      () => pane.monitors.inactivity.onActivity(),
      () => this.readPromptBox(),
    );
  }

  get screen(): Screen {
    return this.checkpointer.screen;
  }

  get screenText(): ScreenText {
    return { title: this.screen.title, lines: this.screen.getVisibleLines() };
  }

  readPromptBox(): PromptBoxState | undefined {
    const { screen } = this;
    return this.pane.agent?.readPromptBox?.({
      lines: screen.getVisibleLines(),
      styledLines: screen.getStyledLines(),
      cursor: screen.cursor,
    });
  }

  beginRun(run: NewRun, size: Size): void {
    if (this.pane.run) this.screen.resetForNewRun();
    this.screen.resize(size);
    this.pane.beginRun(run);
    this.emit('redrawn');
  }

  /** The previous daemon may have exited before it parsed the screen. */
  rescanScreen(): void {
    const { pane } = this;
    pane.status = reduceStatus(pane.status, { type: 'adopted' }, Date.now());
    this.notifyMonitors([], []);
    pane.monitors.onStatus();
    if (pane.status.reporting === 'now') this.foregroundMonitor.onReportByCommand();
  }

  onEvent(event: NumberedEvent, bytes: Buffer): void {
    const { run } = this.pane;
    if (run?.id !== event.run || event.seq <= run.seq) return;
    if (event.seq > run.seq + 1) this.screen.appendNotice('some output is missing here: it could not be stored');
    run.seq = event.seq;
    this.checkpointer.recordEvent(bytes);

    if (event.type === 'output') this.onOutput(event, bytes);
    else if (event.type === 'resized') {
      this.screen.resize(event);
      this.emit('redrawn');
    } else if (event.type === 'exit') {
      this.pane.apply({ type: 'ended', exitStatus: this.pane.getExitStatus(event) }, event.at);
      this.dependencies.log.info({ pane: this.pane.spec.id, code: this.pane.view.exit_code }, 'pane ended');
      this.onCongestion(false);
    }
  }

  onCongestion(congested: boolean): void {
    this.isCongested = congested;
    if (!congested) this.emit('drain');
  }

  /** Returns a promise if the program is not reading. The caller must await it before writing more. */
  writeInput(bytes: Buffer, { byUser = false } = {}): void | Promise<void> {
    const { pane } = this;
    if (!pane.run || !pane.isAlive) return;
    if (byUser && this.userKeysReleased) return this.userKeysReleased.then(() => this.writeInput(bytes, { byUser }));
    this.dependencies.keeper.send({ type: 'input', run: pane.run.id }, bytes);
    if (byUser) this.hasOutputSinceUserKey = false;
    if (pane.spec.program.type === 'built-in' && hasSuspendKey(bytes)) {
      clearInterval(this.suspendTimer);
      this.suspendTimer = continueAfterSuspendKey(pane, () => this.screen.bracketedPaste);
    }
    // A terminal's focus report is not an answer. Most keys do not change the view, so it is not recomputed.
    if (!FOCUS_REPORT.test(bytes.toString('latin1', 0, 4))) {
      const event = { type: 'typed', byUser } as const;
      if (pane.status.usageLimit) pane.apply(event);
      else pane.status = reduceStatus(pane.status, event, Date.now());
    }
    if (pane.status.current.state === 'blocked') pane.publish();
    if (this.isCongested) return new Promise((resolve) => this.once('drain', resolve));
  }

  /** Delays the keys of users until the returned function is called, so that they cannot mix with a prompt. */
  holdUserKeys(): () => void {
    let resolve: () => void;
    const released = new Promise<void>((resolveReleased) => (resolve = resolveReleased));
    this.userKeysReleased = released;
    return () => {
      if (this.userKeysReleased === released) this.userKeysReleased = undefined;
      resolve();
    };
  }

  /** The screen is resized later, when the keeper reports the position of the resize in the output. */
  resize({ cols, rows }: Size): void {
    const { run, isAlive } = this.pane;
    if (run && isAlive) this.dependencies.keeper.send({ type: 'resize', run: run.id, cols, rows });
  }

  /** Like `Pane.waitUntil`, but also checks after each output event. */
  waitForOutput(isMet: () => boolean, signal?: AbortSignal): Promise<boolean> {
    return waitForCondition({ changed: this.pane, output: this }, isMet, signal);
  }

  async dispose(): Promise<void> {
    clearInterval(this.suspendTimer);
    this.screenMonitor.dispose();
    this.foregroundMonitor.dispose();
    await this.checkpointer.dispose();
  }

  private onOutput({ run, seq, at }: NumberedEvent, bytes: Buffer): void {
    const { pane } = this;
    const { reply, forViewers, events } = this.screen.feed(bytes);
    this.hasOutputSinceUserKey = true;
    if (reply) this.dependencies.keeper.send({ type: 'reply', run, seq }, Buffer.from(reply));
    if (forViewers.length > 0) this.emit('output', forViewers);
    const statusEvents = this.parseSequences(events);
    // Published only after the screen has been parsed, so that `blocked` and the dialog's text appear together.
    if (statusEvents.length > 0)
      pane.status = reduceStatus(pane.status, { type: 'sequences', events: statusEvents }, at);
    this.notifyMonitors(events, statusEvents);
    if (statusEvents.length > 0) pane.publish();
  }

  /** A built-in agent's bells and progress sequences are ignored: other sources give the same status more precisely. */
  private parseSequences(events: readonly TerminalEvent[]): StatusSequenceEvent[] {
    const statusEvents = events.flatMap((event) => this.sequenceParser.parse(event) ?? []);
    const isBuiltIn = this.pane.spec.program.type === 'built-in';
    return isBuiltIn ? statusEvents.filter(({ type }) => type === 'report' || type === 'reset') : statusEvents;
  }

  private notifyMonitors(events: readonly TerminalEvent[], statusEvents: readonly StatusSequenceEvent[]): void {
    const { pane } = this;
    if (statusEvents.some(({ type }) => type === 'report' || type === 'progress')) this.foregroundMonitor.onReport();
    this.foregroundMonitor.onOutput();
    this.screenMonitor.onOutput(events);
    pane.monitors.agentEvents.onOutput();
    if (!pane.agent || statusEvents.length > 0) pane.monitors.inactivity.onActivity();
  }
}
