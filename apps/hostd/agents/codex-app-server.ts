// Drives one thread of `codex app-server`, which speaks JSON-RPC without the `jsonrpc` field.
import type { AgentEventOf } from '#protocol/conversation';
import { buildAnswerMessage, convertItem, convertRequest, createInput, type OpenRequest } from './codex-items.ts';
import { Envelope, type Item, Notification, ServerRequest, ThreadResponse } from './codex-messages.ts';
import { createFailureEvent, createTokenEvent, findResetTime } from './codex-usage.ts';
import type { HeadlessProtocol, ProtocolContext } from './headless-protocol.ts';
import { createUsageEvent } from './tool-calls.ts';

/** More than Codex has at once. Bounds the lists of running tools and of subagents if their ends are missing. */
const MAX_TRACKED_ENTRIES = 256;
const METHOD_NOT_FOUND = -32_601;
/** Large, and implied by the completed items. */
const UNUSED_NOTIFICATIONS = ['turn/diff/updated', 'item/commandExecution/outputDelta'];
/** A subagent contributes its tokens and its requests, which can refer to its items. */
const SUBAGENT_NOTIFICATIONS = new Set<Notification['method']>([
  'item/started',
  'item/completed',
  'serverRequest/resolved',
  'thread/settings/updated',
  'thread/tokenUsage/updated',
]);

interface Call {
  method: string;
  params: object;
  /** From `ProtocolContext.defer`. */
  operation?: number;
}

export interface AppServerState {
  /** The call that opens the thread. */
  opening: Call;
  threadId?: string;
  /** `starting` lasts from the call that starts a turn until Codex names it. */
  turn?: 'starting' | { id: string };
  /** Calls that need the id of the starting turn. */
  heldCalls: Call[];
  callCount: number;
  pendingCalls: (Omit<Call, 'params'> & { id: number })[];
  requests: OpenRequest[];
  runningTools: (Pick<AgentEventOf<'tool_call'>, 'id' | 'name' | 'subject'> & { threadId: string })[];
  /** The first entry is that of `threadId`. */
  models: { threadId: string; model: string }[];
  resetsAt?: string;
}

type Context = ProtocolContext<AppServerState>;
type Turn = Extract<Notification, { params: { turn: unknown } }>['params']['turn'];

export function createAppServerState(method: 'thread/start' | 'thread/resume', params: object): AppServerState {
  const opening = { method, params };
  return { opening, heldCalls: [], callCount: 0, pendingCalls: [], requests: [], runningTools: [], models: [] };
}

function sendCall(context: Context, { method, params, operation }: Call): void {
  const id = ++context.state.callCount;
  context.state.pendingCalls.push({ id, method, operation });
  context.write({ id, method, params });
}

function startTurn(context: Context, method: string, params: object): void {
  const { state } = context;
  state.turn = 'starting';
  sendCall(context, { method, params: { threadId: state.threadId, ...params }, operation: context.defer() });
}

function callInTurn(context: Context, call: Call): void {
  const { turn, threadId, heldCalls } = context.state;
  if (!turn) throw new Error('no turn is running');
  const operation = call.operation ?? context.defer();
  if (turn === 'starting') return void heldCalls.push({ ...call, operation });
  const turnKey = call.method === 'turn/steer' ? 'expectedTurnId' : 'turnId';
  sendCall(context, { ...call, params: { threadId, [turnKey]: turn.id, ...call.params }, operation });
}

function recordModel({ models }: AppServerState, threadId: string, model: string | null | undefined): void {
  if (!model) return;
  const entry = models.find((each) => each.threadId === threadId);
  if (entry) entry.model = model;
  else if (models.push({ threadId, model }) > MAX_TRACKED_ENTRIES) models.splice(1, 1);
}

function onHandshakeResponse(context: Context, method: string, result: unknown): void {
  const { state } = context;
  if (method === 'initialize') {
    context.write({ method: 'initialized' });
    return sendCall(context, state.opening);
  }
  const response = ThreadResponse.safeParse(result).data;
  if (!response) return context.fail(`returned no thread for ${method}`);
  state.threadId = response.thread.id;
  recordModel(state, state.threadId, response.model);
  // Codex stores a new thread only with its first prompt.
  if (method === 'thread/resume') context.emit({ type: 'conversation', id: state.threadId });
  context.markReady();
}

