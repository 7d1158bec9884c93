import { z } from 'zod';
import { questionSchema } from '#protocol/conversation';
import { blockKindSchema, paneStateSchema, sourceSchema } from '#protocol/views';
import { type StateInterval, stateIntervalSchema, storedRecordSchema } from './status-records.ts';

const observationSchema = z.object({
  state: paneStateSchema,
  kind: blockKindSchema.optional(),
  message: z.string().optional(),
  /** The option labels of the dialog on the screen. */
  choices: z.array(z.string()).optional(),
  source: sourceSchema.optional(),
  episode: stateIntervalSchema,
});

/** A permission request, or a request with `questions`, that the agent's channel can answer. */
const openRequestSchema = observationSchema.extend({
  id: z.string(),
  toolCall: z.string().optional(),
  questions: z.array(questionSchema).optional(),
  /** The answers to the first questions, which the agent gets together with the last one. */
  answers: z.array(z.array(z.string())).optional(),
});

export const modelUsageSchema = z.object({
  model: z.string(),
  input: z.number(),
  output: z.number(),
  cached: z.number(),
  cacheWrite: z.number(),
  cost: z.number().optional(),
});

const usageLimitSchema = z.object({
  text: z.string(),
  resetsAt: z.number().optional(),
  /** `used` means that the limit has also rejected the continuation. */
  continuation: z.enum(['pending', 'cancelled', 'used']),
  isSeen: z.boolean().optional(),
  episode: stateIntervalSchema,
});

const exitStatusSchema = z.discriminatedUnion('how', [
  /** `isFailure` marks an exit that is an error whatever its `code`, and whose `message` gives the reason. */
  z.object({
    how: z.literal(['exited', 'killed']),
    code: z.int(),
    message: z.string(),
    isFailure: z.boolean().optional(),
  }),
  /** The PTY was lost with the keeper, so the exit was not observed. */
  z.object({ how: z.literal('disconnected'), message: z.string() }),
]);

const alertSchema = z.object({
  kind: z.enum([
    'repeated_failure',
    'retrying',
    'context',
    'silent',
    'notification',
    'denied',
    'overlap',
    'stash',
    'ghost',
    'verdict',
    'queued',
    'undelivered',
  ]),
  message: z.string(),
  episode: stateIntervalSchema,
});

const toolSchema = z.object({ call: z.string(), name: z.string(), subject: z.string().optional() });

/** The state of the running turn, or of the last one. */
const turnSchema = z.object({
  tools: z.array(toolSchema),
  /** The most recently ended tool if it failed, with its count of consecutive failures. */
  failed: toolSchema.extend({ count: z.int() }).optional(),
  /** `isShown` is false while a retry indicator that was on the screen is no longer visible. */
  retry: z
    .object({ since: z.int(), message: z.string().optional(), isAlerted: z.boolean(), isShown: z.boolean().optional() })
    .optional(),
  /** The running tool according to the screen, for an agent whose transcript records a tool only after it ends. */
  shownTool: z.string().optional(),
  /** The final message and the failure reason. Each is the fallback for a report without a message. */
  said: z.string().optional(),
  failure: z.string().optional(),
  /** When the turn's prompt arrived as an event, if that was before the state changed. */
  promptedAt: z.int().optional(),
  /** Set when a dialog has opened after the end of the turn. */
  hasEnded: z.boolean().optional(),
});

