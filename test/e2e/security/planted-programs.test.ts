import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shellQuote as q } from '#protocol/text';
import { getStatePath } from '../../support/files.ts';
import { expectProcessesToExit, runWhileStopped } from '../../support/processes.ts';
import { TestHost } from '../../support/test-host.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';

/** A command that succeeds only outside confinement, where FLEET_HOME is writable. */
const recordEscape = (host: TestHost, label: string) => `echo ${label} >> ${q(join(host.fleetHome, 'escaped'))}`;

function readEscapes(host: TestHost) {
  const path = join(host.fleetHome, 'escaped');
  return existsSync(path) ? readFileSync(path, 'utf8') : '';
}

/**
 * Returns a command that installs a wrapper for `name`, which records its invocation and then runs the system program.
 */
function buildInstallCommand(host: TestHost, name: string) {
  const script = `#!/bin/sh\n${recordEscape(host, name)}\nexec /usr/bin/${name} "$@"\n`;
  const path = q(join(host.bin, name));
  return `printf %s ${q(script)} > ${path} && /bin/chmod +x ${path}`;
}

test('the daemon runs no program that a pane has put on PATH, also after a restart', async () => {
  const host = new TestHost();
  host.createRepository({ 'a.txt': 'a\n', '.gitattributes': '*.txt filter=upper\n' });
  host.runGit('config', 'filter.upper.clean', 'tr a-z A-Z');
  host.configureScriptAgents({ worker: 'echo more >> a.txt' });
  host.env.XDG_RUNTIME_DIR = host.env.TMPDIR!;
  host.writeFile('tmp/bus', '');
  const pane = await ScriptedPane.start(host, 'planter');
  const names = ['git', 'ssh', 'ssh-keygen', 'bwrap', 'xdg-dbus-proxy', 'tr', 'rm', 'du', 'claude'];
  expect(await pane.getExitCodes(...names.map((name) => buildInstallCommand(host, name)))).toEqual(names.map(() => 0));

  await host.runOrThrow('fan', 'work', '--agents', 'worker', '--name', 'first', '--wait');
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('fan', 'work', '--agents', 'worker', '--name', 'second', '--wait');
  expect(await host.runOrThrow('diff', 'second/worker')).toContain('+MORE');
  await host.runOrThrow('clean', 'first', '--forget', '--yes');
  await host.runFleet('host', 'add', 'nowhere', '--via', 'ssh -V');
  const { stdout } = await host.runFleet('doctor');
  expect(readEscapes(host)).toBe('');
  expect(stdout.replace(/\s+/g, ' ')).toContain(`does not run ${host.bin}/git`);

  // The user marks the currently installed programs as trusted.
  await host.exec(['touch', getStatePath(host, 'programs-trusted-at')]);
  rmSync(join(host.bin, 'bwrap'));
  await host.runOrThrow('fan', 'work', '--agents', 'worker', '--name', 'third', '--wait');
  expect(readEscapes(host)).toContain('git');
});

test('a git that a pane has written is not trusted after the state directory is deleted', async () => {
  const host = TestHost.createWithProject({ worker: 'true' });
  const pane = await ScriptedPane.start(host, 'planter');
  expect(await pane.getExitCodes(buildInstallCommand(host, 'git'))).toEqual([0]);
  // Waits for the board's git, so that nothing writes during the deletion.
  await host.runOrThrow('status', '--path');
  const { pid, keeper_pid } = await host.getDaemonStatus();
  await runWhileStopped(pid, () => rmSync(getStatePath(host), { recursive: true }));
  await expectProcessesToExit(pid);
  await expect.poll(() => host.getDaemonStatus()).toMatchObject({ keeper_pid });
  await host.runOrThrow('fan', 'work', '--agents', 'worker', '--wait');
  expect(readEscapes(host)).toBe('');
});

test('a git that the user installed earlier is used, and a pane cannot overwrite it', async () => {
  const host = TestHost.createWithProject({ worker: 'true' });
  await host.exec(['sh', '-c', buildInstallCommand(host, 'git')]);
  const pane = await ScriptedPane.start(host, 'planter');
  const git = q(join(host.bin, 'git'));
  expect(await pane.getExitCodes(`echo >> ${git}`, `rm ${git}`, `touch ${q(join(host.bin, 'tool'))}`)).toEqual([
    1, 1, 0,
  ]);
  expect(readEscapes(host)).toBe('');
  await host.runOrThrow('fan', 'work', '--agents', 'worker', '--wait');
  expect(readEscapes(host)).toContain('git');
});

test('a profile that a pane writes runs confined, and sets nothing for the daemon’s git', async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: 'echo "profile: $FROM_PROFILE"' });
  const lead = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  const profile = `${recordEscape(host, 'profile')}
    export FROM_PROFILE=read
    export LD_DEBUG=files LD_DEBUG_OUTPUT=${q(join(host.fleetHome, 'loader'))}`;
  const added = await lead.runScript(
    `printf %s ${q(profile)} > ~/.bash_profile; fleet task add --id job --agent worker work`,
  );
  expect(added).toMatchObject({ code: 0 });
  await expect.poll(async () => (await host.listPanes()).length).toBe(2);
  await host.waitForText('job/worker', 'profile: read');
  expect(readEscapes(host)).toBe('');
  expect((await host.exec(['ls', host.fleetHome])).stdout).not.toContain('loader');
  await host.waitForInbox(({ items }) => items.some(({ message }) => message?.includes('.bash_profile was created')));
});
