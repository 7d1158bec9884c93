import { execFileSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { buildGitWrapper, WRAPPER_DIRECTORY } from './worktree-stash.ts';
import { createCheckout, type TestDirectory, startAttempt } from './sandbox.fixture.ts';

/** Stashes an edit of `secret` through the wrapper, and pops it. */
function checkStashRoundTrip(worktree: TestDirectory): void {
  const parent = worktree
    .getChild('..')
    .writeFiles({ [`${WRAPPER_DIRECTORY}/git`]: buildGitWrapper(dirname(worktree.path)) }, 0o755);
  const runWrapper = (...args: string[]) =>
    execFileSync(join(parent.path, WRAPPER_DIRECTORY, 'git'), args, { cwd: worktree.path, env: worktree.env });
  const committedText = worktree.readFile('secret');
  worktree.writeFiles({ secret: 'stashed\n' });
  runWrapper('stash');
  expect(worktree.readFile('secret')).toBe(committedText);
  expect(worktree.runGit('cat-file', 'blob', 'refs/worktree/stash:secret')).not.toContain('stashed');
  runWrapper('stash', 'pop');
  expect(worktree.readFile('secret')).toBe('stashed\n');
  worktree.runGit('checkout', 'secret');
}

test.each([[[]], [['--key-name=team']]])('an unlocked git-crypt repository works in a worktree (%j)', async (flags) => {
  const checkout = createCheckout();
  checkout.runGit('crypt', 'init', ...flags);
  const filter = flags.length > 0 ? 'git-crypt-team' : 'git-crypt';
  checkout.commit({ '.gitattributes': `secret filter=${filter}\n`, secret: 'plain text\n' });
  const { worktree, listSnapshotChanges } = await startAttempt(checkout);
  expect([worktree.readFile('secret'), worktree.getStatus(), await listSnapshotChanges()]).toEqual([
    'plain text\n',
    '',
    [],
  ]);

  worktree.commit({ secret: 'edited text\n' });
  expect(worktree.runGit('cat-file', 'blob', 'HEAD:secret')).toMatch(/^\0GITCRYPT\0/);
  expect(await listSnapshotChanges()).toEqual(['secret']);
  checkStashRoundTrip(worktree);

  worktree.runGit('crypt', 'lock', ...flags);
  expect(existsSync(join(checkout.path, '.git/git-crypt/keys', flags.length > 0 ? 'team' : 'default'))).toBe(true);
});

test.each(['--git-dir', '--git-common-dir'])('a filter finds its directory through %s', async (flag) => {
  const checkout = createCheckout().writeFiles({ '.git/crypt/key': 'n-za-m' });
  const rotate = `key=$(cat "$(git rev-parse ${flag})/crypt/key") && tr a-z "$key"`;
  for (const [key, value] of Object.entries({ clean: rotate, smudge: rotate, required: 'true' }))
    checkout.runGit('config', `filter.crypt.${key}`, value);
  checkout.commit({ '.gitattributes': 'secret filter=crypt\n', secret: 'abc\n' });
  const { worktree } = await startAttempt(checkout);
  expect(worktree.readFile('secret')).toBe('abc\n');
  worktree.commit({ secret: 'abcd\n' });
  expect(worktree.runGit('cat-file', 'blob', 'HEAD:secret')).toBe('nopq');
  checkStashRoundTrip(worktree);
});

test('a worktree has the same file modes as one created by git, inside a private directory', async () => {
  const checkout = createCheckout({ 'directory/file': '' });
  checkout.runGit('config', 'core.sharedRepository', 'group');
  checkout.runGit('worktree', 'add', '../by-hand');
  const { worktree } = await startAttempt(checkout);
  const listModes = (tree: typeof worktree) =>
    [
      ...['.', 'directory', 'directory/file'].map((path) => join(tree.path, path)),
      ...['HEAD', 'index'].map((name) => tree.runGit('rev-parse', '--git-path', name)),
    ].map((path) => (statSync(path).mode & 0o757).toString(8));
  expect(listModes(worktree)).toEqual(listModes(checkout.getChild('../by-hand')));
  expect(statSync(dirname(worktree.path)).mode & 0o077).toBe(0);
});
