import { z } from 'zod';
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import { tryParseJson } from '../system/small-file.ts';
import { createFailureEvent, createTokenEvent, findResetTime } from './codex-usage.ts';
import { createUsageEvent, findToolSubject, ToolCalls } from './tool-calls.ts';

/** The tool names that the inbox uses for Codex's permission prompts. */
const TOOL_NAMES = new Map([
  ['exec_command', 'Shell'],
  ['shell_command', 'Shell'],
  ['apply_patch', 'Edit'],
]);

/** The text of a list of content parts, some of which may be images. */
const PartsText = z
  .array(z.object({ text: z.string().optional() }))
  .transform((parts) => parts.flatMap(({ text }) => text ?? []).join('\n'));

const FileChange = z.object({ type: z.string(), content: z.string().optional(), unified_diff: z.string().optional() });

const Item = z.discriminatedUnion('type', [
  z.object({ type: z.literal('UserMessage'), id: z.string(), content: PartsText }),
  z.object({ type: z.literal('AgentMessage'), id: z.string(), content: PartsText, phase: z.string().nullish() }),
  z.object({ type: z.literal('Plan'), id: z.string(), text: z.string() }),
  z.object({ type: z.literal('Reasoning'), id: z.string(), summary_text: z.array(z.string()) }),
  z.object({ type: z.literal('ContextCompaction'), id: z.string() }),
  z.object({ type: z.literal('WebSearch'), id: z.string(), query: z.string() }),
  z.object({
    type: z.literal('CommandExecution'),
    id: z.string(),
    status: z.string(),
    command: z.array(z.string()),
    aggregated_output: z.string().nullish(),
  }),
  z.object({
    type: z.literal('FileChange'),
    id: z.string(),
    status: z.string(),
    changes: z.record(z.string(), FileChange),
  }),
  z.object({
    type: z.literal('McpToolCall'),
    id: z.string(),
    status: z.string(),
    tool: z.string(),
    arguments: z.unknown().optional(),
    result: z.object({ content: PartsText }).nullish(),
    error: z.object({ message: z.string() }).nullish(),
  }),
]);

const RateLimitWindow = z
  .object({ used_percent: z.number(), resets_at: z.number().nullish() })
  .transform((window) => ({ usedPercent: window.used_percent, resetsAt: window.resets_at }))
  .nullish();

const Payload = z.discriminatedUnion('type', [
  z.object({
    type: z.literal(['function_call', 'custom_tool_call']),
    call_id: z.string(),
    name: z.string(),
    arguments: z.string().default(''),
    input: z.string().optional(),
  }),
  z.object({
    type: z.literal(['function_call_output', 'custom_tool_call_output']),
    call_id: z.string(),
    output: z.union([z.string(), PartsText]).catch(''),
  }),
  z.object({ type: z.literal('item_completed'), item: Item }),
  // A conversation that an older release began has these records in place of items.
  z.object({ type: z.literal(['user_message', 'agent_message']), message: z.string() }),
  z.object({
    type: z.literal('token_count'),
    info: z
      .object({
        last_token_usage: z.object({ total_tokens: z.number().nonnegative() }),
        model_context_window: z.number().positive().nullish(),
      })
      .nullish(),
    rate_limits: z.object({ primary: RateLimitWindow, secondary: RateLimitWindow }).nullish(),
  }),
  z.object({
    type: z.literal(['task_complete', 'turn_aborted']),
    turn_id: z.string(),
    error: z.object({ message: z.string(), codex_error_info: z.unknown().optional() }).nullish(),
  }),
]);

const RolloutLine = z.object({ timestamp: z.coerce.date(), payload: Payload });

const TokenCount = z.int().nonnegative();
const UsageLine = z.object({
  timestamp: z.coerce.date(),
  type: z.literal('token_usage_record'),
  payload: z.object({
    thread_id: z.string(),
    model: z.string().optional(),
    usage: z.object({
      input_tokens: TokenCount,
      cached_input_tokens: TokenCount,
      cache_write_input_tokens: TokenCount.optional(),
      output_tokens: TokenCount,
    }),
    thread_token_usage: z.object({ total_tokens: TokenCount }),
  }),
});

/** Returns the tokens of `record`, unless it precedes `startedAt` (ms): the pane has then only resumed it. */
export function parseUsageRecord(record: unknown, startedAt: number): AgentEvent[] {
  const line = UsageLine.safeParse(record).data;
  if (!line || line.timestamp.getTime() < startedAt) return [];
  const { thread_id: threadId, thread_token_usage: total, usage, model } = line.payload;
  const counts = {
    inputTokens: usage.input_tokens,
    cachedInputTokens: usage.cached_input_tokens,
    cacheWriteInputTokens: usage.cache_write_input_tokens,
    outputTokens: usage.output_tokens,
  };
  return [createTokenEvent(threadId, total.total_tokens, counts, model)];
}

