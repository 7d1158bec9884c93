import { z } from 'zod';
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import type { Environment } from '#protocol/environment';
import { parseClaudeMessage, parseClaudeUsage, ResetTime, type RunningCalls } from './claude-messages.ts';
import { acceptAnswer, buildDecision, createRequestEvent, type ToolRequest } from './claude-requests.ts';
import { createCostEvents } from './claude-transcript.ts';
import type { HeadlessProtocol, ProtocolContext } from './headless-protocol.ts';

export const STREAM_JSON_FLAGS = [
  '--print',
  '--input-format=stream-json',
  '--output-format=stream-json',
  '--verbose',
  '--include-partial-messages',
  // Without it, Claude Code denies every call that needs permission.
  '--permission-prompt-tool=stdio',
];
export const STREAM_JSON_VARIABLES = {
  CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: '1',
  // Otherwise a subagent's replies without a tool call, and their usage, are omitted.
  CLAUDE_CODE_FORWARD_SUBAGENT_TEXT: '1',
};

const HANDSHAKE_ID = 'initialize';

export interface ClaudeProtocolState {
  /** The variables that determine the context window. */
  env: Environment;
  /** The cost of the conversation before this process, and the id of this process's share. */
  cost: { session?: string; storedCost: number; id?: string };
  runningCalls: RunningCalls;
  /** The open `can_use_tool` requests, by `request_id`. */
  requests: Record<string, ToolRequest & { toolCall?: string }>;
  /** The pending operation of each control request that fleet has sent, by `request_id`. */
  operations: Record<string, number>;
  /** The ids of the calls that the user denied, until the turn ends. */
  deniedCalls: string[];
  /** The usage of the reply that is streaming. */
  usage?: AgentEventOf<'usage'>;
  /** Emitted when Claude Code is idle, because a steering prompt can follow a `result` without a pause. */
  turnEnd?: AgentEventOf<'turn_end'>;
  /** Set while the account's usage limit rejects requests. */
  limit?: { resetsAt?: string };
  /** The pending `compact` operation. */
  compaction?: number;
}

type Context = ProtocolContext<ClaudeProtocolState>;

const StreamEvent = z.object({
  type: z.string(),
  message: z.unknown().optional(),
  delta: z.object({ text: z.string().optional(), thinking: z.string().optional() }).optional(),
  usage: z.object({ output_tokens: z.int().nonnegative() }).optional(),
});

const ToolPermission = z.object({
  subtype: z.literal('can_use_tool'),
  tool_name: z.string(),
  input: z.record(z.string(), z.unknown()),
  tool_use_id: z.string().optional(),
  permission_suggestions: z.array(z.unknown()).catch([]),
});

const SystemRecord = z.object({
  type: z.literal('system'),
  subtype: z.string(),
  session_id: z.guid().optional(),
  state: z.string().optional(),
  error: z.string().optional().catch(undefined),
});

const ResultRecord = z.object({
  type: z.literal('result'),
  session_id: z.string(),
  is_error: z.boolean(),
  terminal_reason: z.string().catch(''),
  result: z.string().catch(''),
  errors: z.array(z.string()).catch([]),
  total_cost_usd: z.number().catch(0),
});

const OutputRecord = z.discriminatedUnion('type', [
  SystemRecord,
  ResultRecord,
  z.object({ type: z.literal(['assistant', 'user']), parent_tool_use_id: z.string().nullish() }),
  z.object({ type: z.literal('stream_event'), parent_tool_use_id: z.string().nullish(), event: StreamEvent }),
  z.object({ type: z.literal('control_request'), request_id: z.string(), request: z.unknown() }),
  z.object({ type: z.literal('control_cancel_request'), request_id: z.string() }),
  z.object({
    type: z.literal('control_response'),
    response: z.object({ request_id: z.string(), error: z.string().optional() }),
  }),
  z.object({
    type: z.literal('rate_limit_event'),
    rate_limit_info: z.object({ status: z.string(), resetsAt: ResetTime.optional() }),
  }),
]);

