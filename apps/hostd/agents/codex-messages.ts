// The parts of the messages of `codex app-server` that fleet reads. A test compares them with Codex's own schemas.
import { z } from 'zod';

const RequestId = z.union([z.string(), z.number()]);
const TextParts = z.array(z.object({ text: z.string().optional() }));
const toolFields = { id: z.string(), status: z.string() };

const Item = z.discriminatedUnion('type', [
  z.object({ type: z.literal('userMessage'), id: z.string(), content: TextParts }),
  z.object({ type: z.literal('agentMessage'), id: z.string(), text: z.string(), phase: z.string().nullish() }),
  z.object({ type: z.literal('plan'), id: z.string(), text: z.string() }),
  z.object({ type: z.literal('reasoning'), id: z.string(), summary: z.array(z.string()).default([]) }),
  z.object({ type: z.literal('contextCompaction'), id: z.string() }),
  z.object({ type: z.literal('webSearch'), id: z.string(), query: z.string() }),
  z.object({
    type: z.literal('commandExecution'),
    ...toolFields,
    command: z.string(),
    aggregatedOutput: z.string().nullish(),
  }),
  z.object({
    type: z.literal('fileChange'),
    ...toolFields,
    changes: z.array(z.object({ path: z.string(), kind: z.object({ type: z.string() }), diff: z.string() })),
  }),
  z.object({
    type: z.literal('mcpToolCall'),
    ...toolFields,
    tool: z.string(),
    arguments: z.unknown().optional(),
    result: z.object({ content: TextParts }).nullish(),
    error: z.object({ message: z.string() }).nullish(),
  }),
  z.object({
    type: z.literal('collabAgentToolCall'),
    ...toolFields,
    tool: z.string(),
    prompt: z.string().nullish(),
    model: z.string().nullish(),
    receiverThreadIds: z.array(z.string()),
  }),
  z.object({ type: z.literal('subAgentActivity'), agentThreadId: z.string(), model: z.string().nullish() }),
]);
export type Item = z.infer<typeof Item>;

const TurnError = z.object({
  message: z.string(),
  codexErrorInfo: z.unknown().optional(),
  additionalDetails: z.string().nullish(),
});
const TokenCount = z.int().nonnegative();
const TokenCounts = z.object({
  totalTokens: TokenCount,
  inputTokens: TokenCount,
  cachedInputTokens: TokenCount,
  cacheWriteInputTokens: TokenCount.optional(),
  outputTokens: TokenCount,
});
const RateLimitWindow = z.object({ usedPercent: z.number(), resetsAt: z.number().nullish() }).nullish();

/** Every message of a thread names it, and the threads of subagents share the connection. */
const createThreadParams = <Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ threadId: z.ZodString } & Shape> => z.object({ threadId: z.string(), ...shape });

export const Notification = z.discriminatedUnion('method', [
  z.object({ method: z.literal(['item/started', 'item/completed']), params: createThreadParams({ item: Item }) }),
  z.object({
    method: z.literal(['item/agentMessage/delta', 'item/reasoning/summaryTextDelta']),
    params: createThreadParams({ itemId: z.string(), delta: z.string() }),
  }),
  z.object({
    method: z.literal(['turn/started', 'turn/completed']),
    params: createThreadParams({ turn: z.object({ id: z.string(), status: z.string(), error: TurnError.nullish() }) }),
  }),
  z.object({ method: z.literal('error'), params: createThreadParams({ error: TurnError, willRetry: z.boolean() }) }),
  z.object({ method: z.literal('serverRequest/resolved'), params: createThreadParams({ requestId: RequestId }) }),
  z.object({
    method: z.literal('thread/settings/updated'),
    params: createThreadParams({ threadSettings: z.object({ model: z.string() }) }),
  }),
  z.object({
    method: z.literal('thread/tokenUsage/updated'),
    params: createThreadParams({
      tokenUsage: z.object({ total: TokenCounts, last: TokenCounts, modelContextWindow: z.number().nullish() }),
    }),
  }),
  z.object({
    method: z.literal('account/rateLimits/updated'),
    params: z.object({ rateLimits: z.object({ primary: RateLimitWindow, secondary: RateLimitWindow }) }),
  }),
]);
export type Notification = z.infer<typeof Notification>;

const itemFields = { turnId: z.string(), itemId: z.string() };

export const ServerRequest = z.discriminatedUnion('method', [
  z.object({
    method: z.literal('item/commandExecution/requestApproval'),
    id: RequestId,
    params: createThreadParams({
      ...itemFields,
      command: z.string().nullish(),
      networkApprovalContext: z.object({ host: z.string() }).nullish(),
      availableDecisions: z.array(z.unknown()).nullish(),
      proposedExecpolicyAmendment: z.array(z.string()).nullish(),
    }),
  }),
  z.object({
    method: z.literal('item/fileChange/requestApproval'),
    id: RequestId,
    params: createThreadParams(itemFields),
  }),
  z.object({
    method: z.literal('item/permissions/requestApproval'),
    id: RequestId,
    params: createThreadParams({ permissions: z.record(z.string(), z.unknown()) }),
  }),
  z.object({
    method: z.literal('item/tool/requestUserInput'),
    id: RequestId,
    params: createThreadParams({
      ...itemFields,
      questions: z
        .array(
          z.object({
            id: z.string(),
            question: z.string(),
            options: z.array(z.object({ label: z.string() })).nullish(),
          }),
        )
        .min(1),
    }),
  }),
  z.object({
    method: z.literal('mcpServer/elicitation/request'),
    id: RequestId,
    params: createThreadParams({
      mode: z.literal('form'),
      serverName: z.string(),
      message: z.string(),
      // fleet has no way to fill in a field. The approval of an MCP tool call has none.
      requestedSchema: z.object({ required: z.array(z.string()).max(0).nullish() }),
    }),
  }),
]);
export type ServerRequest = z.infer<typeof ServerRequest>;

export const ThreadResponse = z.object({ thread: z.object({ id: z.string() }), model: z.string() });

/** A request has `id` and `method`, a response only `id`. */
export const Envelope = z.object({
  id: RequestId,
  method: z.string().optional(),
  result: z.unknown().optional(),
  error: z.object({ message: z.string() }).optional(),
});
