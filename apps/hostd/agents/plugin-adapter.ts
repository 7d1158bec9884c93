import { EventEmitter, once } from 'node:events';
import { z } from 'zod';
import type { PaneStatus } from '#arbiter/pane-status';
import { type AgentEvent, agentEventSchema } from '#protocol/conversation';
import { FleetError } from '#protocol/errors';
import type { AgentAdapter } from './agent.ts';
import { type AdapterHost, type AgentChannel, type AgentConnection, sessionStateSchema } from './channel.ts';
import { createUsageEvent, findToolSubject, ToolCalls } from './tool-calls.ts';

/** After a daemon restart, a plugin reconnects within its longest retry delay. */
const RECONNECT_TIMEOUT_MS = 10_000;

const ignoredResultSchema = z.unknown().transform(() => undefined);
const RESULT_SCHEMAS = {
  answer: z.object({ isAccepted: z.boolean(), followUp: z.string().optional() }),
  prompt: ignoredResultSchema,
  steer: ignoredResultSchema,
  interrupt: ignoredResultSchema,
  compact: ignoredResultSchema,
  setModel: ignoredResultSchema,
  setThinkingLevel: ignoredResultSchema,
  getSession: sessionStateSchema,
  forkSession: ignoredResultSchema,
  switchSession: ignoredResultSchema,
  navigateTree: ignoredResultSchema,
} satisfies Partial<Record<keyof AgentChannel, z.ZodType>>;

type Operation = keyof typeof RESULT_SCHEMAS;

const helloSchema = z.object({ operations: z.array(z.string()) });
const messageSchema = z.object({ events: z.array(z.unknown()) });
/** An agent that started before an upgrade from 0.1.0 keeps its plugin, which passes these to `fleet hook`. */
const hookBatchSchema = z.object({
  sender: z.int(),
  news: z.array(
    z.union([
      z.object({ type: z.literal('tool'), call: z.string(), name: z.string(), input: z.unknown() }),
      z.object({ type: z.literal('tool_ended'), call: z.string(), failed: z.boolean() }),
      z.object({ type: z.literal('retrying'), message: z.string().optional() }),
      z.object({ type: z.literal('answered'), tokens: z.number().min(0), window: z.number().min(0).optional() }),
      z.object({ type: z.literal('said'), text: z.string() }),
      agentEventSchema,
    ]),
  ),
});

export type PluginHello = z.infer<typeof helloSchema>;
export type PluginMessage = z.infer<typeof messageSchema>;
export interface PluginCommand {
  operation: Operation;
  args: unknown[];
}

function convertHookEvent(event: z.infer<typeof hookBatchSchema>['news'][number], calls: ToolCalls): AgentEvent[] {
  if (event.type === 'answered') return [createUsageEvent(event.tokens, event.window)];
  if (event.type === 'tool') return calls.start(event.call, event.name, findToolSubject(event.input));
  if (event.type === 'tool_ended') return calls.end(event.call, event.failed);
  if (event.type === 'retrying') return [{ type: 'retry', text: event.message }];
  return [event.type === 'said' ? { type: 'agent_message', text: event.text } : event];
}

/** The daemon's side of fleet's plugin in OpenCode or Pi. The plugin creates the events, and implements the channel. */
export class PluginAdapter implements AgentAdapter {
  private readonly calls = new ToolCalls();
  private readonly emitter = new EventEmitter<{ connected: [] }>();
  /**
   * All events of a short turn can arrive before Pi's `working` report, which passes through the PTY. The `turn_end`
   * then waits for that report, which would otherwise start a new turn and discard the final message.
   */
  private readonly heldEvents: AgentEvent[] = [];
  /** An agent that a tool starts may inherit the plugin of 0.1.0, but it cannot be the first sender. */
  private firstSender: number | undefined;
  private connection: AgentConnection | undefined;
  private operations: string[] = [];

  constructor(private readonly host: AdapterHost) {}

  /** An open request shows that the plugin runs, even if it has not reconnected to this daemon yet. */
  get channel(): AgentChannel | undefined {
    const offered = this.connection ? this.operations : this.host.getStatus().requests?.length ? ['answer'] : [];
    const operations = (Object.keys(RESULT_SCHEMAS) as Operation[]).filter((name) => offered.includes(name));
    const methods = operations.map((name) => [name, (...args: unknown[]) => this.callPlugin(name, args)]);
    return methods.length > 0 ? Object.fromEntries(methods) : undefined;
  }

  onHook(input: unknown): AgentEvent[] {
    const batch = hookBatchSchema.safeParse(input).data;
    if (!batch || this.host.getStatus().pluginPid !== undefined) return [];
    this.firstSender ??= batch.sender;
    return batch.sender === this.firstSender ? batch.news.flatMap((event) => convertHookEvent(event, this.calls)) : [];
  }

  onChannelEvent(input: unknown): AgentEvent[] {
    const message = messageSchema.safeParse(input).data;
    if (!message) return [];
    const earlierEvents = this.heldEvents.splice(0);
    const events = message.events.flatMap((event) => agentEventSchema.safeParse(event).data ?? []);
    if (events.at(-1)?.type === 'turn_end' && this.host.getStatus().turn.promptedAt !== undefined)
      this.heldEvents.push(events.pop()!);
    return [...earlierEvents, ...events];
  }

  onStatus({ turn }: PaneStatus): void {
    if (this.heldEvents.length > 0 && turn.promptedAt === undefined) this.host.emit(this.heldEvents.splice(0));
  }

  /**
   * The plugin connects before any tool runs. A tool with a connection could replace the text of an open request, and
   * so get the user's approval for another command.
   */
  onConnection(connection: AgentConnection): void {
    const { pid } = connection;
    const hello = helloSchema.safeParse(connection.hello).data;
    if (!hello || pid === undefined || pid !== (this.host.getStatus().pluginPid ?? pid)) return connection.close();
    this.host.setPluginPid(pid);
    [this.connection, this.operations] = [connection, hello.operations];
    this.emitter.emit('connected');
  }

  private async callPlugin(operation: Operation, args: unknown[]): Promise<unknown> {
    if (!this.connection || this.connection.signal.aborted) {
      await once(this.emitter, 'connected', { signal: AbortSignal.timeout(RECONNECT_TIMEOUT_MS) }).catch(() => {
        const hint = 'Nothing was sent. Use `fleet attach` to operate the agent.';
        throw new FleetError('not_answerable', 'fleet’s plugin in the agent is not connected', hint);
      });
    }
    const result = await this.connection!.request({ operation, args } satisfies PluginCommand);
    return RESULT_SCHEMAS[operation].parse(result);
  }
}
