import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findCheckoutConflicts } from './checkout.ts';
import { COMMIT, readContents, EDITS, startKeepableAttempt, readCheckoutState, createLines } from './keep.fixture.ts';
import { createCheckout, type TestDirectory } from './sandbox.fixture.ts';

const branch = (name: string) => ({ as: 'branch', branch: name, message: 'Fix it' }) as const;

describe('as uncommitted edits', () => {
  test('every kind of change is applied, and the index is not modified', async () => {
    const files = {
      edited: createLines(),
      moved: createLines({ 1: 'm' }),
      'dir/gone': '1',
      tool: '1',
      'was-file': '1',
      'was-dir/a': '1',
    };
    const checkout = createCheckout({ ...files, private: '1' });
    chmodSync(join(checkout.path, 'private'), 0o600);
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.commit({ committed: '1' });
    worktree.runGit('mv', 'moved', 'renamed');
    for (const name of ['dir', 'was-file', 'was-dir']) worktree.removePath(name);
    worktree.writeFiles({ edited: createLines({ 2: 'new' }), 'was-file/a': '2', 'was-dir': '2', private: '2' });
    worktree.writeFiles({ image: Buffer.of(0, 255), '-f 新\n*': '1', dos: 'a\r\nb\r\n' });
    chmodSync(join(worktree.path, 'tool'), 0o755);
    symlinkSync('../outside', join(worktree.path, 'link'));
    const index = checkout.readFile('.git/index');
    expect((await keep()).files).toHaveLength(15);
    expect(readContents(checkout.path)).toEqual(readContents(worktree.path));
    expect(statSync(join(checkout.path, 'private')).mode & 0o777).toBe(0o600);
    expect(checkout.readFile('.git/index')).toBe(index);
    expect((await keep()).files).toEqual([]);
  });

  test("merges with the user's later commits, renames and edits, and with an earlier keep", async () => {
    const checkout = createCheckout({ a: createLines(), b: createLines({ 1: 'b' }) });
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.writeFiles({ a: createLines({ 10: 'agent' }), b: createLines({ 1: 'b', 10: 'agent' }) });
    checkout.runGit('mv', 'b', 'c');
    checkout.commit({ a: createLines({ 1: 'committed' }) });
    checkout.writeFiles({ a: createLines({ 1: 'committed', 20: 'edited' }) });
    expect((await keep()).files).toEqual(['a', 'c']);
    worktree.writeFiles({ a: createLines({ 10: 'second thought' }) });
    await keep();
    expect(readContents(checkout.path)).toEqual({
      a: createLines({ 1: 'committed', 10: 'second thought', 20: 'edited' }),
      c: createLines({ 1: 'b', 10: 'agent' }),
    });
  });

  test('a conflict changes nothing and lists its files; conflict markers are written on request, and only once', async () => {
    const checkout = createCheckout({ a: createLines(), b: '1' });
    const { repo, worktree, createRequest, keep } = await startKeepableAttempt(checkout);
    worktree.writeFiles({ a: createLines({ 5: 'agent' }), b: '2' });
    const requests = [await createRequest()];
    expect(await findCheckoutConflicts(repo, requests, checkout.env)).toEqual([[]]);
    const before = readCheckoutState(checkout.writeFiles({ a: createLines({ 5: 'user' }) }));
    expect(await findCheckoutConflicts(repo, requests, checkout.env)).toEqual([['a']]);
    await expect(keep()).rejects.toMatchObject({ code: 'conflict', message: expect.stringMatching(/in a$/) });
    expect(readCheckoutState(checkout)).toEqual(before);
    const markers = '<<<<<<< fleet/fix/yours-before/claude\nuser\n=======\nagent\n>>>>>>> fleet/fix/from/claude';
    for (let runIndex = 0; runIndex < 2; runIndex++) {
      expect((await keep({ as: 'edits', markers: true })).conflicts).toEqual(['a']);
      expect(readContents(checkout.path)).toEqual({ a: createLines({ 5: markers }), b: '2' });
    }
  });

  test.each<[string, Record<string, string>, (checkout: TestDirectory) => unknown]>([
    ['an ignored file', { '.env': 'agent' }, (checkout) => checkout.writeFiles({ '.env': 'secret' })],
    ['an ignored directory', { build: 'agent' }, (checkout) => checkout.writeFiles({ 'build/out': 'mine' })],
    [
      'an ignored file where a directory goes',
      { 'build/a': 'agent' },
      (checkout) => checkout.writeFiles({ build: 'mine' }),
    ],
    ['an ignored link', { 'build/a': 'agent' }, ({ path }) => symlinkSync('..', join(path, 'build'))],
    ['an untracked file', { fresh: 'agent' }, (checkout) => checkout.writeFiles({ fresh: 'mine' })],
    [
      'an edit that git is told not to see',
      { a: 'agent' },
      (checkout) => checkout.writeFiles({ a: 'mine' }).runGit('update-index', '--assume-unchanged', 'a'),
    ],
    [
      'an edit to a file that is skipped',
      { a: 'agent' },
      (checkout) => checkout.writeFiles({ a: 'mine' }).runGit('update-index', '--skip-worktree', 'a'),
    ],
  ])('%s is never overwritten', async (_, agentFiles, editAsUser) => {
    const checkout = createCheckout({ '.gitignore': '.env\nbuild\n', a: '1' });
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.writeFiles(agentFiles).runGit('add', '--force', '.');
    editAsUser(checkout);
    const before = readCheckoutState(checkout);
    await expect(keep()).rejects.toMatchObject({ code: 'conflict' });
    expect(readCheckoutState(checkout)).toEqual(before);
  });

  test('line endings and LFS files are written as git would; a filter that fails changes nothing', async () => {
    const attributes = '*.bat text eol=crlf\n*.big filter=lfs -text\n*.x filter=broken\n';
    const checkout = createCheckout({ '.gitattributes': attributes, 'run.bat': 'a\r\nb\r\nc\r\nd\r\n' });
    checkout.runGit('lfs', 'install', '--skip-repo');
    for (const [key, value] of Object.entries({ clean: 'cat', smudge: 'false', required: 'true' })) {
      checkout.runGit('config', `filter.broken.${key}`, value);
    }
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.writeFiles({ 'run.bat': 'A\r\nb\r\nc\r\nd\r\n', 'model.big': 'weights', 'z.x': '1' });
    const before = readCheckoutState(checkout.writeFiles({ 'run.bat': 'a\r\nb\r\nc\r\nD\r\n' }));
    await expect(keep()).rejects.toThrow('smudge filter broken failed');
    expect(readCheckoutState(checkout)).toEqual(before);
    worktree.removePath('z.x');
    await keep();
    expect([checkout.readFile('run.bat'), checkout.readFile('model.big')]).toEqual(['A\r\nb\r\nc\r\nD\r\n', 'weights']);
  });

  test('a moved submodule is reported', async () => {
    const checkout = createCheckout({ a: '1' });
    checkout.getChild('vendor').initRepository().commit({ lib: '1' });
    checkout.commit();
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.runGit('update-index', '--cacheinfo', `160000,${checkout.runGit('rev-parse', 'HEAD')},vendor`);
    expect(await keep()).toMatchObject({ files: [], submodules: ['vendor'] });
    expect(checkout.readFile('vendor/lib')).toBe('1');
  });
});

