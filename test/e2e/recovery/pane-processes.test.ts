import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import {
  listPids,
  listChildPids,
  expectProcessesToExit,
  isRunning,
  killSimultaneously,
  readProcFile,
  listProcessTree,
} from '../../support/processes.ts';
import { getNumberLines } from '../../support/shell-snippets.ts';

/** Starts one process for each way of detaching from a pane, and returns their pids. */
async function startProcessTree(host: TestHost, name: string, flags: string[]): Promise<number[]> {
  const plainProcess = `sh -c 'echo "pid $$."; exec sleep 600'`;
  const signalIgnoringProcess = `sh -c 'trap "" TERM HUP; echo "pid $$."; exec sleep 600'`;
  const stopped = `sh -c 'echo "pid $$."; kill -STOP $$'`;
  const launchCommands = [
    `${plainProcess} &`,
    `(${plainProcess} &);`,
    `setsid -f ${plainProcess};`,
    `env -i setsid -f ${signalIgnoringProcess};`,
  ];
  await host.startPane(
    name,
    `${launchCommands.join(' ')} set -m; ${plainProcess} & ${stopped} & ${signalIgnoringProcess} & echo "pid $$."; read`,
    ...flags,
  );
  const text = await host.waitForText(name, /(pid \d+\.[^]*){8}/);
  if (flags.length > 0) return [...text.matchAll(/pid (\d+)\./g)].map(([, pid]) => Number(pid));
  // A confined pane has its own PID namespace, so the printed pids differ. No process can leave its tree.
  const pids = listProcessTree(
    Number(/PPid:\t(\d+)/.exec(readProcFile((await host.getPane(name)).pid!, 'status'))![1]),
  );
  expect(pids.length).toBeGreaterThanOrEqual(9);
  return pids.filter(isRunning);
}

test.each([[[]], [['--unconfined']]])(
  'kill terminates all processes of the pane and no others, and leaves no zombie %j',
  async (flags) => {
    const host = new TestHost();
    const [killedPids, otherPids] = [
      await startProcessTree(host, 'target', flags),
      await startProcessTree(host, 'other', flags),
    ];
    const { pid, keeper_pid } = await host.runJson('daemon', 'restart');
    await host.runOrThrow('kill', 'target');
    expect(killedPids.filter(isRunning)).toEqual([]);
    expect([...otherPids, pid].filter(isRunning)).toEqual([...otherPids, pid]);
    await expect.poll(() => listChildPids(keeper_pid).filter((child) => !isRunning(child))).toEqual([]);
  },
);

test('kill sends SIGTERM first, and succeeds although the daemon crashes during it', async () => {
  const host = new TestHost();
  await host.startPane(
    'tidy',
    `trap 'echo TERM > signal; until [ -e go ]; do sleep 0.05; done; exit 9' TERM; trap '' HUP; echo ready; sleep 600 & wait`,
  );
  await host.waitForText('tidy', 'ready');
  const [tidy, { pid }] = [await host.getPane('tidy'), await host.getDaemonStatus()];
  const killing = host.runOrThrow('kill', 'tidy');
  await expect.poll(() => readFileSync(join(host.home, 'signal'), 'utf8')).toBe('TERM\n');
  process.kill(pid!, 'SIGSTOP');
  host.writeFile('home/go', '');
  await expectProcessesToExit(tidy.pid);
  await killSimultaneously(pid);
  await killing;
  expect(await host.getPane('tidy')).toMatchObject({ alive: false, message: 'killed' });
  expect(await host.listInboxItems()).toEqual([]);
});

test('kill terminates the orphan processes of a pane that has exited', async () => {
  const host = new TestHost();
  await host.runInPane('gone', `setsid -f sh -c 'echo; exec tail -f "$HOME/.gitconfig" >/dev/null' | head -1`);
  const listOrphans = () =>
    listPids().filter((pid) => readProcFile(pid, 'cmdline').startsWith(`tail\0-f\0${host.home}`));
  await expect.poll(listOrphans).toHaveLength(1);
  expect(await host.runOrThrow('kill', 'gone')).toBe('gone: had already ended\n');
  expect(listOrphans()).toEqual([]);
});

test('a quick exit loses no output, even after one large write', async () => {
  const host = new TestHost();
  const counts = Array.from({ length: 24 }, (_, run) => (run % 2 ? 9000 : 1 + run * 50));
  const run = async (count: number, index: number) => {
    const file = host.writeFile(`lines-${index}`, `${getNumberLines(1, count).join('\n')}\n`);
    await host.runOrThrow('run', '--name', `quick-${index}`, '--', 'cat', file);
    await host.runOrThrow('wait', `quick-${index}`, '--until', 'exit');
    expect(await host.readHistory(`quick-${index}`)).toEqual(getNumberLines(1, count));
  };
  await Promise.all(counts.map(run));
});

test('a pane starts with only its own terminal open, default signals and IUTF8', async () => {
  const host = new TestHost();
  await host.exec(['bash', '-c', 'trap "" INT QUIT HUP USR2; exec 7</dev/null 200>lock; fleet ls']);
  for (const name of ['earlier', 'later']) await host.runOrThrow('run', '--name', name, '--', 'sleep', '600');
  const { pid: daemon, keeper_pid } = await host.runJson('daemon', 'restart');
  const pid = (await host.getPane('later')).pid!;
  await expect.poll(() => readProcFile(pid, 'comm')).toBe('sleep\n');
  const listOpenFiles = (processId: number) =>
    readdirSync(`/proc/${processId}/fd`).map((fd) => readlinkSync(`/proc/${processId}/fd/${fd}`));
  // Polls, because a program opens its libraries at startup, and a descriptor may close between readdir and readlink.
  await expect.poll(() => listOpenFiles(pid).join()).toMatch(/^(\/dev\/pts\/\d+),\1,\1$/);
  expect(readProcFile(pid, 'status')).toMatch(/SigBlk:\t0+\nSigIgn:\t0+\n/);
  expect(await host.runInPane('modes', 'stty -a')).toMatch(/\siutf8/);
  await expect.poll(() => listOpenFiles(keeper_pid)).not.toContain(join(host.home, 'lock'));
  // A PTY that the daemon held open would be inherited by ssh and git, and would not hang up when the keeper exits.
  await expect.poll(() => listOpenFiles(daemon).filter((path) => /ptmx|pts|home\/lock/.test(path))).toEqual([]);
});
