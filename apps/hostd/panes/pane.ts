import { EventEmitter } from 'node:events';
import { constants } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { QueueReason } from '#arbiter/delivery';
import { reduceStatus, type StatusEvent, type StartupPhase } from '#arbiter/pane-status';
import { type PaneExitStatus, createInitialStatus, type PaneStatus } from '#arbiter/status-schema';
import { type Prices, priceUsage } from '#arbiter/usage';
import { CONTINUATION_PROMPT } from '#arbiter/usage-limit';
import type { AgentEvent } from '#protocol/conversation';
import type { Environment } from '#protocol/environment';
import { FleetError, getErrno } from '#protocol/errors';
import type { FleetPaths } from '#protocol/paths';
import type { PaneView } from '#protocol/views';
import type { Agent, ConversationEvidence } from '../agents/agent.ts';
import type { AgentChannel } from '../agents/channel.ts';
import { findAgentByApp, findBuiltInAgent } from '../agents/catalog.ts';
import type { HeadlessStart, Prompt } from '../agents/launch.ts';
import type { NumberedEvent, RunListener, RunSnapshot } from '../keeper/messages.ts';
import type { Checkpoint, PaneFiles } from './pane-files.ts';
import type { DebouncedWriter } from '../storage/debounced-writer.ts';
import { EventLog } from '../storage/event-log.ts';
import { UsageLedger } from '../storage/usage-ledger.ts';
import type { Screen, Size } from '#terminal/screen';
import { buildPaneView } from './pane-view.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';
import { StatusMonitors } from './status-monitors.ts';
import type { Settings } from '../settings/schema.ts';

const STATUS_SAVE_MS = 200;

export interface NewRun {
  id: number;
  pid: number;
  /** True if the agent continues a conversation, and so starts without a turn. */
  idle: boolean;
  startupPhase?: StartupPhase;
}

export interface RunRequest {
  run: Omit<NewRun, 'pid'>;
  command: string[];
  env: Environment;
  headless: HeadlessStart | undefined;
  /** Without it, the pane keeps its size. */
  size: Size | undefined;
  /** Called when the process has started, before any of its output. */
  onStarted: (pid: number) => void;
}

export interface DisplayEvents {
  /** Bytes that a viewer may pass to its terminal. */
  output: [Buffer];
  /** The screen has changed in a way that no output describes. */
  redrawn: [];
}

/** What `peek` and `attach` show of a pane, and where a viewer's keys go. */
export interface PaneDisplay {
  readonly pane: Pane;
  readonly screen: Screen;
  on(event: keyof DisplayEvents, listener: (bytes: Buffer) => void): PaneDisplay;
  off(event: keyof DisplayEvents, listener: (bytes: Buffer) => void): PaneDisplay;
  /** `redrawn` follows once the screen has the size. */
  resize(size: Size): void;
  writeInput(bytes: Buffer, options: { byUser: boolean }): void | Promise<void>;
}

/** With `toAgentOnly`, a shell or another program must not receive the text. `from` is the id of the sending pane. */
export interface SendOptions {
  enter: boolean;
  toAgentOnly?: boolean;
  from?: string;
  fromHost?: string;
}

export interface SendResult {
  delivery: 'sent' | 'unconfirmed' | 'queued';
  reason?: QueueReason;
}

/**
 * Connects a pane to its program: starts the process, converts its output to status events, and delivers input. It
 * calls `Pane.beginRun` for each run, and applies its `ended` event.
 */
