import { EventEmitter, once } from 'node:events';
import { z } from 'zod';
import { findDialogBlock, type PaneStatus } from '#arbiter/pane-status';
import type { StateObservation } from '#arbiter/status-schema';
import type { AdapterHost, AgentConnection, RequestAnswer } from './channel.ts';
import { acceptAnswer, buildDecision, createRequestEvent, type ToolRequest } from './claude-requests.ts';

/** How long a hook may wait for its dialog. Without one, the user answered before the hook had started. */
const DIALOG_TIMEOUT_MS = 5000;
/** How long a request stays open without its hook, which reconnects after a daemon restart. */
const RECONNECT_TIMEOUT_MS = 20_000;
/** How long Claude Code may take to close the dialog after an answer. */
const CLOSE_TIMEOUT_MS = 10_000;
/** Bounds the ids of closed requests whose hooks may still reconnect. */
const MAX_CLOSED_IDS = 64;

const HookInput = z
  .object({
    hook_event_name: z.literal('PermissionRequest'),
    tool_name: z.string(),
    tool_input: z.record(z.string(), z.unknown()),
    permission_suggestions: z.array(z.unknown()).catch([]),
  })
  .transform(({ tool_name: tool, tool_input: input, permission_suggestions: suggestions }) => ({
    tool,
    input,
    suggestions,
  }));

interface PendingRequest {
  /** Undefined until the hook of a request from an earlier daemon reconnects. */
  hook?: { connection: AgentConnection; request: ToolRequest };
  /** Whether it is an open request of the pane's status. */
  isOpen: boolean;
  isAnswered?: boolean;
  timer?: NodeJS.Timeout;
}

/** Returns the permission prompt or question that Claude Code shows. */
function findRequestDialog(status: PaneStatus): StateObservation | undefined {
  const block = findDialogBlock(status);
  return block?.kind === 'permission' || block?.kind === 'question' ? block : undefined;
}

function getDialogKey(dialog: StateObservation | undefined): string | undefined {
  return dialog && `${dialog.episode.serial} ${dialog.message}`;
}

/**
 * The blocking `PermissionRequest` hooks of one run. Claude Code shows its dialog while the hook runs, and applies only
 * the first answer from either. It leaves the hook running after an answer in the terminal, so a request is open only
 * as long as the dialog that Claude Code reports.
 */
export class PermissionHooks {
  private readonly requests = new Map<string, PendingRequest>();
  private closedIds: string[] = [];
  /** Emits the id of a request when its hook connects, and when it closes. */
  private readonly changes = new EventEmitter();
  private dialogKey: string | undefined;

  constructor(private readonly host: AdapterHost) {
    const status = host.getStatus();
    this.dialogKey = getDialogKey(findRequestDialog(status));
    for (const { id } of status.requests ?? []) {
      this.requests.set(id, { isOpen: true });
      this.scheduleClose(id, RECONNECT_TIMEOUT_MS);
    }
  }

  onConnection(connection: AgentConnection): void {
    const id = `hook ${connection.id}`;
    const request = HookInput.safeParse(connection.hello).data;
    const pending = this.requests.get(id) ?? { isOpen: false };
    const isConnected = pending.hook?.connection.signal.aborted === false;
    if (!request || isConnected || this.closedIds.includes(id)) return connection.close();
    pending.hook = { connection, request };
    this.requests.set(id, pending);
    clearTimeout(pending.timer);
    connection.signal.addEventListener('abort', () => this.scheduleClose(id, RECONNECT_TIMEOUT_MS));
    if (!pending.isOpen) this.scheduleClose(id, DIALOG_TIMEOUT_MS);
    this.changes.emit(id);
    this.onStatus();
  }

  onStatus(): void {
    const status = this.host.getStatus();
    const dialog = findRequestDialog(status);
    const previousKey = this.dialogKey;
    this.dialogKey = getDialogKey(dialog);
    const [openId] = [...this.requests].find(([, { isOpen }]) => isOpen) ?? [];
    if (openId === undefined) return dialog && this.openRequest(dialog);
    if (this.dialogKey !== previousKey || !status.requests?.some(({ id }) => id === openId)) this.close(openId);
  }

  /** Resolves once Claude Code has closed the dialog, which would otherwise become an inbox item again. */
  async answer(id: string, answer: RequestAnswer): Promise<{ isAccepted: boolean; followUp?: string }> {
    const pending = this.requests.get(id);
    if (pending && pending.hook?.connection.signal.aborted !== false) await once(this.changes, id);
    if (!pending?.hook || pending.isAnswered || !this.requests.has(id)) return { isAccepted: false };
    const { connection, request } = pending.hook;
    const decision = buildDecision(request, answer);
    await connection.request({ hookSpecificOutput: { hookEventName: 'PermissionRequest', decision } });
    // Claude Code reads the output only when the hook exits, so an earlier close was an answer in the terminal.
    if (!this.requests.has(id)) return { isAccepted: false };
    pending.isAnswered = true;
    connection.close();
    this.scheduleClose(id, CLOSE_TIMEOUT_MS);
    await once(this.changes, id);
    return acceptAnswer(answer);
  }

  dispose(): void {
    for (const [id, { timer }] of this.requests) {
      clearTimeout(timer);
      this.changes.emit(id);
    }
    this.requests.clear();
  }

  /** Claude Code shows one dialog at a time, and the hook of the next one may connect before this one is reported closed. */
  private openRequest(dialog: StateObservation): void {
    const events = [...this.requests].flatMap(([id, { hook }]) => (hook ? createRequestEvent(id, hook.request) : []));
    const event = events.find(({ text }) => text === dialog.message) ?? events[0];
    const pending = event && this.requests.get(event.id);
    if (!pending) return;
    pending.isOpen = true;
    clearTimeout(pending.timer);
    this.host.emit([event]);
  }

  private scheduleClose(id: string, delayMs: number): void {
    const pending = this.requests.get(id);
    clearTimeout(pending?.timer);
    if (!pending) return;
    const isQueued = (): boolean =>
      !pending.isOpen && this.dialogKey !== undefined && !pending.hook?.connection.signal.aborted;
    pending.timer = setTimeout(() => (isQueued() ? this.scheduleClose(id, delayMs) : this.close(id)), delayMs);
  }

  private close(id: string): void {
    const pending = this.requests.get(id);
    if (!pending) return;
    this.requests.delete(id);
    this.closedIds = [...this.closedIds, id].slice(-MAX_CLOSED_IDS);
    clearTimeout(pending.timer);
    pending.hook?.connection.close();
    this.changes.emit(id);
    // `fleet answer` stores the outcome of its own answer. Either change of the status opens the next request.
    if (pending.isOpen && !pending.isAnswered) this.host.emit([{ type: 'request_resolved', id, outcome: 'closed' }]);
  }
}
