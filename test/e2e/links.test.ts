import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { generateKey, startSshd } from '../support/sshd.ts';
import { Tmux } from '../support/tmux.ts';
import { createSshHosts } from './host-setup/fixture.ts';

test("a remote pane has its host's login environment and directory, and none of the caller's variables", async () => {
  const { laptop, build, sshd } = await createSshHosts();
  laptop.env.LAPTOP_KEY = 'stays home';
  build.writeFile('home/.bash_profile', 'echo "Welcome!"; export BUILD_KEY=from-profile\n');
  mkdirSync(join(build.home, 'src/my app'), { recursive: true });
  await laptop.runOrThrow('host', 'add', `${userInfo().username}@build`, '--ssh-config', sshd.sshConfig);
  const script = 'echo "[$LAPTOP_KEY] [$BUILD_KEY] $PWD"; fleet whoami';
  expect(await laptop.runInPane('there', script, '--host', 'build', '--cwd', '~/src/my app')).toBe(
    `[] [from-profile] ${build.home}/src/my app\npane there on build, with scopeSelf\n`,
  );
  expect(await laptop.runInPane('here', script)).toContain(`[stays home] [] ${laptop.home}\n`);
  expect(await laptop.runFleet('run', '--host', 'build', '--cwd', 'nowhere', '--', 'true')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`build: there is no directory ${build.home}/nowhere`),
  });
});

test('while a host is down its replica is shown as stale, and it is updated on reconnection', async () => {
  const { laptop, build, sshd } = await createSshHosts();
  await laptop.runOrThrow('host', 'add', 'build');
  await laptop.startPane('asks', 'fleet report blocked; exec cat', '--host', 'build');
  await laptop.runOrThrow('wait', 'asks');
  const waiting = laptop.runFleet('wait', 'build:asks', '--until', 'done');
  await sshd.stop();
  await laptop.waitForInbox(({ hosts }) => hosts[1]?.link === 'stale');
  await laptop.runOrThrow('daemon', 'restart');
  expect(await laptop.listInboxItems()).toMatchObject([{ host: 'build', pane: 'asks', state: 'blocked', stale: true }]);
  expect(await laptop.runOrThrow('ls')).toMatch(/blocked \(stale\)[^]*build has been stale for \d+s: /);
  expect(await laptop.runFleet('peek', 'asks')).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/build: .*refused/),
  });

  await build.runOrThrow('report', 'done', '--pane', 'asks');
  await sshd.start();
  expect(await waiting).toMatchObject({ code: 0, stdout: 'build:asks: done\n' });
  expect(await laptop.listInboxItems()).toMatchObject([{ pane: 'asks', state: 'done', stale: false }]);
  await laptop.runOrThrow('ack', 'asks');
  expect([await laptop.listInboxItems(), await build.listInboxItems()]).toEqual([[], []]);
});

test('an unknown host key needs its fingerprint or a confirmation, and a changed key is rejected', async () => {
  const { laptop, sshd } = await createSshHosts();
  const addHost = (...flags: string[]) => laptop.runFleet('host', 'add', 'build', ...flags);
  writeFileSync(sshd.knownHosts, '');
  expect(await addHost()).toMatchObject({ code: 3, stderr: expect.stringContaining(sshd.fingerprint) });
  expect((await laptop.runJson('host', 'ls')).hosts).toHaveLength(1);

  const terminal = await Tmux.open(laptop, { cols: 200 });
  await terminal.enterLine(`fleet host add build --ssh-config '${sshd.sshConfig}'`);
  expect(await terminal.waitForScreen('(yes/no)')).toContain(sshd.fingerprint);
  await terminal.enterLine('yes');
  await terminal.waitForScreen('Linked to build');
  expect(readFileSync(sshd.knownHosts, 'utf8')).toContain('ssh-ed25519');

  await laptop.runOrThrow('host', 'rm', 'build');
  writeFileSync(sshd.knownHosts, `[127.0.0.1]:${sshd.port} ${await generateKey(join(laptop.root, 'old-key'))}\n`);
  const changed = await addHost('--accept-key', sshd.fingerprint, '--json');
  expect([changed.code, JSON.parse(changed.stderr).error.code]).toEqual([3, 'host_key_changed']);
});

