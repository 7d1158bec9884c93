import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import { createApprovalState, createQuestionState } from '../dialog.ts';
import { createProviderErrorEvent, isUsageLimitText } from '../provider-limits.ts';
import { createUsageEvent, findToolSubject } from '../tool-calls.ts';
import type {
  Events,
  Message,
  OpenCode,
  Part,
  PartIds,
  Permission,
  Question,
  StepFinishPart,
  TextPart,
  ToolPart,
} from './opencode-api.ts';

type State = AgentEventOf<'state'>;

const WORKING: State = { type: 'state', state: 'working' };
const DONE: State = { type: 'state', state: 'done' };
const CANCELLED: State = { type: 'state', state: 'idle' };

/** A retry that is further away than this waits for the reset of a limit. */
const LONG_RETRY_MS = 60_000;

/** The buttons of a permission dialog, and the reply for each. */
export const PERMISSION_REPLIES = { 'Allow once': 'once', 'Allow always': 'always', Reject: 'reject' } as const;

/** Converts OpenCode's events to fleet's. Of a subagent, it reports only requests, retries and usage. */
export class OpenCodeReporter {
  /** The sessions with a running turn, excluding those of subagents. */
  readonly busySessions = new Set<string>();
  readonly openRequests = new Map<string, Permission | Question>();
  private readonly reportedRequests = new Set<string>();
  private readonly calls = new Map<string, 'running' | 'denied'>();
  /** The final state of the turn, unless another step follows. */
  private outcome = DONE;
  private isInterrupted = false;
  private isRetrying = false;
  /** The limit for which the running turn is being aborted. */
  private usageLimit: AgentEventOf<'usage_limit'> | undefined;
  private lastState: State | undefined;
  private shownSession: string | undefined;

  constructor(
    private readonly api: OpenCode,
    private readonly post: (...events: AgentEvent[]) => void,
  ) {}

  /** `/new` returns to the route `home`, on which OpenCode also starts. Returns the id of the root session. */
  reportConversation(): string | undefined {
    const { name, params } = this.api.route.current;
    const id = name === 'home' ? undefined : params?.sessionID;
    const isRootSession = id !== undefined && this.api.state.session.get(id) !== undefined && !this.isSubagent(id);
    if (id === this.shownSession || (name !== 'home' && !isRootSession)) return this.shownSession;
    this.shownSession = id;
    this.post({ type: 'conversation', id: id ?? '', isEmpty: id === undefined });
    return id;
  }

  /** OpenCode reports no error for an abort between two model requests. */
  markInterrupted(): void {
    this.isInterrupted = this.busySessions.size > 0;
  }

  onStatus({ sessionID, status }: Events['session.status']): void {
    this.reportConversation();
    if (status.type === 'retry') {
      this.isRetrying = true;
      this.post({ type: 'retry', text: status.message });
      if (!this.isSubagent(sessionID)) this.abortAtUsageLimit(sessionID, status);
    }
    if (this.isSubagent(sessionID)) return;
    if (status.type !== 'idle') {
      this.busySessions.add(sessionID);
      this.outcome = DONE;
    } else if (!this.busySessions.delete(sessionID)) return;
    else if (this.busySessions.size === 0) this.endTurn();
    this.reportState();
  }

  onError({ sessionID, error }: Events['session.error']): void {
    if (!sessionID || !error || this.isSubagent(sessionID)) return;
    // The abort at a usage limit may be reported after the end of its turn.
    if (error.name === 'MessageAbortedError' && this.busySessions.size === 0 && this.outcome.state === 'error') return;
    const message = error.data?.message ?? error.name;
    this.outcome = error.name === 'MessageAbortedError' ? CANCELLED : { type: 'state', state: 'error', message };
    const response = { headers: error.data?.responseHeaders, body: error.data?.responseBody };
    if (this.outcome !== CANCELLED) this.post(createProviderErrorEvent(message, Date.now(), response));
    this.reportState();
  }

  onRequestOpened(request: Permission | Question): void {
    this.openRequests.set(request.id, request);
    this.reportState();
  }

  onRequestResolved(id: string, outcome: AgentEventOf<'request_resolved'>['outcome']): void {
    const request = this.openRequests.get(id);
    this.openRequests.delete(id);
    if (request && outcome === 'denied') {
      if (!this.isSubagent(request.sessionID)) this.outcome = CANCELLED;
      // A rejection also cancels the session's other requests, and the task of the requesting subagent.
      for (const call of this.calls.keys()) this.calls.set(call, 'denied');
    }
    // The state event discards the dialog that fleet has read from the screen.
    if (this.reportedRequests.delete(id)) this.post({ type: 'request_resolved', id, outcome }, this.getState());
    this.reportState();
  }

  onDelta({ sessionID, messageID, partID, delta }: Events['message.part.delta']): void {
    if (this.isSubagent(sessionID) || isCompaction(this.findMessage({ sessionID, messageID }))) return;
    const isReasoning = this.api.state.part(messageID).findLast(({ id }) => id === partID)?.type === 'reasoning';
    this.post({ type: isReasoning ? 'agent_thought_chunk' : 'agent_message_chunk', message_id: partID, text: delta });
  }

  onPart(part: Part): void {
    const message = this.findMessage(part);
    // A fork copies the earlier messages under new ids.
    if (message && message.time.created < (this.api.state.session.get(part.sessionID)?.time.created ?? 0)) return;
    if (part.type === 'step-start' && this.isRetrying) {
      this.isRetrying = false;
      this.post({ type: 'context' });
    } else if (part.type === 'step-finish') this.reportUsage(part, message);
    else if (this.isSubagent(part.sessionID)) return;
    else if (part.type === 'tool') this.reportTool(part);
    else if (part.type === 'text' || part.type === 'reasoning') this.reportText(part, message);
  }

