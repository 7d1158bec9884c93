import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readContents, startKeepableAttempt, readCheckoutState } from './keep.fixture.ts';
import { getTrashFilesPath, readTrashManifest } from './archive-worktree.ts';
import { createCheckout } from './sandbox.fixture.ts';
import { WORKTREE_STASH } from './stash.ts';

test('ignored files move to the trash, all commits stay reachable, and everything is restored after a gc', async () => {
  const checkout = createCheckout({ '.gitignore': '*.log\n', 'src/same': '1', both: '1', hidden: '1', gone: '1' });
  const { worktree, archiveOptions, takeSnapshot, clean, restore } = await startKeepableAttempt(
    checkout.writeFiles({ mine: '1' }),
  );
  const onBranch = worktree.commit({ first: '1' });
  worktree.runGit('switch', '--detach');
  const abandoned = worktree.commit({ abandoned: '1' });
  worktree.runGit('switch', '--detach', 'HEAD~2');
  worktree.commit({ detached: '1' });
  const stashed = worktree.writeFiles({ both: 'stashed' }).runGit('stash', 'create');
  worktree.runGit('update-ref', '--create-reflog', '-m', 'an entry', WORKTREE_STASH, stashed);
  worktree.writeFiles({ both: 'only staged' }).runGit('add', 'both');
  worktree.runGit('update-index', '--assume-unchanged', 'hidden');
  worktree.writeFiles({ both: '1', hidden: 'edited', 'src/run.log': 'ignored', fresh: '1' }).removePath('gone');
  const [before, last] = [readCheckoutState(worktree), await takeSnapshot()];

  await clean();
  await clean();
  expect(existsSync(worktree.path)).toBe(false);
  expect(checkout.runGit('worktree', 'list').split('\n')).toHaveLength(1);
  expect(checkout.runGit('branch', '--format=%(refname:short)')).toBe('main');
  expect(Object.keys(readContents(getTrashFilesPath(archiveOptions.trash)))).toEqual([
    'detached',
    'fresh',
    'hidden',
    'src/run.log',
  ]);
  expect(checkout.runGit('log', '--all', '--format=', '--name-only')).not.toContain('run.log');
  expect([await takeSnapshot(), checkout.runGit('show', `${last}:hidden`)]).toEqual([last, 'edited']);
  checkout.runGit('reflog', 'expire', '--expire=now', '--all');
  checkout.runGit('gc', '--prune=now', '--quiet');
  expect(checkout.runGit('show', `${abandoned}:abandoned`)).toBe('1');

  await restore();
  await restore();
  worktree.runGit('update-index', '--assume-unchanged', 'hidden');
  expect(readCheckoutState(worktree)).toEqual(before);
  expect(worktree.runGit('rev-parse', archiveOptions.branch)).toBe(onBranch);
  expect(worktree.runGit('log', '-g', '--format=%H %gs', WORKTREE_STASH)).toBe(`${stashed} an entry`);
  expect(existsSync(archiveOptions.trash)).toBe(false);
});

test('submodules and nested repositories are restored completely, and those with changes have hasWork set', async () => {
  const checkout = createCheckout();
  checkout.getChild('../library').initRepository().commit({ lib: '1' });
  for (const name of ['edited', 'untouched']) checkout.runGit('submodule', 'add', '../library', name);
  checkout.commit();
  const { worktree, archiveOptions, clean, restore } = await startKeepableAttempt(checkout);
  worktree.runGit('submodule', 'update', '--init');
  const submoduleCommit = worktree.getChild('edited').commit({ lib: '2' });
  worktree.getChild('scaffold').initRepository().writeFiles({ draft: '1' });
  worktree.runGit('switch', '--create', 'its-own');
  const before = readCheckoutState(worktree);
  await clean();
  expect(readTrashManifest(archiveOptions.trash)?.nested.map(({ path, hasWork }) => [path, hasWork])).toEqual([
    ['edited', true],
    ['untouched', false],
    ['scaffold', true],
  ]);
  await restore();
  expect(readCheckoutState(worktree)).toEqual(before);
  expect([worktree.getChild('edited').runGit('rev-parse', 'HEAD'), worktree.getChild('edited').getStatus()]).toEqual([
    submoduleCommit,
    '',
  ]);
});

test('files in a submodule that is not checked out count as changes', async () => {
  const checkout = createCheckout();
  checkout.getChild('../library').initRepository().commit({ lib: '1' });
  for (const name of ['empty', 'written']) checkout.runGit('submodule', 'add', '../library', name);
  checkout.commit();
  const { worktree, archiveOptions, clean, restore } = await startKeepableAttempt(checkout);
  worktree.writeFiles({ 'written/lib': '2' });
  await clean();
  expect(readTrashManifest(archiveOptions.trash)?.nested).toMatchObject([{ path: 'written', hasWork: true }]);
  await restore();
  expect(worktree.readFile('written/lib')).toBe('2');
});

test('a file whose content a filter strips is not deleted, nor is a branch that the user has checked out', async () => {
  const checkout = createCheckout({ '.gitattributes': 'book filter=strip\n', book: 'code\n' });
  checkout.runGit('config', 'filter.strip.clean', 'grep -v output');
  const { worktree, archiveOptions, clean, restore } = await startKeepableAttempt(checkout);
  worktree.writeFiles({ book: 'code\noutput\n' }).runGit('switch', '--detach');
  checkout.runGit('switch', archiveOptions.branch);
  await clean();
  expect(checkout.runGit('rev-parse', '--abbrev-ref', 'HEAD')).toBe(archiveOptions.branch);
  await expect(restore()).rejects.toMatchObject({ code: 'name_in_use' });
  checkout.runGit('switch', 'main');
  await restore();
  expect(worktree.readFile('book')).toBe('code\noutput\n');
});

test.each(['.git/worktrees', ''])(
  'an unregistered worktree (%s is deleted) is moved to the trash with all its files',
  async (deletedPath) => {
    const checkout = createCheckout();
    const { worktree, archiveOptions, clean } = await startKeepableAttempt(checkout);
    const files = readContents(worktree.writeFiles({ work: '1' }).path);
    checkout.removePath(deletedPath);
    await clean();
    expect(readContents(getTrashFilesPath(archiveOptions.trash))).toEqual(files);
    expect(readTrashManifest(archiveOptions.trash)?.nested).toMatchObject([{ path: '.', hasWork: true }]);
  },
);
