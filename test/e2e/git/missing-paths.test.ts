import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';

const AGENT =
  'echo committed > committed.txt; git add .; git commit -qm Work; echo fixed > a.txt; rm b.txt; echo key > .env';
const FILES = { 'a.txt': 'broken\n', 'b.txt': 'one\n', '.gitignore': '.env\n' };
const CHANGED_FILES = ['a.txt', 'b.txt', 'committed.txt'];
const WEEK_MS = 7 * 24 * 3_600_000;

async function startFan(host = TestHost.createWithProject({ fixer: AGENT }, FILES), agents = 'fixer') {
  await host.runOrThrow('fan', 'Fix', '--agents', agents);
  await host.runOrThrow('wait', 'fix', '--until', 'exit');
  const worktree: string = (await host.runJson('path', 'fix/fixer')).path;
  return { host, worktree, checkout: host.cwd };
}

async function expectFailure(host: TestHost, args: string[], text: string) {
  const { code, stdout, stderr } = await host.runFleet(...args);
  expect({ args, code, output: stdout + stderr }).toEqual({ args, code: 1, output: expect.stringContaining(text) });
}

async function expectForgotten(host: TestHost) {
  const output = await host.runOrThrow('clean', 'fix', '--forget', '--yes');
  expect((await host.runJson('fans')).fans).toEqual([]);
  expect(readdirSync(join(host.fleetHome, 'worktrees'), { recursive: true }).join()).not.toContain('fix');
  return output;
}

/** Backdates the trash by a week, and restarts the daemon so that it purges expired trash. */
async function expireTrash(host: TestHost, trash: string) {
  const manifestPath = join(trash, '../label.json');
  writeFileSync(manifestPath, JSON.stringify({ ...JSON.parse(readTextFile(manifestPath)), at: Date.now() - WEEK_MS }));
  await host.runOrThrow('daemon', 'restart');
}

const getDiffNames = async (host: TestHost) =>
  (await host.runOrThrow('diff', 'fix/fixer', '--name-only')).trim().split('\n');

test('a moved checkout is reported as missing, and is found from its new path or after `git worktree repair`', async () => {
  const { host, worktree, checkout } = await startFan();
  const [second, third] = [join(host.home, 'second'), join(host.home, 'third')];
  renameSync(checkout, second);
  host.cwd = host.home;
  const commands = ['diff fix/fixer', 'compare fix', 'verify fix -- true', 'keep fix/fixer', 'resume fix/fixer'];
  for (const command of commands) await expectFailure(host, command.split(' '), `is missing: ${checkout}`);
  expect((await host.runJson('fans')).fans).toMatchObject([{ missing: [checkout] }]);

  host.cwd = second;
  expect(await getDiffNames(host)).toEqual(CHANGED_FILES);
  expect(host.runGit('-C', worktree, 'log', '--format=%s')).toBe('Work\nFirst\n');

  renameSync(second, third);
  host.cwd = host.home;
  host.runGit('-C', third, 'worktree', 'repair');
  expect(await host.runJson('keep', 'fix/fixer')).toMatchObject({ checkout: third, files: CHANGED_FILES });
  expect(readTextFile(third, 'a.txt')).toBe('fixed\n');
  const verified = await host.runJson('verify', 'fix', '--repeat', '1', '--', 'grep fixed a.txt');
  expect(verified.attempts).toMatchObject([{ passes: 1, base_passes: 0 }]);
  expect(await expectForgotten(host)).toBe('Forgot fix.\n');
  expect(host.runGit('-C', third, 'for-each-ref', '--format=%(refname)')).toBe('refs/heads/main\n');
});

test('a fan that is cleaned while its checkout is missing is fully restored after the checkout returns', async () => {
  const { host, worktree, checkout } = await startFan();
  const status = host.runGit('-C', worktree, 'status', '--porcelain', '--ignored');
  renameSync(checkout, `${checkout}.away`);
  host.cwd = host.home;
  const [cleaned] = (await host.runJson('clean', 'fix')).attempts;
  expect(cleaned).toMatchObject({ ref: null, note: expect.stringContaining(checkout) });
  await expireTrash(host, cleaned.trash);

  renameSync(`${checkout}.away`, checkout);
  host.cwd = checkout;
  await expectFailure(host, ['keep', 'fix/fixer'], 'fleet restore fix');
  await host.runOrThrow('restore', 'fix');
  expect(host.runGit('-C', worktree, 'status', '--porcelain', '--ignored')).toBe(status);
  expect((await host.runJson('keep', 'fix/fixer')).files).toEqual(CHANGED_FILES);
});

