// Tests the table in docs/survival.md: one test per row, with one group of assertions per column.
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { ItemDocument } from '#protocol/views';
import { waitForStoredText } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import {
  crashDaemon,
  expectProcessesToExit,
  isRunning,
  killSimultaneously,
  simulateReboot,
} from '../../support/processes.ts';
import { getNumberLines, buildStatusCommand } from '../../support/shell-snippets.ts';
import { Tmux } from '../../support/tmux.ts';
import { installRelease } from '../host-setup/fixture.ts';
import { SmallDisk } from './small-disk.ts';

async function upgradeDaemon(host: TestHost, directory: string): Promise<void> {
  installRelease(host, '99.0.0', { directory });
  const before = await host.runFleet('daemon', 'status');
  expect(before.stdout + before.stderr).toMatch(/running: fleet 98\.0\.0[^]*This is fleet 99\.0\.0/);
  expect(await host.runJson('daemon', 'restart')).toMatchObject({ version: '99.0.0' });
}

async function attachWorker(host: TestHost): Promise<Tmux> {
  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet attach job/worker');
  await terminal.waitForScreen('ready');
  return terminal;
}

interface Scenario {
  /** Runs before the first command. Its result is passed to `trigger`. */
  prepare?(host: TestHost): unknown;
  trigger(host: TestHost, prepared: never): Promise<unknown>;
  pane: 'running' | 'disconnected' | 'killed' | 'gone';
}

const SCENARIOS: Record<string, Scenario> = {
  detach: {
    pane: 'running',
    async trigger(host) {
      const terminal = await attachWorker(host);
      await terminal.pressKeys('C-\\', 'd');
      await terminal.waitForScreen('detached from');
    },
  },
  'closed terminal and logout': {
    pane: 'running',
    async prepare(host) {
      host.env.XDG_RUNTIME_DIR = join(host.root, 'run');
      mkdirSync(host.env.XDG_RUNTIME_DIR);
      const terminal = await Tmux.open(host);
      await terminal.enterLine('fleet ls; echo "shell $$."');
      return { terminal, shell: Number(/shell (\d+)\./.exec(await terminal.waitForScreen(/shell \d+\./))![1]) };
    },
    async trigger(host, { terminal, shell }: { terminal: Tmux; shell: number }) {
      const daemon = await host.getDaemonStatus();
      await terminal.enterLine('fleet attach job/worker');
      await terminal.waitForScreen('ready');
      await terminal.close();
      await expectProcessesToExit(shell);
      for (const pid of [daemon.pid, daemon.keeper_pid]) process.kill(pid!, 'SIGHUP');
      rmSync(host.env.XDG_RUNTIME_DIR!, { recursive: true });
      delete host.env.XDG_RUNTIME_DIR;
      expect(await host.getDaemonStatus()).toEqual(daemon);
    },
  },
  'daemon crash': { pane: 'running', trigger: crashDaemon },
  restart: { pane: 'running', trigger: (host) => host.runOrThrow('daemon', 'restart') },
  'upgrade in place': {
    pane: 'running',
    prepare: (host) => installRelease(host, '98.0.0', { directory: 'old' }),
    trigger: (host) => upgradeDaemon(host, 'old'),
  },
  'upgrade at another path': {
    pane: 'running',
    prepare: (host) => installRelease(host, '98.0.0', { directory: 'old' }),
    async trigger(host, old: string) {
      await upgradeDaemon(host, 'new');
      rmSync(old, { recursive: true });
    },
  },
  'upgrade that removes the old release, then a crash': {
    pane: 'running',
    prepare: (host) => installRelease(host, '98.0.0', { directory: 'old' }),
    async trigger(host, old: string) {
      installRelease(host, '99.0.0', { directory: 'new' });
      rmSync(old, { recursive: true });
      await crashDaemon(host);
      await host.runOrThrow('ls');
      expect(await host.getDaemonStatus()).toMatchObject({ version: '99.0.0' });
    },
  },
  'full disk': {
    pane: 'running',
    prepare: (host) => SmallDisk.mount(host),
    async trigger(host, disk: SmallDisk) {
      await disk.fill();
      await host.runOrThrow('daemon', 'restart');
    },
  },
  'death of the keeper': {
    pane: 'disconnected',
    async trigger(host) {
      const { pid, keeper_pid } = await host.getDaemonStatus();
      await killSimultaneously(keeper_pid);
      await expectProcessesToExit(pid);
    },
  },
  reboot: {
    pane: 'disconnected',
    async trigger(host) {
      await waitForStoredText(host, 'job/worker', 'ready');
      await waitForStoredText(host, 'unseen', 'exited');
      await simulateReboot(host);
    },
  },
  kill: { pane: 'killed', trigger: (host) => host.runOrThrow('kill', 'job') },
  rm: { pane: 'gone', trigger: (host) => host.runOrThrow('rm', '--force', 'job') },
};