export interface PaneDriver {
  /** Saves the pane's state together with the driver's own, so that both are at the same keeper event. */
  readonly saver: DebouncedWriter;
  readonly display: PaneDisplay;
  /** Set by a driver that speaks the agent's protocol itself. */
  readonly channel?: AgentChannel;
  readonly promptQueue: {
    /** Delivers `prompt` now, or queues it. */
    send(prompt: Prompt, options: SendOptions): Promise<SendResult>;
    /** Removes the queued prompts that the pane `sender` sent. */
    removeBySender(sender: string): Promise<void>;
    deliverQueued(): void;
  };
  spawn(request: RunRequest): Promise<void>;
  /** Takes over a run that the keeper still has, and returns its listener. `startupPhase` is for an unstored run. */
  adopt(snapshot: RunSnapshot, startupPhase?: StartupPhase): RunListener;
  /** Called once the buffered events of an adopted run have been replayed. */
  onRecovered(): void;
  /** Called after a hook event has been applied to the status. */
  onHook(): void;
  /** Called before a `fleet report` is applied to the status. */
  onReport(callerPid: number | undefined): void;
  /** Continues a built-in agent that is stopped, or waiting for SIGCONT. */
  continueAgent(): void;
  /** Closes the agent's usage limit menu, and delivers `Pane.queued`, which may have gained a continuation prompt. */
  resumeAfterUsageLimit(): void;
  /** Returns the error if the program that was just spawned could not be executed. */
  detectExecFailure(): Promise<FleetError | undefined>;
  /** Returns the last `count` lines of output as plain text. */
  getLastLines(count: number): string[];
  /** Returns the last non-blank row that a viewer would see. */
  getLastOutputLine(): string | undefined;
  dispose(): Promise<void>;
}

export interface PaneDependencies {
  paths: FleetPaths;
  log: Logger;
  settings(): Settings;
  createDriver(pane: Pane): PaneDriver;
}

/**
 * Resolves to true once `isMet` holds, or to false if `signal` aborts first. `isMet` is checked now and after each
 * event in `emitters`, which maps an event name to its emitter.
 */
export function waitForCondition(
  emitters: Record<string, NodeJS.EventEmitter>,
  isMet: () => boolean,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  return new Promise((resolve) => {
    const check = (): void => {
      const met = isMet();
      if (!met && !signal?.aborted) return;
      for (const [event, emitter] of Object.entries(emitters)) emitter.off(event, check);
      signal?.removeEventListener('abort', check);
      resolve(met);
    };
    for (const [event, emitter] of Object.entries(emitters)) emitter.on(event, check);
    signal?.addEventListener('abort', check);
    check();
  });
}

/** bubblewrap reports termination by a signal as a shell does: 128 plus the signal number. */
const decodeSignalExitCode = (code: number): number => (code > 128 && code <= 128 + 31 ? code - 128 : 0);

type ObservedExit = Exclude<PaneExitStatus, { how: 'disconnected' }>;

function toExitStatus(code: number, signal: number, killed: boolean): ObservedExit {
  const signalName = Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  const cause = signal ? `ended by ${signalName ?? `signal ${signal}`}` : `exited with code ${code}`;
  return { how: killed ? 'killed' : 'exited', code: signal ? 128 + signal : code, message: killed ? 'killed' : cause };
}

function findConfiguredAgent({ program }: PaneSpec, { agents }: Settings): Agent | undefined {
  if (program.type !== 'built-in') return undefined;
  const agent = findBuiltInAgent(program.base);
  if (!agent || agents[program.agent]?.screen_rules !== false) return agent;
  return { ...agent, readScreen: () => undefined, readPromptBox: undefined, planAnswer: undefined };
}

/**
 * The lifecycle and status of one pane, independent of its driver. Emits `changed` when `view` has changed, and
 * `status` after each status event.
 */
export class Pane extends EventEmitter<{ changed: []; status: [] }> {
  view: PaneView;
  status: PaneStatus;
  run: Checkpoint['run'];
  /** Prompts that wait until the agent can accept them. */
  readonly queued: Checkpoint['queued'];
  readonly monitors: StatusMonitors;
  driver: PaneDriver;
  readonly eventLog: EventLog;
  private readonly usageLedger: UsageLedger;
  private readonly builtInAgent: Agent | undefined;
  private prices: Prices;
  private isDisposed = false;