function onResponse(context: Context, id: string | number, result: unknown, error: string | undefined): void {
  const { state } = context;
  const call = state.pendingCalls.find((each) => each.id === id);
  if (!call) return;
  state.pendingCalls = state.pendingCalls.filter((each) => each !== call);
  const { method, operation } = call;
  if (state.threadId === undefined)
    return error === undefined
      ? onHandshakeResponse(context, method, result)
      : context.fail(`rejected ${method}: ${error}`);
  if (operation === undefined) return;
  if (error === undefined) return context.resolve(operation);
  // This comes first, because the rejection of a prompt would end its turn a second time.
  if (method === 'turn/start' || method === 'thread/compact/start')
    endTurn(context, { id: context.createId(), status: 'failed', error: { message: error } });
  context.reject(operation, error);
}

function onRequest(context: Context, id: string | number, method: string, record: object): void {
  const { state } = context;
  const request = ServerRequest.safeParse(record).data;
  if (!request) {
    const message = `fleet cannot answer this ${method} request`;
    context.write({ id, error: { code: METHOD_NOT_FOUND, message } });
    return context.emit({ type: 'error', text: message });
  }
  const findSubject = (itemId: string): string | undefined =>
    state.runningTools.find((tool) => tool.id === itemId)?.subject;
  const openRequest = convertRequest(request, context.createId(), findSubject);
  state.requests.push(openRequest);
  context.emit(openRequest.event);
}

function onItem(context: Context, threadId: string, item: Item, hasCompleted: boolean): void {
  const { state } = context;
  if (item.type === 'subAgentActivity') recordModel(state, item.agentThreadId, item.model);
  if (item.type === 'collabAgentToolCall') for (const id of item.receiverThreadIds) recordModel(state, id, item.model);
  const event = convertItem(item);
  const isMainThread = threadId === state.threadId;
  if (event?.type !== 'tool_call') {
    if (!event || !hasCompleted || !isMainThread) return;
    if (event.type === 'user_message') context.emit({ type: 'conversation', id: threadId });
    return context.emit(event);
  }
  const { id, name, subject, input } = event;
  const otherTools = state.runningTools.filter((tool) => tool.id !== id);
  // An interrupt has already ended a call that is no longer listed.
  if (hasCompleted && otherTools.length === state.runningTools.length) return;
  state.runningTools = hasCompleted
    ? otherTools
    : [...otherTools, { id, name, subject, threadId }].slice(-MAX_TRACKED_ENTRIES);
  if (isMainThread)
    context.emit(hasCompleted ? event : { type: 'tool_call', id, status: 'in_progress', name, subject, input });
}

function endTurn(context: Context, { id, status, error }: Turn): void {
  const { state } = context;
  state.turn = undefined;
  for (const { operation } of state.heldCalls.splice(0))
    if (operation !== undefined) context.reject(operation, 'the turn has ended');
  if (status === 'interrupted') {
    for (const { threadId, ...tool } of state.runningTools)
      if (threadId === state.threadId) context.emit({ type: 'tool_call', ...tool, status: 'cancelled' });
    state.runningTools = state.runningTools.filter(({ threadId }) => threadId !== state.threadId);
  }
  if (status === 'failed') {
    const failure = {
      message: error?.message ?? 'the turn failed',
      isUsageLimit: error?.codexErrorInfo === 'usageLimitExceeded',
    };
    context.emit(createFailureEvent(id, failure, state.resetsAt), { type: 'turn_end', id, stop_reason: 'error' });
  } else context.emit({ type: 'turn_end', id, stop_reason: status === 'interrupted' ? 'cancelled' : 'end_turn' });
  // `turn_end` has closed all requests, but a subagent still waits for its answer.
  state.requests = state.requests.filter(({ threadId }) => threadId !== state.threadId);
  for (const request of state.requests) {
    request.event = { ...request.event, id: context.createId() };
    context.emit(request.event);
  }
}