const WORKER = `exec bash -c "$WORK"`;
const WORK = `echo work > new.txt; seq 9000; ${buildStatusCommand('state=blocked:kind=question')}; echo ready
  while read -r line; do fleet report working --message "$line"; done`;

test.each(Object.entries(SCENARIOS))('%s', async (_, scenario) => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: WORKER });
  host.env.WORK = WORK;
  const prepared = await scenario.prepare?.(host);
  const { attempts } = await host.runJson('fan', 'work', '--agents', 'worker', '--name', 'job');
  await host.startPane('unseen', 'exit 3', '--grant', 'read:job/*');
  await host.startPane('seen', 'true');
  await host.runOrThrow('wait', 'job', 'unseen', 'seen');
  await host.runOrThrow('ack', 'seen');
  await host.waitForText('job/worker', 'ready');
  const [panes, items] = await Promise.all([host.listPanes(), host.listInboxItems()]);
  const worker = panes.find(({ name }) => name === 'job/worker')!;
  const excludeWorker = <Each extends { address: string | null }>(all: Each[]) =>
    all.filter(({ address }) => address !== worker.address);
  expect(items.map(({ pane, state }) => `${pane} ${state}`)).toEqual(['job/worker blocked', 'unseen error']);

  await scenario.trigger(host, prepared as never);

  const [panesAfter, itemsAfter] = [await host.listPanes(), await host.listInboxItems()];
  const workerAfter = panesAfter.find(({ id }) => id === worker.id);

  // Process
  await expect.poll(() => isRunning(worker.pid!)).toBe(scenario.pane === 'running');

  // Screen and history
  const { stdout } = await host.runFleet('peek', 'job/worker', '--lines', '20000');
  expect(stdout).toBe(scenario.pane === 'gone' ? '' : [...getNumberLines(1, 9000), 'ready', ''].join('\n'));

  // Status, grants and inbox
  expect(excludeWorker(panesAfter)).toEqual(excludeWorker(panes));
  expect(excludeWorker(itemsAfter)).toEqual(excludeWorker(items));
  const message = expect.stringContaining('1 file changed in its worktree, +1 -0 (new.txt)');
  const expected = {
    running: [worker, items[0]],
    disconnected: [
      expect.objectContaining({ alive: false, activity: 'disconnected', exit_code: null }),
      expect.objectContaining({ kind: 'disconnected', message }),
    ],
    killed: [expect.objectContaining({ alive: false, message: 'killed' }), undefined],
    gone: [undefined, undefined],
  };
  expect([workerAfter, itemsAfter.find(({ pane }) => pane === worker.name)]).toEqual(expected[scenario.pane]);

  // Worktree
  expect(existsSync(join(attempts[0].worktree, 'new.txt'))).toBe(true);

  // Resume
  if (prepared instanceof SmallDisk) prepared.free();
  expect((await host.runFleet('resume', 'job/worker')).code).toBe(scenario.pane === 'gone' ? 1 : 0);
  if (scenario.pane === 'gone') return;
  const isQuestion = ({ pane, state }: ItemDocument) => pane === worker.name && state === 'blocked';
  const { items: currentItems } = await host.waitForInbox((inbox) => inbox.items.some(isQuestion));
  await host.runOrThrow('answer', currentItems.find(isQuestion)!.id, 'carry on');
  expect(await host.runOrThrow('wait', 'job', '--until', 'working')).toContain('carry on');
});
