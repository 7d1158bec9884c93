import { z } from 'zod';
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import type { Environment } from '#protocol/environment';
import { MAX_STATUS_MESSAGE_BYTES } from '#protocol/limits';
import { createUsageEvent, findToolSubject } from './tool-calls.ts';

/** The calls that have no result yet, oldest first. The parser changes this JSON data in place. */
export type RunningCalls = { call: string; name: string; subject?: string }[];

/** More than Claude Code runs concurrently. Bounds the list if results are missing. */
const MAX_RUNNING_CALLS = 64;

const STANDARD_WINDOW = 200_000;
const LONG_WINDOW = 1_000_000;

/** For each model family, the first version whose context window is `LONG_WINDOW`, from Claude Code's model table. */
const FIRST_LONG_VERSION: Record<string, string> = {
  opus: '4.7',
  sonnet: '5.0',
  haiku: '5.5',
  fable: '5.0',
  mythos: '5.0',
};
const MODEL_ID = /claude-(opus|sonnet|haiku|fable|mythos)-(\d\d?)(?:-(\d\d?))?(?!\d)/;

function getContextWindow(model: string, env: Environment): number | undefined {
  const [, family, major, minor = '0'] = MODEL_ID.exec(model) ?? [];
  if (family === undefined) return undefined;
  const isLong = `${major}.${minor}`.localeCompare(FIRST_LONG_VERSION[family]!, 'en', { numeric: true }) >= 0;
  if (/^(1|true|yes|on)$/i.test(env.CLAUDE_CODE_DISABLE_1M_CONTEXT ?? '')) return STANDARD_WINDOW;
  return isLong || /\[1m\]/i.test(model) ? LONG_WINDOW : STANDARD_WINDOW;
}

/** Claude Code stores these texts as messages of the user. */
const INTERRUPT_NOTICE = /^\[Request interrupted by user[^\]]*\]$/;
const GENERATED_TEXT = /^<(?:local-command-\w+|bash-std(?:out|err)|task-notification|system-reminder)>/;
/** The model of a reply that Claude Code generated without a request. */
const SYNTHETIC_MODEL = '<synthetic>';

const TokenCount = z.int().nonnegative().catch(0);
/** In seconds since the epoch. The maximum keeps the year at four digits. */
export const ResetTime = z
  .number()
  .min(0)
  .max(1e11)
  .transform((seconds) => new Date(seconds * 1000).toISOString());

const TextContent = z
  .union([z.string(), z.array(z.object({ text: z.string().optional() }))])
  .transform((content) => (Array.isArray(content) ? content.flatMap(({ text }) => text ?? []).join('\n') : content));

const Reply = z.object({
  type: z.literal('assistant'),
  uuid: z.string(),
  requestedModel: z.string().optional(),
  error: z.string().optional().catch(undefined),
  isApiErrorMessage: z.boolean().optional(),
  apiError: z.string().optional().catch(undefined),
  quotaLimits: z.object({ resetsAt: ResetTime }).optional().catch(undefined),
  message: z.object({
    id: z.string(),
    model: z.string(),
    stop_reason: z.string().nullish(),
    usage: z.object({
      input_tokens: TokenCount,
      output_tokens: TokenCount,
      cache_creation_input_tokens: TokenCount,
      cache_read_input_tokens: TokenCount,
    }),
    content: z.array(
      z.object({
        text: z.string().optional(),
        thinking: z.string().optional(),
        id: z.string().optional(),
        name: z.string().optional(),
        input: z.unknown().optional(),
      }),
    ),
  }),
});

const ToolResult = z.object({
  tool_use_id: z.string(),
  is_error: z.boolean().default(false),
  content: TextContent.catch(''),
});

const UserRecord = z.object({
  type: z.literal('user'),
  uuid: z.string(),
  isMeta: z.boolean().optional(),
  isSynthetic: z.boolean().optional(),
  isCompactSummary: z.boolean().optional(),
  toolDenialKind: z.string().optional(),
  message: z.object({ content: z.union([z.string(), z.array(z.unknown())]) }),
});

/** A prompt that joined a running turn. */
const QueuedPrompt = z.object({
  uuid: z.string(),
  attachment: z.object({ type: z.literal('queued_command'), prompt: TextContent, source_uuid: z.string().optional() }),
});

const Compaction = z.object({ type: z.literal('system'), subtype: z.literal('compact_boundary'), uuid: z.string() });

const FileChange = z.object({
  file_path: z.string(),
  content: z.string().optional(),
  old_string: z.string().optional(),
  new_string: z.string().optional(),
});

function findDiffs(input: unknown): AgentEventOf<'tool_call'>['diffs'] {
  const change = FileChange.safeParse(input).data;
  const newText = change?.new_string ?? change?.content;
  if (!change || newText === undefined) return undefined;
  return [{ path: change.file_path, old_text: change.old_string ?? null, new_text: newText }];
}

function startCall(calls: RunningCalls, id: string, name: string, input: unknown): AgentEvent[] {
  if (calls.some(({ call }) => call === id)) return [];
  const subject = findToolSubject(input);
  if (calls.push({ call: id, name, subject: subject?.slice(0, MAX_STATUS_MESSAGE_BYTES) }) > MAX_RUNNING_CALLS)
    calls.shift();
  return [{ type: 'tool_call', id, status: 'in_progress', name, subject, input, diffs: findDiffs(input) }];
}

