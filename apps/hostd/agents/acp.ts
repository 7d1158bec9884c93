// The Agent Client Protocol, version 1. The SDK supplies its methods and types. The SDK's connection is not used,
// because it keeps pending requests in promises, which a new daemon could not continue.
import {
  AGENT_METHODS,
  type AgentNotificationParamsByMethod,
  type AgentRequestParamsByMethod,
  CLIENT_METHODS,
  type McpServer,
  PROTOCOL_VERSION,
  RequestError,
  type RequestPermissionOutcome,
  type RequestPermissionResponse,
} from '@agentclientprotocol/sdk';
import { z } from 'zod';
import type { AgentEventOf } from '#protocol/conversation';
import { VERSION } from '#protocol/version';
import { type LaunchRequest, NO_MCP_VARIABLE } from './agent.ts';
import type { HeadlessProtocol, ProtocolContext } from './headless-protocol.ts';
import { createProviderErrorEvent } from './provider-limits.ts';
import { createUsageEvent } from './tool-calls.ts';

/** An agent must reject an unknown method, so this request is a round trip without an effect. */
const SYNC_METHOD = '_fleet/sync';
/** The SDK has removed it in favor of a configuration option, which Gemini lacks. */
const SET_MODEL_METHOD = 'session/set_model';
/** A longer message continues as a new one, because the state is stored with each checkpoint. */
const MAX_MESSAGE_LENGTH = 4 * 1024 * 1024;
/** More than any agent has open. These bound the state. */
const MAX_OPEN_TOOLS = 256;
const MAX_OPEN_PERMISSIONS = 32;
const SESSION_NOT_FOUND_CODES = [RequestError.resourceNotFound().code, RequestError.invalidParams().code];

const RpcId = z.union([z.string(), z.number()]);
const Message = z.object({
  id: RpcId.nullish(),
  method: z.string().optional(),
  params: z.unknown().optional(),
  result: z.unknown().optional(),
  error: z.object({ code: z.number(), message: z.string(), data: z.unknown().optional() }).nullish(),
});
const TextContent = z.object({ text: z.string() });
const ToolContent = z.union([
  z.object({ path: z.string(), oldText: z.string().nullish(), newText: z.string() }),
  z.object({ content: TextContent }),
]);
const ToolCall = z.object({
  toolCallId: z.string(),
  title: z.string().nullish(),
  kind: z.string().nullish(),
  status: z.enum(['pending', 'in_progress', 'completed', 'failed']).nullish(),
  content: z.array(ToolContent.nullable().catch(null)).nullish(),
  rawInput: z.unknown().optional(),
});
const SessionUpdate = z.discriminatedUnion('sessionUpdate', [
  z.object({ sessionUpdate: z.literal(['agent_message_chunk', 'agent_thought_chunk']), content: TextContent }),
  ToolCall.extend({ sessionUpdate: z.literal(['tool_call', 'tool_call_update']) }),
  z.object({
    sessionUpdate: z.literal('usage_update'),
    used: z.number(),
    size: z.number(),
    cost: z.object({ amount: z.number().min(0), currency: z.string() }).nullish(),
  }),
]);
const UpdateParams = z.object({ sessionId: z.string(), update: SessionUpdate });
const PermissionOption = z.object({ optionId: z.string(), name: z.string(), kind: z.string() });
const PermissionParams = z.object({ toolCall: ToolCall, options: z.array(PermissionOption) });
const InitializeResult = z.object({
  protocolVersion: z.number(),
  agentCapabilities: z.object({ loadSession: z.boolean().optional() }).nullish(),
});
const SessionResult = z.object({
  sessionId: z.string().optional(),
  configOptions: z.array(z.object({ id: z.string(), category: z.string().nullish() })).nullish(),
  models: z.object({ currentModelId: z.string() }).nullish(),
});
const TokenCount = z.int().min(0).catch(0);
const PromptResult = z.object({
  stopReason: z.string(),
  usage: z
    .object({
      inputTokens: TokenCount,
      outputTokens: TokenCount,
      cachedReadTokens: TokenCount,
      thoughtTokens: TokenCount,
    })
    .nullish(),
});

type ToolSummary = Pick<AgentEventOf<'tool_call'>, 'id' | 'name' | 'subject' | 'status'>;

