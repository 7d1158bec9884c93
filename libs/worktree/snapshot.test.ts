import { expect, test } from 'vitest';
import { readDiffStats, snapshotAttempt } from './snapshot.ts';
import { getAttemptRef } from './refs.ts';
import { createCheckout, TestDirectory, startAttempt } from './sandbox.fixture.ts';

test('a snapshot contains commits, uncommitted changes and new files, but no ignored files', async () => {
  const checkout = createCheckout({ '.gitignore': '*.log\n', edited: '1\n2\n', moved: 'same\n', gone: 'x\n' });
  const { repo, base, worktree, takeSnapshot } = await startAttempt(checkout.writeFiles({ mine: 'from the user\n' }));
  worktree.commit({ committed: '1\n' });
  worktree.runGit('mv', 'moved', 'renamed');
  worktree
    .writeFiles({ edited: '1\n3\n4\n', '新\tfile': '1\n', image: Buffer.of(0, 1), 'run.log': '1\n' })
    .removePath('gone');
  expect(await readDiffStats(repo, base.commit, await takeSnapshot(), checkout.env)).toEqual({
    files: ['committed', 'edited', 'gone', 'image', 'renamed', '新\tfile'],
    added: 4,
    removed: 2,
  });
});

test("the user's new files are included while they are on disk, even if the agent unstages or ignores them", async () => {
  const checkout = createCheckout({ '.gitignore': '*.log\n' }).writeFiles({ 'forced.log': '1', notes: '1' });
  checkout.runGit('add', '--force', 'forced.log');
  const { worktree, listSnapshotChanges } = await startAttempt(checkout);
  worktree.writeFiles({ '.gitignore': '*.log\nnotes\n' }).runGit('reset');
  expect(await listSnapshotChanges()).toEqual(['.gitignore']);
  worktree.writeFiles({ 'forced.log': '22' }).removePath('notes');
  expect(await listSnapshotChanges()).toEqual(['.gitignore', 'forced.log', 'notes']);
});

test('commits on a detached HEAD are saved', async () => {
  const { worktree, takeSnapshot } = await startAttempt(createCheckout());
  worktree.runGit('switch', '--detach');
  const detachedCommit = worktree.commit({ work: '1' });
  worktree.writeFiles({ more: '1' });
  await takeSnapshot();
  expect(worktree.runGit('rev-parse', `${getAttemptRef('fix', 'claude')}^`)).toBe(detachedCommit);
});

test('concurrent snapshots are equal, and changes that the agent discards later stay in the reflog', async () => {
  const { worktree, takeSnapshot } = await startAttempt(createCheckout());
  worktree.writeFiles({ work: 'draft' });
  expect(new Set(await Promise.all([takeSnapshot(), takeSnapshot(), takeSnapshot(), takeSnapshot()])).size).toBe(1);
  worktree.removePath('work');
  await takeSnapshot();
  expect(worktree.runGit('show', `${getAttemptRef('fix', 'claude')}@{1}:work`)).toBe('draft');
});

test('a file that is deleted while git reads the worktree does not fail the snapshot', async () => {
  const checkout = createCheckout({ '.gitattributes': 'a filter=agent', a: '1', b: '1' });
  // The filter runs after git has seen that b changed, and before it reads b.
  checkout.runGit('config', 'filter.agent.clean', 'test -e "$OLDPWD/armed" && rm -f "$OLDPWD/b" "$OLDPWD/armed"; cat');
  const { worktree, listSnapshotChanges } = await startAttempt(checkout);
  worktree.writeFiles({ a: '22', b: '22', armed: '' });
  expect(await listSnapshotChanges()).toEqual(['a', 'b']);
});

test('an attempt may be named base', async () => {
  const checkout = createCheckout().writeFiles({ dirty: '1' });
  const { repo, base, worktree } = await startAttempt(checkout);
  const { path, env } = worktree.writeFiles({ work: '1' });
  await snapshotAttempt(repo, { path, branch: 'fleet/fix/claude', ref: getAttemptRef('fix', 'base'), env });
  expect(checkout.runGit('rev-parse', 'refs/fleet/fix/base')).toBe(base.commit);
});

test.each([
  ['removed', (worktree: TestDirectory) => worktree],
  ['replaced', (worktree: TestDirectory) => worktree.initRepository()],
])('a worktree whose .git was %s is still read', async (_, replaceGitLink) => {
  const checkout = createCheckout();
  checkout.getChild('..').initRepository();
  const { worktree, listSnapshotChanges } = await startAttempt(checkout);
  worktree.writeFiles({ work: '1' }).removePath('.git');
  replaceGitLink(worktree);
  expect(await listSnapshotChanges()).toEqual(['work']);
});

test('after the worktree is deleted, the last snapshot is used, even without the branch', async () => {
  const checkout = createCheckout();
  const { worktree, takeSnapshot } = await startAttempt(checkout);
  worktree.commit({ committed: '1' });
  worktree.writeFiles({ uncommitted: '1' });
  const last = await takeSnapshot();
  worktree.removePath();
  expect(await takeSnapshot()).toBe(last);
  checkout.runGit('update-ref', '-d', 'refs/heads/fleet/fix/claude');
  expect(await takeSnapshot()).toBe(last);
});

test('after the worktree is deleted, a commit newer than the last snapshot is used', async () => {
  const { worktree, takeSnapshot } = await startAttempt(createCheckout());
  worktree.writeFiles({ work: 'draft' });
  await takeSnapshot();
  const tip = worktree.commit({ work: 'final' });
  worktree.removePath();
  expect(await takeSnapshot()).toBe(tip);
});

test('after the worktree is deleted, a snapshot is preferred to an older commit that it does not contain', async () => {
  const { worktree, takeSnapshot } = await startAttempt(createCheckout());
  new TestDirectory(worktree.path, { ...worktree.env, GIT_COMMITTER_DATE: '2001-01-01T00:00:00Z' }).commit({
    old: '1',
  });
  worktree.runGit('switch', '--detach', 'HEAD~1');
  worktree.writeFiles({ work: '1' });
  const last = await takeSnapshot();
  worktree.removePath();
  expect(await takeSnapshot()).toBe(last);
});

test('a worktree deleted before any edit has no changes; without the branch too, the snapshot fails', async () => {
  const checkout = createCheckout().writeFiles({ dirty: '1' });
  const { worktree, takeSnapshot, listSnapshotChanges } = await startAttempt(checkout);
  worktree.removePath();
  expect(await listSnapshotChanges()).toEqual([]);
  for (const ref of ['refs/heads/fleet/fix/claude', getAttemptRef('fix', 'claude')])
    checkout.runGit('update-ref', '-d', ref);
  await expect(takeSnapshot()).rejects.toMatchObject({ code: 'not_found' });
});
