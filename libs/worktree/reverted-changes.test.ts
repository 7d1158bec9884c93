import { expect, test } from 'vitest';
import { COMMIT, readContents, EDITS, startKeepableAttempt, readCheckoutState, createLines } from './keep.fixture.ts';
import { createCheckout } from './sandbox.fixture.ts';

const NAME = 'fix/claude';
const ADDED = 'this is line 3\nconst limit = readLimit(settings);';

test("the user's changes that an agent reverted are dropped only on request", async () => {
  const checkout = createCheckout({ a: createLines(), partly: createLines(), removed: '1', image: '\0a' });
  const userFiles = {
    a: createLines({ 3: 'mine' }),
    partly: createLines({ 3: 'mine', 9: 'also mine' }),
    notes: 'new',
    image: '\0b',
  };
  checkout.writeFiles(userFiles).removePath('removed');
  const { worktree, keep } = await startKeepableAttempt(checkout);
  worktree.runGit('stash', '--include-untracked');
  worktree.writeFiles({ a: createLines({ 15: 'agent' }), partly: createLines({ 9: 'also mine', 15: 'agent' }) });
  const [before, undone] = [readCheckoutState(checkout), ['a', 'image', 'notes', 'partly', 'removed']];
  for (const mode of [EDITS, COMMIT]) await expect(keep(mode)).rejects.toThrow(`changes to ${undone.join(', ')}`);
  expect(readCheckoutState(checkout)).toEqual(before);

  expect(await keep(COMMIT, NAME, { mine: 'keep' })).toMatchObject({ files: ['a', 'partly'], undone });
  expect(checkout.runGit('show', 'HEAD:partly')).toBe(createLines({ 15: 'agent' }).trimEnd());
  expect(readContents(checkout.path)).toEqual({
    ...userFiles,
    a: createLines({ 3: 'mine', 15: 'agent' }),
    partly: createLines({ 3: 'mine', 9: 'also mine', 15: 'agent' }),
  });

  checkout.commit();
  await expect(keep({ as: 'branch', branch: 'fix', message: 'Fix' })).rejects.toThrow('has undone');
  await keep(EDITS, NAME, { mine: 'drop' });
  expect(readContents(checkout.path)).toEqual(readContents(worktree.path));
});

test('reverted changes that cannot be restored cleanly are a conflict', async () => {
  const checkout = createCheckout({ a: createLines() });
  const { worktree, keep } = await startKeepableAttempt(checkout.writeFiles({ a: createLines({ 3: ADDED }) }));
  worktree.writeFiles({ a: createLines({ 4: 'agent' }) });
  await expect(keep()).rejects.toThrow('has undone');
  await expect(keep(EDITS, NAME, { mine: 'keep' })).rejects.toThrow('conflicts with the changes of yours');
  expect((await keep({ as: 'edits', markers: true }, NAME, { mine: 'keep' })).conflicts).toEqual(['a']);
  expect(checkout.readFile('a')).toMatch(/<<<<<<< [^]*readLimit[^]*=======\nagent\n>>>>>>> /);
});

test("editing, moving or renaming the user's change is not a revert, nor is a change that the user dropped too", async () => {
  const checkout = createCheckout({ reworded: createLines(), moved: createLines(), dropped: '1' });
  checkout.writeFiles({
    reworded: createLines({ 3: ADDED }),
    moved: `${createLines()}a line to be moved\n`,
    old: 'x',
    dropped: '2',
  });
  const { worktree, keep } = await startKeepableAttempt(checkout);
  worktree.removePath('old');
  worktree.writeFiles({
    reworded: createLines({ 3: ADDED.replace('settings', 'all') }),
    moved: `a line to be moved\n${createLines()}`,
  });
  for (const directory of [worktree.writeFiles({ new: 'x' }), checkout]) directory.writeFiles({ dropped: '1' });
  await keep();
  expect(readContents(checkout.path)).toEqual(readContents(worktree.path));
});