  /** fleet continues the turn at the reset. OpenCode's own retry would ignore `keep`, and would look like work. */
  private abortAtUsageLimit(
    sessionID: string,
    { message = '', next = 0, action }: Events['session.status']['status'],
  ): void {
    const isLimit = isUsageLimitText(message) || action?.reason.endsWith('_limit');
    if (!isLimit || next - Date.now() < LONG_RETRY_MS) return;
    this.usageLimit = { type: 'usage_limit', text: message, resets_at: new Date(next).toISOString() };
    void this.api.client.session.abort({ sessionID });
  }

  private endTurn(): void {
    const { usageLimit } = this;
    this.usageLimit = undefined;
    if (usageLimit) {
      this.outcome = { type: 'state', state: 'error', message: usageLimit.text };
      this.post(usageLimit);
    }
    if (this.isInterrupted) this.outcome = CANCELLED;
    this.isInterrupted = false;
    this.openRequests.clear();
    this.reportedRequests.clear();
    const stop_reason = this.outcome === DONE ? 'end_turn' : this.outcome === CANCELLED ? 'cancelled' : 'error';
    this.post({ type: 'turn_end', stop_reason });
  }

  private reportText({ id, type, text, synthetic, time }: PartIds & TextPart, message: Message | undefined): void {
    if (!text || synthetic) return;
    if (message?.role === 'user') this.post({ type: 'user_message', id, text });
    else if (!time?.end) return;
    else if (!isCompaction(message)) this.post({ type: type === 'text' ? 'agent_message' : type, id, text });
    else if (type === 'text') this.post({ type: 'compaction', id, text });
  }

  /** OpenCode reports a cost of 0 for a model without a price. */
  private reportUsage(part: PartIds & StepFinishPart, message: Message | undefined): void {
    const { input, output, reasoning, cache } = part.tokens;
    const { providerID, modelID } = message?.role === 'assistant' ? message : {};
    const [input_tokens, output_tokens] = [input + cache.read + cache.write, output + reasoning];
    const tokens = { input_tokens, output_tokens, cached_tokens: cache.read, cache_write_tokens: cache.write };
    this.post({ type: 'usage', id: part.id, model: modelID, ...tokens, cost_usd: part.cost || undefined });
    if (output_tokens === 0 || this.isSubagent(part.sessionID) || isCompaction(message)) return;
    const window = this.api.state.provider.find(({ id }) => id === providerID)?.models[modelID ?? '']?.limit.context;
    this.post(createUsageEvent(input_tokens + output_tokens, window));
  }

  private reportTool({ callID: id, tool: name, state }: ToolPart): void {
    const { status, input, metadata } = state;
    const known = this.calls.get(id);
    const call = { type: 'tool_call', id, name, subject: findToolSubject({ path: input.filePath, ...input }) } as const;
    if (status === 'running' && !known) {
      this.calls.set(id, 'running');
      this.post({ ...call, status: 'in_progress', input });
    } else if (known && (status === 'completed' || status === 'error')) {
      this.calls.delete(id);
      const hasFailed = status === 'error' || (metadata?.exit !== undefined && metadata.exit !== 0);
      const wasStopped = known === 'denied' || this.outcome === CANCELLED || this.isInterrupted;
      const patch = metadata?.diff;
      this.post({
        ...call,
        status: hasFailed ? (wasStopped ? 'cancelled' : 'failed') : 'completed',
        output: state.output ?? state.error,
        diffs: typeof patch === 'string' ? [{ path: input.filePath ?? '', patch }] : undefined,
      });
    }
  }

  private findMessage({ sessionID, messageID }: Omit<PartIds, 'id'>): Message | undefined {
    return this.api.state.session.messages(sessionID).findLast(({ id }) => id === messageID);
  }

  private isSubagent(sessionID: string): boolean {
    return this.api.state.session.get(sessionID)?.parentID !== undefined;
  }

  /** Uses OpenCode's own order. With `--auto`, a request is never displayed. */
  private findVisibleRequest(): Permission | Question | undefined {
    const { session } = this.api.state;
    const sessionIds = [...new Set([...this.openRequests.values()].map(({ sessionID }) => sessionID))].sort();
    const permissions = sessionIds.flatMap((id) => session.permission(id));
    const questions = sessionIds.flatMap((id) => session.question(id));
    return [...permissions, ...questions].find(({ id }) => this.openRequests.has(id));
  }

  private getState(): State {
    return this.busySessions.size > 0 ? WORKING : this.outcome;
  }

  private reportState(): void {
    const state = this.getState();
    if (this.lastState !== state) this.post(state);
    this.lastState = state;
    const request = this.findVisibleRequest();
    if (!request || this.reportedRequests.has(request.id)) return;
    this.reportedRequests.add(request.id);
    this.post(convertRequest(request));
  }
}

function isCompaction(message: Message | undefined): boolean {
  return message?.role === 'assistant' && message.summary === true;
}

function convertRequest(request: Permission | Question): AgentEvent {
  const { id } = request;
  if ('permission' in request) {
    const { message } = createApprovalState(request.permission, [
      request.metadata.command ?? request.patterns.join(', '),
    ]);
    return { type: 'permission_request', id, text: message, choices: Object.keys(PERMISSION_REPLIES) };
  }
  const questions = request.questions.map(({ question, options, multiple }) => ({
    text: question,
    choices: options.map(({ label }) => label),
    is_multiple: multiple,
  }));
  const text = questions.map((question) => createQuestionState([question.text], question.choices).message).join('; ');
  return { type: 'question', id, text, questions };
}