describe('as a commit', () => {
  test("contains only the agent's changes, and the user's changes keep their staging state", async () => {
    const checkout = createCheckout({ a: createLines(), staged: '1' });
    checkout.writeFiles({ a: createLines({ 1: 'staged line' }), staged: '2' }).runGit('add', '.');
    checkout.writeFiles({ a: createLines({ 1: 'staged line', 20: 'loose line' }), notes: 'mine' });
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.commit({ a: createLines({ 1: 'staged line', 10: 'agent', 20: 'loose line' }), fresh: '1' });
    const { commit, files } = await keep(COMMIT);
    expect([commit, files]).toEqual([checkout.runGit('rev-parse', 'HEAD'), ['a', 'fresh']]);
    expect(checkout.runGit('log', '--format=%an: %s')).toBe('User: Fix it\nTester: Work');
    expect(`${checkout.runGit('show', 'HEAD:a')}\n`).toBe(createLines({ 10: 'agent' }));
    expect(`${checkout.runGit('show', ':a')}\n`).toBe(createLines({ 1: 'staged line', 10: 'agent' }));
    expect(checkout.readFile('a')).toBe(worktree.readFile('a'));
    expect(checkout.getStatus()).toBe('MM a\nM  staged\n?? notes');
    expect(await keep(COMMIT)).toMatchObject({ commit: null, files: [] });
  });

  const USER_LINE = 'a line that the user wrote';
  test.each<[string, string, (worktree: TestDirectory) => unknown]>([
    ['edits their line', 'a', (worktree) => worktree.writeFiles({ a: createLines({ 3: `${USER_LINE}!` }) })],
    ['edits their untracked file', 'notes', (worktree) => worktree.writeFiles({ notes: 'private notes\nmore\n' })],
    ['moves their line', 'a', (worktree) => worktree.writeFiles({ a: createLines({ 15: USER_LINE }) })],
    [
      'moves their line to another file',
      'b',
      (worktree) => worktree.writeFiles({ a: createLines(), b: `x\n${USER_LINE}\n` }),
    ],
    ['copies their untracked file', 'copy', (worktree) => worktree.writeFiles({ copy: 'private notes\n' })],
  ])('is rejected when the agent %s', async (_, file, runAgent) => {
    const checkout = createCheckout({ a: createLines() }).writeFiles({
      a: createLines({ 3: USER_LINE }),
      notes: 'private notes\n',
    });
    const { worktree, keep } = await startKeepableAttempt(checkout);
    runAgent(worktree);
    const before = readCheckoutState(checkout);
    for (const mode of [COMMIT, branch('fix')]) await expect(keep(mode)).rejects.toThrow(`uncommitted work in ${file}`);
    expect([readCheckoutState(checkout), checkout.runGit('branch', '--list', 'fix')]).toEqual([before, '']);
    checkout.commit();
    expect((await keep(COMMIT)).files).toContain(file);
  });

  test('is not rejected for a line that both sides added, and can commit edits that were kept before', async () => {
    const checkout = createCheckout({ a: createLines(), b: createLines() }).writeFiles({
      a: createLines({ 1: 'import sys, os' }),
    });
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.writeFiles({ b: createLines({ 1: 'import sys, os', 9: 'agent' }) });
    await keep(EDITS);
    expect((await keep(COMMIT)).files).toEqual(['b']);
    expect(checkout.getStatus()).toBe(' M a');
  });

  test('is signed with the program that the user had configured', async () => {
    const checkout = createCheckout();
    const key = checkout.getChild('../key').path;
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key]);
    for (const setting of Object.entries({ 'gpg.format': 'ssh', 'user.signingKey': key, 'commit.gpgSign': 'true' })) {
      checkout.runGit('config', ...setting);
    }
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.writeFiles({ fresh: '1' }).runGit('config', 'gpg.ssh.program', 'false');
    await keep(COMMIT);
    expect(checkout.runGit('cat-file', 'commit', 'HEAD')).toContain('BEGIN SSH SIGNATURE');
  });

  test('is rejected during a merge and while the index is locked', async () => {
    const checkout = createCheckout();
    const { worktree, keep } = await startKeepableAttempt(checkout);
    worktree.writeFiles({ fresh: '1' });
    for (const name of ['.git/MERGE_HEAD', '.git/index.lock']) {
      checkout.writeFiles({ [name]: checkout.runGit('rev-parse', 'HEAD') });
      await expect(keep(COMMIT)).rejects.toMatchObject({ code: 'busy' });
      checkout.removePath(name);
    }
    expect(existsSync(join(checkout.path, 'fresh'))).toBe(false);
  });
});

