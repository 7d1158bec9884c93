import { createHash } from 'node:crypto';
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import type { AgentChannel, RequestAnswer } from '../../agents/channel.ts';
import type { HeadlessProtocol, ProtocolContext } from '../../agents/headless-protocol.ts';
import type { SessionState } from '../../storage/headless-state.ts';
import { JsonlReader } from './jsonl-reader.ts';

const TURN_END_STATES = { end_turn: 'done', cancelled: 'idle', error: 'error' } as const;
const MAX_ERROR_LENGTH = 2000;
/** The input for one event is one message to the keeper, which accepts 8 MiB. */
const MAX_INPUT_BYTES = 7 * 1024 * 1024;

/** The position of a keeper event, from which the ids of its handler are derived. */
export interface InputPosition {
  run: number;
  seq: number;
  at: number;
}

/** `number` identifies the call to the daemon that waits for its result. */
export interface OperationCall {
  number: number;
  name: keyof AgentChannel;
  args: unknown[];
}

export type OperationOutcome = { result: unknown } | { error: string };

export interface SessionHost {
  readonly cwd: string;
  isRequestOpen(id: string): boolean;
  emit(event: AgentEvent, origin: string): void;
  /** Receives all input for the agent that one keeper event causes. */
  write(position: InputPosition, text: string): void;
  settle(operation: number, outcome: OperationOutcome): void;
}

type Context = ProtocolContext<unknown> & { releaseAgent(): void };
type Operation = (context: ProtocolContext<unknown>, ...args: unknown[]) => unknown;

const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));

function createUuid(seed: string): string {
  const digest = createHash('sha256').update(seed).digest('hex');
  return digest.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}

function describeOutcome(answer: RequestAnswer): Pick<AgentEventOf<'request_resolved'>, 'outcome' | 'text'> {
  if (answer.type === 'approve') return { outcome: 'approved' };
  if (answer.type === 'deny') return { outcome: 'denied', text: answer.reason };
  return { outcome: 'answered', text: answer.type === 'choice' ? answer.label : answer.answers.flat().join(', ') };
}

/**
 * One run of a headless agent. It does no I/O, and its state depends only on the keeper's events, so a new daemon
 * continues it from the last checkpoint.
 */
export class ProtocolSession {
  private readonly reader = new JsonlReader();

  constructor(
    readonly state: SessionState,
    private readonly protocol: HeadlessProtocol,
    private readonly host: SessionHost,
  ) {
    this.reader.read(Buffer.from(state.incompleteLine, 'base64'));
  }

  get acceptsPrompt(): boolean {
    const { phase, turn, failure } = this.state;
    return phase === 'ready' && !turn && failure === undefined;
  }

  /** True until the agent has completed its handshake, and has responded to a prompt if it has no handshake. */
  get isStarting(): boolean {
    const { phase, turn, hasOutput } = this.state;
    return phase === 'handshake' || (turn !== undefined && !hasOutput);
  }

  save(): SessionState {
    return { ...structuredClone(this.state), incompleteLine: this.reader.incompleteLine.toString('base64') };
  }

  /** Called once the start conditions and the setup have passed. */
  start(position: InputPosition): void {
    const { state } = this;
    if (state.phase !== 'waiting') return;
    this.runHandler(position, (context) => {
      if (state.isTrusted || state.isApproved) return this.startHandshake(context);
      state.phase = 'trust';
      const text = `Trust ${this.host.cwd}? The agent then loads its settings, and runs its hooks and MCP servers.`;
      context.emit({ type: 'permission_request', id: context.createId(), text });
    });
  }

  readOutput(position: InputPosition, bytes: Buffer): void {
    const { state } = this;
    state.hasOutput = true;
    this.runHandler(position, (context) => {
      for (const line of this.reader.read(bytes)) {
        if ('failure' in line) context.fail(line.failure);
        else if (state.failure === undefined) this.protocol.onRecord(context, line.record);
      }
    });
  }

  /** The result of `prompt` is whether it has started a turn. */
  call(position: InputPosition, { number, name, args }: OperationCall): void {
    let outcome: OperationOutcome | undefined = { error: this.state.failure ?? 'failed' };
    this.runHandler(position, (context) => {
      let isDeferred = false;
      const defer = (): number => ((isDeferred = true), number);
      try {
        const result = this.runOperation({ ...context, defer }, { number, name, args }, () => isDeferred);
        outcome = isDeferred && name !== 'prompt' ? undefined : { result };
      } catch (error) {
        outcome = { error: getErrorMessage(error) };
      }
    });
    if (outcome) this.host.settle(number, outcome);
  }

