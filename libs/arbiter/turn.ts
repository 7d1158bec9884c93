import type { PaneView } from '#protocol/views';
import type { PaneStatus, StatusTransition } from './status-schema.ts';
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import { clearAlerts, raiseAlert } from './alerts.ts';

const FAILURE_ALERT_THRESHOLD = 3;
/** Raise the `retrying` alert after 10 s of API retries. Shorter failures are usually transient. */
export const RETRYING_ALERT_MS = 10_000;
export const CONTEXT_ALERT_PERCENT = 80;
/** Lower than the inbox's alert threshold, so that the user has time to finish a step before compacting. */
export const CONTEXT_WARNING_PERCENT = 70;
/** More than any agent runs concurrently. Bounds the list if end events are missing. */
const MAX_RUNNING_TOOLS = 32;
const MAX_TEXT_LENGTH = 500;
/** The events that show that a model request has succeeded. */
const MODEL_OUTPUT_TYPES: AgentEvent['type'][] = [
  'agent_message',
  'agent_message_chunk',
  'agent_thought_chunk',
  'context',
  'reasoning',
  'tool_call',
];

/** Events come through a socket, and can arrive this long before the status report of their turn. */
const REPORT_DELAY_MS = 500;

const isBetweenTurns = (state: PaneView['state'], { hasEnded }: PaneStatus['turn']): boolean =>
  state === 'idle' || state === 'done' || state === 'error' || (state === 'blocked' && hasEnded === true);

const truncateText = (text: string): string => {
  const line = text
    .slice(0, 4 * MAX_TEXT_LENGTH)
    .replace(/\s+/g, ' ')
    .trim();
  return line.length > MAX_TEXT_LENGTH ? `${line.slice(0, MAX_TEXT_LENGTH)}…` : line;
};

function describeTool({ name, subject }: { name: string; subject?: string }): string {
  return subject ? `${name}: ${subject}` : name;
}

export function applyTurnEvent(step: StatusTransition, event: AgentEvent): void {
  const { status } = step;
  if (event.type === 'retry') return recordRetry(step, event.text);
  // The prompt of a turn that has ended was read late from a transcript, and does not belong to the next turn.
  if (event.type === 'turn_end') status.turn = { ...status.turn, promptedAt: undefined };
  if (event.type === 'user_message' && isBetweenTurns(status.current.state, status.turn)) {
    const { failure, hasEnded } = status.turn;
    status.turn = { tools: [], failure, hasEnded, promptedAt: step.now };
  }
  if (!MODEL_OUTPUT_TYPES.includes(event.type)) return;
  endRetry(step);
  clearAlerts(step, 'silent');
  if (event.type === 'tool_call') {
    const call = truncateText(event.id);
    if (hasToolEnded(event)) return endTool(step, call, event.status === 'failed');
    const tool = { call, name: truncateText(event.name), subject: event.subject && truncateText(event.subject) };
    const others = status.turn.tools.filter((other) => other.call !== call);
    status.turn = { ...status.turn, tools: [...others, tool].slice(-MAX_RUNNING_TOOLS) };
  } else if (event.type === 'agent_message' && !event.is_interim)
    status.turn = { ...status.turn, said: truncateText(event.text) || undefined };
  else if (event.type === 'context' && event.percent !== undefined && event.percent >= 0)
    recordContextUsage(step, Math.min(Math.floor(event.percent), 100));
}

export function hasToolEnded({ status }: AgentEventOf<'tool_call'>): boolean {
  return status !== 'pending' && status !== 'in_progress';
}

function endTool(step: StatusTransition, endedCall: string, hasFailed: boolean): void {
  const { status } = step;
  const { tools, failed: previous } = status.turn;
  const tool = tools.find(({ call }) => call === endedCall);
  if (!tool) return;
  const isRepeat = previous?.name === tool.name && previous.subject === tool.subject;
  const failed = hasFailed ? { ...tool, count: isRepeat ? previous.count + 1 : 1 } : undefined;
  status.turn = { ...status.turn, tools: tools.filter((other) => other !== tool), failed };
  if (isRepeat && !failed) clearAlerts(step, 'repeated_failure');
  // After the user has seen the alert, the same series of failures does not raise it again.
  const hasAlert = status.alerts.some(({ kind }) => kind === 'repeated_failure');
  if (failed && (failed.count === FAILURE_ALERT_THRESHOLD || (failed.count > FAILURE_ALERT_THRESHOLD && hasAlert))) {
    raiseAlert(step, 'repeated_failure', `failed ${failed.count} times in a row: ${describeTool(tool)}`);
  }
}