test("a branch starts at HEAD, or at the attempt's start commit on a conflict; the checkout is unchanged", async () => {
  const checkout = createCheckout({ a: createLines() });
  const { base, worktree, keep } = await startKeepableAttempt(checkout.writeFiles({ notes: 'mine' }));
  worktree.writeFiles({ a: createLines({ 5: 'agent' }) });
  checkout.writeFiles({ a: createLines({ 20: 'later' }) }).runGit('commit', '-am', 'Later');
  const before = readCheckoutState(checkout);
  const { commit } = await keep(branch('fix/one'));
  expect(checkout.runGit('diff', '--stat', 'HEAD', 'fix/one')).toMatch(/^ a \| 2 \+-\n 1 file/);
  expect([(await keep(branch('fix/one'))).commit, readCheckoutState(checkout)]).toEqual([commit, before]);
  await expect(keep(branch('main'))).rejects.toMatchObject({ code: 'name_in_use' });
  for (const name of ['-f', 'a..b', '', 'HEAD'])
    await expect(keep(branch(name))).rejects.toMatchObject({ code: 'usage' });
  checkout.writeFiles({ a: createLines({ 5: 'user' }) }).runGit('commit', '-am', 'Clash');
  await keep(branch('two'));
  expect(checkout.runGit('rev-parse', 'two^')).toBe(base.head);
});
