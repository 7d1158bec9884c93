import type { Result } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';

function formatIdentity({ role, host, pane, grants }: Result<'whoami'>): string {
  if (role === 'owner') return `the owner of ${host}`;
  return role === 'pane'
    ? `pane ${pane} on ${host}, with ${grants.join(', ')}`
    : 'a process that is neither in a pane nor outside all of them, with no rights';
}

export const whoamiCommand = defineCommand({
  usage: 'whoami',
  summary: 'show the role and permissions that the daemon assigns to this process',
  examples: ['fleet whoami', 'fleet whoami --json'],
  run: async ({ host, daemon, print }) =>
    print(await daemon.call('whoami', { host }), (identity) => formatSanitizedLines(formatIdentity(identity))),
});
