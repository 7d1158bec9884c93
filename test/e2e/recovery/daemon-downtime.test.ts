// Behavior while no daemon is running.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { listFilesRecursively, getStatePath } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import {
  listChildPids,
  crashDaemon,
  expectProcessesToExit,
  killSimultaneously,
  readProcFile,
} from '../../support/processes.ts';
import { createBarrier, getNumberLines, buildStatusCommand } from '../../support/shell-snippets.ts';

const waitForFiles = (host: TestHost, ...names: string[]) =>
  expect.poll(() => names.filter((name) => !existsSync(join(host.home, name)))).toEqual([]);

test('output, status reports and exit codes from the downtime are preserved', async () => {
  const host = new TestHost();
  const { wait, open } = createBarrier(host);
  await host.startPane(
    'prints',
    `seq 100; ${wait}; seq 101 5000; ${buildStatusCommand('state=blocked:kind=auth')}; touch a; read`,
  );
  await host.startPane('exits', `${wait}; echo last words; exit 7`);
  await host.startPane('calls', `${wait}; touch b; fleet report done --message called; read`);
  const exits = await host.getPane('exits');
  const { pid } = await host.getDaemonStatus();
  process.kill(pid!, 'SIGSTOP');
  open();
  await waitForFiles(host, 'a', 'b');
  await expectProcessesToExit(exits.pid);
  await killSimultaneously(pid);

  expect(await host.getPane('prints')).toMatchObject({ alive: true, state: 'blocked', kind: 'auth' });
  expect(await host.readHistory('prints')).toEqual(getNumberLines(1, 5000));
  expect(await host.getPane('exits')).toMatchObject({ alive: false, exit_code: 7 });
  expect(await host.readHistory('exits')).toEqual(['last words']);
  expect(await host.runOrThrow('wait', 'calls')).toBe('calls: done: called\n');
});

test('a terminal query during the downtime is answered exactly once, however often it is replayed', async () => {
  const host = new TestHost();
  const { wait, open } = createBarrier(host);
  await host.startPane('asks', `stty raw -echo; ${wait}; printf '\\e[5n'; touch asked; exec cat > answers`);
  const { pid } = await host.getDaemonStatus();
  process.kill(pid!, 'SIGSTOP');
  // A directory at the checkpoint's temporary path blocks the checkpoint, so each daemon receives the query again.
  const [id] = readdirSync(getStatePath(host, 'panes'));
  // The daemon may have been stopped while it was writing that path.
  rmSync(getStatePath(host, 'panes', id, 'state.json.new'), { force: true });
  host.writeFile(`fleet/state/panes/${id}/state.json.new/obstacle`, '');
  open();
  await waitForFiles(host, 'asked', 'answers');
  await killSimultaneously(pid);
  await host.runOrThrow('ls');
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('send', 'asks', 'end', '--no-enter');
  await expect.poll(() => readFileSync(join(host.home, 'answers'), 'utf8')).toBe('\x1b[0nend');
});

test('wait and inbox --watch continue across a crash and a restart', async () => {
  const host = new TestHost();
  await host.startPane('job', 'read; fleet report done --message finished; read');
  const watch = createInterface(host.spawn(['fleet', 'inbox', '--watch', '--json']).stdout)[Symbol.asyncIterator]();
  const waiting = host.runFleet('wait', 'job');
  await watch.next();
  await crashDaemon(host);
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('send', 'job', '');
  expect(await waiting).toMatchObject({ code: 0, stdout: 'job: done: finished\n' });
  let line = '';
  while (!line.includes('finished')) line = (await watch.next()).value;
});

test('a request that a crashed daemon never read is sent to the next daemon', async () => {
  const host = new TestHost();
  await host.runOrThrow('ls');
  const { pid, socket } = await host.getDaemonStatus();
  const countOpenSockets = () => readProcFile(process.pid, 'net/unix').split(socket).length - 1;
  await expect.poll(countOpenSockets).toBe(1);
  process.kill(pid!, 'SIGSTOP');
  const starting = host.startPane('once', 'read');
  // The listener, and a connection in its backlog.
  await expect.poll(countOpenSockets).toBe(2);
  await killSimultaneously(pid);
  await starting;
  expect(await host.listPanes()).toMatchObject([{ name: 'once', alive: true }]);
});

test("a pane that fills the keeper's buffer is paused, and loses no output", async () => {
  const host = new TestHost();
  const { wait, open } = createBarrier(host);
  await host.startPane('burst', `${wait}; exec seq 3000000`);
  const [burst, { pid, keeper_pid }] = [await host.getPane('burst'), await host.getDaemonStatus()];
  process.kill(pid!, 'SIGSTOP');
  open();
  await expect.poll(() => Number(/wchar: (\d+)/.exec(readProcFile(burst.pid!, 'io'))![1])).toBeGreaterThan(200_000);
  await killSimultaneously(pid);
  await host.runOrThrow('wait', 'burst', '--until', 'done');
  expect((await host.readHistory('burst')).slice(-10_000)).toEqual(getNumberLines(2_990_001, 3_000_000));
  expect(await host.getDaemonStatus()).toMatchObject({ keeper_pid });
});

test('100 kills at random moments lose no pane, no line and no state file', async () => {
  const host = new TestHost();
  host.writeConfig('history_lines = 20000\n');
  const names = getNumberLines(1, 8).map((n) => `pane-${n}`);
  // Long lines, so that scrollback blocks are completed and written between the kills.
  const script = `for ((n = 1; ; n++)); do
    printf '%d %0100d\\n' $n 0; ${buildStatusCommand('state=working:progress=%d')} $((n % 100))
    read -r -t 0.02; [ -e stop ] && break
  done; fleet report done --message $n; read`;
  for (const name of names) await host.startPane(name, `stty -echo; ${script}`);
  const before = await host.listPanes();
  const { keeper_pid } = await host.getDaemonStatus();
  // The arguments of a new daemon, or the title that it sets.
  const findDaemon = () =>
    listChildPids(keeper_pid!).find((pid) => /fleet-hostd(\.cjs\0| )daemon/.test(readProcFile(pid, 'cmdline')));

  // Half of the delays count from the daemon's start, and half from its first response, when its first saves run.
  const moments = fc.sample(fc.noBias(fc.integer({ min: 0, max: 300 })), { seed: 3, numRuns: 100 });
  for (const [index, ms] of moments.entries()) {
    if (index % 2) await host.runOrThrow('ls');
    await expect.poll(findDaemon).toBeDefined();
    await delay(ms);
    await killSimultaneously(findDaemon()!);
    const stored = listFilesRecursively(getStatePath(host, 'panes')).filter((path) => path.endsWith('.json'));
    for (const path of stored) expect(JSON.parse(readFileSync(path, 'utf8')).format).toBe(1);
  }

  await host.runOrThrow('ls');
  // Uses a file instead of a key, because a `read` that is timing out may discard the key.
  host.writeFile('home/stop', '');
  await host.runOrThrow('wait', ...names);
  const after = await host.listPanes();
  expect(after.map(({ pid, alive }) => [pid, alive])).toEqual(before.map(({ pid }) => [pid, true]));
  for (const { name, message } of after) {
    expect(await host.readHistory(name)).toEqual(
      getNumberLines(1, Number(message)).map((n) => `${n} ${'0'.repeat(100)}`),
    );
  }
  expect(listFilesRecursively(getStatePath(host, 'damaged'))).toEqual([]);
  expect(readFileSync(getStatePath(host, 'crash.log'), 'utf8')).toBe('');
}, 300_000);