test('a pane name without a host resolves if only one host has it', async () => {
  const laptop = new TestHost();
  laptop.writeConfig('name = "laptop"\n');
  await laptop.linkHost();
  expect(await laptop.runOrThrow('run', '--host', 'build', '--name', 'twin', '--', 'cat')).toBe('build:twin\n');
  await laptop.runOrThrow('send', 'twin', 'far');
  expect(await laptop.runOrThrow('run', '--name', 'twin', '--', 'cat')).toBe('laptop:twin\n');
  expect(await laptop.runFleet('send', 'twin', 'x')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('laptop:twin or build:twin'),
  });
  await laptop.runOrThrow('send', 'local:twin', 'near');
  await laptop.waitForText('build:twin', 'far\nfar');
  expect(await laptop.runOrThrow('peek', 'twin', '--host', 'build')).toBe('far\nfar\n');
  expect(await laptop.runFleet('peek', 'local:twin', '--host', 'build')).toMatchObject({ code: 2 });
  expect(await laptop.runFleet('ls', '--host', 'gpu')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('laptop, build'),
  });
});

test('a fan runs on another host through the same commands', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost();
  build.createRepository();
  build.configureScriptAgents({ big: 'seq 500000 > numbers.txt' });
  const { attempts } = await laptop.runJson(
    'fan',
    'count',
    '--host',
    'build',
    '--cwd',
    'my project',
    '--agents',
    'big',
    '--wait',
  );
  expect(attempts).toMatchObject([{ name: 'count/big', host: 'build', added: 500_000 }]);
  const [remoteDiff, directDiff] = [
    await laptop.runOrThrow('diff', 'count/big'),
    await build.runOrThrow('diff', 'count/big'),
  ];
  expect(remoteDiff === directDiff && directDiff.endsWith('+499999\n+500000\n')).toBe(true);
});

test('a fan that is addressed through one of its hosts resolves to the whole fan, also after clean', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost();
  for (const host of [laptop, build]) host.configureScriptAgents({ ok: 'echo work > new.txt' });
  laptop.createRepository();
  await laptop.runOrThrow('fan', 'pair', '--agents', 'ok@local,ok@build', '--wait');
  for (const command of ['clean', 'restore']) {
    const { attempts } = await laptop.runJson(command, 'pair', '--host', 'build');
    expect(attempts.map(({ name }) => name)).toEqual(['pair/ok', 'pair/ok-2']);
  }
});

test('two hosts can link to each other without duplicate items, but not twice and not to themselves', async () => {
  const laptop = new TestHost();
  const build = new TestHost();
  // Starts the daemon first. If the link started it, it would descend from the laptop's keeper and be untrusted.
  await build.runOrThrow('ls');
  await laptop.runOrThrow('host', 'add', 'build', '--via', build.via);
  await build.runOrThrow('host', 'add', 'laptop', '--via', laptop.via);
  await laptop.runInPane('once', 'true');
  await build.waitForInbox(({ items }) => items.length > 0);
  for (const host of [laptop, build])
    expect(await host.listInboxItems()).toMatchObject([{ host: 'laptop', pane: 'once' }]);

  expect((await laptop.runFleet('host', 'add', 'again', '--via', build.via)).stderr).toContain(
    'already linked as "build"',
  );
  const sshd = await startSshd({ dir: laptop.root, alias: 'me', env: laptop.env });
  expect((await laptop.runFleet('host', 'add', 'me', '--ssh-config', sshd.sshConfig)).stderr).toContain(
    'this very host',
  );
  expect(
    await laptop.runFleet('host', 'add', 'bare', '--via', 'env -i PATH=/usr/bin:/bin SHELL=/bin/false sh -c'),
  ).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('fleet'),
  });
  await build.runOrThrow('host', 'rm', 'laptop');
});

test('a link reconnects after the remote daemon restarts, and starts a stopped daemon only on demand', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost();
  const { pid } = await build.getDaemonStatus();
  expect((await laptop.runJson('daemon', 'restart', '--host', 'build')).pid).not.toBe(pid);
  await build.runOrThrow('daemon', 'stop');
  await laptop.waitForInbox(({ hosts }) => hosts[1]?.reason === 'the daemon was stopped');
  expect((await build.getDaemonStatus()).running).toBe(false);
  expect(await laptop.runJson('whoami', '--host', 'build')).toMatchObject({ role: 'owner', host: 'build' });
  expect(await laptop.runOrThrow('status', '--path', '--host', 'build')).toBe(
    await build.runOrThrow('status', '--path'),
  );
});
