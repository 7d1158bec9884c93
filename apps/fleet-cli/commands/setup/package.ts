import type { Params, Result } from '#protocol/methods';
import { sanitizeLines } from '#protocol/text';
import { type CommandSpec, defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatTable } from '../../output/table.ts';

function formatPackages({ packages }: Result<'package'>): string | Promise<string> {
  if (packages.length === 0) return 'No packages.\n';
  const rows = packages.map(({ source, path }) => [source, path ?? 'not installed']);
  return formatTable(['SOURCE', 'PATH'], rows);
}

function definePackageCommand(
  action: Params<'package'>['action'],
  spec: Pick<CommandSpec, 'usage' | 'summary' | 'examples'>,
): CommandSpec<{ agent: string }> {
  return defineCommand<{ agent: string }>({
    ...spec,
    options: [{ flags: '--agent <name>', help: 'the agent; only pi has packages', required: true }],
    progressText: 'waiting for the agent’s package manager',
    async run({ args: [source], options: { agent }, host, daemon, print }) {
      const result = await daemon.call('package', { host, agent, action, source, origin: getCallerOrigin() });
      await print(result, action === 'ls' ? formatPackages : ({ output }) => sanitizeLines(`${output}\n`));
    },
  });
}

export const PACKAGE_COMMANDS = [
  definePackageCommand('add', {
    usage: 'package add <source>',
    summary: 'install a package of extensions, skills or prompts for an agent',
    examples: ['fleet package add npm:@example/pi-tools --agent pi --host build'],
  }),
  definePackageCommand('update', {
    usage: 'package update [source]',
    summary: 'update one package of an agent, or all of them',
    examples: ['fleet package update --agent pi'],
  }),
  definePackageCommand('rm', {
    usage: 'package rm <source>',
    summary: 'remove a package of an agent',
    examples: ['fleet package rm npm:@example/pi-tools --agent pi'],
  }),
  definePackageCommand('ls', {
    usage: 'package ls',
    summary: 'list the packages of an agent',
    examples: ['fleet package ls --agent pi'],
  }),
];
