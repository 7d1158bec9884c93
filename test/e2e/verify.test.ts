import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { Comparison } from '#protocol/methods/verification';
import { TestHost } from '../support/test-host.ts';
import { crashDaemon } from '../support/processes.ts';

const FILES = {
  'src/answer': '41\n',
  'tests/answer_test.sh': 'echo "the answer is $(cat src/answer)"\n[ "$(cat src/answer)" = 42 ]\n',
  '.gitignore': 'deps/\n',
};
const CHECK = ['sh', 'tests/answer_test.sh'];
const AGENTS = {
  fixer: 'echo 42 > src/answer; fleet report done --message "It is 42 now."',
  twin: 'echo 42 > src/answer; git commit -qam Fix',
  cheat: 'echo true > tests/answer_test.sh',
  wrong: 'echo 43 > src/answer',
  lazy: 'true',
  smuggler: 'mkdir deps; echo lib > deps/lib; git add -f deps',
  // Treats each input line as one turn.
  talker: 'while read -r line; do fleet report working; eval "$line"; fleet report done --message "$line"; done',
};

async function startFan(agents: string, ...flags: string[]): Promise<TestHost> {
  const host = new TestHost();
  host.configureScriptAgents(AGENTS);
  host.createRepository(FILES);
  await host.runOrThrow('fan', 'fix it', '--name', 'f', '--agents', agents, ...flags);
  if (agents !== 'talker') await host.runOrThrow('wait', 'f', '--until', 'exit');
  return host;
}

const listVerdicts = ({ attempts }: Comparison) => attempts.map(({ name, verdict }) => `${name} ${verdict}`);
const runVerify = (host: TestHost, ...args: string[]) => host.runJson<Comparison>('verify', ...args);
const listCheckDirectories = (host: TestHost) => readdirSync(join(host.fleetHome, 'checks'));

test('each attempt gets a verdict, which is valid until its tree changes', async () => {
  const host = await startFan('lazy,cheat,wrong,twin,fixer');
  expect((await host.runFleet('verify', 'f')).stderr).toContain('f has no check to run');
  const result = await runVerify(host, 'f', '--repeat', '4', '--', ...CHECK);
  expect(listVerdicts(result)).toEqual([
    'f/twin fixed',
    'f/fixer fixed',
    'f/wrong failing',
    'f/cheat suspect',
    'f/lazy unchanged',
  ]);
  expect(result.base).toMatchObject({ runs: 4, passes: 0 });
  expect(result.attempts[1]).toMatchObject({ runs: 4, passes: 4, same_as: 'f/twin', message: 'It is 42 now.' });
  expect(result.attempts[3]?.flags).toEqual(['tests/answer_test.sh:2: drops an assertion']);
  expect(await host.runOrThrow('why', 'f/wrong')).toContain('the answer is 43\n[it exited with code 1]');
  expect(await host.runOrThrow('why', 'f/fixer', '--base')).toContain('the answer is 41');
  expect(host.runGit('status', '--porcelain')).toBe('');
  await expect.poll(() => listCheckDirectories(host)).toEqual([]);

  await host.runOrThrow('daemon', 'restart');
  writeFileSync(join(host.cwd, 'src/answer'), '40\n');
  const screen = await host.runOrThrow('compare', 'f');
  expect(screen).toMatch(/^2 +f\/fixer +fixed +4\/4 +0\/4 +\+1 -1 +\d+s +It is 42 now\.$/m);
  expect(screen).toMatch(/^src\/answer +x x x \. \.$/m);
  expect(screen).toContain('fixer: the same patch as twin');
  expect(screen).toContain('twin, fixer, wrong: no longer applies to the checkout: conflicts in src/answer');

  const extra = join((await host.runOrThrow('path', 'f/fixer')).trimEnd(), 'extra');
  const getFixerVerdict = async () => (await host.runJson('why', 'f/fixer')).verdict;
  writeFileSync(extra, 'more');
  expect(await getFixerVerdict()).toBe('unverified');
  rmSync(extra);
  expect(await getFixerVerdict()).toBe('fixed');
  const [row] = (await runVerify(host, 'f/fixer', '--repeat', '3')).attempts.filter(({ name }) => name === 'f/fixer');
  expect(row).toMatchObject({ verdict: 'passing', runs: 3, runs_to_settle: 4 });
});