test('a new clone at the same path adopts the worktrees, and the trash survives a deleted checkout', async () => {
  const { host, worktree, checkout } = await startFan();
  host.runGit('clone', '--no-local', '--single-branch', '.', '../clone');
  rmSync(checkout, { recursive: true });
  renameSync(join(host.home, 'clone'), checkout);
  expect((await host.runJson('keep', 'fix/fixer')).files).toEqual(CHANGED_FILES);
  expect(host.runGit('-C', worktree, 'status', '--porcelain')).toBe(' M a.txt\n D b.txt\n?? committed.txt\n');

  const [{ trash }] = (await host.runJson('clean', 'fix')).attempts;
  // The shell that runs fleet may still be in the deleted directory.
  const listing = await host.exec(['sh', '-c', 'rm -rf "$PWD" && fleet fans']);
  expect(listing).toMatchObject({ code: 0, stderr: expect.stringContaining(`or deleted: ${checkout}`) });
  host.cwd = host.home;
  await expireTrash(host, trash);
  await expectFailure(host, ['restore', 'fix'], trash);
  expect([readTextFile(trash, 'a.txt'), (await host.runJson('fans')).fans[0].state]).toEqual(['fixed\n', 'cleaned']);
  expect(await expectForgotten(host)).toContain(`is missing: ${checkout}`);
});

test('submodules work after the repository has moved, and another checkout can replace a removed one', async () => {
  const host = TestHost.createWithProject({ fixer: 'echo fixed > a.txt' }, FILES);
  const checkout = host.cwd;
  const library = host.createRepository({ 'lib.txt': 'lib\n' }, 'library');
  host.cwd = checkout;
  host.runGit('-c', 'protocol.file.allow=always', 'submodule', 'add', library, 'lib');
  host.runGit('commit', '-m', 'Add lib');
  const { worktree } = await startFan(host);
  renameSync(checkout, (host.cwd = `${checkout}.moved`));
  expect(await getDiffNames(host)).toEqual(['a.txt']);
  expect(host.runGit('-C', join(worktree, 'lib'), 'log', '--format=%s')).toBe('First\n');

  const linked = join(host.home, 'linked');
  host.runGit('worktree', 'add', linked);
  await host.exec(['fleet', 'fan', 'Other', '--agents', 'fixer'], { cwd: linked });
  await host.runOrThrow('wait', 'other', '--until', 'exit');
  host.runGit('worktree', 'remove', '--force', linked);
  expect(await host.exec(['fleet', 'keep', 'other/fixer'], { cwd: host.home })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`the checkout ${linked} was moved`),
  });
  expect(await host.runJson('keep', 'other/fixer')).toMatchObject({ checkout: host.cwd, files: ['a.txt'] });
});