/** `text` is the file's content if `changeType` is `add` or `delete`, and otherwise a unified diff. */
export function createDiff(
  path: string,
  changeType: string,
  text: string,
): NonNullable<AgentEventOf<'tool_call'>['diffs']>[number] {
  if (changeType === 'add') return { path, old_text: null, new_text: text };
  return changeType === 'delete' ? { path, old_text: text, new_text: '' } : { path, patch: text };
}

export function getEndStatus(itemStatus: string): 'completed' | 'failed' | 'cancelled' {
  return itemStatus === 'completed' || itemStatus === 'failed' ? itemStatus : 'cancelled';
}

function parseItem(item: z.infer<typeof Item>, calls: ToolCalls): AgentEvent[] {
  const { id } = item;
  // A tool that was called by a script of the model has no call record, so each case also starts its call.
  switch (item.type) {
    case 'UserMessage':
      return [{ type: 'user_message', id, text: item.content }];
    case 'AgentMessage':
      return [{ type: 'agent_message', id, text: item.content, is_interim: item.phase === 'commentary' || undefined }];
    case 'Plan':
      return [{ type: 'agent_message', id, text: item.text }];
    case 'Reasoning':
      return item.summary_text.length > 0 ? [{ type: 'reasoning', id, text: item.summary_text.join('\n\n') }] : [];
    case 'ContextCompaction':
      return [{ type: 'compaction', id }];
    case 'WebSearch':
      return [...calls.start(id, 'web_search', item.query), ...calls.end(id, false)];
    case 'CommandExecution':
      return [
        ...calls.start(id, 'Shell', item.command.at(-1)),
        ...calls.end(id, false, { status: getEndStatus(item.status), output: item.aggregated_output ?? undefined }),
      ];
    case 'FileChange': {
      const diffs = Object.entries(item.changes).map(([path, change]) =>
        createDiff(path, change.type, change.content ?? change.unified_diff ?? ''),
      );
      return [
        ...calls.start(id, 'Edit', diffs.map(({ path }) => path).join(' ')),
        ...calls.end(id, false, { status: getEndStatus(item.status), diffs }),
      ];
    }
    case 'McpToolCall':
      return [
        ...calls.start(id, item.tool, findToolSubject(item.arguments), { input: item.arguments }),
        ...calls.end(id, false, {
          status: getEndStatus(item.status),
          output: item.error?.message ?? item.result?.content,
        }),
      ];
  }
}

function parseCallOutput(id: string, output: string, calls: ToolCalls): AgentEvent[] {
  const [header = ''] = output.split(/^Output:/m, 1);
  // A slow command produces this output while it is still running. Its `item_completed` record marks the end.
  if (/^Process running with session/m.test(header)) return [];
  if (/^aborted by user/m.test(header)) return calls.end(id, false, { status: 'cancelled' });
  return calls.end(id, /^(?:Process exited with code|Exit code:) -?[1-9]/m.test(header), { output });
}

/** Returns a parser for the rollouts of a pane that first started at `startedAt` (ms). Subagents write separate files. */
export function createRolloutParser(startedAt: number): (record: unknown) => AgentEvent[] {
  const calls = new ToolCalls();
  let resetsAt: string | undefined;
  return (record) => {
    const line = RolloutLine.safeParse(record).data;
    if (!line) return parseUsageRecord(record, startedAt);
    const { payload, timestamp } = line;
    switch (payload.type) {
      case 'function_call':
      case 'custom_tool_call': {
        const { call_id: id, name } = payload;
        // This tool only waits for a command that is already counted as running.
        if (name === 'write_stdin') return [];
        const input = payload.input ?? tryParseJson(payload.arguments);
        return calls.start(id, TOOL_NAMES.get(name) ?? name, findToolSubject(input), { input });
      }
      case 'function_call_output':
      case 'custom_tool_call_output':
        return parseCallOutput(payload.call_id, payload.output, calls);
      case 'item_completed':
        return parseItem(payload.item, calls);
      case 'user_message':
      case 'agent_message':
        return [{ type: payload.type, text: payload.message }];
      case 'token_count': {
        const { info, rate_limits: limits } = payload;
        resetsAt = findResetTime([limits?.primary, limits?.secondary]);
        return info ? [createUsageEvent(info.last_token_usage.total_tokens, info.model_context_window)] : [];
      }
      case 'turn_aborted':
        return [{ type: 'turn_end', id: payload.turn_id, stop_reason: 'cancelled' }];
      case 'task_complete': {
        const { turn_id: id, error } = payload;
        if (!error) return [{ type: 'turn_end', id, stop_reason: 'end_turn' }];
        // A limit in the history of a resumed conversation must not make the pane wait or continue.
        const isUsageLimit = error.codex_error_info === 'usage_limit_exceeded' && timestamp.getTime() >= startedAt;
        return [
          createFailureEvent(id, { message: error.message, isUsageLimit }, resetsAt),
          { type: 'turn_end', id, stop_reason: 'error' },
        ];
      }
    }
  };
}
