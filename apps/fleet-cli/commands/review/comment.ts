import { describeSentComments, formatLocation } from '#client/fan-text';
import { EXIT, FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { formatCount } from '#protocol/text';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { readText } from '../../input/arguments.ts';
import { formatLines, formatSanitizedLines } from '../../output/print.ts';

function parseLocation(location: string): { file: string; line: number } {
  const [, file, line] = /^(.+):([1-9]\d{0,8})$/s.exec(location) ?? [];
  if (file !== undefined) return { file, line: Number(line) };
  throw new FleetError('usage', `"${location}" is not a location`, 'Write it as FILE:LINE, such as src/queue.ts:41.');
}

function formatComments({ comments }: Result<'comment.ls'>): string {
  if (comments.length === 0) return formatLines('No comments. `fleet comment add ATTEMPT FILE:LINE TEXT` adds one.');
  return comments
    .map((comment) => {
      const { id, attempt, state, author, code, text, is_line_changed } = comment;
      const stateLabel = state === 'sent' && is_line_changed ? 'sent, and the line has changed' : state;
      const heading = [id, attempt, formatLocation(comment), author, stateLabel].join('  ');
      return formatSanitizedLines(heading, `  > ${code}`, ...text.split('\n').map((line) => `  ${line}`));
    })
    .join('\n');
}

const commentAddCommand = defineCommand<{ old?: true }>({
  usage: 'comment add <attempt> <location> <text>',
  summary: 'comment on the line FILE:LINE of an attempt; - reads the text from stdin',
  options: [{ flags: '--old', help: 'the location is in the base, such as a line that the attempt removed' }],
  examples: ['fleet comment add fix-flaky-test/codex src/queue.ts:41 "this can still race"'],
  progressText: 'reading the attempt',
  async run({ args: [attempt = '', location = '', text = ''], options, host, daemon, print, suggest }) {
    const params = { host, origin: getCallerOrigin(), attempt, ...parseLocation(location), text: await readText(text) };
    const comment = await daemon.call('comment.add', { ...params, side: options.old ? 'old' : 'new' });
    await print(comment, ({ id, code }) => formatSanitizedLines(`Added ${id} at ${formatLocation(comment)}: ${code}`));
    suggest(`\`fleet comment send ${comment.attempt}\` sends the pending comments to its agent.`);
  },
});

const commentLsCommand = defineCommand({
  usage: 'comment ls [fan]',
  summary: 'list the comments on a fan or an attempt, or on all open fans of this host',
  examples: ['fleet comment ls fix-flaky-test'],
  progressText: 'reading the attempts',
  run: async ({ args: [fan], host, daemon, print }) =>
    print(await daemon.call('comment.ls', { host, origin: getCallerOrigin(), fan }), formatComments),
});

const commentRmCommand = defineCommand({
  usage: 'comment rm <id...>',
  summary: 'remove comments',
  examples: ['fleet comment rm k7b2x'],
  run: async ({ args: ids, host, daemon, print }) =>
    print(await daemon.call('comment.rm', { host, ids }), ({ removed }) =>
      formatLines(`Removed ${formatCount(removed.length, 'comment')}.`),
    ),
});

const commentSendCommand = defineCommand({
  usage: 'comment send <fan> [id...]',
  summary: "send an attempt's pending comments, or the named ones, to its agent as one prompt",
  examples: ['fleet comment send fix-flaky-test/codex', 'fleet comment send fix-flaky-test k7b2x'],
  progressText: 'sending the comments',
  async run({ args: [fan = '', ...ids], host, daemon, print, suggest }) {
    const params = { host, origin: getCallerOrigin(), fan, ids: ids.length > 0 ? ids : undefined };
    const result = await daemon.call('comment.send', params);
    await print(result, ({ attempts }) => formatSanitizedLines(...attempts.map(describeSentComments)));
    const receiver = result.attempts.find(({ sent }) => sent.length > 0);
    suggest(receiver && `\`fleet diff ${receiver.name} --since-review\` shows what the agent changes next.`);
    const error = result.attempts.find((attempt) => attempt.error)?.error;
    if (!error) return EXIT.done;
    return receiver ? EXIT.partial : FleetError.fromBody(error).exitCode;
  },
});

export const COMMENT_COMMANDS = [commentAddCommand, commentLsCommand, commentRmCommand, commentSendCommand];
