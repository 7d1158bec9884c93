import { existsSync, lstatSync, readdirSync, readFileSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listFilesRecursively, getStatePath, waitForStoredText } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import {
  listPids,
  expectProcessesToExit,
  isRunning,
  killSimultaneously,
  readProcFile,
  runWhileStopped,
} from '../../support/processes.ts';
import { getNumberLines } from '../../support/shell-snippets.ts';

/**
 * Deletes `path` while nothing writes: the board's git has finished and the daemon is stopped. Waits for that daemon to
 * exit, and returns it.
 */
async function deleteWhileStopped(host: TestHost, path: string, afterDelete?: () => Promise<unknown>) {
  await host.runOrThrow('status', '--path');
  const daemon = await host.getDaemonStatus();
  await runWhileStopped(daemon.pid, () => {
    rmSync(path, { recursive: true });
    return afterDelete?.();
  });
  await expectProcessesToExit(daemon.pid);
  return daemon;
}

const listServerRoles = (host: TestHost) =>
  listPids()
    .filter((pid) => readProcFile(pid, 'environ').includes(`FLEET_HOME=${host.fleetHome}\0`))
    .flatMap((pid) => /fleet-hostd(?:\.cjs\0| )(keeper|daemon)/.exec(readProcFile(pid, 'cmdline'))?.[1] ?? [])
    .sort();

test('20 concurrent commands start exactly one daemon, also with a stale socket', async () => {
  const host = new TestHost();
  await host.runOrThrow('ls');
  const { pid, keeper_pid, socket } = await host.getDaemonStatus();
  await killSimultaneously(keeper_pid, pid);
  expect(statSync(socket).isSocket()).toBe(true);
  await Promise.all(getNumberLines(1, 20).map((n) => host.runOrThrow('run', '--name', `pane-${n}`, '--', 'cat')));
  expect((await host.listPanes()).filter(({ alive }) => alive)).toHaveLength(20);
  await expect.poll(() => listServerRoles(host)).toEqual(['daemon', 'keeper']);
});

test('a second keeper does not replace a live socket, even while its daemon is unresponsive', async () => {
  const host = new TestHost();
  await host.runOrThrow('ls');
  const daemon = await host.getDaemonStatus();
  const { ino } = statSync(daemon.socket);
  expect(await runWhileStopped(daemon.pid, () => host.exec(['fleet-hostd', 'keeper']))).toMatchObject({ code: 0 });
  expect([statSync(daemon.socket).ino, await host.getDaemonStatus()]).toEqual([ino, daemon]);
});

test('a FLEET_HOME that is too long for a socket address works, from outside and from a pane', async () => {
  const host = new TestHost();
  host.env.FLEET_HOME = join(host.root, 'long'.repeat(50));
  expect(await host.runInPane('inside', 'fleet whoami')).toContain('inside');
  expect(statSync(join(host.env.FLEET_HOME, 'state/run/hostd.sock')).isSocket()).toBe(true);
});

test('under umask 000 everything in the state directory is owner-only', async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: 'seq 50000; fleet audit; true' });
  const script = 'umask 000; fleet fan work --agents worker --name job && fleet wait job --until exit';
  expect(await host.exec(['sh', '-c', script])).toMatchObject({ code: 0 });
  await host.linkHost();
  await waitForStoredText(host, 'job/worker', 'exited');
  await host.runOrThrow('host', 'ls');
  const paths = ['', '../worktrees', ...(readdirSync(getStatePath(host), { recursive: true }) as string[])];
  expect(paths.join()).toMatch(/history-/);
  const readMode = (path: string) => {
    const stats = lstatSync(getStatePath(host, path), { throwIfNoEntry: false });
    // Linux gives every symbolic link the mode 0777, and ignores it.
    return !stats || stats.isSymbolicLink() ? 0 : stats.mode;
  };
  expect(paths.filter((path) => readMode(path) & 0o077)).toEqual([]);
});

test("a daemon that an agent started passes on none of that agent's variables, and keeps the user's settings", async () => {
  const host = new TestHost();
  const agent = { CLAUDECODE: '1', CLAUDE_CODE_ENTRYPOINT: 'cli', CLAUDE_CONFIG_DIR: '/mine', A_KEY: 'secret' };
  await host.exec(['fleet', 'run', '--name', 'by-agent', '--', 'cat'], { env: agent });
  await host.runOrThrow('run', '--name', 'by-user', '--', 'cat');
  const listInheritedVariables = (pid: number | null) =>
    Object.keys(agent).filter((name) => readProcFile(pid!, 'environ').includes(`${name}=`));
  const { pid, keeper_pid } = await host.getDaemonStatus();
  const [byAgent, byUser] = (await host.listPanes()).map((pane) => pane.pid!);
  await expect.poll(() => [byAgent, byUser].map((each) => readProcFile(each, 'comm'))).toEqual(['cat\n', 'cat\n']);
  expect([keeper_pid, pid, byUser].flatMap(listInheritedVariables)).toEqual([]);
  expect(listInheritedVariables(byAgent)).toEqual(['CLAUDE_CONFIG_DIR', 'A_KEY']);
});

