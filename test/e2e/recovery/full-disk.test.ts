import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listFilesRecursively } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { simulateReboot } from '../../support/processes.ts';
import { getNumberLines, buildStatusCommand } from '../../support/shell-snippets.ts';
import { SmallDisk } from './small-disk.ts';

const DISK_IS_FULL = { code: 1, stderr: expect.stringMatching(/the disk is full[^]*Free some space/) };

test('a command that must write fails clearly, stores nothing, and works once space is free', async () => {
  const [host, other] = [new TestHost(), new TestHost()];
  const disk = await SmallDisk.mount(host);
  host.createRepository();
  host.configureScriptAgents({ worker: 'read line' });
  await host.startPane('ended', 'exit 1');
  await host.startPane('running', 'read');
  await host.runOrThrow('wait', 'ended');
  // Flushes pending writes, which could otherwise free a disk page later.
  await host.runOrThrow('daemon', 'restart');
  const readStoredFiles = () =>
    ['panes', 'fans', 'hosts', 'copies']
      .flatMap((directory) => listFilesRecursively(join(disk.directory, directory)))
      .filter((path) => !path.endsWith('.new'))
      .map((path) => [path, readFileSync(path, 'utf8')]);
  const captureState = async () => [
    readStoredFiles(),
    readdirSync(join(disk.directory, 'panes')),
    host.runGit('for-each-ref'),
    host.runGit('worktree', 'list'),
    await host.runJson('ls'),
  ];
  const before = await captureState();
  await disk.fill();

  const createCommands = [
    ['run', '--name', 'new', '--', 'cat'],
    ['fan', 'work', '--agents', 'worker', '--name', 'job'],
    ['host', 'add', 'build', '--via', other.via],
  ];
  const updateCommands = [
    ['ack', 'ended'],
    ['report', 'done', '--pane', 'running'],
    ['resume', 'ended'],
  ];
  for (const command of createCommands) expect(await host.runFleet(...command)).toMatchObject(DISK_IS_FULL);
  expect(await captureState()).toEqual(before);
  for (const command of updateCommands) expect(await host.runFleet(...command)).toMatchObject(DISK_IS_FULL);
  expect(await captureState()).toEqual(before);

  await host.runOrThrow('daemon', 'restart');
  expect(await captureState()).toEqual(before);
  disk.free();
  for (const command of [...createCommands, ...updateCommands]) await host.runOrThrow(...command);
});

test("a pane keeps printing past the keeper's buffer limit, and its output is stored once space is free", async () => {
  const host = new TestHost();
  const disk = await SmallDisk.mount(host);
  await host.startPane('burst', `read; seq 3000000; ${buildStatusCommand('state=done')}; read`);
  const { id } = await host.getPane('burst');
  await host.runOrThrow('daemon', 'restart');
  await disk.fill();
  await host.runOrThrow('send', 'burst', '');
  await host.runOrThrow('wait', 'burst', '--until', 'done');
  disk.free();
  await expect.poll(() => readFileSync(join(disk.directory, 'panes', id, 'state.json'), 'utf8')).toContain('3000000');
  await simulateReboot(host);
  expect((await host.readHistory('burst')).slice(-10_000)).toEqual(getNumberLines(2_990_001, 3_000_000));
});

test('output that fits neither on disk nor in the keeper is marked as missing after a restart', async () => {
  const host = new TestHost();
  const disk = await SmallDisk.mount(host);
  await host.startPane(
    'burst',
    `echo stored; read; yes $'\\e[m\\e[A' | head -c 20000000; ${buildStatusCommand('state=done')}; read`,
  );
  await host.waitForText('burst', 'stored');
  await host.runOrThrow('daemon', 'restart');
  await disk.fill();
  await host.runOrThrow('send', 'burst', '');
  await host.runOrThrow('wait', 'burst', '--until', 'done');
  await host.runOrThrow('daemon', 'restart');
  expect((await host.readHistory('burst')).join('\n')).toMatch(/^stored\n[^]*some output is missing here/);
});

test('on a full disk the daemon starts, and kill and rm work', async () => {
  const host = new TestHost();
  const disk = await SmallDisk.mount(host);
  for (const name of ['killed', 'removed']) await host.startPane(name, 'echo hello; read');
  await host.waitForText('removed', 'hello');
  await host.runOrThrow('daemon', 'restart');
  await disk.fill();
  await host.runOrThrow('kill', 'killed');
  await simulateReboot(host);
  expect(await host.readHistory('removed')).toEqual(['hello']);
  await host.runOrThrow('rm', 'removed');
  expect((await host.listPanes()).map(({ name }) => name)).toEqual(['killed']);
});
