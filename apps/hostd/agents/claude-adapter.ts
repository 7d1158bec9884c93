import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import type { AgentEvent } from '#protocol/conversation';
import type { Environment } from '#protocol/environment';
import type { AgentAdapter } from './agent.ts';
import type { AdapterHost, AgentChannel, AgentConnection } from './channel.ts';
import { parseClaudeMessage, parseClaudeUsage, type RunningCalls } from './claude-messages.ts';
import { PermissionHooks } from './claude-permission-hooks.ts';
import {
  CostState,
  createCostEvents,
  findClaudeTranscript,
  findLatestTranscript,
  getSessionId,
  readStoredCost,
} from './claude-transcript.ts';
import { SubagentTranscripts, isOlderThan } from './subagent-transcripts.ts';
import { findToolSubject, ToolCalls } from './tool-calls.ts';

/** Claude Code creates the transcript about 100 ms after the first prompt, unless transcripts are disabled. */
const TRANSCRIPT_CREATION_MS = 2000;

const HookEvent = z.object({
  hook_event_name: z.string(),
  session_id: z.guid(),
  transcript_path: z.string().optional(),
  /** Set inside a subagent. */
  agent_id: z.string().optional(),
  source: z.string().optional(),
  tool_use_id: z.string().optional(),
  tool_name: z.string().optional(),
  tool_input: z.unknown().optional(),
  is_interrupt: z.boolean().optional(),
});

const StatusLineInput = z.object({
  session_id: z.guid(),
  cost: z.object({ total_cost_usd: z.number().nonnegative() }),
});
const SubagentRecord = z.object({ isSidechain: z.literal(true) });

/**
 * The conversation comes from the transcript, the cost from the status line, and requests from a blocking hook. Async
 * hooks identify the transcript, and report tools if there is none. They arrive in any order.
 */
export class ClaudeAdapter implements AgentAdapter {
  readonly channel: AgentChannel = { answer: (id, answer) => this.permissionHooks.answer(id, answer) };
  private readonly permissionHooks: PermissionHooks;
  private readonly subagents: SubagentTranscripts;
  private readonly runningCalls: RunningCalls;
  private readonly hookCalls = new ToolCalls();
  /** Undefined until a hook reports it, for example after a daemon restart. */
  private session: string | undefined;
  /** Cached, because the search checks the directory of every project. */
  private transcript: string | undefined;
  /** The cost of a conversation when this process entered it. */
  private storedCost: { session: string; value: Promise<number> } | undefined;
  private isDisposed = false;

  constructor(
    private readonly env: Environment,
    private readonly conversation: string,
    private readonly startedAt: number,
    private readonly host: AdapterHost,
  ) {
    this.permissionHooks = new PermissionHooks(host);
    this.subagents = new SubagentTranscripts(host, startedAt, parseClaudeUsage);
    this.runningCalls = [...host.getStatus().turn.tools];
  }

  onHook(input: unknown): AgentEvent[] {
    const statusLine = StatusLineInput.safeParse(input).data;
    if (statusLine) void this.emitCost(statusLine.session_id, statusLine.cost.total_cost_usd);
    const event = HookEvent.safeParse(input).data;
    if (!event) return [];
    if (event.agent_id !== undefined) {
      this.scanSubagents();
      return [];
    }
    const { hook_event_name: name, session_id: session, transcript_path: path } = event;
    // `/clear` and `/resume` move this process to another conversation. The source `startup` indicates a nested agent.
    if (name === 'SessionStart' && event.source !== 'startup') this.session = session;
    if (session !== (this.session ?? this.conversation)) return [];
    if (path === undefined) return this.parseToolHook(event);
    // The transcript has the same calls in order, with their complete input and output.
    const emitIfNoTranscript = (): void => {
      if (!this.isDisposed && !existsSync(path)) this.host.emit(this.parseToolHook(event));
    };
    if (!existsSync(path)) setTimeout(emitIfNoTranscript, TRANSCRIPT_CREATION_MS).unref();
    return [];
  }

  onConnection(connection: AgentConnection): void {
    this.permissionHooks.onConnection(connection);
  }

  onStatus(): void {
    this.permissionHooks.onStatus();
  }

  async findTranscript(): Promise<string | undefined> {
    const { session } = this;
    const id = session ?? this.conversation;
    const known = this.transcript;
    const first =
      known && getSessionId(known) === id && existsSync(known) ? known : await findClaudeTranscript(this.env, id);
    this.transcript = first;
    const path = session || first === undefined ? first : await findLatestTranscript(first);
    if (path !== undefined) await this.getStoredCost(getSessionId(path));
    this.scanSubagents();
    return path;
  }

  onTranscript(record: unknown): AgentEvent[] {
    const cost = CostState.safeParse(record).data;
    if (cost && this.storedCost) void this.emitCost(this.storedCost.session, cost.totalCostUSD);
    if (SubagentRecord.safeParse(record).success) return [];
    const events = parseClaudeMessage(record, this.runningCalls, this.env);
    if (events.some(({ type }) => type === 'tool_call' || type === 'turn_end')) this.scanSubagents();
    return isOlderThan(record, this.startedAt) ? events.filter(({ type }) => !type.startsWith('usage')) : events;
  }

  dispose(): void {
    this.isDisposed = true;
    this.permissionHooks.dispose();
  }

  private parseToolHook(event: z.infer<typeof HookEvent>): AgentEvent[] {
    const { hook_event_name: name, tool_use_id: call, tool_name: tool } = event;
    if (call === undefined || tool === undefined) return [];
    const start = this.hookCalls.start(call, tool, findToolSubject(event.tool_input));
    if (name === 'PreToolUse') return start;
    return [...start, ...this.hookCalls.end(call, name === 'PostToolUseFailure' && !event.is_interrupt)];
  }

  private scanSubagents(): void {
    const path = this.host.getStatus().transcript?.path ?? this.transcript;
    if (path !== undefined) void this.subagents.scanDirectory(join(dirname(path), getSessionId(path), 'subagents'));
  }

  private getStoredCost(session: string): Promise<number> {
    if (this.storedCost?.session !== session)
      this.storedCost = {
        session,
        value: findClaudeTranscript(this.env, session)
          .then(readStoredCost)
          .catch(() => 0),
      };
    return this.storedCost.value;
  }

  private async emitCost(session: string, total: number): Promise<void> {
    const pid = this.host.getPid();
    const storedCost = await this.getStoredCost(session);
    this.host.emit(createCostEvents(`${session} ${pid} ${storedCost}`, total, storedCost));
  }
}