test.each(['run/hostd.sock', 'keeper.lock', ''])(
  'running panes are found again after state/%s is deleted',
  async (path) => {
    const host = new TestHost();
    await host.startPane('job', 'seq 9000; echo ready; read; fleet report done; read');
    await waitForStoredText(host, 'job', 'ready');
    const job = await host.getPane('job');
    const { keeper_pid } = await deleteWhileStopped(host, getStatePath(host, path));
    await expect.poll(() => host.getDaemonStatus()).toMatchObject({ keeper_pid });
    expect(await host.getPane('job')).toEqual(job);
    expect(await host.readHistory('job')).toEqual([...getNumberLines(1, 9000), 'ready']);
    await host.runOrThrow('send', 'job', '');
    await host.runOrThrow('wait', 'job', '--until', 'done');
  },
);

test('if a second keeper recreates the deleted directory first, the panes return after it stops', async () => {
  const host = new TestHost();
  await host.startPane('job', 'read');
  const job = await host.getPane('job');
  let second;
  const old = await deleteWhileStopped(host, getStatePath(host), async () => {
    expect(await host.listPanes()).toEqual([]);
    second = await host.getDaemonStatus();
  });
  expect(await host.getDaemonStatus()).toEqual(second);
  await host.runOrThrow('daemon', 'stop');
  await expect.poll(() => host.getDaemonStatus()).toMatchObject({ keeper_pid: old.keeper_pid });
  expect(await host.getPane('job')).toMatchObject({ pid: job.pid, alive: true });
});

test('a daemon without running panes exits when its directory is deleted, and does not recreate it', async () => {
  const host = new TestHost();
  await host.runOrThrow('ls');
  const { keeper_pid } = await deleteWhileStopped(host, host.fleetHome);
  await expectProcessesToExit(keeper_pid);
  expect(existsSync(host.fleetHome)).toBe(false);
});

test('daemon stop fails while a pane runs, and with --kill-panes leaves no process', async () => {
  const host = new TestHost();
  await host.startPane('job', 'read');
  const { pid } = await host.getPane('job');
  expect(await host.runFleet('daemon', 'stop')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('1 pane: job'),
  });
  expect(isRunning(pid!)).toBe(true);
  await host.runOrThrow('daemon', 'stop', '--kill-panes');
  expect([isRunning(pid!), (await host.getDaemonStatus()).running]).toEqual([false, false]);
  await expect.poll(() => listServerRoles(host)).toEqual([]);
});

test('the log rotates, and contains no prompt, command or pane content', async () => {
  const host = new TestHost();
  for (const n of [1, 2, 3, 4]) truncateSync(host.writeFile(`fleet/state/logs/hostd.${n}.log`, ''), 5 * 1024 * 1024);
  host.configureScriptAgents({ worker: 'echo "hush $1"; read line; fleet report error --message hush' });
  await host.runOrThrow('run', '--name', 'job', '--agent', 'worker', 'hush');
  await host.runOrThrow('send', 'job', 'hush');
  await host.runOrThrow('wait', 'job', '--until', 'exit');
  await host.runFleet('run', '--', 'hush');
  const logs = getStatePath(host, 'logs');
  await expect.poll(() => readdirSync(logs)).toEqual([3, 4, 5].map((n) => `hostd.${n}.log`));
  await host.runOrThrow('daemon', 'stop');
  const logged = [...listFilesRecursively(logs), getStatePath(host, 'crash.log')]
    .map((path) => readFileSync(path, 'utf8'))
    .join('');
  expect([logged.includes('pane ended'), logged.includes('hush')]).toEqual([true, false]);
});

test('a daemon that cannot start reports the cause, instead of letting the command time out', async () => {
  const host = new TestHost();
  const blockingFile = host.writeFile('fleet/state/panes', '');
  const { code, stderr } = await host.runFleet('ls');
  expect([code, stderr]).toEqual([1, expect.stringMatching(/could not start: EEXIST.*state\/panes/)]);
  rmSync(blockingFile);
  expect(await host.listPanes()).toEqual([]);
});
