import { z } from 'zod';
import { blockKindSchema } from './views.ts';

// The event model of all agents. Names follow the Agent Client Protocol where it has them.

const idSchema = z.string().max(512);
const tokenCountSchema = z.int().min(0);

/** Two events with the same `type` and `id` are one event, and only the first is stored. */
const messageFields = { id: idSchema.optional(), text: z.string() };

const diffSchema = z.object({
  path: z.string(),
  /** Either both texts, with a null `old_text` for a new file, or a unified diff in `patch`. */
  old_text: z.string().nullish(),
  new_text: z.string().optional(),
  patch: z.string().optional(),
});

export const questionSchema = z.object({
  text: z.string(),
  /** Empty if only free text is possible. */
  choices: z.array(z.string()),
  is_multiple: z.boolean().optional(),
});

/** `id` must be unique among all runs of the pane. The request stays open until its `request_resolved`. */
const requestFields = { id: idSchema, text: z.string(), tool_call_id: idSchema.optional() };

/** The events that are stored and that `transcript` returns. */
const conversationEventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('user_message'), ...messageFields }),
  /** A complete message. `is_interim` marks one that is known to precede a tool call. */
  z.object({ type: z.literal('agent_message'), ...messageFields, is_interim: z.boolean().optional() }),
  z.object({ type: z.literal('reasoning'), ...messageFields }),
  /** A delta. The complete `agent_message` or `reasoning` follows, with `message_id` as its `id`. */
  z.object({
    type: z.literal(['agent_message_chunk', 'agent_thought_chunk']),
    message_id: idSchema.optional(),
    text: z.string(),
  }),
  /** One event for each `status` of a call. `cancelled` means that the user denied or interrupted it. */
  z.object({
    type: z.literal('tool_call'),
    id: idSchema,
    status: z.enum(['pending', 'in_progress', 'completed', 'failed', 'cancelled']),
    name: z.string(),
    /** The command or the file path. */
    subject: z.string().optional(),
    input: z.unknown().optional(),
    output: z.string().optional(),
    diffs: z.array(diffSchema).optional(),
  }),
  /** `text` is the inbox message, such as `Bash: make`. `choices` are labels that a `choice` answer can select. */
  z.object({ type: z.literal('permission_request'), ...requestFields, choices: z.array(z.string()).optional() }),
  z.object({ type: z.literal('question'), ...requestFields, questions: z.array(questionSchema).min(1) }),
  /** `closed` means that the outcome is unknown, for example after an answer in the terminal. */
  z.object({
    type: z.literal('request_resolved'),
    id: idSchema,
    outcome: z.enum(['approved', 'denied', 'answered', 'closed']),
    text: z.string().optional(),
  }),
  z.object({ type: z.literal('compaction'), id: idSchema.optional(), text: z.string().optional() }),
  /** A model request failed, and the agent will retry it. */
  z.object({ type: z.literal('retry'), text: z.string().optional() }),
  z.object({ type: z.literal('error'), ...messageFields }),
  /**
   * The totals of the message `id`, including a subagent's. A later event with the same `id` raises them, so a
   * cumulative counter uses one `id` throughout. `input_tokens` includes `cached_tokens` (cache reads) and
   * `cache_write_tokens`. `cost_usd` is set only if the agent reports a cost. With `is_history`, the message is counted
   * only if no other pane has counted its `id`.
   */
  z.object({
    type: z.literal('usage'),
    id: idSchema,
    model: z.string().max(256).optional(),
    input_tokens: tokenCountSchema,
    output_tokens: tokenCountSchema,
    cached_tokens: tokenCountSchema,
    cache_write_tokens: tokenCountSchema.optional(),
    cost_usd: z.number().min(0).optional(),
    is_history: z.boolean().optional(),
  }),
  /** The account's usage limit has ended the turn. `resets_at` is in ISO 8601. */
  z.object({ type: z.literal('usage_limit'), ...messageFields, resets_at: z.iso.datetime().optional() }),
  /** Closes all open requests. It does not set the pane's state. */
  z.object({
    type: z.literal('turn_end'),
    id: idSchema.optional(),
    stop_reason: z.enum(['end_turn', 'cancelled', 'error']),
  }),
]);

/** The events that only update a pane's status. */
const statusEventSchema = z.discriminatedUnion('type', [
  /** The model responded, which ends any retries. `percent` is the usage of the context window. */
  z.object({ type: z.literal('context'), percent: z.number().optional() }),
  /**
   * The conversation that the agent shows. An empty `id` is ignored. `isEmpty` marks one that it has not stored yet.
   * The id becomes an argument of the agent.
   */
  z.object({
    type: z.literal('conversation'),
    id: z
      .string()
      .regex(/^\w[\w.-]{0,127}$/)
      .catch('')
      .optional(),
    isEmpty: z.boolean().optional(),
  }),
  /** Only for agents that send no status reports. An open request blocks the pane without a `blocked` event. */
  z.object({
    type: z.literal('state'),
    state: z.literal(['idle', 'working', 'blocked', 'done', 'error']),
    kind: blockKindSchema.optional(),
    message: z.string().optional(),
  }),
]);

/** Everything that an adapter emits. */
export const agentEventSchema = z.discriminatedUnion('type', [conversationEventSchema, statusEventSchema]);

export type AgentEvent = z.infer<typeof agentEventSchema>;
export type AgentEventOf<Type extends AgentEvent['type']> = Extract<AgentEvent, { type: Type }>;
export type ConversationEvent = z.infer<typeof conversationEventSchema>;
export type Question = z.infer<typeof questionSchema>;

/** A stored `ConversationEvent`. Other types and fields pass, because another host may run a later release. */
export const transcriptEventSchema = z.looseObject({
  sequence: z.int(),
  time: z.string(),
  type: z.string(),
  text: z.string(),
});
export type TranscriptEvent = z.infer<typeof transcriptEventSchema>;
