import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { installPrivateCopy } from '../../support/unprivileged-user.ts';

/** Starts the daemon on a copy of Node. `upgradeNode` deletes that copy and links another, as `brew upgrade` does. */
async function startOnDisposableNode() {
  const host = new TestHost();
  const [oldNode, link] = [join(host.root, 'cellar/20/bin/node'), join(host.bin, 'node')];
  mkdirSync(dirname(oldNode), { recursive: true });
  cpSync(process.execPath, oldNode);
  // For a Node that loads its libraries from ../lib.
  symlinkSync(join(process.execPath, '../../lib'), join(oldNode, '../../lib'));
  const linkNode = (target: string) => {
    rmSync(link);
    symlinkSync(target, link);
  };
  linkNode(oldNode);
  await host.startPane('early', 'read go; fleet report done --message reported; exec cat');
  const upgradeNode = () => {
    rmSync(join(host.root, 'cellar'), { recursive: true });
    linkNode(process.execPath);
  };
  return { host, oldNode, upgradeNode };
}

async function getCheck(host: TestHost, name: string) {
  const { checks } = JSON.parse((await host.runFleet('--json', 'doctor')).stdout);
  return checks.find((check: { name: string }) => check.name === name);
}

test('after the daemon’s Node is deleted, panes, the installed unit and the next daemon use the one on PATH', async () => {
  const { host, oldNode, upgradeNode } = await startOnDisposableNode();
  host.writeFile('bin/systemctl', '#!/bin/sh\n', 0o755);
  const { path: unit } = await host.runJson('daemon', 'install');
  upgradeNode();

  await host.runOrThrow('send', 'early', 'go');
  await host.waitForInbox(({ items }) => items.some(({ message }) => message === 'reported'));
  expect(await host.runInPane('gated', 'echo past the gate', '--lock', 'resource')).toContain('past the gate');
  expect(await getCheck(host, 'node')).toMatchObject({ state: 'warning', detail: expect.stringContaining(oldNode) });

  // Only the keeper can restart the daemon here, because a command with FLEET_SOCKET set never starts one.
  const { pid } = await host.getDaemonStatus();
  process.kill(pid, 'SIGKILL');
  const inPane = { env: { FLEET_SOCKET: join(host.fleetHome, 'state/run/hostd.sock') } };
  await expect.poll(async () => (await host.exec(['fleet', 'ls'], inPane)).stdout).toContain('early');

  const startCommand = /^ExecStart=(.*)/m.exec(readFileSync(unit, 'utf8'))![1]!;
  expect(await host.exec(['sh', '-c', startCommand])).toMatchObject({ code: 0, stderr: '' });
  expect(await getCheck(host, 'node')).toMatchObject({ state: 'ok' });
  expect(await getCheck(host, 'service')).toMatchObject({ state: 'ok' });

  host.writeFile('home/.config/systemd/user/fleet.service', `ExecStart=${oldNode} fleet.cjs daemon restart\n`);
  expect(await getCheck(host, 'service')).toMatchObject({
    state: 'warning',
    fix: expect.stringContaining('install'),
  });
});

test("after the daemon's installation is deleted, a pane and doctor report it, and a restart repairs both", async () => {
  const host = new TestHost();
  const current = ['fleet', 'fleet-hostd'].map((name) => [
    name,
    join(import.meta.dirname, `../../../dist/${name}.cjs`),
  ]);
  const dist = installPrivateCopy(host);
  await host.startPane('pane', 'while read go; do fleet whoami; done');
  rmSync(dist, { recursive: true });
  for (const [name, program] of current) {
    rmSync(join(host.bin, name!));
    symlinkSync(program!, join(host.bin, name!));
  }

  await host.runOrThrow('send', 'pane', 'go');
  expect(await host.waitForText('pane', 'restart')).toContain('was deleted');
  expect(await getCheck(host, 'node')).toMatchObject({ state: 'failed', detail: expect.stringContaining(dist) });
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('send', 'pane', 'go');
  await host.waitForText('pane', 'scopeSelf');
});
