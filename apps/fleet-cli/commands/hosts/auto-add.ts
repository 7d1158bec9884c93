import type { DaemonClient } from '#client/daemon-client';
import { FleetError } from '#protocol/errors';
import { canPrompt, isYes, promptForLine } from '../../input/terminal.ts';
import { writeStderr } from '../../output/print.ts';
import { dialFromTerminal, formatAddedHost } from './dial.ts';

/** A host name that has no entry in any ssh config. */
const UNKNOWN_HOST = 'no-such-host.invalid';
/** A `Match exec` directive can run any command, so `ssh -G` needs a timeout. */
const SSH_TIMEOUT_MS = 5000;

/** `ssh -G` prints settings for any name. `name` has an entry if its settings differ from those of UNKNOWN_HOST. */
async function isInSshConfig(name: string): Promise<boolean> {
  const { spawnSync } = await import('node:child_process');
  const [hostConfig, defaultConfig] = [name, UNKNOWN_HOST].map((destination) => {
    const { stdout } = spawnSync('ssh', ['-G', '-T', '--', destination], { encoding: 'utf8', timeout: SSH_TIMEOUT_MS });
    // A ControlPath may hold a hash of the name.
    return (stdout ?? '')
      .replace(/^controlpath .*/m, '')
      .replaceAll(UNKNOWN_HOST, name)
      .toLowerCase();
  });
  return hostConfig !== '' && hostConfig !== defaultConfig;
}

/** Calls `run`. If it fails on a host that is only in the ssh config, asks whether to add that host, and retries. */
export async function runWithHostAutoAdd<Result>(daemon: DaemonClient, run: () => Promise<Result>): Promise<Result> {
  const proposedHosts = new Set<string>();
  for (;;) {
    try {
      return await run();
    } catch (error) {
      const { code, message } = FleetError.from(error);
      const name = code === 'not_found' ? /^there is no host "([\w.-]+)"$/.exec(message)?.[1] : undefined;
      if (name === undefined || proposedHosts.has(name) || !(await isInSshConfig(name))) throw error;
      proposedHosts.add(name);
      const question = `${name} is in your ssh config, but is not linked. Add it, and install fleet there if necessary? [y/N] `;
      if (process.env.FLEET_PANE || !canPrompt() || !isYes(await promptForLine(question))) {
        throw new FleetError(code, message, `Your ssh config knows it: \`fleet host add ${name}\` links to it.`);
      }
      const host = await dialFromTerminal(daemon, 'host.add', { name, route: { destination: name }, upgrade: false });
      writeStderr(formatAddedHost(host));
    }
  }
}
