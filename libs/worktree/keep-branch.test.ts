import { expect, test } from 'vitest';
import { Git } from './git.ts';
import { COMMIT, createLines, EDITS, readCheckoutState, startKeepableAttempt } from './keep.fixture.ts';
import { areChangesMerged, listMergeTargets } from './merged-changes.ts';
import { createCheckout, type TestDirectory } from './sandbox.fixture.ts';

const BRANCH = { as: 'branch', branch: 'topic', message: 'Fix it' } as const;
const NAME = 'fix/claude';

function commitAs(directory: TestDirectory, message: string, files: Record<string, string>): void {
  directory.writeFiles(files).runGit('add', '--all');
  directory.runGit('commit', '--message', message);
}

const readLog = (checkout: TestDirectory, range: string) =>
  checkout.runGit('log', '--reverse', '--first-parent', '--format=%an/%cn: %s', '--name-only', range).split(/\n+/);

test('a keep of some paths leaves the other paths for a later keep', async () => {
  const checkout = createCheckout({ a: createLines(), 'src/b': '1', 'src/gone': '1' });
  const { worktree, keep } = await startKeepableAttempt(checkout);
  worktree.writeFiles({ a: createLines({ 5: 'agent' }), 'src/b': '2', c: 'new' }).removePath('src/gone');
  await expect(keep(EDITS, NAME, { pathspecs: ['a', 'typo'] })).rejects.toThrow('has no changes in typo');
  expect((await keep(EDITS, NAME, { pathspecs: ['c'] })).files).toEqual(['c']);
  checkout.writeFiles({ a: createLines({ 5: 'conflicting' }) });
  expect(await keep(COMMIT, NAME, { pathspecs: ['src'] })).toMatchObject({ files: ['src/b', 'src/gone'], skipped: [] });
  expect(checkout.getStatus()).toBe(' M a\n?? c');
  checkout.runGit('checkout', 'a');
  checkout.removePath('c');
  expect(await keep()).toMatchObject({ files: ['a'], skipped: ['c'] });
});

test("the agent's commits are copied once, without the user's uncommitted work that they contain", async () => {
  const checkout = createCheckout({ a: createLines(), b: createLines() });
  const { worktree, keep } = await startKeepableAttempt(
    checkout.writeFiles({ a: createLines({ 1: 'private' }), notes: 'private' }),
  );
  commitAs(worktree, 'Change a\n\nIn detail.', { a: createLines({ 1: 'private', 10: 'agent' }) });
  commitAs(worktree, 'Add a line', { b: createLines({ 5: 'temporary' }) });
  commitAs(worktree, 'Move the line', { b: createLines({ 15: 'moved' }) });
  worktree.writeFiles({ c: 'uncommitted' });
  await keep(COMMIT, NAME, { preservesCommits: true });
  commitAs(worktree, 'Change b again', { b: createLines({ 15: 'final' }) });
  await keep(COMMIT, NAME, { preservesCommits: true });
  expect((await keep(COMMIT, NAME, { preservesCommits: true })).commit).toBeNull();

  expect(readLog(checkout, 'HEAD~5..').join(' ')).toBe(
    'Tester/User: Change a a Tester/User: Add a line b Tester/User: Move the line b User/User: Fix it c ' +
      'Tester/User: Change b again b',
  );
  expect(checkout.runGit('log', '-1', '--format=%B', 'HEAD~4')).toBe('Change a\n\nIn detail.');
  expect(checkout.runGit('log', '--patch')).not.toContain('private');
  expect(checkout.getStatus()).toBe(' M a\n?? notes');
});

test("a branch is updated on top of other people's commits, also after the attempt was rebased", async () => {
  const checkout = createCheckout({ a: createLines(), b: '1' });
  const { worktree, keep } = await startKeepableAttempt(checkout);
  const showFile = (path: string) => `${checkout.runGit('show', `topic:${path}`)}\n`;
  worktree.writeFiles({ a: createLines({ 5: 'agent' }), c: 'first\n', d: 'second\n' });
  await keep(BRANCH, NAME, { pathspecs: ['c'] });
  expect((await keep(BRANCH, NAME, { pathspecs: ['a'] })).files).toEqual(['a']);

  checkout.runGit('switch', 'topic');
  commitAs(checkout, 'Review', { a: createLines({ 5: 'agent', 20: 'reviewer' }) });
  worktree.removePath('c');
  const before = readCheckoutState(checkout);
  await expect(keep(BRANCH)).rejects.toThrow('is checked out in');
  expect(readCheckoutState(checkout)).toEqual(before);
  checkout.runGit('switch', 'main');
  const reviewCommit = checkout.runGit('rev-parse', 'topic');
  expect((await keep(BRANCH)).files).toEqual(['c', 'd']);
  expect(checkout.runGit('rev-parse', 'topic^')).toBe(reviewCommit);

  commitAs(checkout, 'Upstream', { a: createLines({ 5: 'upstream' }), b: '2\n' });
  expect((await keep(BRANCH)).files).toEqual([]);
  worktree.runGit('reset', '--hard', 'main');
  worktree.writeFiles({ a: createLines({ 5: 'resolved' }), d: 'third\n' });
  const { commit } = await keep(BRANCH);
  expect(['a', 'b', 'd'].map(showFile)).toEqual([createLines({ 5: 'resolved', 20: 'reviewer' }), '2\n', 'third\n']);
  expect(checkout.runGit('rev-list', '--count', `topic..main`, reviewCommit)).toBe('0');

  worktree.writeFiles({ a: createLines({ 5: 'resolved', 20: 'agent' }) });
  await expect(keep(BRANCH)).rejects.toThrow('conflicts with other commits on the branch topic in a');
  expect(checkout.runGit('rev-parse', 'topic')).toBe(commit);
});

test('a branch whose record was not written is adopted, without a second commit', async () => {
  const checkout = createCheckout();
  const { worktree, keep } = await startKeepableAttempt(checkout);
  worktree.writeFiles({ b: '1' });
  const { commit } = await keep(BRANCH);
  checkout.runGit(
    'update-ref',
    '-d',
    checkout.runGit('for-each-ref', '--format=%(refname)', 'refs/fleet/fix/branches'),
  );
  expect((await keep(BRANCH)).commit).toBe(commit);
});

test('changes count as merged once one commit has all of them, even if later commits replace them', async () => {
  const checkout = createCheckout({ a: createLines() });
  const { repo, worktree, createRequest } = await startKeepableAttempt(checkout);
  const git = Git.inStore(repo, checkout.env);
  const isMerged = async () =>
    areChangesMerged(git, (await createRequest()).changes, await listMergeTargets(git, 'main'));
  expect(await isMerged()).toBe(false);
  worktree.writeFiles({ a: createLines({ 5: 'agent' }), b: 'new' });
  checkout.commit({ a: createLines({ 5: 'agent', 20: 'other' }) });
  expect(await isMerged()).toBe(false);
  checkout.commit({ b: 'new' });
  checkout.commit({ a: createLines({ 5: 'replaced' }) });
  expect(await isMerged()).toBe(true);
  worktree.writeFiles({ c: 'later work' });
  expect(await isMerged()).toBe(false);
});
