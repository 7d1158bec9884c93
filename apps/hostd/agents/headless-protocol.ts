import type { AgentEvent } from '#protocol/conversation';
import type { AgentChannel } from './channel.ts';

/**
 * What a handler of a `HeadlessProtocol` may use. A new daemon calls the handlers again, for all input since it last
 * stored `state`, and discards the effects that have already happened. So a handler is synchronous and deterministic: it
 * keeps nothing outside `state`, and uses no I/O, clock or random number.
 */
export interface ProtocolContext<State> {
  /** JSON data. Handlers change it in place. Keep it small: it is stored with each checkpoint. */
  readonly state: State;
  /** When the keeper received the input, in ms. */
  readonly now: number;
  /** Returns a UUID that is unique among all runs, and the same in a replay. */
  createId(): string;
  /** Writes one line to the agent's stdin. */
  write(record: object): void;
  /**
   * `turn_end` also sets the pane's state. If its `stop_reason` is `error`, the turn's last `error` is the message. A
   * turn that the agent starts by itself needs a `state` event with `working`.
   */
  emit(...events: AgentEvent[]): void;
  /** Ends the handshake. The first prompt follows, unless the run continues a conversation. */
  markReady(): void;
  /** Terminates the agent. `reason` follows the agent's name in the pane's error, as in "could not load its thread". */
  fail(reason: string): void;
  /** Leaves the current operation pending. Returns the number for `resolve` or `reject`, to keep in `state`. */
  defer(): number;
  resolve(operation: number, result?: unknown): void;
  reject(operation: number, message: string): void;
}

/**
 * The methods of `AgentChannel`, whose arguments must be JSON. Unless an operation calls `defer`, its caller gets its
 * return value or its error. The pane is `working` from `prompt` until `turn_end`. `prompt` and `steer` cause the
 * `user_message`, and `prompt` may be a slash command.
 */
type ProtocolOperations<State> = {
  [Name in keyof AgentChannel]: (
    context: ProtocolContext<State>,
    ...args: Parameters<NonNullable<AgentChannel[Name]>>
  ) => Awaited<ReturnType<NonNullable<AgentChannel[Name]>>> | void;
};

/** An agent's JSON Lines protocol on stdio, as a state machine. All records are untrusted. */
export interface HeadlessProtocol<State = unknown> {
  /** Starts the handshake, or calls `markReady` if there is none. */
  start(context: ProtocolContext<State>): void;
  /** Handles one line of stdout. It ignores an unknown notification, and rejects an unknown request. */
  onRecord(context: ProtocolContext<State>, record: object): void;
  /** Called only after `markReady`. `answer` is called only for an open request; `request_resolved` follows it. */
  operations: ProtocolOperations<State>;
}