export function createProtocolState(
  { CLAUDE_CODE_DISABLE_1M_CONTEXT = '' }: Environment,
  storedCost: number,
): ClaudeProtocolState {
  const env = { CLAUDE_CODE_DISABLE_1M_CONTEXT };
  return { env, cost: { storedCost }, runningCalls: [], requests: {}, operations: {}, deniedCalls: [] };
}

/** Removes the entry `id` from `entries`, and returns it. */
function takeEntry<Entry>(entries: Record<string, Entry>, id: string): Entry | undefined {
  const entry = Object.hasOwn(entries, id) ? entries[id] : undefined;
  delete entries[id];
  return entry;
}

function writePrompt(context: Context, text: string): string {
  const uuid = context.createId();
  context.write({ type: 'user', uuid, message: { role: 'user', content: text } });
  return uuid;
}

function sendPrompt(context: Context, text: string): void {
  context.emit({ type: 'user_message', id: writePrompt(context, text), text });
}

function sendControlRequest(context: Context, request: object): void {
  const id = context.createId();
  context.state.operations[id] = context.defer();
  context.write({ type: 'control_request', request_id: id, request });
}

function onControlRequest(context: Context, id: string, body: unknown): void {
  const permission = ToolPermission.safeParse(body).data;
  if (!permission) {
    const response = { subtype: 'error', request_id: id, error: 'fleet does not support this request' };
    return context.write({ type: 'control_response', response });
  }
  const { tool_name: tool, input, permission_suggestions: suggestions, tool_use_id: toolCall } = permission;
  const request = { tool, input, suggestions, toolCall };
  context.state.requests[id] = request;
  context.emit({ ...createRequestEvent(id, request), tool_call_id: toolCall });
}

function onControlResponse(context: Context, id: string, error: string | undefined): void {
  if (id === HANDSHAKE_ID)
    return error === undefined ? context.markReady() : context.fail(`refused to initialize: ${error}`);
  const operation = takeEntry(context.state.operations, id);
  if (operation === undefined) return;
  if (error === undefined) context.resolve(operation);
  else context.reject(operation, error);
}

/** An `assistant` record has the usage from the start of its reply, and only the stream has the final output tokens. */
function onStreamEvent(context: Context, { type, message, delta, usage }: z.infer<typeof StreamEvent>): void {
  const { state } = context;
  if (type === 'message_start') [state.usage] = parseClaudeUsage({ type: 'assistant', uuid: '', message });
  if (usage && state.usage) context.emit({ ...state.usage, output_tokens: usage.output_tokens });
  if (delta?.text) context.emit({ type: 'agent_message_chunk', text: delta.text });
  if (delta?.thinking) context.emit({ type: 'agent_thought_chunk', text: delta.thinking });
}

/** Adds what the transcript file has in the message itself, and stream-json only in other records. */
function completeEvent({ limit, deniedCalls }: ClaudeProtocolState, event: AgentEvent): AgentEvent {
  if (event.type === 'error' && limit) return { ...event, type: 'usage_limit', resets_at: limit.resetsAt };
  const isDenied = event.type === 'tool_call' && event.status === 'failed' && deniedCalls.includes(event.id);
  return isDenied ? { ...event, status: 'cancelled' } : event;
}

function onMessage(context: Context, record: object): void {
  const { state } = context;
  for (const event of parseClaudeMessage(record, state.runningCalls, state.env)) {
    if (event.type === 'turn_end') state.turnEnd = event;
    else context.emit(completeEvent(state, event));
    if (event.type === 'compaction' && state.compaction !== undefined) {
      context.resolve(state.compaction);
      state.compaction = undefined;
    }
  }
}

function onSystemRecord(context: Context, record: z.infer<typeof SystemRecord>): void {
  const { state } = context;
  if (record.subtype === 'init') context.emit({ type: 'conversation', id: record.session_id });
  else if (record.subtype === 'api_retry') context.emit({ type: 'retry', text: record.error });
  else if (record.subtype !== 'session_state_changed') return;
  else if (record.state === 'running') context.emit({ type: 'state', state: 'working' });
  else if (record.state === 'idle' && state.turnEnd) {
    context.emit(state.turnEnd);
    Object.assign(state, { turnEnd: undefined, usage: undefined, limit: undefined, requests: {}, deniedCalls: [] });
  }
}

