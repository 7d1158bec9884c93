import { randomInt } from 'node:crypto';
import { stripVTControlCharacters } from 'node:util';
import type { StartupPhase } from '#arbiter/pane-status';
import { FleetError } from '#protocol/errors';
import type { AgentChannel } from '../../agents/channel.ts';
import type { HeadlessProtocol } from '../../agents/headless-protocol.ts';
import { checkPromptSize, type HeadlessStart } from '../../agents/launch.ts';
import type { NumberedEvent, RunListener, RunSnapshot } from '../../keeper/messages.ts';
import type { DebouncedWriter } from '../../storage/debounced-writer.ts';
import type { SessionState } from '../../storage/headless-state.ts';
import type { Pane, PaneDriver, RunRequest } from '../pane.ts';
import { Checkpointer, type CheckpointerDependencies } from '../pty/checkpointer.ts';
import type { ConfirmSender } from '../prompt-queue.ts';
import { terminateProcesses } from '../terminate-processes.ts';
import { ConversationDisplay } from './conversation-display.ts';
import { HeadlessPromptQueue } from './headless-prompt-queue.ts';
import { type EditorAction, parseAnswer } from './line-editor.ts';
import { type OperationCall, type OperationOutcome, ProtocolSession } from './protocol-session.ts';

/** Agents complete their handshake within seconds, also on a busy host. */
const START_TIMEOUT_MS = 60_000;
/** Long enough for a compaction, which is one model request. */
const OPERATION_TIMEOUT_MS = 300_000;
const MAX_STDERR_TAIL_LENGTH = 500;

/**
 * Every input that changes the session goes through the keeper's event log, so that a new daemon replays it in the same
 * order among the agent's output.
 */
type Command =
  | ({ type: 'launch'; isApproved: boolean } & HeadlessStart)
  | { type: 'start' }
  | { type: 'timeout' }
  /** `isQueued` marks a prompt that leaves the pane's queue if it starts a turn. */
  | ({ type: 'call'; isQueued?: boolean } & OperationCall);

interface HeadlessDriverDependencies extends CheckpointerDependencies {
  confirmSender: ConfirmSender;
}

/** Runs an agent on pipes of the keeper, and speaks its protocol. */
export class HeadlessDriver implements PaneDriver, RunListener {
  readonly display: ConversationDisplay;
  readonly channel: AgentChannel;
  private readonly checkpointer: Checkpointer;
  readonly promptQueue: HeadlessPromptQueue;
  private readonly pendingCalls = new Map<number, (outcome: OperationOutcome) => void>();
  private session: ProtocolSession | undefined;
  /** False until the buffered events have been replayed. Only then may the driver act on the state. */
  private isCurrent = false;
  private isTerminating = false;
  private startTimer: NodeJS.Timeout | undefined;
  /** The lines that a viewer has entered for an open request. */
  private answerLines: { requestId?: string; lines: string[] } = { lines: [] };

  constructor(
    private readonly pane: Pane,
    private readonly protocol: HeadlessProtocol,
    private readonly dependencies: HeadlessDriverDependencies,
  ) {
    const stored = pane.files.readCheckpoint()?.headless;
    this.session = stored?.session && this.createSession(stored.session);
    this.checkpointer = new Checkpointer(pane.spec.id, pane, pane.files, dependencies, () => ({
      session: this.session?.save(),
      display: structuredClone(this.display.state),
    }));
    this.display = new ConversationDisplay(pane, stored?.display ?? { draft: '', streamedTypes: [] }, {
      getScreen: () => this.checkpointer.screen,
      requestResize: (size) => pane.run && dependencies.keeper.send({ type: 'resize', run: pane.run.id, ...size }),
      onAction: (action) => void this.handleViewerAction(action),
    });
    this.promptQueue = new HeadlessPromptQueue(pane, dependencies.confirmSender, {
      acceptsPrompt: () => this.isCurrent && this.session?.acceptsPrompt === true,
      startTurn: async (text, isQueued) => (await this.callOperation('prompt', [text], isQueued)) === true,
    });
    const names = new Set(['answer', ...Object.keys(protocol.operations)]) as Set<keyof AgentChannel>;
    this.channel = {
      ...Object.fromEntries([...names].map((name) => [name, (...args: unknown[]) => this.callOperation(name, args)])),
      prompt: async (text) => {
        await this.promptQueue.send({ text, raw: true }, { enter: true });
      },
    };
    pane.on('changed', this.reconcile);
  }

  get saver(): DebouncedWriter {
    return this.checkpointer.saver;
  }

  async spawn({ run, command, env, headless, size = this.display.screen.size, onStarted }: RunRequest): Promise<void> {
    const { spec } = this.pane;
    const firstCommand = JSON.stringify({ type: 'launch', ...headless, isApproved: !!this.session?.state.isApproved });
    const request = { run: run.id, command, env, cwd: spec.cwd, ...size, note: spec, pipes: { firstCommand } };
    await this.dependencies.keeper.spawn('pipes', request, (pid) => {
      this.session = undefined;
      [this.isCurrent, this.isTerminating] = [true, false];
      this.display.beginRun(size);
      this.pane.beginRun({ ...run, pid });
      onStarted(pid);
      return this;
    });
  }

