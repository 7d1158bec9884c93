import type { Result } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';

const formatGrants = ({ address, grants }: Result<'grant'>): string =>
  `${address} holds ${['scopeSelf', ...grants].join(', ')}`;

export const grantCommand = defineCommand({
  usage: 'grant <pane> <grant...>',
  summary: 'give a pane a grant: read:PATTERN, send:PATTERN, manage:PATTERN or spawn',
  examples: ["fleet grant lead spawn 'read:fix-*'", "fleet grant lead 'send:build:worker-?' spawn:build"],
  async run({ args: [pane = '', ...grants], host, daemon, print, suggest }) {
    const granted = await daemon.call('grant', { host, pane, grants });
    await print(granted, (result) => formatSanitizedLines(formatGrants(result)));
    suggest(`\`fleet audit ${granted.address}\` shows how it uses them.`);
  },
});

export const revokeCommand = defineCommand({
  usage: 'revoke <pane> <grant...>',
  summary: 'remove grants from a pane and the panes that it spawned, and close the streams that use them',
  examples: ['fleet revoke lead spawn', "fleet revoke lead 'send:*:*'"],
  async run({ args: [pane = '', ...grants], host, daemon, print, suggest }) {
    const revoked = await daemon.call('revoke', { host, pane, grants });
    await print(revoked, (result) =>
      formatSanitizedLines(
        formatGrants(result),
        result.also_from.length > 0 && `also revoked from ${result.also_from.join(', ')}`,
      ),
    );
    suggest(`\`fleet audit ${revoked.address}\` shows what it did with them.`);
  },
});
