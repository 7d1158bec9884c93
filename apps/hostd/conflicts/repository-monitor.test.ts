import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { spawn as spawnOnPty } from 'node-pty';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createCheckout, startAttempt } from '#worktree/sandbox.fixture';
import { platform } from '../system/platform.ts';
import { RepositoryMonitor } from './repository-monitor.ts';

const RUN_ID = 4711;

/** The kernel reports a wait channel only once the process is off the run queue. */
async function waitUntilSleeping(pid) {
  while (readFileSync(`/proc/${pid}/wchan`, 'utf8') === '0') await new Promise(setImmediate);
}

/** The monitor sees only the processes that the test starts. The clock moves only in `advanceClock`. */
async function startMonitor() {
  const checkout = createCheckout();
  const { repo, base } = await startAttempt(checkout);
  checkout.runGit('tag', 'v1');
  checkout.runGit('switch', '--create', 'team/wip');
  checkout.commit({ b: 'unmerged\n' });
  checkout.runGit('switch', 'main');
  checkout.commit({ c: 'merged\n' });
  checkout.runGit('branch', 'merged');

  vi.useFakeTimers({ toFake: ['Date'] });
  const pids = new Set();
  const listProcessActivity = platform.listProcessActivity.bind(platform);
  const spy = vi.spyOn(platform, 'listProcessActivity');
  spy.mockImplementation(() => listProcessActivity().filter(({ pid, parent }) => pids.has(pid) || pids.has(parent)));
  /** Starts a shell that runs each line of its input. */
  const startShell = async () => {
    const shell = spawn('sh', ['-c', 'while read -r line; do eval "$line" >/dev/null; echo done; done'], {
      cwd: checkout.path,
      env: checkout.env,
    });
    onTestFinished(() => void shell.kill());
    const runScript = async (script) => {
      shell.stdin.write(`${script}\n`);
      await once(shell.stdout, 'data');
      await waitUntilSleeping(shell.pid);
    };
    await runScript(':');
    pids.add(shell.pid);
    return { pid: shell.pid, runScript };
  };
  const agent = await startShell();
  const runInAgent = agent.runScript;
  const current = { state: 'working', source: 'hook', episode: { since: 0 } };
  const pane = {
    isAlive: true,
    run: { id: RUN_ID, pid: agent.pid },
    status: { current },
    spec: { name: 'fix/claude', fan: 'fix' },
  };
  const alerts = new Map();
  const monitor = new RepositoryMonitor(repo, {
    stateDirectory: checkout.env.HOME,
    isResumed: false,
    alerts: { raise: ({ key, message }) => alerts.set(key, message), withdraw: (key) => alerts.delete(key) },
    listFans: () => [{ name: 'fix', base, attempts: [] }],
    listPanes: () => [pane],
    onInterval() {},
    onOrphansExited() {},
    onFailure() {},
  });
  onTestFinished(async () => {
    await monitor.close();
    spy.mockRestore();
    vi.useRealTimers();
  });
  const listAlerts = async () => {
    await monitor.checks.saveNow();
    return [...alerts.values()].map((message) => /^(.*?) of /.exec(message)[1]);
  };
  const advanceClock = async () => {
    vi.setSystemTime(Date.now() + 10_000);
    await listAlerts();
  };
  await listAlerts();
  const runRestoreCommands = (messages) => {
    for (const message of messages)
      execFileSync('sh', ['-c', /`(.*)`/.exec(message)[1]], { env: checkout.env, stdio: 'pipe' });
  };
  const listSavedMessages = () => {
    const directory = join(checkout.env.HOME, 'git-backups');
    return readdirSync(directory).map((name) => readFileSync(join(directory, name), 'utf8'));
  };
  return {
    checkout,
    pane,
    pids,
    alerts,
    monitor,
    current,
    startShell,
    runInAgent,
    listAlerts,
    advanceClock,
    runRestoreCommands,
    listSavedMessages,
  };
}