  adopt({ run, pid, cols, rows }: RunSnapshot, startupPhase?: StartupPhase): RunListener {
    if (this.pane.run?.id === run) return this;
    this.session = undefined;
    this.display.beginRun({ cols, rows });
    this.pane.beginRun({ id: run, pid, idle: false, startupPhase });
    return this;
  }

  onRecovered(): void {
    this.isCurrent = true;
    if (!this.session && this.pane.isAlive) this.markStateLost();
    this.pane.monitors.onStatus();
    this.reconcile();
  }

  onEvent(event: NumberedEvent, bytes: Buffer): void {
    const { run } = this.pane;
    if (run?.id !== event.run || event.seq <= run.seq) return;
    if (event.seq > run.seq + 1) this.markStateLost();
    run.seq = event.seq;
    this.checkpointer.recordEvent(bytes);
    if (event.type === 'command') this.applyCommand(event, JSON.parse(bytes.toString()) as Command);
    else if (event.type === 'output') this.session?.readOutput(event, bytes);
    else if (event.type === 'stderr') this.onStderr(bytes.toString());
    else if (event.type === 'resized') this.display.applySize(event);
    else if (event.type === 'pipe_closed') this.session?.fail(`closed its ${event.pipe}`);
    else this.onExit(event);
    this.reconcile();
  }

  resumeAfterUsageLimit(): void {
    this.promptQueue.deliverQueued();
  }

  // These concern a terminal.
  onCongestion(): void {}
  onHook(): void {}
  onReport(): void {}
  continueAgent(): void {}

  /** The agent may first wait for trust, so a failed `exec` is reported later, as an early exit. */
  async detectExecFailure(): Promise<undefined> {}

  getLastLines(count: number): string[] {
    return this.display.screen.getLastLines(count);
  }

  getLastOutputLine(): string | undefined {
    return this.getLastLines(1)[0]?.trim();
  }

  async dispose(): Promise<void> {
    this.pane.off('changed', this.reconcile);
    clearTimeout(this.startTimer);
    await this.checkpointer.dispose();
  }

  /** Does what the current state requires. It is idempotent, because a previous daemon may have done it too. */
  private readonly reconcile = (): void => {
    const { pane, session } = this;
    const { run } = pane;
    if (!session?.isStarting || !pane.isAlive) {
      clearTimeout(this.startTimer);
      this.startTimer = undefined;
    }
    if (!this.isCurrent || !session || !run || !pane.isAlive || this.isTerminating) return;
    if (session.state.failure !== undefined) {
      this.isTerminating = true;
      return void terminateProcesses({ tag: run.id, leader: run.pid, isConfined: pane.spec.confined });
    }
    if (session.state.phase === 'waiting' && !pane.status.prelude) this.sendCommand({ type: 'start' });
    if (session.isStarting)
      this.startTimer ??= setTimeout(() => this.sendCommand({ type: 'timeout' }), START_TIMEOUT_MS);
    this.promptQueue.deliverQueued();
  };

  private createSession(state: SessionState): ProtocolSession {
    const { pane } = this;
    return new ProtocolSession(state, this.protocol, {
      cwd: pane.spec.cwd,
      isRequestOpen: (id) => pane.status.requests?.some((request) => request.id === id) ?? false,
      emit: (event, origin) => {
        this.display.showEvent(event);
        pane.emitEvents([event], origin);
      },
      write: ({ run, seq }, text) => this.dependencies.keeper.send({ type: 'reply', run, seq }, Buffer.from(text)),
      settle: (operation, outcome) => this.pendingCalls.get(operation)?.(outcome),
    });
  }

  private beginSession({
    state,
    isTrusted,
    isApproved,
    firstPrompt,
  }: Omit<Command & { type: 'launch' }, 'type'>): void {
    const progress = { phase: 'waiting', hasOutput: false, incompleteLine: '', stderrTail: '' } as const;
    this.session = this.createSession({ ...progress, protocol: state, isTrusted, isApproved, firstPrompt });
  }

  /** After a full disk or a deleted checkpoint, the position in the protocol is unknown. */
  private markStateLost(): void {
    if (!this.session) this.beginSession({ state: null, isTrusted: false, isApproved: false });
    this.session?.fail('was stopped, because the state of its protocol could not be stored');
  }

  private sendCommand(command: Command): void {
    const { run } = this.pane;
    if (run) this.dependencies.keeper.send({ type: 'command', run: run.id }, Buffer.from(JSON.stringify(command)));
  }

  private applyCommand(event: NumberedEvent, command: Command): void {
    const { pane, session } = this;
    if (command.type === 'launch') this.beginSession(command);
    else if (command.type === 'start') {
      // In a replay, the checkpoint may be older than the end of the start-up phase.
      if (pane.status.prelude) pane.apply({ type: 'startup_phase' });
      session?.start(event);
    } else if (command.type === 'timeout') {
      if (session?.isStarting) session.fail(`did not respond within ${START_TIMEOUT_MS / 1000} s of its start`);
    } else {
      const isDequeued = command.isQueued && session?.acceptsPrompt;
      const index = isDequeued ? pane.queued.findIndex(({ text }) => text === command.args[0]) : -1;
      if (index >= 0) pane.queued.splice(index, 1);
      session?.call(event, command);
    }
  }