function endCall(calls: RunningCalls, result: z.infer<typeof ToolResult>, isCancelled: boolean): AgentEvent[] {
  const index = calls.findIndex(({ call }) => call === result.tool_use_id);
  if (index < 0) return [];
  const { call: id, name, subject } = calls.splice(index, 1)[0]!;
  const status = isCancelled ? 'cancelled' : result.is_error ? 'failed' : 'completed';
  return [{ type: 'tool_call', id, status, name, subject, output: result.content }];
}

/** Returns a slash command or a shell command as the user typed it, and any other `text` without trailing space. */
function formatPrompt(text: string): string {
  const readElement = (name: string): string | undefined => new RegExp(`<${name}>(.*?)</${name}>`, 's').exec(text)?.[1];
  if (text.startsWith('<bash-input>')) return `!${readElement('bash-input') ?? ''}`;
  const command = text.startsWith('<command-') ? readElement('command-name') : undefined;
  return (command === undefined ? text : `${command} ${readElement('command-args') ?? ''}`).trimEnd();
}

function parsePrompt(id: string, text: string): AgentEvent[] {
  if (INTERRUPT_NOTICE.test(text)) return [{ type: 'turn_end', id, stop_reason: 'cancelled' }];
  return text === '' || GENERATED_TEXT.test(text) ? [] : [{ type: 'user_message', id, text: formatPrompt(text) }];
}

function toUsage({ message: { id, model, usage } }: z.infer<typeof Reply>): AgentEventOf<'usage'> {
  return {
    type: 'usage',
    id,
    model,
    input_tokens: usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens,
    output_tokens: usage.output_tokens,
    cached_tokens: usage.cache_read_input_tokens,
    cache_write_tokens: usage.cache_creation_input_tokens,
  };
}

/** Returns only the usage of `record`, which is all that fleet stores of a subagent's messages. */
export function parseClaudeUsage(record: unknown): AgentEventOf<'usage'>[] {
  const reply = Reply.safeParse(record).data;
  return reply && reply.message.model !== SYNTHETIC_MODEL ? [toUsage(reply)] : [];
}

function parseFailure({ uuid: id, message, apiError, quotaLimits }: z.infer<typeof Reply>): AgentEvent[] {
  const text = TextContent.parse(message.content);
  return [
    apiError === 'usage_limit_reached'
      ? { type: 'usage_limit', id, text, resets_at: quotaLimits?.resetsAt }
      : { type: 'error', id, text },
    { type: 'turn_end', id, stop_reason: 'error' },
  ];
}

/** Each content block of a reply is a record with its own `uuid`, and repeats the reply's id and usage. */
function parseReply(reply: z.infer<typeof Reply>, calls: RunningCalls, env: Environment): AgentEvent[] {
  const { uuid, message, requestedModel = message.model } = reply;
  if (reply.isApiErrorMessage || reply.error !== undefined) return parseFailure(reply);
  if (message.model === SYNTHETIC_MODEL) return [];
  const usage = toUsage(reply);
  const events = [usage, createUsageEvent(usage.input_tokens, getContextWindow(requestedModel, env))];
  for (const [index, { text, thinking, id: callId, name, input }] of message.content.entries()) {
    const id = `${uuid} ${index}`;
    if (callId !== undefined && name !== undefined) events.push(...startCall(calls, callId, name, input));
    else if (thinking) events.push({ type: 'reasoning', id, text: thinking });
    else if (text) events.push({ type: 'agent_message', id, text, is_interim: message.stop_reason === 'tool_use' });
  }
  const hasText = message.content.some(({ text }) => text);
  if (hasText && message.stop_reason === 'end_turn')
    events.push({ type: 'turn_end', id: message.id, stop_reason: 'end_turn' });
  return events;
}

function parseUserRecord(record: z.infer<typeof UserRecord>, calls: RunningCalls): AgentEvent[] {
  const { content } = record.message;
  const results = Array.isArray(content) ? content.flatMap((block) => ToolResult.safeParse(block).data ?? []) : [];
  if (results.length > 0)
    return results.flatMap((result) => endCall(calls, result, record.toolDenialKind !== undefined));
  if (record.isMeta || record.isSynthetic || record.isCompactSummary) return [];
  return parsePrompt(record.uuid, TextContent.catch('').parse(content));
}

/**
 * Parses one record of the main conversation. The transcript file and stream-json have the same records with the same
 * ids, so a conversation that moves between the two is stored once.
 */
export function parseClaudeMessage(record: unknown, calls: RunningCalls, env: Environment): AgentEvent[] {
  const reply = Reply.safeParse(record).data;
  if (reply) return parseReply(reply, calls, env);
  const userRecord = UserRecord.safeParse(record).data;
  if (userRecord) return parseUserRecord(userRecord, calls);
  const queued = QueuedPrompt.safeParse(record).data;
  if (queued) return parsePrompt(queued.attachment.source_uuid ?? queued.uuid, queued.attachment.prompt);
  const compaction = Compaction.safeParse(record).data;
  return compaction ? [{ type: 'compaction', id: compaction.uuid }] : [];
}