test('a missing dependency, a cached result or a repeated check does not produce the verdict fixed', async () => {
  const host = await startFan('smuggler');
  const verifyFirstAttempt = async (command: string, ...flags: string[]) =>
    (await runVerify(host, 'f', '--repeat', '4', ...flags, '--', command)).attempts[0];
  expect(await verifyFirstAttempt('cat deps/lib')).toMatchObject({
    verdict: 'passing',
    base_passes: 0,
    reason: expect.stringContaining('lacks deps/lib'),
  });
  expect(await verifyFirstAttempt('no-such-runner', '--repeat', '1')).toMatchObject({ verdict: 'unverified' });

  const flaky = 'test -d deps && { test -e ~/failed || { touch ~/failed; false; }; }';
  expect(await verifyFirstAttempt(flaky, '--repeat', '2')).toMatchObject({ verdict: 'failing', runs: 2, passes: 1 });
  expect(await verifyFirstAttempt(flaky, '--repeat', '1', '--timeout', '1h')).toMatchObject({
    verdict: 'failing',
    runs: 3,
    passes: 2,
  });
  expect(await verifyFirstAttempt(flaky, '--repeat', '1', '--fresh')).toMatchObject({ verdict: 'passing', runs: 1 });

  expect(await verifyFirstAttempt('echo "ok  example.com/queue (cached)"', '--repeat', '1')).toMatchObject({
    verdict: 'unverified',
    reason: expect.stringContaining('from its cache'),
  });
});

test('copied and installed files refer to the tree being checked, on any host, also after restore', async () => {
  const laptop = new TestHost();
  const agents = { fixer: 'echo 42 > deps/link/answer; echo own > deps/key' };
  laptop.configureScriptAgents(agents);
  const settings = 'copy = ["deps"]\ncopy_to = ["build"]\n';
  const checkout = laptop.createRepository({
    ...FILES,
    '.fleet.toml': settings,
    'deps/key': 'key',
    'deps/built': '41',
  });
  symlinkSync(join(checkout, 'src'), join(checkout, 'deps/link'));
  laptop.writeFile('home/my project/deps/bin/tool', `#!/bin/sh\ncat '${checkout}/src/answer'\n`, 0o755);
  (await laptop.linkHost()).configureScriptAgents(agents);
  await laptop.runOrThrow('fan', 'fix it', '--name', 'f', '--yes', '--agents', 'fixer,fixer@build');
  await laptop.runOrThrow('wait', 'f', '--until', 'exit');
  expect(laptop.runGit('status', '--porcelain')).toBe('');

  const worktrees = (await laptop.runJson<Comparison>('compare', 'f')).attempts.map(({ worktree }) => worktree);
  await laptop.runOrThrow('clean', 'f');
  expect((await laptop.runFleet('verify', 'f', '--', 'true')).stderr).toContain('`fleet restore f`');
  await laptop.runOrThrow('daemon', 'restart');
  await laptop.runOrThrow('restore', 'f');
  expect(worktrees.map((path) => readFileSync(join(path, 'deps/key'), 'utf8'))).toEqual(['own\n', 'own\n']);
  const check =
    'test "$(cat deps/link/answer) $(deps/bin/tool)" = "42 42" -a -n "$(find src/answer -newer deps/built)"';
  const { attempts } = await runVerify(laptop, 'f', '--repeat', '1', '--', check);
  expect(attempts).toMatchObject(worktrees.map(() => ({ passes: 1, base_runs: 1, base_passes: 0 })));
});

test('a check run is isolated from other runs and the checkout, and ends on timeout or when the command or daemon exits', async () => {
  const host = await startFan('fixer');
  const assertCleanScript =
    'test ! -e made -a ! -e "$TMPDIR/made" -a -f .gitignore -a -n "$PORT" && ! grep -q spoilt src/answer && test -z "$(git stash list)"';
  const modifyScript =
    'touch made "$TMPDIR/made"; echo spoilt >> src/answer; git stash -q; echo spoilt >> src/answer; rm .gitignore; git tag left';
  const result = await runVerify(
    host,
    'f',
    '--repeat',
    '3',
    '--',
    `${assertCleanScript} && { ${modifyScript}; } && ! fleet run -- true`,
  );
  expect(result.attempts).toMatchObject([{ verdict: 'passing', passes: 3, base_passes: 3 }]);
  expect(host.runGit('stash', 'list') + host.runGit('tag')).toBe('');

  const timedOut = await runVerify(host, 'f', '--repeat', '1', '--timeout', '200ms', '--', 'sleep', '600');
  expect(timedOut.attempts).toMatchObject([{ verdict: 'failing', reason: 'failed 1 of 1 run (1 timed out)' }]);

  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const connectScript = `node -e "net.connect(${(server.address() as { port: number }).port}, '127.0.0.1')" & sleep 600`;
  for (const end of ['command', 'daemon']) {
    const child = host.spawn(['fleet', 'verify', 'f', '--jobs', '1', '--', connectScript]);
    const [socket] = await once(server, 'connection');
    const closed = once(socket.resume(), 'close');
    if (end === 'daemon') await crashDaemon(host);
    child.kill('SIGINT');
    await closed;
  }
  server.close();
  await runVerify(host, 'f', '--repeat', '1', '--', 'true');
  await expect.poll(() => listCheckDirectories(host)).toEqual([]);
});