export interface AcpState {
  cwd: string;
  mcpServers: McpServer[];
  /** Set from the start if the run continues a conversation. */
  sessionId?: string;
  model?: string;
  modelOptionId?: string;
  requestCount: number;
  /** fleet's requests that have no response yet. */
  pending: { id: number; method: string; operation?: number; model?: string }[];
  /** Whether an update has arrived since the last SYNC_METHOD. */
  hasNewUpdate?: boolean;
  /** Set during a turn. It makes the ids of tool calls unique. */
  turnId?: string;
  isCancelled?: boolean;
  message?: { type: 'agent_message' | 'reasoning'; id: string; text: string };
  /** The calls that have not ended. */
  tools: ToolSummary[];
  permissions: { id: string; rpcId: string | number; toolId: string; options: z.infer<typeof PermissionOption>[] }[];
}

type Context = ProtocolContext<AcpState>;
type RequestParams = AgentRequestParamsByMethod &
  Record<typeof SYNC_METHOD, object> &
  Record<typeof SET_MODEL_METHOD, { sessionId: string; modelId: string }>;

export function createAcpState(
  { cwd, env, fleetCommand }: Pick<LaunchRequest, 'cwd' | 'env' | 'fleetCommand'>,
  sessionId: string | undefined,
): AcpState {
  const variables = ['FLEET_SOCKET', 'FLEET_HOME'].flatMap((name) => (env[name] ? { name, value: env[name] } : []));
  const mcpServers = env[NO_MCP_VARIABLE]
    ? []
    : [{ name: 'fleet', command: fleetCommand, args: ['mcp'], env: variables }];
  return { cwd, mcpServers, sessionId, requestCount: 0, pending: [], tools: [], permissions: [] };
}

function sendRequest<Method extends keyof RequestParams>(
  context: Context,
  method: Method,
  params: RequestParams[Method],
  modelChange?: { operation: number; model: string },
): void {
  const id = ++context.state.requestCount;
  context.state.pending.push({ id, method, ...modelChange });
  context.write({ jsonrpc: '2.0', id, method, params });
}

function resolvePermission(context: Context, id: string, outcome: RequestPermissionOutcome): void {
  const { state } = context;
  const rpcId = state.permissions.find((permission) => permission.id === id)?.rpcId;
  state.permissions = state.permissions.filter((permission) => permission.id !== id);
  context.write({ jsonrpc: '2.0', id: rpcId, result: { outcome } satisfies RequestPermissionResponse });
}

function cancelPermissions(context: Context): void {
  for (const { id } of context.state.permissions) {
    resolvePermission(context, id, { outcome: 'cancelled' });
    context.emit({ type: 'request_resolved', id, outcome: 'closed' });
  }
}

/** ACP sends only deltas, so a message is complete when something else follows it. */
function completeMessage(context: Context, { isInterim = false } = {}): void {
  const { message } = context.state;
  context.state.message = undefined;
  if (message) context.emit({ ...message, ...(isInterim && message.type === 'agent_message' && { is_interim: true }) });
}

function applyToolCall(context: Context, call: z.infer<typeof ToolCall>): ToolSummary {
  const { state } = context;
  completeMessage(context, { isInterim: true });
  const id = `${state.turnId} ${call.toolCallId.slice(0, 256)}`;
  const previous = state.tools.find((tool) => tool.id === id);
  const status = call.status ?? previous?.status ?? 'pending';
  const tool = { id, status, name: call.kind ?? previous?.name ?? 'tool', subject: call.title ?? previous?.subject };
  state.tools = state.tools.filter((other) => other !== previous).slice(-MAX_OPEN_TOOLS);
  if (status === 'pending' || status === 'in_progress') state.tools.push(tool);
  if (status === previous?.status) return tool;
  const content = call.content?.filter((item) => item !== null) ?? [];
  const output = content.flatMap((item) => ('content' in item ? item.content.text : [])).join('\n') || undefined;
  const diffs = content.flatMap((item) =>
    'path' in item ? { path: item.path, old_text: item.oldText ?? null, new_text: item.newText } : [],
  );
  context.emit({
    type: 'tool_call',
    ...tool,
    input: call.rawInput,
    output,
    diffs: diffs.length > 0 ? diffs : undefined,
  });
  return tool;
}

/** Gemini sends no update for a call that was rejected or interrupted. */
function cancelTools(context: Context, matches: (tool: ToolSummary) => boolean): void {
  const { state } = context;
  for (const tool of state.tools.filter(matches)) context.emit({ type: 'tool_call', ...tool, status: 'cancelled' });
  state.tools = state.tools.filter((tool) => !matches(tool));
}

