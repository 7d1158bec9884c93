import { expect, test } from 'vitest';
import { recordAttemptChanges } from './attempt-changes.ts';
import { getAttemptRef } from './refs.ts';
import { createCheckout, startAttempt, type TestDirectory } from './sandbox.fixture.ts';
import { updateAttempt } from './update.ts';

const formatLines = (first: string, last: string) => `${first}\n2\n3\n4\n5\n6\n${last}\n`;
const BEFORE_REF = 'refs/fleet/fix/before-update/claude';

async function startUpdatableAttempt(checkout: TestDirectory) {
  // As in a fan, this precedes the attempt's branch. An older branch would count as the user's.
  const startedAt = Date.now();
  const { repo, base, worktree } = await startAttempt(checkout);
  const [path, ref] = [worktree.path, getAttemptRef('fix', 'claude')];
  const source = {
    path,
    branch: 'fleet/fix/claude',
    ref,
    env: checkout.env,
    base,
    copy: [],
    submodules: [],
    startedAt,
  };
  return {
    worktree,
    runUpdate: (onto: string) => updateAttempt(repo, source, onto),
    listChanges: async () => {
      const changes = await recordAttemptChanges(repo, source);
      expect(changes.ambiguities).toEqual([]);
      return checkout.runGit('diff', '--name-only', changes.base, changes.commit).split('\n');
    },
  };
}

test('an update keeps commits, staged, unstaged and untracked work, and saves the previous state', async () => {
  const checkout = createCheckout({ 'a.txt': formatLines('1', '7'), 'old.txt': formatLines('x', 'y'), mine: '0\n' });
  checkout.writeFiles({ mine: 'draft\n' });
  const { worktree, runUpdate, listChanges } = await startUpdatableAttempt(checkout);
  worktree.writeFiles({ 'a.txt': formatLines('agent', '7') });
  worktree.runGit('commit', '--all', '--author=Agent <agent@example.com>', '--message=Subject é\n\nBody');
  const oldHead = worktree.runGit('rev-parse', 'HEAD');
  worktree.writeFiles({ staged: 's\n' }).runGit('add', 'staged');
  worktree.writeFiles({ 'old.txt': formatLines('edited', 'y'), untracked: 'u\n' });
  checkout.runGit('mv', 'old.txt', 'new.txt');
  // The agent has committed the user's draft, and the user commits another version of it.
  const onto = checkout.commit({ 'a.txt': formatLines('1', 'user'), mine: 'final\n' });

  expect(await runUpdate(onto)).toEqual({ state: 'updated' });
  expect(worktree.runGit('log', '-1', '--format=%P %an %B')).toBe(`${onto} Agent Subject é\n\nBody`);
  expect(worktree.getStatus()).toBe(' M new.txt\nA  staged\n?? untracked');
  expect(['a.txt', 'mine'].map((name) => worktree.readFile(name))).toEqual([formatLines('agent', 'user'), 'final\n']);
  expect(await listChanges()).toEqual(['a.txt', 'new.txt', 'staged', 'untracked']);
  expect(await runUpdate(onto)).toEqual({ state: 'current' });

  // The state after a kill between writing the files and moving HEAD.
  worktree.runGit('reset', '--soft', oldHead);
  const savedState = checkout.runGit('rev-parse', BEFORE_REF);
  expect(await runUpdate(onto)).toEqual({ state: 'updated' });
  expect(worktree.getStatus()).toBe(' M new.txt\nA  staged\n?? untracked');

  worktree.runGit('reset', '--hard', savedState);
  worktree.runGit('reset', `${savedState}^`);
  expect(worktree.runGit('rev-parse', 'HEAD')).toBe(oldHead);
  expect(worktree.getStatus()).toBe(' M old.txt\n?? staged\n?? untracked');
});

test('a commit that is on no branch of the user, and replaces the base, is not counted as the attempt’s', async () => {
  const checkout = createCheckout();
  checkout.commit({ dropped: 'd\n' });
  const { worktree, runUpdate, listChanges } = await startUpdatableAttempt(checkout);
  worktree.commit({ work: 'w\n' });
  checkout.runGit('rm', '--cached', 'dropped');
  checkout.writeFiles({ other: 'o\n' }).runGit('add', 'other');
  const onto = checkout.runGit('commit-tree', '-p', 'HEAD^', '-m', 'Other', checkout.runGit('write-tree'));
  expect(await runUpdate(onto)).toEqual({ state: 'updated' });
  expect(worktree.runGit('ls-files', '--cached', '--others')).toBe('a.txt\nother\nwork');
  expect(await listChanges()).toEqual(['work']);
});

test('a conflict, an ignored file at a new path and a branch of the user each leave the worktree unchanged', async () => {
  const checkout = createCheckout({ 'a.txt': 'one\n', '.gitignore': '.env\n' });
  checkout.runGit('branch', 'wip');
  const { worktree, runUpdate } = await startUpdatableAttempt(checkout);
  const upstream = worktree.writeFiles({ 'a.txt': 'agent\n', '.env': 'secret\n' }).runGit('rev-parse', 'HEAD');
  const tracksIgnoredFile = checkout.commit({ '.gitignore': '', '.env': 'public\n' });
  expect(await runUpdate(tracksIgnoredFile)).toEqual({ state: 'conflict', conflicts: ['.env'], upstream });
  const onto = checkout.commit({ 'a.txt': 'user\n' });
  expect(await runUpdate(onto)).toEqual({ state: 'conflict', conflicts: ['a.txt'], upstream });
  worktree.runGit('switch', 'wip');
  await expect(runUpdate(onto)).rejects.toThrow('the attempt did not create that branch');
  expect([worktree.getStatus(), worktree.readFile('.env')]).toEqual([' M a.txt', 'secret\n']);
  expect(worktree.runGit('rev-parse', 'HEAD')).toBe(upstream);
});
