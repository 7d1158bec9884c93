// Pi gives its extensions and its RPC clients the same events. This file converts them for both, so it also runs inside
// Pi, and imports only types from files that use zod.
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import type { RequestAnswer } from './channel.ts';
import { createQuestionState, unwrapRows } from './dialog.ts';
import type { PiDialog, PiEvent, PiMessage, PiUsage } from './pi-records.ts';
import { GRANTS, GRANTS_ONCE } from './pi-screen.ts';
import { createProviderErrorEvent, type ResponseHeaders } from './provider-limits.ts';
import { createUsageEvent, findToolSubject } from './tool-calls.ts';

/** The command of fleet's extension that runs the operations that Pi allows only in a command. */
export const SESSION_COMMAND = 'fleet-session';
/** In RPC mode, the extension passes `PiTurnState.limitHeaders` as the text of this status. */
export const LIMIT_STATUS_KEY = 'fleet-limit-headers';
const CONFIRM_CHOICES = ['Yes', 'No'];

/** JSON data. */
export interface PiTurnState {
  contextWindow?: number;
  /** The id of the message that is being streamed. */
  messageId?: string;
  /** Whether an extension has opened a dialog since the last model request. */
  hasPrompted?: boolean;
  isAborted?: boolean;
  /** The error of the last model request. */
  failure?: string;
  /** When the last model request started, in ms. */
  requestedAt?: number;
  /** Set if the response to the last model request had the status 429. */
  limitHeaders?: ResponseHeaders;
}

function joinContent(content: PiMessage['content'], field: 'text' | 'thinking' = 'text'): string {
  if (typeof content === 'string') return field === 'text' ? content : '';
  return (content ?? []).flatMap((part) => part[field] ?? []).join('\n');
}

export const getMessageText = ({ content }: PiMessage): string => joinContent(content);

/** Pi reports a cost of 0 for a model without a price. */
export function convertUsage(id: string, usage: PiUsage | undefined, model?: string): AgentEvent[] {
  if (!usage) return [];
  const { input, output, cacheRead, cacheWrite, cost } = usage;
  const input_tokens = input + cacheRead + cacheWrite;
  if (input_tokens + output === 0) return [];
  const tokens = { input_tokens, output_tokens: output, cached_tokens: cacheRead, cache_write_tokens: cacheWrite };
  return [{ type: 'usage', id, model, ...tokens, cost_usd: cost?.total || undefined }];
}

function convertReply(state: PiTurnState, message: PiMessage): AgentEvent[] {
  const { timestamp, stopReason, usage } = message;
  const id = `${timestamp}`;
  const [text, reasoning] = [getMessageText(message), joinContent(message.content, 'thinking')];
  state.failure = stopReason === 'error' ? message.errorMessage || 'the model request failed' : undefined;
  state.requestedAt = timestamp;
  state.isAborted ||= stopReason === 'aborted';
  const events = convertUsage(message.responseId ?? id, usage, message.model);
  if (reasoning) events.push({ type: 'reasoning', id, text: reasoning });
  if (text) events.push({ type: 'agent_message', id, text, is_interim: stopReason === 'toolUse' });
  if (!state.failure && !state.isAborted) events.push(createUsageEvent(usage?.totalTokens ?? 0, state.contextWindow));
  return events;
}

function convertToolEnd(state: PiTurnState, event: Extract<PiEvent, { type: 'tool_execution_end' }>): AgentEvent {
  const { toolCallId: id, toolName: name, result, isError, durationMs } = event;
  // A tool that an extension blocked has no duration.
  const wasStopped = state.isAborted || (state.hasPrompted && durationMs === undefined);
  const status = isError ? (wasStopped ? 'cancelled' : 'failed') : 'completed';
  const patch = result?.details?.patch;
  const diffs = typeof patch === 'string' ? [{ path: /^\+\+\+ (.*)/m.exec(patch)?.[1] ?? '', patch }] : undefined;
  return { type: 'tool_call', id, name, status, output: joinContent(result?.content), diffs };
}

function endTurn(state: PiTurnState, isAborted: boolean): AgentEvent[] {
  const { failure, requestedAt = 0, limitHeaders: headers } = state;
  state.failure = state.isAborted = undefined;
  if (isAborted) return [{ type: 'turn_end', stop_reason: 'cancelled' }];
  if (!failure) return [{ type: 'turn_end', stop_reason: 'end_turn' }];
  return [createProviderErrorEvent(failure, requestedAt, { headers }), { type: 'turn_end', stop_reason: 'error' }];
}

/** Updates `state`. */
export function convertPiEvent(state: PiTurnState, event: PiEvent): AgentEvent[] {
  switch (event.type) {
    case 'turn_start':
      state.hasPrompted = false;
      state.limitHeaders = undefined;
      return [];
    case 'message_start':
      state.messageId = `${event.message.timestamp}`;
      return [];
    case 'message_update': {
      const { type, delta: text } = event.assistantMessageEvent;
      if (!text || (type !== 'text_delta' && type !== 'thinking_delta')) return [];
      const chunkType = type === 'text_delta' ? 'agent_message_chunk' : 'agent_thought_chunk';
      return [{ type: chunkType, message_id: state.messageId, text }];
    }
    case 'message_end': {
      const { message } = event;
      if (message.role === 'user') return [{ type: 'user_message', text: getMessageText(message) }];
      if (message.role === 'assistant') return convertReply(state, message);
      // A tool result has usage if the tool called a model.
      return message.toolCallId ? convertUsage(message.toolCallId, message.usage) : [];
    }
    case 'tool_execution_start': {
      const { toolCallId: id, toolName: name, args: input } = event;
      return [{ type: 'tool_call', id, name, status: 'in_progress', subject: findToolSubject(input), input }];
    }
    case 'tool_execution_end':
      return [convertToolEnd(state, event)];
    case 'agent_settled':
      return endTurn(state, event.aborted ?? state.isAborted ?? false);
  }
}

/** Pi has no permission requests. A confirmation, or a menu with a choice that grants something, counts as one. */
export function convertDialog(dialog: PiDialog): AgentEventOf<'permission_request' | 'question'> {
  const { id, method, title, message = '', options = [] } = dialog;
  const text = unwrapRows([title, message]);
  if (method === 'confirm') return { type: 'permission_request', id, text, choices: CONFIRM_CHOICES };
  if (options.some((label) => GRANTS.test(label))) return { type: 'permission_request', id, text, choices: options };
  const questions = [{ text, choices: options }];
  return { type: 'question', id, text: createQuestionState([text], options).message, questions };
}

/** Returns the result of `dialog` for `answer`. Undefined cancels the dialog. Throws if the answer does not fit. */
export function getDialogResult({ method, options }: PiDialog, answer: RequestAnswer): string | boolean | undefined {
  if (answer.type === 'deny') return method === 'confirm' ? false : undefined;
  if (method === 'confirm') return answer.type !== 'choice' || answer.label === CONFIRM_CHOICES[0];
  if (answer.type === 'approve') {
    const label = options?.find((option) => GRANTS_ONCE.test(option));
    if (label === undefined) throw new Error('no choice of this dialog approves only once: answer with a choice');
    return label;
  }
  const text = answer.type === 'choice' ? answer.label : (answer.answers[0]?.[0] ?? '');
  if (options && !options.includes(text)) throw new Error('this question accepts only one of its choices');
  return text;
}