  fail(reason: string): void {
    this.state.failure ??= reason.slice(0, MAX_ERROR_LENGTH);
  }

  private runOperation(context: Context, { number, name, args }: OperationCall, isDeferred: () => boolean): unknown {
    if (name === 'prompt') return this.startTurn(context, args[0] as string, number);
    if (name !== 'answer') return this.getOperation(name)(context, ...args);
    const [id, answer] = args as [string, RequestAnswer];
    if (!this.host.isRequestOpen(id)) return { isAccepted: false };
    // Emitted here, so that a daemon that replays the answer also closes the request.
    const closeRequest = (): void => context.emit({ type: 'request_resolved', id, ...describeOutcome(answer) });
    if (this.state.phase === 'trust') {
      closeRequest();
      this.state.isApproved = answer.type === 'approve';
      if (this.state.isApproved) this.startHandshake(context);
      else context.fail('was not started, because its directory is not trusted');
      return { isAccepted: true };
    }
    const result = (this.getOperation(name)(context, id, answer) ?? { isAccepted: true }) as { isAccepted: boolean };
    if (result.isAccepted && !isDeferred()) closeRequest();
    return result;
  }

  private getOperation(name: keyof AgentChannel): Operation {
    if (this.state.phase !== 'ready') throw new Error('it is still starting');
    const operation = this.protocol.operations[name];
    if (!operation) throw new Error(`its protocol has no operation "${name}"`);
    return operation as Operation;
  }

  private startHandshake(context: Context): void {
    this.state.phase = 'handshake';
    context.releaseAgent();
    this.protocol.start(context);
  }

  private startTurn(context: Context, text: string, operation: number): boolean {
    if (!this.acceptsPrompt) return false;
    this.state.turn = { operation };
    context.emit({ type: 'state', state: 'working' });
    try {
      this.getOperation('prompt')({ ...context, defer: () => operation }, text);
    } catch (error) {
      context.reject(operation, getErrorMessage(error));
    }
    return true;
  }

  private onReady(context: Context): void {
    const { state } = this;
    if (state.phase !== 'handshake') return;
    const { firstPrompt } = state;
    state.phase = 'ready';
    state.firstPrompt = undefined;
    if (firstPrompt === undefined) context.emit({ type: 'state', state: 'idle' });
    else this.startTurn(context, firstPrompt, 0);
  }

  /** Returns `event`, followed by the change of state that it implies. */
  private trackTurn(event: AgentEvent): AgentEvent[] {
    const { state } = this;
    if (event.type === 'state' && event.state === 'working') state.turn ??= {};
    if ((event.type === 'error' || event.type === 'usage_limit') && state.turn)
      state.turn.error = event.text.slice(0, MAX_ERROR_LENGTH);
    if (event.type !== 'turn_end' || !state.turn) return [event];
    const message = event.stop_reason === 'error' ? state.turn.error : undefined;
    state.turn = undefined;
    return [event, { type: 'state', state: TURN_END_STATES[event.stop_reason], message }];
  }

  private runHandler(position: InputPosition, handler: (context: Context) => void): void {
    const { state, host } = this;
    if (state.failure !== undefined) return;
    const prefix = `${position.run} ${position.seq}`;
    let input = '';
    let idCount = 0;
    let eventCount = 0;
    const context: Context = {
      state: state.protocol,
      now: position.at,
      createId: () => createUuid(`${prefix} ${idCount++}`),
      write: (record) => void (input += `${JSON.stringify(record)}\n`),
      // The shell of `prependReleaseCommand` reads this line, and then executes the agent.
      releaseAgent: () => void (input += '\n'),
      emit: (...events) => {
        for (const event of events.flatMap((each) => this.trackTurn(each)))
          host.emit(event, `${prefix} ${eventCount++}`);
      },
      markReady: () => this.onReady(context),
      fail: (reason) => this.fail(reason),
      defer: () => 0,
      resolve: (operation, result) => host.settle(operation, { result }),
      reject: (operation, text) => {
        if (state.turn?.operation !== operation) return host.settle(operation, { error: text });
        context.emit({ type: 'error', text }, { type: 'turn_end', stop_reason: 'error' });
      },
    };
    try {
      handler(context);
    } catch (error) {
      this.fail(`wrote a record that fleet could not handle: ${getErrorMessage(error)}`);
    }
    if (Buffer.byteLength(input) > MAX_INPUT_BYTES) this.fail(`needs a reply of more than ${MAX_INPUT_BYTES} bytes`);
    else if (input) host.write(position, input);
  }
}