function onNotification(context: Context, { method, params }: Notification): void {
  const { state } = context;
  if (method === 'account/rateLimits/updated') {
    state.resetsAt = findResetTime([params.rateLimits.primary, params.rateLimits.secondary]);
    return;
  }
  const { threadId } = params;
  const isMainThread = threadId === state.threadId;
  if (!isMainThread && !SUBAGENT_NOTIFICATIONS.has(method)) return;
  switch (method) {
    case 'item/started':
    case 'item/completed':
      return onItem(context, threadId, params.item, method === 'item/completed');
    case 'thread/settings/updated':
      return recordModel(state, threadId, params.threadSettings.model);
    case 'serverRequest/resolved': {
      const request = state.requests.find(({ rpcId }) => rpcId === params.requestId);
      state.requests = state.requests.filter((each) => each !== request);
      return request && context.emit({ type: 'request_resolved', id: request.event.id, outcome: 'closed' });
    }
    case 'thread/tokenUsage/updated': {
      const { total, last, modelContextWindow } = params.tokenUsage;
      if (isMainThread) context.emit(createUsageEvent(last.totalTokens, modelContextWindow));
      // Outside a turn, this repeats the last response of a resumed thread.
      if (state.threadId === undefined || (isMainThread && !state.turn)) return;
      const model = state.models.find((entry) => entry.threadId === threadId)?.model;
      return context.emit(createTokenEvent(threadId, total.totalTokens, last, model));
    }
    case 'item/agentMessage/delta':
      return context.emit({ type: 'agent_message_chunk', message_id: params.itemId, text: params.delta });
    case 'item/reasoning/summaryTextDelta':
      return context.emit({ type: 'agent_thought_chunk', message_id: params.itemId, text: params.delta });
    case 'error':
      // A final error is repeated in `turn/completed`.
      if (params.willRetry)
        context.emit({ type: 'retry', text: params.error.additionalDetails ?? params.error.message });
      return;
    case 'turn/started':
      if (!state.turn) context.emit({ type: 'state', state: 'working' });
      state.turn = { id: params.turn.id };
      for (const call of state.heldCalls.splice(0)) callInTurn(context, call);
      return;
    case 'turn/completed':
      return endTurn(context, params.turn);
  }
}

export const appServerProtocol: HeadlessProtocol<AppServerState> = {
  start(context) {
    const capabilities = { experimentalApi: true, optOutNotificationMethods: UNUSED_NOTIFICATIONS };
    sendCall(context, { method: 'initialize', params: { clientInfo: { name: 'fleet', version: '1' }, capabilities } });
  },
  onRecord(context, record) {
    const envelope = Envelope.safeParse(record).data;
    if (envelope?.method !== undefined) return onRequest(context, envelope.id, envelope.method, record);
    if (envelope) return onResponse(context, envelope.id, envelope.result, envelope.error?.message);
    const notification = Notification.safeParse(record).data;
    if (notification) onNotification(context, notification);
  },
  operations: {
    // Codex's other slash commands exist only in its TUI.
    prompt: (context, text) =>
      text.trim() === '/compact'
        ? startTurn(context, 'thread/compact/start', {})
        : startTurn(context, 'turn/start', createInput(text)),
    steer: (context, text) => callInTurn(context, { method: 'turn/steer', params: createInput(text) }),
    interrupt: (context) => callInTurn(context, { method: 'turn/interrupt', params: {} }),
    compact(context, instructions) {
      if (instructions) throw new Error('Codex takes no instructions for a compaction');
      // Codex would abort the turn.
      if (context.state.turn) throw new Error('Codex compacts only between turns');
      context.emit({ type: 'state', state: 'working' });
      startTurn(context, 'thread/compact/start', {});
    },
    setModel(context, model) {
      const params = { threadId: context.state.threadId, model };
      sendCall(context, { method: 'thread/settings/update', params, operation: context.defer() });
    },
    answer(context, id, answer) {
      const { state } = context;
      const request = state.requests.find(({ event }) => event.id === id);
      if (!request) return { isAccepted: false };
      const message = buildAnswerMessage(request, answer);
      if ('method' in message) sendCall(context, message);
      else context.write(message);
      state.requests = state.requests.filter((each) => each !== request);
      return { isAccepted: true, followUp: answer.type === 'deny' ? answer.reason : undefined };
    },
  },
};
