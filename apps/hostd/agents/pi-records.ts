// The parts of Pi's events, RPC records and session files that fleet uses.
import { z } from 'zod';

const tokenCountSchema = z.int().min(0).catch(0);
const idSchema = z.string().max(256);

const usageSchema = z.object({
  input: tokenCountSchema,
  output: tokenCountSchema,
  cacheRead: tokenCountSchema,
  cacheWrite: tokenCountSchema,
  totalTokens: tokenCountSchema,
  cost: z.object({ total: z.number().min(0) }).optional(),
});

const contentSchema = z
  .union([z.string(), z.array(z.object({ text: z.string().optional(), thinking: z.string().optional() }))])
  .optional();

const messageSchema = z.object({
  role: z.string(),
  timestamp: z.number(),
  content: contentSchema,
  model: idSchema.optional(),
  responseId: idSchema.optional().catch(undefined),
  toolCallId: z.string().optional(),
  stopReason: z.string().optional(),
  errorMessage: z.string().optional(),
  usage: usageSchema.optional(),
});

const toolFields = { toolCallId: z.string(), toolName: z.string() };

/** The events that both extensions and RPC clients receive. */
export const piEventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('turn_start') }),
  z.object({ type: z.literal('message_start'), message: messageSchema }),
  z.object({
    type: z.literal('message_update'),
    assistantMessageEvent: z.object({ type: z.string(), delta: z.string().optional() }),
  }),
  z.object({ type: z.literal('message_end'), message: messageSchema }),
  z.object({ type: z.literal('tool_execution_start'), ...toolFields, args: z.unknown().optional() }),
  z.object({
    type: z.literal('tool_execution_end'),
    ...toolFields,
    isError: z.boolean(),
    durationMs: z.number().optional(),
    result: z
      .object({ content: contentSchema, details: z.object({ patch: z.unknown().optional() }).optional().catch({}) })
      .optional()
      .catch(undefined),
  }),
  z.object({ type: z.literal('agent_settled'), aborted: z.boolean().optional() }),
]);

export const piDialogSchema = z.object({
  id: idSchema,
  method: z.enum(['select', 'confirm', 'input', 'editor']),
  title: z.string(),
  message: z.string().optional(),
  options: z.array(z.string()).optional(),
  /** In ms. */
  timeout: z.number().optional(),
});

export const piModelSchema = z.object({ provider: z.string(), id: z.string(), contextWindow: z.number().optional() });

/** A line of a session file. The header has the type `session`. */
export const piEntrySchema = z.object({
  type: z.string(),
  id: idSchema,
  parentId: idSchema.nullish(),
  message: messageSchema.optional().catch(undefined),
  summary: z.string().optional(),
  model: idSchema.optional(),
  usage: usageSchema.optional(),
  cwd: z.string().optional(),
});

/** The records that only RPC clients receive, except dialogs. */
export const piRpcRecordSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('response'),
    id: z.string(),
    command: z.string(),
    error: z.string().optional(),
    data: z.record(z.string(), z.unknown()).nullish(),
  }),
  z.object({ type: z.literal('agent_start') }),
  z.object({ type: z.literal('auto_retry_start'), errorMessage: z.string().optional() }),
  z.object({
    type: z.literal('compaction_end'),
    result: z.object({ summary: z.string(), usage: usageSchema.optional() }).optional(),
    errorMessage: z.string().optional(),
  }),
  z.object({ type: z.literal('entry_appended'), entry: piEntrySchema }),
  z.object({ type: z.literal('extension_error'), extensionPath: z.string(), error: z.string() }),
  z.object({
    type: z.literal('extension_ui_request'),
    method: z.literal('notify'),
    message: z.string(),
    notifyType: z.string().optional(),
  }),
]);

export type PiUsage = z.infer<typeof usageSchema>;
export type PiMessage = z.infer<typeof messageSchema>;
export type PiEvent = z.infer<typeof piEventSchema>;
export type PiDialog = z.infer<typeof piDialogSchema>;
export type PiModel = z.infer<typeof piModelSchema>;
export type PiEntry = z.infer<typeof piEntrySchema>;
export type PiRpcRecord = z.infer<typeof piRpcRecordSchema>;
