import { z } from 'zod';
import type { AgentEvent } from '#protocol/conversation';
import type { PaneStatus } from '#arbiter/pane-status';

/** `fleet answer` has checked that the answer fits the type of the request. */
export type RequestAnswer =
  /** Grants permission once. */
  | { type: 'approve' }
  /** Also dismisses a question. `reason` is the user's text for the agent. */
  | { type: 'deny'; reason?: string }
  /** One of the `choices` of a permission request. */
  | { type: 'choice'; label: string }
  /** For each question, in order, the selected labels or one free text. */
  | { type: 'answers'; answers: string[][] };

/** The conversation that an agent with a conversation tree has open. */
export const sessionStateSchema = z.object({
  sessionId: z.string(),
  /** Unset if the agent stores nothing. The file may not exist yet. */
  sessionFile: z.string().optional(),
  /** The current position in the tree. Defaults to the last entry of `sessionFile`. */
  leafId: z.string().nullish(),
  model: z.object({ provider: z.string(), id: z.string() }).nullish(),
  thinkingLevel: z.string(),
});

export type SessionState = z.infer<typeof sessionStateSchema>;

/**
 * The operations that an agent offers without keys. Commands prefer them. Each resolves once the agent has accepted it,
 * and an error is shown to the user.
 */
export interface AgentChannel {
  /**
   * Answers the open request `id`. The agent decides between this answer and one in the terminal: `isAccepted` is false
   * if the request was already resolved. `followUp` is queued as a prompt, for a `reason` that the agent cannot take.
   */
  answer?(id: string, answer: RequestAnswer): Promise<{ isAccepted: boolean; followUp?: string }>;
  /** Starts a turn. Called only between turns, and never with a slash command. */
  prompt?(text: string): Promise<void>;
  /** Adds `text` to the running turn. */
  steer?(text: string): Promise<void>;
  interrupt?(): Promise<void>;
  compact?(instructions?: string): Promise<void>;
  setModel?(model: string): Promise<void>;
  setThinkingLevel?(level: string): Promise<void>;
  getSession?(): Promise<SessionState>;
  /** Continues in a new conversation, with the messages before the prompt `entryId`. */
  forkSession?(entryId: string): Promise<void>;
  switchSession?(sessionFile: string): Promise<void>;
  /** Moves to before the prompt, or after the reply, `entryId` of the current conversation. */
  navigateTree?(entryId: string): Promise<void>;
}

/** A plugin or hook process of the pane that has opened a `PaneChannel`. All of its input is untrusted. */
export interface AgentConnection {
  /** Chosen by the process. It is the same after a daemon restart, so it can identify a request. */
  readonly id: string;
  readonly hello: unknown;
  /** From the kernel. The agent's tools are in the pane too, and can also connect. */
  readonly pid: number | undefined;
  /** Aborts when the connection ends. */
  readonly signal: AbortSignal;
  /** Sends `command` to this process only. Rejects if its handler throws, or if it disconnects or does not reply. */
  request(command: unknown): Promise<unknown>;
  close(): void;
}

/** The pane of an adapter. */
export interface AdapterHost {
  getStatus(): PaneStatus;
  /** The pane's process, which is bubblewrap in a confined pane. */
  getPid(): number | undefined;
  /**
   * Stores `events` and applies them to the status. `origin` identifies the record that they were parsed from, so that
   * events without an id are stored once if that record is read again.
   */
  emit(events: AgentEvent[], origin?: string): void;
  /** Stores `PaneStatus.pluginPid`. */
  setPluginPid(pid: number): void;
  /** Emits the events of another JSON Lines file from its start, such as the usage in a subagent's transcript. */
  tailFile(path: string, parseRecord: (record: unknown) => AgentEvent[]): void;
}
