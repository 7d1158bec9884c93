import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { z } from 'zod';
import type { AgentEvent } from '#protocol/conversation';
import type { AgentChannel } from '../channel.ts';
import { buildAnswerMessage, convertItem, convertRequest, createInput, type OpenRequest } from '../codex-items.ts';
import { Envelope, Notification, ServerRequest } from '../codex-messages.ts';

const OPENING_METHODS = ['thread/start', 'thread/resume', 'thread/fork'];
/** An ephemeral thread names a conversation or answers a side question. A subagent's source is an object. */
const ShownThread = z.object({
  thread: z.object({ id: z.string(), ephemeral: z.literal(false), source: z.string() }),
});
const WithParams = z.looseObject({ params: z.looseObject({ threadId: z.string().optional() }) });

export interface SessionHost {
  writeToServer(message: object): void;
  post(event: AgentEvent): void;
  /** Called when the TUI has opened a conversation. */
  onThreadOpened(): void;
}

/**
 * One connection of Codex's TUI to an app server. It observes their messages, and adds fleet's answers and prompts. The
 * first answer to a request reaches the server, whose `serverRequest/resolved` then closes the TUI's dialog.
 */
export class CodexSession {
  private threadId: string | undefined;
  /** The running turn of each thread that has one. */
  private readonly turnIds = new Map<string, string>();
  private readonly shownThreadIds = new Set<string>();
  /** By JSON-RPC id, until the server has resolved them. */
  private readonly requests = new Map<string | number, OpenRequest & { isAnswered?: boolean }>();
  /** The paths of each running edit, which its approval request does not repeat. */
  private readonly subjects = new Map<string, string | undefined>();
  /** The method of each pending call that opens a conversation, by JSON-RPC id. */
  private readonly openingCalls = new Map<string | number, string>();
  private readonly emitter = new EventEmitter<{ opened: [] }>();
  private readonly ownCalls = new Map<string | number, (error: string | undefined) => void>();

  readonly operations: AgentChannel = {
    answer: async (id, answer) => {
      const request = [...this.requests.values()].find(({ event }) => event.id === id);
      if (!request || request.isAnswered) return { isAccepted: false };
      const message = buildAnswerMessage(request, answer);
      request.isAnswered = true;
      if ('method' in message) await this.callServer(message.method, message.params);
      else this.host.writeToServer(message);
      return { isAccepted: true, followUp: answer.type === 'deny' ? answer.reason : undefined };
    },
    prompt: (text) => this.startTurn(text),
    steer: (text) =>
      this.turnId === undefined
        ? this.startTurn(text)
        : this.callServer('turn/steer', { expectedTurnId: this.turnId, ...createInput(text) }),
    // An empty id interrupts a turn that is still starting.
    interrupt: () => this.callServer('turn/interrupt', { turnId: this.turnId ?? '' }),
  };

  /** `threadParams` override the settings of the first conversation, as Codex's flags do. */
  constructor(
    private readonly host: SessionHost,
    private readonly threadParams: object,
  ) {}

  /** Returns the message for the server, or undefined if fleet has already answered its request. */
  onTuiMessage(message: object): object | undefined {
    const { id, method } = Envelope.safeParse(message).data ?? {};
    if (id === undefined) return message;
    if (method === undefined) {
      const request = this.requests.get(id);
      if (request?.isAnswered) return undefined;
      if (request) this.closeRequest(request);
      return message;
    }
    const call = WithParams.safeParse(message).data;
    const threadId = call?.params.threadId ?? '';
    // The TUI can return to a loaded conversation without a call.
    if (method === 'turn/start' && this.shownThreadIds.has(threadId)) this.threadId = threadId;
    if (!call || !OPENING_METHODS.includes(method) || call.params.ephemeral) return message;
    this.openingCalls.set(id, method);
    return this.threadId === undefined ? { ...call, params: { ...call.params, ...this.threadParams } } : message;
  }

  /** Returns whether the TUI gets `message`. */
  onServerMessage(message: object): boolean {
    const { id, method, result, error } = Envelope.safeParse(message).data ?? {};
    if (id === undefined) this.onNotification(Notification.safeParse(message).data);
    else if (method !== undefined) this.onRequest(ServerRequest.safeParse(message).data);
    else if (this.openingCalls.has(id)) this.onThreadResponse(id, result);
    else this.ownCalls.get(id)?.(error?.message);
    return id === undefined || !this.ownCalls.delete(id);
  }

  onClose(): void {
    for (const request of this.requests.values()) this.closeRequest(request);
    for (const settle of this.ownCalls.values()) settle('its app server has exited');
  }

  private get turnId(): string | undefined {
    return this.turnIds.get(this.threadId ?? '');
  }

  /** A prompt that follows `/new` belongs to the new conversation. */
  private async startTurn(text: string): Promise<void> {
    while (this.openingCalls.size > 0) await once(this.emitter, 'opened');
    await this.callServer('turn/start', createInput(text));
  }

  private callServer(method: string, params: object): Promise<void> {
    const id = `fleet-${randomUUID()}`;
    return new Promise((resolve, reject) => {
      this.ownCalls.set(id, (error) => (error === undefined ? resolve() : reject(new Error(error))));
      this.host.writeToServer({ id, method, params: { threadId: this.threadId, ...params } });
    });
  }

  private onThreadResponse(callId: string | number, result: unknown): void {
    const isNew = this.openingCalls.get(callId) === 'thread/start';
    const isFirst = this.threadId === undefined;
    this.openingCalls.delete(callId);
    const id = ShownThread.safeParse(result).data?.thread.id;
    this.emitter.emit('opened');
    if (id === undefined) return;
    this.threadId = id;
    this.shownThreadIds.add(id);
    this.host.onThreadOpened();
    // Until the pane's first prompt is stored, `fleet resume` has to repeat it.
    if (!isNew || !isFirst) this.host.post({ type: 'conversation', id: isNew ? undefined : id, isEmpty: isNew });
  }

  /** The server repeats an open request when the TUI resumes its thread. */
  private onRequest(serverRequest: ServerRequest | undefined): void {
    if (!serverRequest || this.requests.has(serverRequest.id)) return;
    const request = convertRequest(serverRequest, randomUUID(), (itemId) => this.subjects.get(itemId));
    this.requests.set(request.rpcId, request);
    this.host.post(request.event);
  }

  private onNotification(notification: Notification | undefined): void {
    if (!notification) return;
    const { method, params } = notification;
    if (method === 'serverRequest/resolved') {
      const request = this.requests.get(params.requestId);
      if (request) this.closeRequest(request);
      // The server ignores an answer to a request that it has resolved.
      this.requests.delete(params.requestId);
    } else if (method === 'item/started' || method === 'item/completed') {
      const event = convertItem(params.item);
      // Codex stores a new conversation only with its first prompt.
      if (event?.type === 'user_message' && params.threadId === this.threadId)
        this.host.post({ type: 'conversation', id: params.threadId });
      if (event?.type !== 'tool_call') return;
      if (method === 'item/started') this.subjects.set(event.id, event.subject);
      else this.subjects.delete(event.id);
    } else if (method === 'turn/started') this.turnIds.set(params.threadId, params.turn.id);
    else if (method === 'turn/completed') this.turnIds.delete(params.threadId);
  }

  /** `fleet answer` stores its own outcome. */
  private closeRequest(request: OpenRequest & { isAnswered?: boolean }): void {
    if (request.isAnswered) return;
    this.requests.delete(request.rpcId);
    this.host.post({ type: 'request_resolved', id: request.event.id, outcome: 'closed' });
  }
}
