import { dirname, join } from 'node:path';
import { z } from 'zod';
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import type { AgentAdapter, ConversationEvidence, PaneLaunchContext } from './agent.ts';
import type { AdapterHost } from './channel.ts';
import { findGeminiConversation, UserMessage } from './gemini-chats.ts';
import { USAGE_LIMIT_MESSAGE } from './gemini-screen.ts';
import { createProviderErrorEvent } from './provider-limits.ts';
import { isOlderThan, SubagentTranscripts } from './subagent-transcripts.ts';
import { createUsageEvent, findToolSubject, ToolCalls } from './tool-calls.ts';

/** Gemini's own `tokenLimit` for these families. The transcript does not hold it. */
const WINDOW = 1_048_576;
const MODELS_WITH_WINDOW = /^gemini-(?:2\.5|3(?:\.\d)?)-(?:pro|flash)(?!.*(?:image|tts|audio))/;

/** A command that fails is a `success` of the tool. These lines follow the command's own output. */
const FAILED_COMMAND = /\nExit Code: -?[1-9]\d*(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*(?:\n<\/\w+>)?$/;

/** A call is also written earlier, as `scheduled`, when it may still need approval. */
const FINAL_STATUSES = ['success', 'error', 'cancelled'];

/** A compaction writes this summary as a message of the user, and then the messages that it keeps under new ids. */
const SUMMARY = /<state_snapshot>.*<\/state_snapshot>/s;
const CANCEL_NOTICE = 'Request cancelled.';

const ToolResponse = z.object({ output: z.string().optional(), error: z.string().optional() });

const ToolCall = z.object({
  id: z.string(),
  name: z.string(),
  displayName: z.string().optional(),
  args: z.unknown().optional(),
  status: z.string(),
  result: z.array(z.object({ functionResponse: z.object({ response: ToolResponse }) })).catch([]),
  resultDisplay: z.object({ filePath: z.string(), fileDiff: z.string() }).optional().catch(undefined),
});

const TokenCount = z.int().nonnegative().catch(0);

const ReplyUsage = z.object({
  type: z.literal('gemini'),
  id: z.string(),
  model: z.string().optional(),
  tokens: z.object({
    input: TokenCount,
    output: TokenCount,
    cached: TokenCount,
    thoughts: TokenCount,
    tool: TokenCount,
  }),
});

/** A reply that Gemini generates itself, or writes again, has an array as its `content`. */
const Reply = z.object({
  type: z.literal('gemini'),
  id: z.string(),
  content: z.string(),
  thoughts: z.array(z.object({ subject: z.string(), description: z.string() })).catch([]),
  toolCalls: z.array(ToolCall).default([]),
});

const Notice = z.object({ type: z.literal(['info', 'error']), id: z.string(), content: z.string() });
const MessageId = z.object({ id: z.string() });
/** Follows the messages of a rewritten history. */
const HistoryUpdate = z.union([
  z.object({ $patch: z.object({}) }),
  z.object({ $set: z.object({ messages: z.array(z.unknown()) }) }),
]);

function parseUsage(record: unknown): AgentEventOf<'usage'>[] {
  const reply = ReplyUsage.safeParse(record).data;
  if (!reply) return [];
  const { id, model, tokens } = reply;
  const counts = { input_tokens: tokens.input + tokens.tool, output_tokens: tokens.output + tokens.thoughts };
  return [{ type: 'usage', id, model, ...counts, cached_tokens: tokens.cached }];
}

/**
 * Reads the conversation from Gemini's chat file. A reply is written when it arrives, and again after its tools have
 * ended, so only the screen shows a running tool.
 */
export class GeminiAdapter implements AgentAdapter {
  private readonly calls = new ToolCalls();
  private readonly subagents: SubagentTranscripts;
  private subagentDirectory: string | undefined;
  private isRewritingHistory = false;
  /** The serial of the last dialog that was reported as a usage limit. */
  private limitSerial: number | undefined;
  /** No record marks the end of a turn. This one is emitted at the next prompt, or once the pane is between turns. */
  private turnEnd: AgentEventOf<'turn_end'> | undefined;

  constructor(
    private readonly context: PaneLaunchContext,
    private readonly startedAt: number,
    private readonly prompt: string,
    private readonly host: AdapterHost,
  ) {
    this.subagents = new SubagentTranscripts(host, startedAt, parseUsage);
  }

  async findTranscript(evidence: ConversationEvidence): Promise<string | null | undefined> {
    const chat = await findGeminiConversation({ ...this.context, evidence }, this.startedAt, this.prompt);
    if (chat === undefined || chat === 'empty') return chat && null;
    this.subagentDirectory = join(dirname(chat.path), chat.id.replace(/[^\w-]/g, '_'));
    void this.subagents.scanDirectory(this.subagentDirectory);
    return chat.path;
  }

  onTranscript(record: unknown): AgentEvent[] {
    const usage = parseUsage(record);
    const context = usage.map(({ input_tokens: tokens, model = '' }) =>
      createUsageEvent(tokens, MODELS_WITH_WINDOW.test(model) ? WINDOW : undefined),
    );
    return [...(isOlderThan(record, this.startedAt) ? [] : usage), ...context, ...this.parseMessage(record)];
  }

  onStatus(): void {
    this.reportUsageLimit();
    if (!this.turnEnd) return;
    // A later record of the same read may show that the turn continued.
    setImmediate(() => {
      const { state } = this.host.getStatus().current;
      if (this.turnEnd && ['idle', 'done', 'error'].includes(state)) this.host.emit(this.takeTurnEnd());
    });
  }

  /** Only a dialog shows the limit. It offers another model, and holds the turn until it is answered. */
  private reportUsageLimit(): void {
    const { message = '', episode } = this.host.getStatus().dialog ?? {};
    if (!episode || episode.serial === this.limitSerial || !USAGE_LIMIT_MESSAGE.test(message)) return;
    this.limitSerial = episode.serial;
    this.host.emit([{ ...createProviderErrorEvent(message, episode.since), id: `dialog ${episode.since}` }]);
  }

  private takeTurnEnd(): AgentEvent[] {
    const { turnEnd } = this;
    this.turnEnd = undefined;
    return turnEnd ? [turnEnd] : [];
  }

  private parseMessage(record: unknown): AgentEvent[] {
    const reply = Reply.safeParse(record).data;
    if (reply || HistoryUpdate.safeParse(record).success) this.isRewritingHistory = false;
    if (reply) return this.parseReply(reply);
    const id = MessageId.safeParse(record).data?.id;

    const notice = Notice.safeParse(record).data;
    if (notice?.content === CANCEL_NOTICE) this.turnEnd = { type: 'turn_end', id, stop_reason: 'cancelled' };
    if (notice?.type === 'error') {
      this.turnEnd = { type: 'turn_end', id, stop_reason: 'error' };
      return [{ type: 'error', id, text: notice.content }];
    }

    const message = UserMessage.safeParse(record).data;
    const parts = message?.displayContent ?? message?.content ?? [];
    const text = parts
      .map((part) => part.text)
      .join('')
      .trimEnd();
    if (text === '' || this.isRewritingHistory) return [];
    this.isRewritingHistory = SUMMARY.test(text);
    return this.isRewritingHistory
      ? [{ type: 'compaction', id }]
      : [...this.takeTurnEnd(), { type: 'user_message', id, text }];
  }

  private parseReply({ id, content, thoughts, toolCalls }: z.infer<typeof Reply>): AgentEvent[] {
    const events: AgentEvent[] = [];
    const reasoning = thoughts.map(({ subject, description }) => `${subject}\n${description}`.trim()).join('\n\n');
    if (reasoning) events.push({ type: 'reasoning', id, text: reasoning });
    if (content) events.push({ type: 'agent_message', id, text: content, is_interim: toolCalls.length > 0 });
    // A cancelled call may be written after the notice that ended its turn.
    if (toolCalls.some(({ status }) => status !== 'cancelled')) this.turnEnd = undefined;
    else if (content && toolCalls.length === 0) this.turnEnd = { type: 'turn_end', id, stop_reason: 'end_turn' };
    const endedCalls = toolCalls.filter(({ status }) => FINAL_STATUSES.includes(status));
    if (endedCalls.length > 0 && this.subagentDirectory) void this.subagents.scanDirectory(this.subagentDirectory);
    return [...events, ...endedCalls.flatMap((call) => this.parseEndedCall(call))];
  }

  private parseEndedCall({
    id,
    name,
    displayName,
    args,
    status,
    result,
    resultDisplay,
  }: z.infer<typeof ToolCall>): AgentEvent[] {
    const output = result.map(({ functionResponse: { response } }) => response.output ?? response.error).join('\n');
    const hasFailed = status === 'error' || (name === 'run_shell_command' && FAILED_COMMAND.test(output));
    const diffs = resultDisplay && [{ path: resultDisplay.filePath, patch: resultDisplay.fileDiff }];
    return [
      ...this.calls.start(id, displayName ?? name, findToolSubject(args), { input: args }),
      ...this.calls.end(id, hasFailed, { output, diffs, ...(status === 'cancelled' && { status }) }),
    ];
  }
}
