import type { PromptBoxState } from '#arbiter/delivery';
import type { AgentEvent } from '#protocol/conversation';
import type { PaneStatus } from '#arbiter/pane-status';
import type { ScreenState } from '#arbiter/screen-state';
import type { Environment } from '#protocol/environment';
import type { Approval } from '#protocol/methods/fans';
import type { PaneSpec } from '../storage/pane-spec.ts';
import type { AdapterHost, AgentChannel, AgentConnection } from './channel.ts';
import type { HeadlessProtocol } from './headless-protocol.ts';
import type { PromptBoxScreen } from './prompt-box.ts';

/** Contains the absolute path of `fleet`. */
export const COMMAND_VARIABLE = 'FLEET_HOOK_COMMAND';
/** Set by the user to start agents without `fleet mcp`. */
export const NO_MCP_VARIABLE = 'FLEET_NO_MCP';

/** The directory, environment and worktree in which an agent starts. */
export interface LaunchContext extends Pick<PaneSpec, 'cwd' | 'worktree'> {
  env: Environment;
}

/** What fleet has observed of the conversation that a pane last had. */
export interface ConversationEvidence extends Pick<PaneStatus, 'firstTurnEndedAt' | 'resumed'> {
  /** As the agent's plugin reported it. */
  id?: string;
  /** The file that `AgentAdapter.findTranscript` last returned. */
  transcript?: string;
  /** The agent has left `id` and `transcript` for a new conversation, which has no prompt. */
  isEmpty?: boolean;
  /** The other panes of the same agent in the same directory. */
  otherPanes?: OtherPane[];
}

interface OtherPane extends Pick<ConversationEvidence, 'id' | 'transcript'> {
  /** The id that fleet chose for its first conversation. */
  conversation: string;
  /** It has the same first prompt, and the two first turns overlap, so the agent's files look the same for both. */
  isDuplicate: boolean;
}

/** Everything that can identify the conversation of a pane. */
export interface PaneLaunchContext extends LaunchContext {
  /** A UUID that fleet chose for this pane's conversation, for agents that accept one. */
  conversation: string;
  evidence?: ConversationEvidence;
}

export interface LaunchRequest extends PaneLaunchContext {
  /** Extra flags from config.toml. */
  args: string[];
  /** The absolute path of `fleet`, whose `hook` command passes its stdin to `onHook` and prints nothing. */
  fleetCommand: string;
}

export interface Launch {
  /** The arguments, without the program name. */
  args: string[];
  /** A command that gets the program name and `args` as further arguments, and runs the TUI. */
  wrapper?: string[];
  /** Added to the pane's environment. */
  env?: Environment;
  /** From `Agent.resume`. It becomes `ConversationEvidence.resumed`. */
  resumed?: {
    conversation?: string;
    isEmpty?: boolean;
    /** Where to continue in the transcript, if a headless run has stored the earlier events under other ids. */
    transcript?: PaneStatus['transcript'];
  };
}

export interface HeadlessLaunch<State = unknown> extends Launch {
  /** The first `ProtocolContext.state` of the run. It is stored, so it must hold no secret. */
  state: State;
  /** If false, the process starts only after the user's approval. So `args` and `env` may always assume trust. */
  isTrusted: boolean;
  /** Whether it continues an earlier conversation, and therefore gets no first prompt. */
  continuesConversation: boolean;
}

export interface HeadlessAgent<State = unknown> extends HeadlessProtocol<State> {
  /**
   * `resume` is set for `fleet resume`, with the parameters of `Agent.resume`. The earlier run may have been in the TUI.
   * `request.evidence.id` is from the last `conversation` event.
   */
  launch(request: LaunchRequest, resume?: { startedAt: number; prompt: string }): Promise<HeadlessLaunch<State>>;
}

/** The title and visible text of an agent's screen. */
export interface ScreenText {
  title: string;
  /** The visible rows, top first, without trailing spaces. */
  lines: string[];
  /** The same rows with their SGR sequences. Set only for `Agent.planAnswer`. */
  getStyledLines?: () => string[];
}

/**
 * Converts the hooks, transcript records and connections of one run to events. It may keep state, but each new daemon
 * creates it again. All of its input is untrusted.
 */