function recordContextUsage(step: StatusTransition, percent: number): void {
  const { status } = step;
  const wasBelowThreshold = (status.contextPercent ?? 0) < CONTEXT_ALERT_PERCENT;
  status.contextPercent = percent;
  if (percent < CONTEXT_ALERT_PERCENT) clearAlerts(step, 'context');
  else if (wasBelowThreshold || status.alerts.some(({ kind }) => kind === 'context')) {
    raiseAlert(step, 'context', `its context window is ${percent}% full: compact it, or start a new conversation`);
  }
}

/** Applies the retry and tool `indicators` that the screen shows for the running turn. */
export function applyIndicators(step: StatusTransition, indicators: { retrying?: string; tool?: string }): void {
  const { status } = step;
  if (indicators.retrying !== undefined) recordRetry(step, indicators.retrying);
  const { retry } = status.turn;
  const isFromScreen = indicators.retrying !== undefined || retry?.isShown !== undefined;
  status.turn = {
    ...status.turn,
    shownTool: indicators.tool && truncateText(indicators.tool),
    retry: retry && isFromScreen ? { ...retry, isShown: indicators.retrying !== undefined } : retry,
  };
}

function recordRetry({ status, now }: StatusTransition, message: string | undefined): void {
  const retry = status.turn.retry ?? { since: now, isAlerted: false };
  status.turn = { ...status.turn, retry: { ...retry, message: message ? truncateText(message) : retry.message } };
}

export function endRetry(step: StatusTransition): void {
  if (!step.status.turn.retry) return;
  step.status.turn = { ...step.status.turn, retry: undefined };
  clearAlerts(step, 'retrying');
}

export function getRetryAlertTime({ turn: { retry }, current }: PaneStatus): number | undefined {
  return retry && !retry.isAlerted && retry.isShown !== false && current.state === 'working'
    ? retry.since + RETRYING_ALERT_MS
    : undefined;
}

export function alertIfRetrying(step: StatusTransition): void {
  const { status, now } = step;
  const { retry } = status.turn;
  if (!retry || now < (getRetryAlertTime(status) ?? Infinity)) return;
  status.turn = { ...status.turn, retry: { ...retry, isAlerted: true } };
  raiseAlert(step, 'retrying', `keeps retrying its API${retry.message ? `: ${retry.message}` : ''}`);
}

/** Called on every state change. */
export function applyStateChange(step: StatusTransition, previous: PaneStatus['current']['state']): void {
  const { status } = step;
  const { state } = status.current;
  if (state !== 'working') {
    endRetry(step);
    clearAlerts(step, 'silent');
  }
  // The transcript can lag, so the tools of a finished turn are cleared only when the next turn starts.
  if (!isBetweenTurns(previous, status.turn) || (state !== 'working' && state !== 'blocked')) return;
  const { turn, usageLimit } = status;
  const isRecent = (time = -Infinity): boolean => step.now - time < REPORT_DELAY_MS;
  // After a dialog that is no request, the agent reports the result of the last turn again, without its message.
  if (state === 'blocked' && status.current.kind === undefined) status.turn = { ...turn, hasEnded: true };
  else if (!isRecent(turn.promptedAt)) status.turn = { tools: [] };
  else status.turn = { ...turn, failure: undefined, promptedAt: undefined, hasEnded: undefined };
  // A dialog alone starts no turn: the limit itself may have opened it.
  const hasNewTurn = state === 'working' && !isRecent(usageLimit?.episode.since);
  if (usageLimit?.continuation === 'cancelled' || hasNewTurn) status.usageLimit = undefined;
}

/**
 * `hasToolEvents` means that the agent reports its tool calls, so no running tool implies that the model is generating.
 */
export function getActivity(status: PaneStatus, hasToolEvents: boolean): Pick<PaneView, 'activity' | 'tool'> {
  const { current, ending, turn } = status;
  if (ending?.how === 'disconnected') return { activity: 'disconnected', tool: null };
  if (current.kind === 'permission') return { activity: 'approval', tool: null };
  if (current.state !== 'working' || !hasToolEvents) return { activity: null, tool: null };
  const runningTool = turn.tools.at(-1);
  if (runningTool) return { activity: 'tool', tool: describeTool(runningTool) };
  if (turn.shownTool) return { activity: 'tool', tool: turn.shownTool };
  return turn.failed
    ? { activity: 'tool_failed', tool: describeTool(turn.failed) }
    : { activity: 'generating', tool: null };
}