function onUpdate(context: Context, params: unknown): void {
  const { state } = context;
  const { sessionId, update } = UpdateParams.safeParse(params).data ?? {};
  state.hasNewUpdate = true;
  if (!update || sessionId !== state.sessionId) return;
  if (update.sessionUpdate === 'usage_update') {
    context.emit(createUsageEvent(update.used, update.size));
    const tokens = { input_tokens: 0, output_tokens: 0, cached_tokens: 0 };
    if (update.cost?.currency === 'USD')
      context.emit({ type: 'usage', id: `cost ${sessionId?.slice(0, 256)}`, ...tokens, cost_usd: update.cost.amount });
    return;
  }
  // Outside a turn, an update is the history of a loaded session.
  if (state.turnId === undefined) return;
  if ('toolCallId' in update) return void applyToolCall(context, update);
  const type = update.sessionUpdate === 'agent_message_chunk' ? 'agent_message' : 'reasoning';
  if (state.message?.type !== type || state.message.text.length > MAX_MESSAGE_LENGTH) completeMessage(context);
  state.message ??= { type, id: context.createId(), text: '' };
  state.message.text += update.content.text;
  context.emit({ type: update.sessionUpdate, message_id: state.message.id, text: update.content.text });
}

function onRequest(context: Context, rpcId: string | number, method: string, params: unknown): void {
  const isPermission = method === CLIENT_METHODS.session_request_permission;
  const request = isPermission ? PermissionParams.safeParse(params).data : undefined;
  if (!request) {
    const error = isPermission ? RequestError.invalidParams() : RequestError.methodNotFound(method);
    return context.write({ jsonrpc: '2.0', id: rpcId, error: error.toErrorResponse() });
  }
  const { options, toolCall } = request;
  const { id: toolId, name, subject } = applyToolCall(context, toolCall);
  const id = context.createId();
  context.state.permissions.push({ id, rpcId, toolId, options });
  if (context.state.isCancelled || context.state.permissions.length > MAX_OPEN_PERMISSIONS)
    return resolvePermission(context, id, { outcome: 'cancelled' });
  const text = subject ? `${name}: ${subject}` : name;
  context.emit({
    type: 'permission_request',
    id,
    text,
    tool_call_id: toolId,
    choices: options.map((each) => each.name),
  });
}

function endTurn(context: Context, result: unknown, errorText: string | undefined): void {
  const { state } = context;
  const { stopReason = 'an invalid response', usage } = PromptResult.safeParse(result).data ?? {};
  completeMessage(context);
  cancelPermissions(context);
  cancelTools(context, () => true);
  if (usage) {
    const { inputTokens, outputTokens, cachedReadTokens, thoughtTokens } = usage;
    const tokens = {
      input_tokens: inputTokens,
      output_tokens: outputTokens + thoughtTokens,
      cached_tokens: cachedReadTokens,
    };
    context.emit({ type: 'usage', id: context.createId(), model: state.model?.slice(0, 256), ...tokens });
  }
  const isCancelled = stopReason === 'cancelled' || state.isCancelled;
  const hasFailed = !isCancelled && stopReason !== 'end_turn';
  state.turnId = state.isCancelled = undefined;
  if (hasFailed) context.emit(createProviderErrorEvent(errorText ?? `the turn ended with ${stopReason}`, context.now));
  context.emit({ type: 'turn_end', stop_reason: isCancelled ? 'cancelled' : hasFailed ? 'error' : 'end_turn' });
}

function openSession(context: Context, result: unknown): void {
  const { cwd, mcpServers, sessionId } = context.state;
  const { protocolVersion, agentCapabilities } = InitializeResult.safeParse(result).data ?? {};
  if (protocolVersion !== PROTOCOL_VERSION)
    return context.fail(`uses version ${protocolVersion} of ACP, and fleet uses ${PROTOCOL_VERSION}`);
  if (sessionId === undefined) return sendRequest(context, AGENT_METHODS.session_new, { cwd, mcpServers });
  if (agentCapabilities?.loadSession)
    return sendRequest(context, AGENT_METHODS.session_load, { cwd, mcpServers, sessionId });
  replaceSession(context);
}

function replaceSession(context: Context): void {
  const { cwd, mcpServers } = context.state;
  context.emit({ type: 'error', text: 'the agent cannot load its earlier conversation, so this is a new one' });
  sendRequest(context, AGENT_METHODS.session_new, { cwd, mcpServers });
}

