import { formatCount } from '#protocol/text';
import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { resolveHostArgument } from './dial.ts';

export const hostRmCommand = defineCommand({
  usage: 'host rm <host>',
  summary: 'unlink a host; its panes keep running',
  examples: ['fleet host rm build'],
  async run({ args: [name = ''], host, daemon, print, suggest }) {
    resolveHostArgument(name, host);
    await print(await daemon.call('host.rm', { name }), ({ running }) =>
      formatSanitizedLines(
        `Unlinked ${name}.${running > 0 ? ` It is still running ${formatCount(running, 'pane')}.` : ''}`,
      ),
    );
    suggest('`fleet host add` links to it again, with its panes as they are.');
  },
});
