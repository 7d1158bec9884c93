import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { FleetError } from '#protocol/errors';
import { getGuiDomain } from '#protocol/launchd';
import type { DoctorResult } from '#protocol/methods/daemon';
import { getCommandPath, resolvePaths } from '#protocol/paths';
import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { formatLaunchdAgent, formatSystemdUnit, LAUNCHD_LABEL, type Launcher } from './service-files.ts';

interface ServiceDefinition {
  path: string;
  text: string;
  enable: string[][];
  disable: string[][];
  hint?: string;
}

/** These variables determine fleet's paths and the programs that it finds. A service manager does not inherit them. */
const INHERITED_VARIABLES = ['PATH', 'XDG_CONFIG_HOME', 'XDG_DATA_HOME', 'XDG_STATE_HOME'];

function getServiceDefinition(): ServiceDefinition {
  const { env } = process;
  const variables = INHERITED_VARIABLES.flatMap((name): [string, string][] => (env[name] ? [[name, env[name]]] : []));
  if (env.FLEET_HOME) variables.push(['FLEET_HOME', resolve(env.FLEET_HOME)]);
  // Each daemon rewrites this script, so the service survives an upgrade or a move of Node or fleet.
  const launcher: Launcher = { command: [getCommandPath(resolvePaths(env))], env: Object.fromEntries(variables) };
  if (process.platform === 'darwin') {
    const path = join(homedir(), 'Library/LaunchAgents', `${LAUNCHD_LABEL}.plist`);
    // `launchctl load` would use the caller's domain, which over ssh has a locked Keychain. `bootstrap` fails for a loaded job.
    const disable = [['sh', '-c', 'launchctl bootout "$0" || true', `${getGuiDomain()}/${LAUNCHD_LABEL}`]];
    const enable = [...disable, ['launchctl', 'bootstrap', getGuiDomain(), path]];
    return { path, text: formatLaunchdAgent(launcher), enable, disable };
  }
  const systemctl = ['systemctl', '--user'];
  return {
    path: join(env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'systemd/user/fleet.service'),
    text: formatSystemdUnit(launcher),
    enable: [
      [...systemctl, 'daemon-reload'],
      [...systemctl, 'enable', 'fleet'],
      [...systemctl, 'restart', 'fleet'],
    ],
    disable: [[...systemctl, 'disable', '--now', 'fleet']],
    hint: 'Run `loginctl enable-linger` too, or systemd ends the panes when you log out.',
  };
}

/** Undefined if no service is installed. */
export function checkService(): DoctorResult | undefined {
  const { path } = getServiceDefinition();
  if (!existsSync(path)) return undefined;
  if (!readFileSync(path, 'utf8').includes('fleet.cjs')) return { name: 'service', state: 'ok', detail: path };
  const detail = `${path} names one installation of Node and fleet, and breaks when either moves`;
  return { name: 'service', state: 'warning', detail, fix: 'Run `fleet daemon install` again.' };
}

async function runCommands(commands: string[][], hint: string): Promise<void> {
  const { spawnSync } = await import('node:child_process');
  for (const [program = '', ...args] of commands) {
    const { status, stderr, error } = spawnSync(program, args, { encoding: 'utf8' });
    if (status === 0) continue;
    const cause = error ? `${program} is not installed` : stderr.trim();
    throw new FleetError('unsupported', `\`${program} ${args.join(' ')}\` failed: ${cause}`, hint);
  }
}

export const daemonInstallCommand = defineCommand<{ print?: boolean; remove?: boolean }>({
  usage: 'daemon install',
  summary: 'install a systemd or launchd service, so that links and notifications work before any command runs',
  options: [
    { flags: '--print', help: 'print the service file without installing it' },
    { flags: '--remove', help: 'remove the service; the daemon and its panes keep running' },
  ],
  examples: ['fleet daemon install', 'fleet daemon install --print'],
  hostUnsupportedHint: 'It installs on the machine where it runs: run it in `fleet shell --host HOST --unconfined`.',
  async run({ options, daemon, print, suggest }) {
    const { path, text, enable, disable, hint } = getServiceDefinition();
    if (options.print) return print({ path, text }, () => text);
    const wasInstalled = existsSync(path);
    if (options.remove) {
      if (wasInstalled) await runCommands(disable, `Delete ${path} by hand.`);
      rmSync(path, { force: true });
      return print({ path, installed: false }, () =>
        formatSanitizedLines(wasInstalled ? `removed ${path}` : 'not installed'),
      );
    }
    // The daemon writes the script that the service runs.
    await daemon.call('daemon.status', {});
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    await runCommands(enable, 'fleet works without it: any command starts the daemon.').catch((error: unknown) => {
      if (!wasInstalled) rmSync(path);
      throw error;
    });
    await print({ path, installed: true }, () => formatSanitizedLines(`installed ${path}`));
    suggest(hint);
  },
});
