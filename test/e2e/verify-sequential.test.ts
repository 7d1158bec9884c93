import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import type { Comparison } from '#protocol/methods/verification';
import { runWhileStopped } from '../support/processes.ts';
import { TestHost } from '../support/test-host.ts';
import { Tmux } from '../support/tmux.ts';

const AGENTS = { fixer: 'echo fixed > state', wrong: 'echo wrong > state' };
/** Sets `tree` to the tree's name, and `n` to the number of its run, counted from 1. */
const COUNT_RUN = 'tree=$(cat state); echo >> ~/runs-$tree; n=$(wc -l < ~/runs-$tree)';
const FAIL_EVERY_SECOND_RUN = 'test $tree = fixed -o $((n % 2)) = 1';

async function startFan(agents: string): Promise<TestHost> {
  const host = new TestHost();
  host.configureScriptAgents(AGENTS);
  host.createRepository({ state: 'base\n' });
  if (agents.includes('@build')) (await host.linkHost()).configureScriptAgents(AGENTS);
  await host.runOrThrow('fan', 'fix it', '--name', 'f', '--agents', agents);
  await host.runOrThrow('wait', 'f', '--until', 'exit');
  return host;
}

const runVerify = async (host: TestHost, ...args: string[]) =>
  (await host.runJson<Comparison>('verify', 'f', ...args)).attempts;
const waitForFile = (host: TestHost, name: string) => expect.poll(() => existsSync(join(host.home, name))).toBe(true);

test('each host runs until the evidence decides, with a threshold for the attempts of all hosts', async () => {
  const host = await startFan('fixer@build,wrong');
  expect(await runVerify(host, '--jobs', '1', '--', `${COUNT_RUN}; ${FAIL_EVERY_SECOND_RUN}`)).toMatchObject([
    { host: 'build', verdict: 'fixed', runs: 12, passes: 12, base_runs: 12, base_passes: 6, runs_needed: null },
    { verdict: 'failing', runs: 2, passes: 1, base_runs: 2 },
  ]);
});

test('the budget and Ctrl-C end a check with its evidence, and a later check adds to it', async () => {
  const host = await startFan('fixer,wrong');
  const blockOnce = 'if test $tree$n = base4; then touch ~/blocked; exec sleep 600; fi';
  const check = `${COUNT_RUN}; ${blockOnce}; test $tree = fixed`;
  expect(await runVerify(host, '--jobs', '1', '--budget', '0s', '--', check)).toMatchObject([
    { verdict: 'passing', runs: 1, base_runs: 1, runs_needed: 5, reason: expect.stringContaining('5 more runs') },
    { verdict: 'failing', runs: 1 },
  ]);
  expect((await host.runFleet('verify', 'f', '--budget', '1m', '--repeat', '2')).code).toBe(2);

  const terminal = await Tmux.open(host);
  await terminal.enterLine('clear; fleet verify f');
  await waitForFile(host, 'blocked');
  await terminal.waitForScreen(
    /^ATTEMPT +VERDICT +PASSED +BASE *\nfixer +about 3 more runs +[34]\/[34] +0\/3 *\nwrong +failing +0\/2/,
  );
  await terminal.pressKeys('C-c');
  const [interrupted] = (await host.runJson<Comparison>('compare', 'f', '--wait')).attempts;
  expect(interrupted).toMatchObject({ verdict: 'passing', base_runs: 3, runs_needed: 3 });
  expect((await runVerify(host))[0]).toMatchObject({ verdict: 'fixed', runs: interrupted!.runs + 3, base_runs: 6 });
});

test('only --fresh erases a failure', async () => {
  const host = await startFan('fixer');
  const check = `${COUNT_RUN}; test $tree$n != fixed1`;
  const getVerdict = async (...args: string[]) => (await runVerify(host, ...args))[0]?.verdict;
  expect(await getVerdict('--', check)).toBe('failing');
  expect(await getVerdict('--jobs', String(availableParallelism()))).toBe('failing');
  expect(await getVerdict('--jobs', '1', '--repeat', '1')).toBe('failing');
  expect(await getVerdict('--repeat', '1', '--', 'true')).toBe('passing');
  expect(await getVerdict('--setup', 'false', '--', check)).toBe('unverified');
  expect(await getVerdict('--setup', 'true', '--repeat', '1', '--', check)).toBe('failing');
  expect(await getVerdict('--fresh', '--budget', '0s')).toBe('passing');
});

describe.runIf(availableParallelism() > 1)('runs that fail only while another run is active', () => {
  /** In the given runs both trees wait for each other, and `failingTree` fails. Any other overlap is recorded. */
  const createInterferingCheck = (concurrentRuns: string, failingTree: string) => `${COUNT_RUN}
    case $n in ${concurrentRuns})
      touch ~/started-$tree-$n
      until test -e ~/started-base-$n -a -e ~/started-fixed-$n; do sleep 0.02; done
      test $tree != ${failingTree} || exit;;
    *) mkdir ~/lock && rmdir ~/lock || touch ~/overlapped;;
    esac`;

  test('are repeated one at a time, and hide no fix', async () => {
    const host = await startFan('fixer');
    const check = `${createInterferingCheck('1|3|6', 'fixed')}; test $tree = fixed`;
    expect(await runVerify(host, '--budget', '1h', '--', check)).toMatchObject([
      { verdict: 'fixed', runs: 5, passes: 5, base_passes: 0 },
    ]);
    expect(existsSync(join(host.home, 'overlapped'))).toBe(false);
  });

  test('do not count as failures of the base, and a used address is detected at once', async () => {
    const host = await startFan('fixer');
    expect(await runVerify(host, '--repeat', '4', '--', createInterferingCheck('1|3', 'base'))).toMatchObject([
      { verdict: 'passing', runs: 4, passes: 4, base_passes: 4 },
    ]);
    // The first run keeps the address until another one has failed to bind it.
    const listen = `const server = net.createServer().listen('socket', function closeAfterConflict() {
      fs.existsSync('conflict') ? server.close() : setTimeout(closeAfterConflict, 20);
    }).on('error', (error) => { fs.writeFileSync('conflict', ''); throw error; })`;
    expect(await runVerify(host, '--repeat', '2', '--', `cd && node -e "${listen}"`)).toMatchObject([
      { runs: 2, passes: 2, base_passes: 2 },
    ]);
  });
});

test('time in which the daemon is stopped does not count towards the timeout', async () => {
  const host = await startFan('fixer');
  const { pid } = await host.getDaemonStatus();
  const check = 'touch ~/started; until test -e ~/resumed; do sleep 0.1; done';
  const verify = host.spawn(['fleet', 'verify', 'f', '--repeat', '1', '--timeout', '10s', '--', check]);
  const exited = once(verify, 'exit');
  await waitForFile(host, 'started');
  await runWhileStopped(pid, async () => {
    await delay(10_500);
    host.writeFile('home/resumed', '');
  });
  await exited;
  expect(await host.runJson('why', 'f/fixer')).toMatchObject({ verdict: 'passing', passes: 1, base_passes: 1 });
});
