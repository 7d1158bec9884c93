import { chmodSync, existsSync, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { streamDiff } from './diff.ts';
import { createCheckout, startAttempt, type TestDirectory } from './sandbox.fixture.ts';

function createDirtyCheckout() {
  const checkout = createCheckout({ '.gitignore': '*.log\n', staged: '1', unstaged: '1', both: '1', gone: '1' });
  checkout.writeFiles({ staged: '22', both: '22', added: 'new', 'forced.log': 'kept' });
  checkout.runGit('add', '--force', 'staged', 'both', 'added', 'forced.log');
  checkout
    .writeFiles({ unstaged: '22', both: '333', 'new/untracked': 'new', 'ignored.log': 'left' })
    .removePath('gone');
  return checkout;
}

function readIndexState(directory: TestDirectory) {
  const index = directory.runGit('rev-parse', '--path-format=absolute', '--git-path', 'index');
  const { mtimeNs, ino } = statSync(index, { bigint: true });
  return { bytes: readFileSync(index), mtimeNs, ino };
}

describe('a new attempt equals the checkout and has no changes', () => {
  test('staged, unstaged, deleted, untracked and force-added files, but not ignored ones', async () => {
    const checkout = createDirtyCheckout();
    const { base, worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(base.modified).toEqual(['added', 'both', 'forced.log', 'gone', 'staged', 'unstaged']);
    expect(base.untracked).toEqual(['new/untracked']);
    expect(worktree.getStatus()).toBe(checkout.getStatus());
    expect(worktree.runGit('rev-parse', 'HEAD')).toBe(checkout.runGit('rev-parse', 'HEAD'));
    expect([worktree.readFile('both'), worktree.runGit('show', ':both')]).toEqual(['333', '22']);
    expect(existsSync(join(worktree.path, 'ignored.log'))).toBe(false);
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test('unusual names, symlinks, modes, and files that replace directories or the reverse', async () => {
    const checkout = createCheckout({ 'was-file': '1', 'was-directory/a': '1', 'now-link/a': '1', 'run.sh': '1' });
    for (const name of ['was-file', 'was-directory', 'now-link']) checkout.removePath(name);
    const names = ['--force', ':(top)*', 'a b', 'line\nbreak', 'was-file/a', 'was-directory', '修复/测试.txt'];
    checkout.writeFiles(Object.fromEntries(names.map((name) => [name, name])));
    symlinkSync('was-file', join(checkout.path, 'now-link'));
    chmodSync(join(checkout.path, 'run.sh'), 0o755);
    const { base, worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(base.untracked).toEqual([...names, 'now-link'].sort());
    expect(names.map((name) => worktree.readFile(name))).toEqual(names);
    expect(readlinkSync(join(worktree.path, 'now-link'))).toBe('was-file');
    expect(worktree.getStatus()).toBe(checkout.getStatus());
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test.runIf(process.platform === 'linux')('a name that is not UTF-8', async () => {
    const checkout = createCheckout();
    const getFilePath = ({ path }: TestDirectory) => Buffer.concat([Buffer.from(`${path}/caf`), Buffer.of(0xe9)]);
    writeFileSync(getFilePath(checkout), 'latin');
    const { worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(readFileSync(getFilePath(worktree), 'utf8')).toBe('latin');
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test('from a linked worktree of a bare repository, also after that worktree is removed', async () => {
    const source = createCheckout();
    source.runGit('clone', '--bare', '.', '../bare.git');
    const bare = source.getChild('../bare.git');
    bare.runGit('worktree', 'add', '-b', 'feature', '../linked');
    const linked = source.getChild('../linked').writeFiles({ 'a.txt': 'linked\n' });
    const { base, worktree, listSnapshotChanges } = await startAttempt(linked);
    expect([base.label, worktree.readFile('a.txt')]).toEqual(['feature', 'linked\n']);
    bare.runGit('worktree', 'remove', '--force', '../linked');
    worktree.writeFiles({ 'b.txt': 'new' });
    expect(await listSnapshotChanges()).toEqual(['b.txt']);
  });

  test('during a merge conflict', async () => {
    const checkout = createCheckout();
    checkout.runGit('switch', '--create', 'other');
    checkout.commit({ 'a.txt': 'theirs\n', 'b.txt': 'merged\n' });
    checkout.runGit('switch', 'main');
    checkout.commit({ 'a.txt': 'ours\n' });
    expect(() => checkout.runGit('merge', 'other')).toThrow('git');
    const { worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(worktree.readFile('a.txt')).toContain('<<<<<<<');
    expect(worktree.getStatus()).toBe(' M a.txt\n?? b.txt');
    expect(checkout.getStatus()).toBe('UU a.txt\nA  b.txt');
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test('a submodule starts as an empty directory, and its current commit is recorded', async () => {
    const checkout = createCheckout();
    checkout.getChild('../library').initRepository().commit({ 'lib.txt': '1' });
    checkout.runGit('submodule', 'add', '../library', 'vendor');
    checkout.commit();
    const vendor = checkout.getChild('vendor');
    const moved = vendor.commit({ 'lib.txt': '2' });
    const before = readIndexState(vendor.writeFiles({ 'lib.txt': 'dirty' }));
    const { base, worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(checkout.runGit('rev-parse', `${base.commit}:vendor`)).toBe(moved);
    expect(readdirSync(join(worktree.path, 'vendor'))).toEqual([]);
    expect(readIndexState(vendor)).toEqual(before);
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test('untracked repositories are reported and excluded, with or without commits', async () => {
    const checkout = createCheckout();
    checkout.getChild('cloned').initRepository().commit({ file: '1' });
    checkout.getChild('fresh').initRepository().writeFiles({ file: '1' });
    const { base, worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(base).toMatchObject({ commit: base.head, untracked: [], nestedRepositories: ['cloned', 'fresh'] });
    worktree.getChild('scaffold').initRepository().writeFiles({ file: '1' });
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test.each(['--sparse-index', '--no-sparse-index'])('a sparse checkout stays sparse (%s)', async (flag) => {
    const checkout = createCheckout({ 'in/a': '1', 'out/a': '1', 'out/edited': '1', 'out/gone': '1', 'far/a': '1' });
    checkout.runGit('sparse-checkout', 'set', '--cone', flag, 'in');
    checkout.runGit('rm', '--sparse', 'out/gone');
    checkout.writeFiles({ 'in/a': '22', 'out/edited': '22', 'out/new': '22' });
    const { base, worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(base).toMatchObject({ modified: ['in/a', 'out/edited', 'out/gone'], untracked: ['out/new'] });
    expect(readdirSync(join(worktree.path, 'out'))).toEqual(['edited', 'new']);
    expect(worktree.getStatus()).toBe(checkout.getStatus());
    expect(await listSnapshotChanges()).toEqual([]);
    worktree.writeFiles({ 'far/a': '22', 'far/new': '22' });
    expect(await listSnapshotChanges()).toEqual(['far/a', 'far/new']);
  });

  test('a split index, to which nothing is added', async () => {
    const checkout = createDirtyCheckout();
    checkout.runGit('config', 'core.splitIndex', 'true');
    checkout.runGit('config', 'splitIndex.sharedIndexExpire', 'now');
    checkout.runGit('update-index', '--split-index');
    const listSharedIndexes = () =>
      readdirSync(join(checkout.path, '.git')).filter((name) => name.startsWith('sharedindex'));
    const before = listSharedIndexes();
    const { worktree, listSnapshotChanges } = await startAttempt(checkout);
    expect(listSharedIndexes()).toEqual(before);
    expect(worktree.getStatus()).toBe(checkout.getStatus());
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test('an edit of the same size in the same second as the index', async () => {
    const checkout = createCheckout();
    checkout.runGit('config', 'core.trustctime', 'false');
    const backdate = (name: string) => utimesSync(join(checkout.path, name), 1e9, 1e9);
    backdate('a.txt');
    checkout.runGit('add', 'a.txt');
    checkout.writeFiles({ 'a.txt': 'two\n' });
    backdate('a.txt');
    backdate('.git/index');
    expect((await startAttempt(checkout)).worktree.readFile('a.txt')).toBe('two\n');
  });

  test('with a failing signing program, and line endings that core.safecrlf rejects', async () => {
    const checkout = createCheckout().writeFiles({ mixed: 'a\r\nb\n' });
    checkout.getChild('..').writeFiles({
      '.gitconfig': '[commit]\ngpgsign\n[gpg]\nprogram=false\n[core]\nautocrlf=input\nsafecrlf\n',
    });
    const { base, listSnapshotChanges } = await startAttempt(checkout);
    expect(base.untracked).toEqual(['mixed']);
    expect(await listSnapshotChanges()).toEqual([]);
  });

  test('clean and smudge filters run', async () => {
    const checkout = createCheckout({ '.gitattributes': '*.big filter=case\n' });
    checkout.runGit('config', 'filter.case.clean', 'tr a-z A-Z');
    checkout.runGit('config', 'filter.case.smudge', 'tr A-Z a-z');
    const { base, worktree, listSnapshotChanges } = await startAttempt(checkout.writeFiles({ 'model.big': 'weights' }));
    expect(checkout.runGit('cat-file', 'blob', `${base.commit}:model.big`)).toBe('WEIGHTS');
    expect(worktree.readFile('model.big')).toBe('weights');
    expect(await listSnapshotChanges()).toEqual([]);
  });
});

describe('starting an attempt has no side effects', () => {
  test('files, indexes, stash and config are unchanged, even while the indexes are locked', async () => {
    const checkout = createDirtyCheckout();
    checkout.runGit('stash', 'store', checkout.runGit('stash', 'create'));
    checkout.writeFiles({ '.git/index.lock': '' });
    const readState = (directory: TestDirectory) => [
      readIndexState(directory),
      directory.getStatus(),
      directory.runGit('stash', 'list', '--format=%H'),
    ];
    const before = [readState(checkout), checkout.readFile('.git/config')];
    const { worktree, listSnapshotChanges } = await startAttempt(checkout);

    checkout.writeFiles({ '.git/worktrees/claude/index.lock': '' });
    const agentBefore = readState(worktree.writeFiles({ staged: 'by the agent' }));
    expect(await listSnapshotChanges()).toEqual(['staged']);
    expect(readState(worktree)).toEqual(agentBefore);
    expect([readState(checkout), checkout.readFile('.git/config')]).toEqual(before);
  });

  test('no hook, fsmonitor, textconv or external diff runs', async () => {
    const checkout = createCheckout({ '.gitattributes': '* diff=spy\n', 'a.txt': '1' }).writeFiles({ 'a.txt': '22' });
    const [spy, logPath] = [join(checkout.path, '../spy'), join(checkout.path, '../ran')];
    const script = `#!/bin/sh\necho "$0" >> '${logPath}'\n`;
    const hooks = ['post-checkout', 'post-index-change', 'reference-transaction', 'pre-commit', 'post-commit'];
    for (const name of ['../spy', ...hooks.map((hook) => `.git/hooks/${hook}`)]) {
      checkout.writeFiles({ [name]: script }, 0o755);
    }
    for (const key of ['core.fsmonitor', 'diff.external', 'diff.spy.textconv', 'diff.spy.command']) {
      checkout.runGit('config', key, spy);
    }
    const env = { ...checkout.env, GIT_EXTERNAL_DIFF: spy };
    const { repo, base, worktree, takeSnapshot, listSnapshotChanges } = await startAttempt(checkout, env);
    worktree.writeFiles({ 'a.txt': '333' });
    expect(await listSnapshotChanges()).toEqual(['a.txt']);
    const signal = new AbortController().signal;
    await streamDiff(repo, { from: base.commit, to: await takeSnapshot(), env, signal }, async () => {});
    expect(existsSync(logPath)).toBe(false);
    checkout.runGit('diff');
    expect(existsSync(logPath)).toBe(true);
  });

  test("the caller's environment variables neither redirect git nor trigger simple-git's guards", async () => {
    const checkout = createDirtyCheckout();
    const other = createCheckout({ other: '1' });
    const { base, listSnapshotChanges } = await startAttempt(checkout, {
      ...checkout.env,
      GIT_DIR: join(other.path, '.git'),
      GIT_WORK_TREE: other.path,
      GIT_INDEX_FILE: join(other.path, '.git/index'),
      GIT_OBJECT_DIRECTORY: join(other.path, '.git/objects'),
      GIT_CONFIG_PARAMETERS: "'core.bare=true'",
      GIT_CONFIG_COUNT: '1',
      GIT_CONFIG_KEY_0: 'credential.helper',
      GIT_CONFIG_VALUE_0: 'cache',
      GIT_SSH_COMMAND: 'ssh -v',
      GIT_ASKPASS: 'true',
      EDITOR: 'vim',
      PAGER: 'less',
      PREFIX: '/usr',
    });
    expect(checkout.runGit('show', `${base.commit}:both`)).toBe('333');
    expect(await listSnapshotChanges()).toEqual([]);
    expect(other.runGit('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main');
  });
});
