import { formatCount } from '#protocol/text';
import { isOlder, VERSION } from '#protocol/version';
import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { DIAL_OPTIONS, type DialOptions } from './dial.ts';
import { runLinkBatch } from './link-batch.ts';

export const hostUpgradeCommand = defineCommand<DialOptions>({
  usage: 'host upgrade [host]',
  summary: 'install this release on a host, and keep its panes running; without a name, on every outdated host',
  options: DIAL_OPTIONS,
  examples: ['fleet host upgrade build', 'fleet host upgrade'],
  run: (invocation) =>
    runLinkBatch(invocation, {
      method: 'host.upgrade',
      isSelected: ({ version }) => isOlder(version ?? VERSION, VERSION),
      describe: ({ name, version, running }) =>
        formatSanitizedLines(
          `${name} now runs fleet ${version}${running > 0 ? `, with ${formatCount(running, 'pane')} kept` : ''}.`,
        ),
      emptyMessage: `No host is behind fleet ${VERSION}.`,
    }),
});