  constructor(
    readonly spec: PaneSpec,
    readonly files: PaneFiles,
    private readonly dependencies: PaneDependencies,
    private readonly listPanes: () => Pane[],
  ) {
    super();
    this.setMaxListeners(0);
    const checkpoint = files.readCheckpoint();
    this.run = checkpoint?.run;
    this.status = checkpoint?.status ?? createInitialStatus(Date.now());
    this.queued = checkpoint?.queued ?? [];
    const settings = dependencies.settings();
    this.builtInAgent = findConfiguredAgent(spec, settings);
    this.prices = settings.prices;
    this.eventLog = new EventLog(files.directory);
    this.usageLedger = new UsageLedger(dependencies.paths.state, spec);
    this.view = this.buildView();
    this.monitors = new StatusMonitors(this, () => dependencies.settings().alerts.silent_after);
    this.driver = dependencies.createDriver(this);
    // A snooze outlasts the pane's process.
    if (!this.isAlive) this.monitors.onStatus();
  }

  get saver(): DebouncedWriter {
    return this.driver.saver;
  }

  get isAlive(): boolean {
    return !this.status.ending;
  }

  /**
   * The built-in agent that fleet started, or one that was started from a shell and identifies itself in its reports.
   */
  get agent(): Agent | undefined {
    const { program } = this.spec;
    if (program.type === 'built-in') return this.builtInAgent;
    return this.status.apps?.map(findAgentByApp).find(Boolean);
  }

  get channel(): AgentChannel | undefined {
    return this.driver.channel ?? this.monitors.agentEvents.channel;
  }

  getConversationEvidence(): ConversationEvidence {
    const { spec, status } = this;
    const { conversationId: id, isConversationEmpty: isEmpty, firstTurnEndedAt, resumed } = status;
    const otherPanes = this.listPanes()
      .filter((other) => other !== this && other.spec.cwd === spec.cwd && other.agent?.name === this.agent?.name)
      .map((other) => ({
        conversation: other.spec.conversation,
        id: other.status.conversationId,
        transcript: other.status.transcript?.path,
        isDuplicate:
          other.spec.program.prompt === spec.program.prompt &&
          other.spec.createdAt <= (firstTurnEndedAt ?? Infinity) &&
          spec.createdAt <= (other.status.firstTurnEndedAt ?? Infinity),
      }));
    return { id, transcript: status.transcript?.path, isEmpty, firstTurnEndedAt, resumed, otherPanes };
  }

  /** Changes the driver of a pane that has ended. The new driver continues from the old one's last checkpoint. */
  async replaceDriver(headless: boolean): Promise<void> {
    const previous = this.driver;
    await this.saver.saveNow();
    await this.files.writeSpec({ ...this.spec, headless });
    await previous.dispose();
    this.spec.headless = headless;
    this.driver = this.dependencies.createDriver(this);
    this.publish();
  }

  /** Called when a new process starts in the pane. */
  beginRun({ id, pid, idle, startupPhase }: NewRun): void {
    this.run = { id, pid, seq: 0, killed: false };
    this.apply({ type: 'restarted', idle, startupPhase });
  }

  getExitStatus(exit: Extract<NumberedEvent, { type: 'exit' }>): ObservedExit {
    const signal = exit.signal || (this.spec.confined ? decodeSignalExitCode(exit.code) : 0);
    return toExitStatus(exit.code, signal, this.run?.killed ?? false);
  }

  onHook(event: unknown, origin?: string): void {
    this.monitors.agentEvents.onHook(event, origin);
    this.driver.onHook();
  }

  /** See `AdapterHost.emit`. */
  emitEvents(events: AgentEvent[], origin?: string): void {
    if (this.isDisposed) return;
    if (events.some(({ type }) => type !== 'retry')) this.monitors.inactivity.onActivity();
    // A replayed event is applied again, because the stored status may be older than the log. A past limit is not.
    const applicable = events.filter((event, index) => {
      const isNew = this.storeEvent(event, origin && `${origin} ${index}`);
      return isNew || event.type !== 'usage_limit' || Date.parse(event.resets_at ?? '') > Date.now();
    });
    this.apply({ type: 'agent_events', events: applicable });
  }