function onSessionOpened(context: Context, result: unknown, { isLoaded }: { isLoaded: boolean }): void {
  const { state } = context;
  const { sessionId, configOptions, models } = SessionResult.safeParse(result).data ?? {};
  if (!isLoaded) state.sessionId = sessionId;
  if (state.sessionId === undefined) return context.fail('returned no sessionId for session/new');
  state.model = models?.currentModelId;
  state.modelOptionId = configOptions?.find(({ category }) => category === 'model')?.id;
  context.emit({ type: 'conversation', id: state.sessionId });
  state.hasNewUpdate = isLoaded;
  waitForHistoryEnd(context);
}

/** Gemini still sends the history after its response to `session/load`. That must not become part of the next turn. */
function waitForHistoryEnd(context: Context): void {
  if (!context.state.hasNewUpdate) return context.markReady();
  context.state.hasNewUpdate = false;
  sendRequest(context, SYNC_METHOD, {});
}

function onResponse(context: Context, { id, result, error }: z.infer<typeof Message>): void {
  const { state } = context;
  const request = state.pending.find((each) => each.id === id);
  if (!request) return;
  state.pending = state.pending.filter((each) => each !== request);
  const { method, operation } = request;
  const details = z.object({ details: z.string() }).safeParse(error?.data).data?.details;
  const errorText = error ? `${error.message}${details ? `: ${details}` : ''}` : undefined;
  if (method === AGENT_METHODS.session_prompt) endTurn(context, result, errorText);
  else if (method === SYNC_METHOD) waitForHistoryEnd(context);
  else if (operation !== undefined && errorText !== undefined) context.reject(operation, errorText);
  else if (operation !== undefined) {
    state.model = request.model;
    context.resolve(operation);
  } else if (method === AGENT_METHODS.session_load && error && SESSION_NOT_FOUND_CODES.includes(error.code))
    replaceSession(context);
  else if (errorText !== undefined) context.fail(`rejected ${method}: ${errorText}`);
  else if (method === AGENT_METHODS.initialize) openSession(context, result);
  else onSessionOpened(context, result, { isLoaded: method === AGENT_METHODS.session_load });
}

export const acpProtocol: HeadlessProtocol<AcpState> = {
  start(context) {
    const clientInfo = { name: 'fleet', version: VERSION };
    sendRequest(context, AGENT_METHODS.initialize, {
      protocolVersion: PROTOCOL_VERSION,
      clientInfo,
      clientCapabilities: {},
    });
  },
  onRecord(context, record) {
    const message = Message.safeParse(record).data;
    if (!message) return context.fail('wrote a record that is not a JSON-RPC message');
    const { id, method, params } = message;
    if (method === undefined) onResponse(context, message);
    else if (id !== undefined && id !== null) onRequest(context, id, method, params);
    else if (method === CLIENT_METHODS.session_update) onUpdate(context, params);
  },
  operations: {
    prompt(context, text) {
      const { state } = context;
      state.turnId = context.createId();
      context.emit({ type: 'user_message', id: state.turnId, text });
      sendRequest(context, AGENT_METHODS.session_prompt, {
        sessionId: state.sessionId!,
        prompt: [{ type: 'text', text }],
      });
    },
    answer(context, id, answer) {
      const permission = context.state.permissions.find((each) => each.id === id);
      if (!permission) return { isAccepted: false };
      const option = permission.options.find(({ kind, name }) =>
        answer.type === 'choice'
          ? name === answer.label
          : kind === (answer.type === 'approve' ? 'allow_once' : 'reject_once'),
      );
      if (!option && answer.type !== 'deny')
        throw new Error('its request has no such option: answer with one of its choices');
      resolvePermission(
        context,
        id,
        option ? { outcome: 'selected', optionId: option.optionId } : { outcome: 'cancelled' },
      );
      if (!option?.kind.startsWith('allow')) cancelTools(context, (tool) => tool.id === permission.toolId);
      return { isAccepted: true, followUp: answer.type === 'deny' ? answer.reason : undefined };
    },
    interrupt(context) {
      const { state } = context;
      if (state.turnId === undefined) return;
      state.isCancelled = true;
      const params: AgentNotificationParamsByMethod['session/cancel'] = { sessionId: state.sessionId! };
      context.write({ jsonrpc: '2.0', method: AGENT_METHODS.session_cancel, params });
      cancelPermissions(context);
    },
    setModel(context, model) {
      const { sessionId = '', modelOptionId: configId } = context.state;
      const change = { operation: context.defer(), model };
      if (configId === undefined) sendRequest(context, SET_MODEL_METHOD, { sessionId, modelId: model }, change);
      else sendRequest(context, AGENT_METHODS.session_set_config_option, { sessionId, configId, value: model }, change);
    },
  },
};