export const paneStatusSchema = z.object({
  /** The serial of the latest state interval. */
  serial: z.int(),
  records: z.array(storedRecordSchema),
  /**
   * Whether OSC 7501 was used since the last reset: `now` by the running program, `earlier` before the last shell
   * prompt.
   */
  reporting: z.enum(['never', 'now', 'earlier']),
  /**
   * The apps that have reported since the last shell prompt or clear. An agent's tools may also report, without an app
   * name.
   */
  apps: z.array(z.string()).optional(),
  /** The process of the agent's plugin. No other process of the pane may take over its channel. */
  pluginPid: z.int().optional(),
  /** Oldest first. They replace the dialog that the agent reports or draws. */
  requests: z.array(openRequestSchema).optional(),
  /** The value of `serial` when the last request was opened. */
  requestSerial: z.int().optional(),
  /** The dialog of a resolved request, which is not a block before `until`. */
  closingDialog: z.object({ serial: z.int(), until: z.int() }).optional(),
  /** The dialog that is currently on the screen. */
  dialog: observationSchema.optional(),
  /**
   * The message of the first dialog since the program's last report. One report may cover several consecutive
   * questions.
   */
  firstDialog: z.string().optional(),
  /** The state inferred from hooks, the title, the screen, shell integration, or child records without a root. */
  inferred: observationSchema.optional(),
  /** Set for an agent that was started without a prompt: its first ready state is `idle`, not `done`. */
  startsIdle: z.boolean().optional(),
  /** The start-up phase before the program runs. `isQueued` is set while the pane waits for a free slot. */
  prelude: z
    .object({ stage: z.enum(['waiting', 'setup']), message: z.string(), isQueued: z.boolean().optional() })
    .optional(),
  /** Set once the start-up phase has completed, in this run or an earlier one. */
  wasReached: z.boolean().optional(),
  /** The verdict for the attempt's current work. */
  verdict: z.object({ name: z.string(), summary: z.string() }).optional(),
  /**
   * Set for an attempt of `fan --retries`. Results up to `decidedSerial` have been evaluated, and `isRetried` is true if
   * the last of them was sent back to the agent.
   */
  checkRetries: z
    .object({ limit: z.int(), count: z.int(), decidedSerial: z.int(), isRetried: z.boolean().optional() })
    .optional(),
  /** Set once the program has exited. */
  ending: exitStatusSchema.optional(),
  /** Clauses that describe what a failed program left behind. They are appended to its error in the inbox. */
  remains: z.array(z.string()).optional(),
  /** Work on the board that the end of a turn does not complete. `task` is the argument for `task done`. */
  unfinishedWork: z.object({ task: z.string(), message: z.string() }).optional(),
  /** The effective state, derived from the fields above. */
  current: observationSchema,

  turn: turnSchema,
  /** A copy of the totals in the pane's usage ledger. */
  usage: z.array(modelUsageSchema).optional(),
  /** Queued prompts wait while it is set. */
  usageLimit: usageLimitSchema.optional(),
  /** Set from the continuation after a usage limit until the agent makes progress or the user gives input. */
  hasContinued: z.boolean().optional(),
  contextPercent: z.number().optional(),
  /** The read position in the agent's transcript. */
  transcript: z.object({ path: z.string(), offset: z.int() }).optional(),
  /** The current conversation, for an agent whose plugin reports it. */
  conversationId: z.string().optional(),
  /** Set while the agent shows a new conversation without a prompt. `conversationId` and `transcript` are then stale. */
  isConversationEmpty: z.boolean().optional(),
  /** When the agent finished its first prompt or exited. */
  firstTurnEndedAt: z.int().optional(),
  /** The last `fleet resume`, with the conversation that fleet passed to the agent. */
  resumed: z.object({ at: z.int(), conversation: z.string().optional(), isEmpty: z.boolean().optional() }).optional(),

  /** A `done` or `error` result that the user has not seen. */
  result: observationSchema.optional(),
  alerts: z.array(alertSchema),
  snoozes: z.array(z.object({ serial: z.int(), until: z.int() })),
  /** Counts inputs to a blocked pane. Any input may have answered the dialog and opened an identical one. */
  touches: z.int(),
  /** When a user last pressed a key in the pane. */
  attendedAt: z.int().optional(),
});

export type StateObservation = z.infer<typeof observationSchema>;
export type OpenRequest = z.infer<typeof openRequestSchema>;
export type PaneExitStatus = z.infer<typeof exitStatusSchema>;
export type PaneAlert = z.infer<typeof alertSchema>;
export type PaneStatus = z.infer<typeof paneStatusSchema>;
export type StartupPhase = NonNullable<PaneStatus['prelude']>;

/**
 * The context in which one event is applied. `status` is a shallow copy: replace its fields, and never mutate their
 * values.
 */
export interface StatusTransition {
  status: PaneStatus;
  now: number;
  beginInterval: () => StateInterval;
}

export function createInitialStatus(now: number, serial = 0): PaneStatus {
  const current: StateObservation = { state: 'unknown', episode: { serial, since: now } };
  return { serial, records: [], reporting: 'never', current, turn: { tools: [] }, alerts: [], snoozes: [], touches: 0 };
}