/** A failed turn has the subtype `success`, and an interrupted one has `is_error` too. */
function onResult(context: Context, record: z.infer<typeof ResultRecord>): void {
  const { state } = context;
  const { session_id: session, is_error: isError } = record;
  // `/clear` starts a conversation with a new total.
  if ((state.cost.session ??= session) !== session) state.cost = { session, storedCost: 0 };
  state.cost.id ??= context.createId();
  context.emit(...createCostEvents(state.cost.id, record.total_cost_usd, state.cost.storedCost));

  const text = record.result || record.errors.join('\n');
  if (state.compaction !== undefined)
    context.reject(state.compaction, text || 'Claude Code did not compact the conversation');
  state.compaction = undefined;
  const stopReason = record.terminal_reason.startsWith('aborted') ? 'cancelled' : isError ? 'error' : 'end_turn';
  if (state.turnEnd?.stop_reason === stopReason) return;
  if (stopReason === 'error') context.emit({ type: 'error', text });
  state.turnEnd = { type: 'turn_end', id: state.usage?.id, stop_reason: stopReason };
}

/** Claude Code's stream-json protocol. */
export const claudeProtocol: HeadlessProtocol<ClaudeProtocolState> = {
  start(context) {
    context.write({ type: 'control_request', request_id: HANDSHAKE_ID, request: { subtype: 'initialize' } });
  },
  onRecord(context, raw) {
    const { state } = context;
    const record = OutputRecord.safeParse(raw).data;
    if (!record) return;
    switch (record.type) {
      case 'assistant':
      case 'user':
        return record.parent_tool_use_id ? context.emit(...parseClaudeUsage(raw)) : onMessage(context, raw);
      case 'stream_event':
        return record.parent_tool_use_id ? undefined : onStreamEvent(context, record.event);
      case 'system':
        return record.subtype === 'compact_boundary' ? onMessage(context, raw) : onSystemRecord(context, record);
      case 'result':
        return onResult(context, record);
      case 'control_request':
        return onControlRequest(context, record.request_id, record.request);
      case 'control_response':
        return onControlResponse(context, record.response.request_id, record.response.error);
      case 'control_cancel_request':
        if (takeEntry(state.requests, record.request_id))
          context.emit({ type: 'request_resolved', id: record.request_id, outcome: 'closed' });
        return;
      case 'rate_limit_event': {
        const { status, resetsAt } = record.rate_limit_info;
        state.limit = status === 'rejected' ? { resetsAt } : undefined;
      }
    }
  },
  operations: {
    prompt: sendPrompt,
    steer: sendPrompt,
    answer(context, id, answer) {
      const request = takeEntry(context.state.requests, id);
      if (!request) return { isAccepted: false };
      const decision = buildDecision(request, answer);
      if (decision.behavior === 'deny' && request.toolCall) context.state.deniedCalls.push(request.toolCall);
      const response = decision.behavior === 'allow' ? { updatedInput: request.input, ...decision } : decision;
      context.write({ type: 'control_response', response: { subtype: 'success', request_id: id, response } });
      return acceptAnswer(answer);
    },
    interrupt(context) {
      const { state } = context;
      state.deniedCalls.push(...state.runningCalls.map(({ call }) => call));
      sendControlRequest(context, { subtype: 'interrupt' });
    },
    compact(context, instructions = '') {
      if (context.state.compaction !== undefined) throw new Error('a compaction is already running');
      context.state.compaction = context.defer();
      context.emit({ type: 'state', state: 'working' });
      writePrompt(context, `/compact ${instructions}`.trimEnd());
    },
    setModel: (context, model) => sendControlRequest(context, { subtype: 'set_model', model }),
  },
};
