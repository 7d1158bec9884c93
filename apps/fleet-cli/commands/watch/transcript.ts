import { isRetryable, runWithReconnect } from '#client/reconnection';
import type { TranscriptEvent } from '#protocol/conversation';
import { FleetError } from '#protocol/errors';
import type { Params } from '#protocol/methods';
import { sanitizeLines } from '#protocol/text';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { parseCount } from '../../input/arguments.ts';
import { printNotice } from '../../output/print.ts';

interface TranscriptOptions {
  follow?: boolean;
  last?: boolean;
  after?: number;
}

const LABELS: Record<string, string> = {
  user_message: 'user',
  agent_message: 'agent',
  agent_message_chunk: 'agent',
  agent_thought_chunk: 'reasoning',
  permission_request: 'permission',
  usage_limit: 'usage limit',
};

const indentText = (text: string): string => sanitizeLines(text.replaceAll('\r\n', '\n')).replaceAll('\n', '\n  ');

/** Returns a formatter for consecutive events. It prints deltas as they come, and omits the message that repeats them. */
function createEventFormatter(): (event: TranscriptEvent) => string {
  const streamedTexts = new Map<string, string>();
  let openLabel: string | undefined;
  return (event) => {
    const { type, text, status, outcome, stop_reason: stopReason } = event;
    const label = LABELS[type] ?? type;
    const lineEnd = openLabel === undefined ? '' : '\n';
    if (type.endsWith('_chunk')) {
      streamedTexts.set(label, (streamedTexts.get(label) ?? '') + text);
      const prefix = openLabel === label ? '' : `${lineEnd}${label}: `;
      openLabel = label;
      return prefix + indentText(text);
    }
    openLabel = undefined;
    const wasStreamed = streamedTexts.get(label)?.includes(text) ?? false;
    streamedTexts.delete(label);
    if (wasStreamed) return lineEnd;
    const detail = [status, outcome, stopReason].find((value) => typeof value === 'string');
    const heading = { tool_call: 'tool', request_resolved: 'request', turn_end: 'turn ended' }[type] ?? label;
    return `${lineEnd}${indentText(`${heading}${detail ? ` (${detail})` : ''}${text ? `: ${text}` : ''}`)}\n`;
  };
}

/** After a disconnect, resumes after the last received event of the same pane. */
async function readEvents(
  { args: [pane = ''], options: { follow, after }, host, daemon }: Invocation<TranscriptOptions>,
  onEvents: (events: TranscriptEvent[]) => Promise<void>,
): Promise<void> {
  let params: Params<'transcript'> = { host, pane, follow, after };
  await runWithReconnect(
    (resetBackoff) =>
      daemon.call('transcript', params, ({ id, events }) => {
        params = { ...params, id, after: events.at(-1)?.sequence ?? params.after };
        resetBackoff();
        return onEvents(events);
      }),
    (error) => isRetryable(error, follow === true && params.id !== undefined),
  );
}

async function printLastMessage({ args: [pane = ''], host, daemon, print }: Invocation<unknown>): Promise<void> {
  const { last } = await daemon.call('transcript', { host, pane, last: true });
  if (!last)
    throw new FleetError(
      'not_found',
      `${pane} has no message from its agent yet`,
      `\`fleet wait ${pane}\` waits for its turn to end.`,
    );
  const text = process.stdout.isTTY ? sanitizeLines(last.text.replaceAll('\r\n', '\n')) : last.text;
  await print({ events: [last] }, () => (text.endsWith('\n') ? text : `${text}\n`));
}

export const transcriptCommand = defineCommand<TranscriptOptions>({
  usage: 'transcript <pane>',
  summary: 'print an agent’s conversation',
  options: [
    { flags: '--follow', help: 'keep printing new events until the pane exits' },
    { flags: '--last', help: 'print only the agent’s last message, complete' },
    {
      flags: '--after <sequence>',
      help: 'start after the event with this sequence number',
      parse: (text, flag) => parseCount(text, flag, { min: 0 }),
    },
  ],
  examples: [
    'fleet transcript build:review --follow',
    'fleet wait review && fleet transcript review --last > review.md',
  ],
  async run(invocation) {
    const { options, json, print } = invocation;
    if (options.last && (options.follow || options.after !== undefined))
      throw new FleetError('usage', '--last cannot be combined with --follow or --after', 'Use one of them.');
    if (options.last) return printLastMessage(invocation);
    const formatEvent = createEventFormatter();
    const collected: TranscriptEvent[] = [];
    let expectedSequence = (options.after ?? 0) + 1;
    await readEvents(invocation, async (events) => {
      const [first] = events;
      if (first && first.sequence > expectedSequence && !json && options.follow)
        printNotice(`The events before ${first.sequence} are no longer stored.`);
      expectedSequence = (events.at(-1)?.sequence ?? expectedSequence - 1) + 1;
      if (json && !options.follow) collected.push(...events);
      else if (first) await print({ events }, () => events.map(formatEvent).join(''));
    });
    if (json && !options.follow) await print({ events: collected }, () => '');
  },
});
