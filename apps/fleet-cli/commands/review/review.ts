import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { readText } from '../../input/arguments.ts';
import { formatSanitizedLines, printNotice } from '../../output/print.ts';

export const reviewCommand = defineCommand<{ agent: string; headless?: true }>({
  usage: 'review <fan> [instructions]',
  summary: "start an agent that reviews an attempt, or compares a fan's attempts; its findings become comments",
  options: [
    { flags: '--agent <agent>', help: 'the reviewing agent', required: true },
    { flags: '--headless', help: 'run the reviewer without its terminal interface' },
  ],
  examples: [
    'fleet review fix-flaky-test --agent codex',
    'fleet review fix-flaky-test/codex --agent claude "look for races"',
  ],
  progressText: 'copying the attempts',
  async run({ args: [fan = '', text], options: { agent, headless }, host, json, daemon, print, suggest }) {
    const instructions = text === undefined ? undefined : await readText(text);
    const reviewer = await daemon.call('review', {
      host,
      origin: getCallerOrigin(),
      fan,
      agent,
      instructions,
      headless,
    });
    await print(reviewer, ({ address, attempts }) => formatSanitizedLines(`${address} reviews ${attempts.join(', ')}`));
    if (!json) reviewer.notes.forEach(printNotice);
    suggest(`\`fleet wait ${reviewer.address}\` waits for it, and \`fleet comment ls ${fan}\` lists its findings.`);
  },
});
