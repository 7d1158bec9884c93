import { resolve } from 'node:path';
import { FleetError } from '#protocol/errors';
import type { Params } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { DIAL_OPTIONS, dialFromTerminal, type DialOptions, formatAddedHost, resolveHostArgument } from './dial.ts';

interface AddOptions extends DialOptions {
  sshConfig?: string;
  via?: string;
  upgrade?: boolean;
}

function buildRoute(
  name: string,
  destination: string | undefined,
  { via, sshConfig }: AddOptions,
): Params<'host.add'>['route'] {
  if (via === undefined) return { destination: destination ?? name, sshConfig: sshConfig && resolve(sshConfig) };
  if (destination === undefined && sshConfig === undefined) return { via };
  throw new FleetError('usage', '--via cannot be combined with ssh options', 'Omit the destination and --ssh-config.');
}

export const hostAddCommand = defineCommand<AddOptions>({
  usage: 'host add <name> [destination]',
  summary: 'link to a machine and install fleet there; the ssh destination defaults to the name',
  options: [
    { flags: '--ssh-config <file>', help: 'use this ssh config, as `ssh -F` does' },
    {
      flags: '--via <command>',
      help: 'connect through this command prefix instead of ssh; it must accept one shell command',
    },
    { flags: '--upgrade', help: 'replace an older fleet there; its panes keep running' },
    ...DIAL_OPTIONS,
  ],
  examples: [
    'fleet host add build',
    'fleet host add gpu me@gpu.example.com',
    'fleet host add box --via "docker exec -i box sh -c"',
    'fleet host add pod --via "kubectl exec -i pod -- sh -c"',
  ],
  async run({ args: [first = '', destination], options, host, daemon, print, suggest }) {
    // For `me@gpu`, the host name is `gpu`.
    const name = destination === undefined && options.via === undefined ? first.replace(/^.*@/, '') : first;
    resolveHostArgument(name, host);
    const params = { name, route: buildRoute(first, destination, options), upgrade: options.upgrade ?? false };
    await print(await dialFromTerminal(daemon, 'host.add', params, options), formatAddedHost);
    suggest(`Open a shell there with \`fleet shell --host ${name}\`.`);
  },
});
