import type { Result } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin, type LocalDaemonClient } from '../../daemon/local-client.ts';
import { isYes, promptForLine } from '../../input/terminal.ts';
import { formatSanitizedLines, printNotice, writeStderr } from '../../output/print.ts';

function formatDetectedSettings({ path, tools, setup, check, copy, written }: Result<'init'>): string {
  return formatSanitizedLines(
    tools.length > 0 ? `Found ${tools.join(', ')}:` : 'Found no package manager or build tool:',
    `  setup    ${setup ?? '-'}`,
    `  check    ${check ?? '-'}`,
    `  copy     ${copy.join(', ') || '-'}`,
    written && `Wrote ${path}`,
  );
}

/** Offers to write `.fleet.toml` if the repository has dependencies and no such file. Requires a terminal. */
export async function offerInit(daemon: LocalDaemonClient, cwd: string | undefined): Promise<void> {
  const params = { origin: getCallerOrigin(), cwd };
  // The fan reports any other problem with the repository.
  const detected = await daemon.call('init', { ...params, action: 'offer' }).catch(() => undefined);
  if (!detected) return;
  writeStderr(`This repository has dependencies and no .fleet.toml. ${formatDetectedSettings(detected)}`);
  const isAccepted = isYes(await promptForLine('Write these settings to .fleet.toml, and use them? [y/N] '));
  await daemon.call('init', { ...params, action: isAccepted ? 'write' : 'decline' });
  if (!isAccepted) printNotice('You will not be asked again in this repository. `fleet init` writes the file.');
}

export const initCommand = defineCommand<{ cwd?: string; dryRun?: boolean; force?: boolean }>({
  usage: 'init',
  summary: 'detect the setup and check commands of a repository, and write .fleet.toml',
  options: [
    {
      flags: '--cwd <directory>',
      help: 'a directory in the repository (default: the current one); with --host, a path on that host',
    },
    { flags: '--dry-run', help: 'show the settings, and write nothing' },
    { flags: '--force', help: 'replace an existing .fleet.toml' },
  ],
  examples: ['fleet init', 'fleet init --dry-run'],
  async run({ options: { cwd, dryRun, force }, host, daemon, print, suggest }) {
    const action = dryRun ? 'preview' : force ? 'replace' : 'write';
    await print(await daemon.call('init', { host, origin: getCallerOrigin(), cwd, action }), formatDetectedSettings);
    suggest(!dryRun && 'Edit it if a command is wrong, then start a fan with `fleet fan`.');
  },
});