export interface AgentAdapter {
  /**
   * For an agent that was started with hooks. Returns no events for a subagent or a nested agent. The agent's
   * tools can send the same input, so it must not describe a request.
   */
  onHook?(event: unknown): AgentEvent[];
  /**
   * Returns the path of the agent's JSON Lines transcript, once that exists. Called again at the start of each turn.
   * `pid` is the pane's process. `null` means a new conversation without a prompt.
   */
  findTranscript?(evidence: ConversationEvidence, pid: number | undefined): Promise<string | null | undefined>;
  /** Set if only the running process shows its conversation. `findTranscript` then follows all output between turns. */
  needsRunningProcess?: boolean;
  /** Handles one parsed line of the transcript. */
  onTranscript?(record: unknown): AgentEvent[];
  /** Takes a connection from a process of the pane. Without it, connections are closed. */
  onConnection?(connection: AgentConnection): void;
  /** Handles an event that was posted on a connection which `onConnection` has not closed. */
  onChannelEvent?(event: unknown): AgentEvent[];
  /** Called after each status event, including those that the adapter emits. */
  onStatus?(status: PaneStatus): void;
  /** Read for each command, so a getter can return undefined while the agent is not connected. */
  readonly channel?: AgentChannel;
  dispose?(): void;
}

/** The `text` of a `choice` is one of the labels in the dialog's `choices`. */
export type Answer = { type: 'approve' } | { type: 'deny' } | { type: 'text' | 'choice'; text: string };

/** The input that gives an answer to the open dialog. */
export type AnswerPlan =
  | {
      /** Written in order, each after the agent has rendered the previous one. A paste is sent as a bracketed paste. */
      steps: ({ keys: string } | { paste: string })[];
      /**
       * Sent as a prompt once the agent is between turns: the reason for a denial, if the dialog has no field for it.
       */
      followUp?: string;
    }
  | {
      /** Keys that confirm nothing, such as arrows. After them, the plan is made again until it has `steps`. */
      preparation: string[];
      /** Present if `preparation` cancels the turn of the pane's first prompt. True if fleet has to send it again. */
      repeatsPrompt?: boolean;
    }
  /** A message for the user that explains why this answer does not apply to this dialog. */
  | { rejection: string };

export interface ApprovalFlag {
  args: string[];
  /** Other flags that control the same setting. If the user has passed one, `args` is not added. */
  conflictingFlags?: string[];
}

/** The definition of one built-in agent. Create it with `defineAgent`. */
export interface Agent {
  /** Also the name of its program. */
  name: string;
  /** Its `app` in status reports, which identifies it when the user starts it from a shell. */
  app?: string;
  /** The command that installs it. */
  install: string;
  /** Returns the variables in `env` that the agent sets for its own tools. A pane must not inherit them. */
  findLeakedVariables(env: Environment): string[];
  /** Whether the agent would interpret `prompt` as a shell command, a subcommand or a slash command. */
  isCommand(prompt: string): boolean;
  /** What `fan --approve` adds to its flags. */
  approval?: Record<Approval, ApprovalFlag[]>;
  start(request: LaunchRequest, prompt: string): Promise<Launch>;
  /**
   * Continues the conversation of the pane that first started at `startedAt` (ms). Undefined if the agent stored none.
   * `prompt`, as given to `start`, helps to find the conversation where `request.evidence` does not name it. Throws if
   * the conversation is ambiguous.
   */
  resume(request: LaunchRequest, startedAt: number, prompt?: string): Promise<Launch | undefined>;
  /**
   * Pure. Matches only an active dialog or indicator, never transcript text. Undefined means unknown: the screen may be
   * partly rendered.
   */
  readScreen(screenText: ScreenText): ScreenState | undefined;
  /** Pure. True while the agent restarts itself: the screen is then unchanged for a while, but needs no input. */
  isRestarting?(screenText: ScreenText): boolean;
  /** Pure. While the agent shows a menu that a usage limit opened, returns the key that closes it. */
  findLimitMenuKey?(screenText: ScreenText): string | undefined;
  /** Pure. Without it, a prompt is written whenever the agent is between turns. */
  readPromptBox?(screen: PromptBoxScreen): PromptBoxState;
  /**
   * Pure. Returns undefined if no dialog is open. A `text` answer never approves, and `approve` grants permission only
   * once.
   */
  planAnswer?(screenText: ScreenText, answer: Answer): AnswerPlan | undefined;
  /**
   * `context.env` contains only HOME and `homeVariables`, because it is stored for use after a daemon restart.
   * `startedAt` and `prompt` are as for `resume`.
   */
  createAdapter?(context: PaneLaunchContext, startedAt: number, prompt: string, host: AdapterHost): AgentAdapter;
  /** For `--headless`. */
  // oxlint-disable-next-line typescript/no-explicit-any -- each protocol has its own state
  headless?: HeadlessAgent<any>;
  /** Set if a prompt that is typed during a turn joins that turn. Used if the channel has no `steer`. */
  steersByKeys?: boolean;
  /** The commands to type if the channel lacks the operation. The argument follows after a space. */
  slashCommands?: { compact?: string; model?: string; takesCompactInstructions?: boolean };
  /** The variables that locate the agent's files. None may contain a secret. */
  homeVariables?: string[];
}