  setPrices(prices: Prices): void {
    if (prices === this.prices) return;
    this.prices = prices;
    if (this.status.usage) this.publish();
  }

  apply(event: StatusEvent, at: number = Date.now()): void {
    const { usageLimit, hasContinued } = this.status;
    this.status = reduceStatus(this.status, event, at);
    // The conversation is not part of `view`.
    if (event.type === 'agent_events' && event.events.some(({ type }) => type === 'conversation'))
      this.saver.scheduleSave(STATUS_SAVE_MS);
    if (event.type === 'ended') this.alertUndeliveredPrompts(at);
    const hasLimitEnded = usageLimit && !this.status.usageLimit;
    const isContinued = !hasContinued && this.status.hasContinued === true;
    if (usageLimit !== this.status.usageLimit) this.saver.scheduleSave(0);
    this.publish();
    if (hasLimitEnded) this.onUsageLimitEnded(isContinued);
    this.emit('status');
  }

  /** For a change that a command requests, which must be on disk before that command returns. */
  async applyAndSave(event: StatusEvent): Promise<void> {
    const before = this.status;
    this.apply(event);
    const after = this.status;
    await this.saver.saveNow().catch((error: unknown) => {
      // The command fails, so its change is rolled back, unless the status has changed again since.
      if (this.status === after) this.status = before;
      this.publish();
      throw error;
    });
  }

  requireAlive(): void {
    const { name } = this.spec;
    if (!this.isAlive)
      throw new FleetError('not_running', `${name} has ended`, `\`fleet resume ${name}\` starts it again.`);
  }

  /** Resolves to true once `isMet` holds, now or after a change of `view`, or to false if `signal` aborts first. */
  waitUntil(isMet: () => boolean, signal?: AbortSignal): Promise<boolean> {
    return waitForCondition({ changed: this }, isMet, signal);
  }

  async dispose(): Promise<void> {
    this.isDisposed = true;
    this.monitors.dispose();
    await this.driver.dispose();
  }

  private buildView(): PaneView {
    const { spec, status, run } = this;
    return buildPaneView(spec, status, run?.programPid ?? run?.pid, priceUsage(status.usage ?? [], this.prices));
  }

  /** Returns false if `event` is stored already. A full disk must not stop the status from changing. */
  private storeEvent(event: AgentEvent, origin: string | undefined): boolean {
    if (event.type === 'state' || event.type === 'context' || event.type === 'conversation') return true;
    try {
      if (event.type !== 'usage') return this.eventLog.append(event, origin);
      this.prices = this.dependencies.settings().prices;
      this.status = reduceStatus(this.status, { type: 'usage', usage: this.usageLedger.record(event) }, Date.now());
    } catch (error) {
      this.dependencies.log.error({ pane: this.spec.id, errno: getErrno(error) }, 'conversation event not saved');
    }
    return true;
  }

  /** The queue and the status are saved together, so a new daemon does not queue the continuation again. */
  private onUsageLimitEnded(isContinued: boolean): void {
    if (isContinued) this.queued.unshift({ text: CONTINUATION_PROMPT, enter: true });
    // The queue waits for `changed`, and the view is the same if the user has acknowledged the item.
    this.emit('changed');
    this.driver.resumeAfterUsageLimit();
  }

  private alertUndeliveredPrompts(at: number): void {
    const count = this.queued.filter(({ progress }) => progress?.step !== 'enter').length;
    if (count === 0) return;
    const prompts = count === 1 ? 'a queued prompt' : `${count} queued prompts`;
    const message = `ended with ${prompts}, which \`fleet resume ${this.spec.name}\` delivers`;
    this.status = reduceStatus(this.status, { type: 'alert', kind: 'queued', message }, at);
  }

  /** Recomputes `view`. Also call it after a change to `spec`. */
  publish(): void {
    this.monitors.onStatus();
    const view = this.buildView();
    if (isDeepStrictEqual(view, this.view)) return;
    this.view = view;
    this.saver.scheduleSave(STATUS_SAVE_MS);
    this.emit('changed');
  }
}
