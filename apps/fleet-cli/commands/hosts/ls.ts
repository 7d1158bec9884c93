import type { LinkDocument } from '#protocol/methods/hosts';
import { isOlder, VERSION } from '#protocol/version';
import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { formatStaleHosts } from '../../output/state.ts';
import { formatTable } from '../../output/table.ts';

function toHostRow({ name, link, version, route, carrier_reason }: LinkDocument): string[] {
  return [name, link, version ?? '-', `${route ?? ''}${carrier_reason ? ` (system ssh, for ${carrier_reason})` : ''}`];
}

const formatOutage = (host: LinkDocument): string =>
  formatStaleHosts([host]) + formatSanitizedLines(host.hint !== null && `  ${host.hint}`);

export const hostLsCommand = defineCommand({
  usage: 'host ls',
  summary: 'list the hosts, with the state and route of each link',
  examples: ['fleet host ls'],
  async run({ host, daemon, print, suggest }) {
    const { hosts } = await daemon.call('host.ls', { host });
    await print(
      { hosts },
      async () =>
        (await formatTable(['HOST', 'LINK', 'VERSION', 'ROUTE'], hosts.map(toHostRow))) +
        hosts.map(formatOutage).join(''),
    );
    if (host !== undefined) return;
    if (hosts.length === 1) suggest('`fleet host add NAME` links to a machine that `ssh NAME` reaches.');
    if (hosts.some(({ link, version }) => link === 'up' && isOlder(version ?? VERSION, VERSION))) {
      suggest(`\`fleet host upgrade\` upgrades the hosts to ${VERSION}, and keeps their panes.`);
    }
  },
});
