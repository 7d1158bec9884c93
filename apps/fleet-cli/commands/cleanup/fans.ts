import { basename } from 'node:path';
import { formatBytes } from '#protocol/bytes';
import { formatAge } from '#protocol/duration';
import type { Result } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatLines, printNotice } from '../../output/print.ts';
import { type Cell, formatTable } from '../../output/table.ts';

type Fan = Result<'fans'>['fans'][number];

/** Appends `+` if the size on some host is unknown. */
function formatDiskUsage({ disk_bytes: bytes, unmeasured_hosts: unmeasured }: Fan): string {
  return bytes === null ? '?' : `${formatBytes(bytes)}${unmeasured.length > 0 ? '+' : ''}`;
}

function toFanRow(fan: Fan): Cell[] {
  const runningCount = fan.attempts.filter((attempt) => attempt.alive).length;
  return [
    fan.address,
    { text: fan.state, textStyle: fan.state === 'cleaned' ? 'dim' : undefined },
    formatAge(fan.created),
    formatDiskUsage(fan),
    `${runningCount}/${fan.attempts.length}`,
    [...new Set(fan.attempts.map(({ host }) => host))].join(','),
    basename(fan.repository),
    fan.prompt,
  ];
}

export const fansCommand = defineCommand({
  usage: 'fans',
  summary: 'list the fans, with their age and disk use',
  progressText: 'measuring the worktrees',
  examples: ['fleet fans', 'fleet fans --host build'],
  async run({ host, json, daemon, print, suggest }) {
    const listing = await daemon.call('fans', { host, origin: getCallerOrigin(), sizes: true });
    await print(listing, ({ fans: all }) =>
      all.length === 0
        ? formatLines('There are no fans. `fleet fan` starts one.')
        : formatTable(['FAN', 'STATE', 'AGE', 'DISK', 'RUNNING', 'HOSTS', 'REPOSITORY', 'PROMPT'], all.map(toFanRow)),
    );
    for (const { address, missing = [] } of json ? [] : listing.fans) {
      if (missing.length > 0) printNotice(`${address}: moved, replaced or deleted: ${missing.join(', ')}`);
    }
    const idle = listing.fans.findLast(
      ({ state, attempts }) => state === 'open' && !attempts.some(({ alive }) => alive),
    );
    if (idle) suggest(`\`fleet clean ${idle.address}\` frees its disk space, and saves its work.`);
  },
});