describe.runIf(process.platform === 'linux')('attribution by process activity', () => {
  test('a change raises no alert while no process of an attempt runs', async () => {
    const { checkout, listAlerts, advanceClock } = await startMonitor();
    await advanceClock();
    checkout.runGit('config', 'user.name', 'User');
    checkout.runGit('tag', '--delete', 'v1');
    checkout.runGit('branch', '-D', 'team/wip');
    expect(await listAlerts()).toEqual([]);
  });

  test('an agent that starts no process can change a hook, but not a ref', async () => {
    const { checkout, runInAgent, listAlerts, advanceClock } = await startMonitor();
    await advanceClock();
    await runInAgent('echo exit >.git/hooks/pre-push');
    checkout.runGit('tag', '--delete', 'v1');
    expect(await listAlerts()).toEqual(['the pre-push hook']);
  });

  test('a command of an agent that has reported the end of its turn is detected', async () => {
    const { current, runInAgent, listAlerts, advanceClock } = await startMonitor();
    current.state = 'done';
    await advanceClock();
    await runInAgent('git branch -D team/wip; git tag -f v1');
    expect(await listAlerts()).toEqual(['refs/heads/team/wip', 'refs/tags/v1']);
  });

  test("the user's ordinary work raises no alert while an attempt runs commands", async () => {
    const { startShell, runInAgent, listAlerts, advanceClock, listSavedMessages } = await startMonitor();
    const editor = await startShell();
    for (const command of [
      'branch --delete merged',
      'tag v2',
      'commit --amend --message=Amended',
      'worktree add ../linked team/wip',
      '-C ../linked rebase main',
      '-C ../linked reset --hard HEAD~',
      'checkout -B main HEAD~',
    ]) {
      await advanceClock();
      await runInAgent('git status');
      await editor.runScript(`git ${command}`);
      expect([command, await listAlerts()]).toEqual([command, []]);
    }
    await runInAgent('git update-ref refs/heads/team/wip main');
    expect(await listAlerts()).toEqual(['refs/heads/team/wip']);
    expect(listSavedMessages()).toContainEqual(expect.stringContaining('update-ref refs/heads/merged'));
  });

  test('a merged branch that an attempt deletes, and its reset in the checkout, are reported', async () => {
    const { checkout, alerts, runInAgent, listAlerts, advanceClock, runRestoreCommands } = await startMonitor();
    const readState = () => [checkout.runGit('show-ref', '--heads'), checkout.runGit('status', '--porcelain')];
    const expectedState = readState();
    await advanceClock();
    await runInAgent('git branch --delete merged');
    await listAlerts();
    await runInAgent('git reset --hard HEAD~');
    expect(await listAlerts()).toEqual(['refs/heads/merged', 'refs/heads/main']);
    runRestoreCommands(alerts.values());
    expect([readState(), await listAlerts()]).toEqual([expectedState, []]);
  });

  test('a command of a process that has outlived its pane is detected', async () => {
    const { pane, monitor, startShell, listAlerts, advanceClock } = await startMonitor();
    const orphan = await platform.runWithProcessTag(RUN_ID, startShell);
    pane.isAlive = false;
    for (let count = 0; count < 2; count++) await advanceClock();
    await orphan.runScript('git config user.name Orphan; git tag --delete v1');
    expect(await listAlerts()).toEqual(['the git config user.name', 'refs/tags/v1']);
    expect(monitor.hasOrphans()).toBe(true);
  });

  test('a change at a shell prompt in the checkout is saved without an alert', async () => {
    const { checkout, pids, runInAgent, listAlerts, runRestoreCommands, listSavedMessages } = await startMonitor();
    const shell = spawnOnPty('sh', ['-i'], { cwd: checkout.path, env: checkout.env });
    onTestFinished(() => shell.kill('SIGKILL'));
    let output = '';
    shell.onData((text) => (output += text));
    const enterLine = async (line) => {
      output = '';
      shell.write(`${line}; echo "status $?"\r`);
      await expect.poll(() => output, { timeout: 60_000 }).toContain('status 0');
    };
    await enterLine(':');
    pids.add(shell.pid);
    await listAlerts();
    await runInAgent('git status');
    await enterLine('git tag --delete v1');
    expect(await listAlerts()).toEqual([]);
    runRestoreCommands(listSavedMessages());
    expect(checkout.runGit('tag')).toContain('v1');
  });
});