test('an unrelated repository at the same path is reported, and never written to', async () => {
  const { host, checkout } = await startFan();
  rmSync(checkout, { recursive: true });
  host.createRepository({ 'other.txt': 'other\n' });
  await expectFailure(host, ['keep', 'fix/fixer'], `was replaced: ${checkout}`);
  expect(await host.runOrThrow('clean', 'fix')).toMatch(/not saved in git\n.*was replaced.*\n.*until you use --forget/);
  await expectFailure(host, ['restore', 'fix'], 'its files are at');
  await expectForgotten(host);
  expect(host.runGit('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main\n');
});

test('a moved worktree is found, and stays at its new path', async () => {
  const { host, worktree } = await startFan();
  const moved = join(host.home, 'moved');
  host.runGit('-C', worktree, 'switch', '--detach');
  host.runGit('worktree', 'move', worktree, moved);
  expect(await host.runOrThrow('path', 'fix/fixer')).toBe(`${moved}\n`);
  expect((await host.runJson('compare', 'fix')).attempts).toMatchObject([{ files: CHANGED_FILES, worktree: moved }]);
  expect((await host.runJson('keep', 'fix/fixer')).files).toEqual(CHANGED_FILES);
  await expectFailure(host, ['resume', 'fix/fixer'], 'git worktree move');
  expect(await host.runOrThrow('clean', 'fix')).toContain(`stays at ${moved}`);
  expect((await host.runJson('restore', 'fix')).attempts).toMatchObject([{ worktree: moved, error: null }]);
  expect(await expectForgotten(host)).toContain(moved);
  expect(host.runGit('-C', moved, 'status', '--porcelain')).toBe(' M a.txt\n D b.txt\n');
});

test('a replaced or deleted worktree is reported, and its commits can be kept and restored', async () => {
  const { host, worktree } = await startFan();
  rmSync(worktree, { recursive: true });
  mkdirSync(worktree);
  for (const command of ['keep', 'path']) await expectFailure(host, [command, 'fix/fixer'], worktree);
  expect(host.runGit('status', '--porcelain')).toBe('');

  rmSync(worktree, { recursive: true });
  for (const command of ['keep', 'path', 'resume']) {
    await expectFailure(host, [command, 'fix/fixer'], `is missing: ${worktree}`);
  }
  expect((await host.runFleet('diff', 'fix/fixer')).stderr).toContain(`is missing: ${worktree}`);
  expect((await host.runJson('fans')).fans).toMatchObject([{ missing: [worktree] }]);
  expect((await host.runJson('keep', 'fix/fixer', '--stale')).files).toEqual(['committed.txt']);
  expect(await host.runOrThrow('restore', 'fix')).toContain('was recreated');
  expect(readTextFile(worktree, 'committed.txt')).toBe('committed\n');
});

test('an attempt whose worktree was deleted before anything was saved does not count as unchanged', async () => {
  const { host, worktree } = await startFan(TestHost.createWithProject({ fixer: 'echo fixed > a.txt' }, FILES));
  rmSync(worktree, { recursive: true });
  expect((await host.runJson('compare', 'fix')).attempts).toMatchObject([
    { verdict: 'unverified', reason: expect.stringContaining(`is missing: ${worktree}`) },
  ]);
  await expectFailure(host, ['keep', 'fix/fixer', '--stale'], `is missing: ${worktree}`);
  expect(await host.runOrThrow('clean', 'fix')).toContain(`is missing: ${worktree}`);
  await expectForgotten(host);
});

test('--forget finishes in a repository that git cannot save the attempt to', async () => {
  const { host, worktree } = await startFan();
  const adminDirectory = host.runGit('-C', worktree, 'rev-parse', '--absolute-git-dir').trim();
  writeFileSync(join(adminDirectory, 'index'), 'corrupt');
  await expectFailure(host, ['clean', 'fix'], 'not cleaned');
  await expectForgotten(host);
  expect(host.runGit('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main\n');
});

test('when the cache on another host is deleted, the last copy is kept and the files there stay', async () => {
  const laptop = TestHost.createWithProject({}, FILES);
  const build = await laptop.linkHost();
  build.configureScriptAgents({ fixer: AGENT });
  const { worktree } = await startFan(laptop, 'fixer@build');
  expect(await getDiffNames(laptop)).toEqual(CHANGED_FILES);
  rmSync(join(build.fleetHome, 'cache'), { recursive: true });
  await expectFailure(laptop, ['keep', 'fix/fixer'], 'the cache of fix is missing');
  await expectFailure(laptop, ['verify', 'fix', '--', 'true'], 'the cache of fix is missing');
  expect((await laptop.runJson('keep', 'fix/fixer', '--stale')).files).toEqual(CHANGED_FILES);
  const [cleaned] = (await laptop.runJson('clean', 'fix')).attempts;
  expect([cleaned.ref, readTextFile(cleaned.trash, 'a.txt'), existsSync(worktree)]).toEqual([null, 'fixed\n', false]);

  rmSync(laptop.cwd, { recursive: true });
  laptop.cwd = laptop.home;
  await laptop.runOrThrow('clean', 'fix', '--forget', '--yes');
  expect([(await build.runJson('fans')).fans, existsSync(cleaned.trash)]).toEqual([[], false]);
});