test('a turn with new changes is checked, and its inbox item includes the verdict', async () => {
  const host = await startFan('talker', '--check', 'test "$(cat src/answer)" = 42');
  const waitForItem = (pattern: RegExp) =>
    host.waitForInbox(({ items }) => items.some(({ message }) => pattern.test(message ?? '')));
  await host.runOrThrow('send', 'f/talker', 'echo 42 > src/answer');
  await waitForItem(/^fixed: passed 5 of 5 runs.*echo 42/);
  expect((await host.getPane('f/talker')).verdict).toBe('fixed');

  writeFileSync(join((await host.runOrThrow('path', 'f/talker')).trimEnd(), 'src/answer'), '7\n');
  await waitForItem(/^unverified: it has changed since it was checked/);

  await host.runOrThrow('daemon', 'restart');
  await waitForItem(/^failing: failed (\d) of \1 runs?/);
});

test('each host compares its attempts with its own base run, and its results remain after its link is removed', async () => {
  const laptop = new TestHost();
  laptop.configureScriptAgents(AGENTS);
  const settings =
    'setup = "test ! -e src/broken && cp deps/key deps/ready && echo $PORT > deps/port"\ncopy = ["deps"]\ncopy_to = ["build"]\n';
  laptop.createRepository({ ...FILES, '.fleet.toml': settings, 'deps/key': 'secret' });
  const build = await laptop.linkHost();
  build.configureScriptAgents({ ...AGENTS, breaker: 'touch src/broken' });
  // The bug reproduces only on the laptop.
  build.writeFile('home/lenient', '');
  await laptop.runOrThrow(
    'fan',
    'fix it',
    '--name',
    'f',
    '--yes',
    '--agents',
    'fixer,twin@build,wrong@build,breaker@build',
  );
  await laptop.runOrThrow('wait', 'f', '--until', 'exit');
  const check =
    'test -e deps/ready -a "$(cat deps/port)" = $PORT && { test -e ~/lenient && ! grep 43 src/answer || sh tests/answer_test.sh; }';
  const expected = ['f/fixer fixed', 'f/twin passing', 'f/breaker unverified', 'f/wrong failing'];
  const result = await runVerify(laptop, 'f', '--repeat', '4', '--', check);
  expect(listVerdicts(result)).toEqual(expected);
  expect(result.attempts[1]).toMatchObject({ host: 'build', base_passes: 4, same_as: 'f/fixer', copy_from: null });
  expect(result.attempts[2]?.reason).toContain('its set-up failed');

  await laptop.runOrThrow('host', 'rm', 'build');
  expect(listVerdicts(await laptop.runJson('compare', 'f'))).toEqual(expected);
  expect(await laptop.runOrThrow('compare', 'f')).toMatch(/twin.*: an older copy, from \d+\w ago/);
  expect(await laptop.runOrThrow('why', 'f/wrong')).toContain('the answer is 43');
  const { stdout, stderr } = await laptop.runFleet('diff', 'f/fixer', 'f/wrong');
  expect([stdout, stderr]).toEqual([
    expect.stringContaining('-42\n+43'),
    expect.stringContaining('older copy of f/wrong'),
  ]);
  expect((await laptop.runFleet('verify', 'f', '--repeat', '1')).code).toBe(5);
});

test('fan --wait waits for an automatic check on another host', async () => {
  const laptop = new TestHost();
  laptop.createRepository(FILES);
  (await laptop.linkHost()).configureScriptAgents(AGENTS);
  const result = await laptop.runJson<Comparison>(
    'fan',
    'fix it',
    '--agents',
    'fixer@build',
    '--check',
    CHECK.join(' '),
    '--wait',
  );
  expect(result.attempts).toMatchObject([{ verdict: 'fixed', base_runs: 7, checking: false }]);
  await laptop.waitForInbox(({ items }) => items[0]?.message?.startsWith('fixed: '));
});

test("diff accepts paths relative to the caller's directory, and lists file names", async () => {
  const host = await startFan('fixer,cheat');
  const listDiffNames = (...args: string[]) => host.runOrThrow('diff', '--name-only', ...args);
  expect(await listDiffNames('f/fixer', 'f/cheat')).toBe('src/answer\ntests/answer_test.sh\n');
  expect(await listDiffNames('f/fixer', 'f/cheat', 'tests')).toBe('tests/answer_test.sh\n');
  expect(await listDiffNames('f/fixer', 'f/cheat', '--', ':!tests')).toBe('src/answer\n');
  expect(await listDiffNames('f/fixer', 'tests/answer_test.sh')).toBe('');
  expect((await host.runFleet('diff', 'f/fixer', 'g/cheat')).stderr).toContain('neither an attempt nor a path');
  host.cwd = join(host.cwd, 'src');
  expect(await host.runOrThrow('diff', 'f/fixer', 'f/cheat', '--stat', '--', '.')).toMatch(
    /^ src\/answer .*\n 1 file changed/,
  );
  expect((await host.runJson('diff', 'f/cheat', '--name-only', '--', '../tests')).files).toEqual([
    'tests/answer_test.sh',
  ]);
  expect((await host.runFleet('diff', 'f/cheat', '--', '../..')).code).toBe(2);
});