  private async callOperation(name: keyof AgentChannel, allArgs: unknown[], isQueued?: boolean): Promise<unknown> {
    const { pane } = this;
    pane.requireAlive();
    const number = randomInt(1, 2 ** 48);
    // JSON would turn an omitted argument into null.
    const args = allArgs.slice(0, allArgs.findLastIndex((arg) => arg !== undefined) + 1);
    let timer: NodeJS.Timeout | undefined;
    const outcome = await new Promise<OperationOutcome>((resolve) => {
      this.pendingCalls.set(number, resolve);
      timer = setTimeout(resolve, OPERATION_TIMEOUT_MS, { error: `no reply within ${OPERATION_TIMEOUT_MS / 1000} s` });
      this.sendCommand({ type: 'call', number, name, args, isQueued });
    });
    clearTimeout(timer);
    this.pendingCalls.delete(number);
    if ('result' in outcome) return outcome.result;
    const hint = `Check it with \`fleet peek ${pane.spec.name}\`.`;
    throw new FleetError('not_answerable', `the agent in ${pane.spec.name}: ${outcome.error}`, hint);
  }

  private onStderr(text: string): void {
    const state = this.session?.state;
    if (state && state.phase !== 'waiting') state.stderrTail = (state.stderrTail + text).slice(-MAX_STDERR_TAIL_LENGTH);
    this.display.showText('dim', text, 'stderr');
  }

  /** Undefined if the agent has exited normally between turns. */
  private describeFailure(exitMessage: string, exitCode: number): string | undefined {
    const { name, program } = this.pane.spec;
    const { failure, phase, turn, stderrTail = '' } = this.session?.state ?? {};
    const moment = phase === 'ready' ? (turn ? ' during a turn' : '') : ' before it was ready';
    if (failure === undefined && !moment && exitCode === 0) return undefined;
    const lastLines = stripVTControlCharacters(stderrTail)
      .trim()
      .split(/\s*\n\s*/)
      .slice(-3)
      .join(' ');
    const reason = `${program.agent} ${failure ?? exitMessage + moment}${lastLines && ` (stderr: ${lastLines})`}`;
    return `${reason}; \`fleet resume ${name}\` starts it again`;
  }

  private onExit(exit: Extract<NumberedEvent, { type: 'exit' }>): void {
    const { pane, session } = this;
    const exitStatus = pane.getExitStatus(exit);
    const isExpected = exitStatus.how === 'killed' || pane.status.prelude !== undefined;
    const failure = isExpected ? undefined : this.describeFailure(exitStatus.message, exitStatus.code);
    const origin = `${exit.run} ${exit.seq}`;
    if (failure) this.display.showText('red', failure);
    if (failure) pane.emitEvents([{ type: 'error', text: failure }], `${origin} 0`);
    if (session?.state.turn)
      pane.emitEvents([{ type: 'turn_end', stop_reason: failure ? 'error' : 'cancelled' }], `${origin} 1`);
    pane.apply(
      { type: 'ended', exitStatus: failure ? { ...exitStatus, message: failure, isFailure: true } : exitStatus },
      exit.at,
    );
    this.dependencies.log.info({ pane: pane.spec.id, code: exitStatus.code }, 'pane ended');
    for (const settle of this.pendingCalls.values()) settle({ error: failure ?? 'it has ended' });
  }

  private async handleViewerAction(action: EditorAction): Promise<void> {
    try {
      if (action.type === 'submit') await this.submitLine(action.text);
      else if (this.session?.state.turn) await this.callOperation('interrupt', []);
    } catch (error) {
      this.display.showText('red', FleetError.from(error).message);
    }
  }

  /** While a request is open, a line is its answer. Otherwise it is a prompt. */
  private async submitLine(line: string): Promise<void> {
    checkPromptSize(line);
    this.pane.apply({ type: 'continuation_cancelled' });
    const [request] = this.pane.status.requests ?? [];
    let text: string | undefined = line;
    if (request) {
      if (this.answerLines.requestId !== request.id) this.answerLines = { requestId: request.id, lines: [] };
      const count = this.answerLines.lines.push(line);
      const answer = parseAnswer(request, this.answerLines.lines);
      const notice = request.questions ? `  answer ${count}: ${line}` : `Enter y or n first. Not sent: ${line}`;
      if (!answer) return this.display.showText('dim', notice);
      this.answerLines = { lines: [] };
      text = (await this.channel.answer?.(request.id, answer))?.followUp;
    }
    if (text === undefined) return;
    const { delivery } = await this.promptQueue.send({ text, raw: true }, { enter: true });
    if (delivery === 'queued') this.display.showText('dim', `queued: ${text}`);
  }
}
