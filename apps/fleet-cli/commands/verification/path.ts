import { sanitizeLine } from '#protocol/text';
import { defineCommand } from '../../command-line/command.ts';
import { formatLines, printNotice } from '../../output/print.ts';

export const pathCommand = defineCommand({
  usage: 'path <attempt>',
  summary: "print the path of an attempt's worktree",
  examples: ['cd "$(fleet path fix-flaky-test/codex)"', 'code "$(fleet path fix-flaky-test/codex)"'],
  async run({ args: [attempt = ''], host, json, daemon, print }) {
    const found = await daemon.call('path', { host, attempt });
    await print(found, () => formatLines(found.local ? found.path : sanitizeLine(found.path)));
    if (!found.local && !json)
      printNotice(`That directory is on ${found.host}. \`fleet shell ${attempt}\` opens a shell in it.`);
  },
});
