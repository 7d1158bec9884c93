import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { OWN_HELLO, VERSION } from '#protocol/version';
import { TestHost } from '../../support/test-host.ts';
import { createSshHosts, installRelease } from './fixture.ts';

const getReleasesDirectory = (host: TestHost) => join(host.fleetHome, 'releases');

/** Makes `fleet` on `host` run the installed release. */
function useInstalledRelease(host: TestHost) {
  rmSync(join(host.bin, 'fleet'));
  symlinkSync(join(getReleasesDirectory(host), 'current/dist/fleet.cjs'), join(host.bin, 'fleet'));
}

test('a host with a minimal PATH and a profile that prints needs only git and Node, and the error lists what is missing', async () => {
  const { laptop, build } = await createSshHosts(({ root }) => ({ PATH: join(root, 'nothing') }));
  const tools = join(build.home, 'tools');
  mkdirSync(tools);
  build.writeFile('home/.bash_profile', `echo Welcome; printf 'no newline'; PATH="${tools}"\n`);
  symlinkSync('/usr/bin/printenv', join(tools, 'printenv'));
  expect(await laptop.runFleet('host', 'add', 'build')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('build: the host lacks Node 20.19 or later and git'),
  });
  expect([(await laptop.runJson('host', 'ls')).hosts.length, existsSync(getReleasesDirectory(build))]).toEqual([
    1,
    false,
  ]);

  symlinkSync(process.execPath, join(tools, 'node'));
  symlinkSync('/usr/bin/git', join(tools, 'git'));
  build.writeFile('home/tools/codex', '#!/bin/sh\n', 0o755);
  expect(await laptop.runOrThrow('host', 'add', 'build')).toBe(
    `Linked to build, and installed fleet ${VERSION} there.\nIts agents: codex.\n`,
  );
  await laptop.runOrThrow('run', '--host', 'build', '--name', 'who', '--', '/bin/sh', '-c', 'fleet whoami');
  await laptop.waitForText('who', 'pane who on build');

  // An installed release can install fleet on a further host.
  useInstalledRelease(build);
  const third = new TestHost();
  rmSync(join(third.bin, 'fleet-hostd'));
  expect(await build.runJson('host', 'add', 'third', '--via', third.via)).toMatchObject({
    installed: true,
    link: 'up',
  });
  await build.runOrThrow('host', 'rm', 'third');
});

test('a failed install leaves no files, and `host login` reinstalls a deleted release', async () => {
  const [build, laptop] = [new TestHost(), new TestHost()];
  rmSync(join(build.bin, 'fleet-hostd'));
  expect(
    await laptop.runFleet('host', 'add', 'build', '--via', `dd bs=16k count=20 2>/dev/null | ${build.via}`),
  ).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('the transfer was interrupted'),
  });
  expect(existsSync(getReleasesDirectory(build))).toBe(false);
  build.writeFile('fleet/releases', 'in the way');
  expect(await laptop.runFleet('host', 'add', 'build', '--via', build.via)).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/fleet cannot be installed: .*releases.*\n.*writable/),
  });
  rmSync(getReleasesDirectory(build));
  await laptop.runOrThrow('host', 'add', 'build', '--via', build.via);
  expect(readdirSync(getReleasesDirectory(build))).toEqual([expect.stringContaining(VERSION), 'current']);

  await build.runOrThrow('daemon', 'stop');
  rmSync(getReleasesDirectory(build), { recursive: true });
  await laptop.runOrThrow('daemon', 'restart');
  await laptop.waitForInbox(({ items }) => items[0]?.message?.includes('fleet host login build'));
  expect(await laptop.runJson('host', 'login')).toMatchObject({ hosts: [{ name: 'build', installed: true }] });
  expect(await laptop.listInboxItems()).toEqual([]);
});

test('the fleet on a host’s PATH is used, and an upgrade keeps its panes', async () => {
  const [build, laptop] = [new TestHost(), new TestHost()];
  installRelease(build, '0.0.9');
  expect(await laptop.runOrThrow('host', 'add', 'build', '--via', build.via)).toMatch(
    /runs fleet 0\.0\.9[^]*host upgrade build/,
  );
  expect(existsSync(getReleasesDirectory(build))).toBe(false);
  await laptop.startPane('agent', 'while read -r line; do fleet --version; done', '--host', 'build');
  const { pid } = await laptop.getPane('agent');

  expect(await laptop.runOrThrow('host', 'upgrade')).toBe(`build now runs fleet ${VERSION}, with 1 pane kept.\n`);
  expect(await laptop.getPane('agent')).toMatchObject({ pid, alive: true, stale: false });
  await laptop.runOrThrow('send', 'agent', 'which');
  await laptop.waitForText('agent', VERSION);
  expect((await laptop.runJson('daemon', 'restart', '--host', 'build')).version).toBe(VERSION);
  expect(await laptop.runOrThrow('host', 'upgrade')).toContain('No host is behind');
});

test('a protocol mismatch reports both versions, and only the older one is ever replaced', async () => {
  const [build, laptop] = [new TestHost(), new TestHost()];
  installRelease(laptop, '99.0.0', { protocol: OWN_HELLO.max + 1 });
  await build.startPane('agent', 'exec cat');
  const { pid } = await build.getPane('agent');
  await laptop.runOrThrow('ls');

  const mismatch = await laptop.runFleet('host', 'add', 'build', '--via', build.via);
  expect(mismatch).toMatchObject({ code: 1, stderr: expect.stringMatching(`99.0.0 .* ${VERSION} [^]*--upgrade`) });
  const downgrade = await build.runFleet('host', 'add', 'laptop', '--via', laptop.via, '--upgrade');
  expect(downgrade).toMatchObject({ code: 1, stderr: expect.stringContaining('Upgrade fleet here') });
  expect(existsSync(getReleasesDirectory(laptop))).toBe(false);

  await laptop.runOrThrow('host', 'add', 'build', '--via', build.via, '--upgrade');
  useInstalledRelease(build);
  expect(await laptop.getPane('agent')).toMatchObject({ pid, alive: true });
  expect((await build.getDaemonStatus()).version).toBe('99.0.0');

  laptop.writeFile('package/dist/fleet-hostd.cjs', 'console.log("99.1.0")');
  expect((await laptop.runFleet('host', 'upgrade', 'build')).stderr).toContain('fleet daemon restart');
  expect(await laptop.getPane('agent')).toMatchObject({ pid, stale: false });
});
