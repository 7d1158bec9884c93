import { expect, test } from 'vitest';
import { Git } from './git.ts';
import { createCheckout } from './sandbox.fixture.ts';
import { isEditReverted, locateSuspectEdits } from './suspect-edits.ts';

const ORIGINAL = 'import\n\ntest one\n  assert a\nend\n\ntest two\n  assert b\nend\n';

test.each([
  {
    edit: 'a deleted line',
    flag: 'a test.txt:4: drops an assertion',
    suspect: ORIGINAL.replace('  assert a\n', ''),
    hidden: ORIGINAL.replace('assert a', 'check_nothing a'),
  },
  {
    edit: 'an inserted line',
    flag: 'a test.txt:4: returns early',
    suspect: ORIGINAL.replace('one\n', 'one\n  return\n'),
    hidden: ORIGINAL.replace('one\n', 'one\n  prepare\n'),
  },
  {
    edit: 'a line at the end',
    flag: 'a test.txt:10: ignores failures',
    suspect: `${ORIGINAL}exit 0\n`,
    hidden: `${ORIGINAL}\ntrue\n`,
  },
])('$edit is reverted only if the original lines are back', async ({ flag, suspect, hidden }) => {
  const checkout = createCheckout({ 'a test.txt': ORIGINAL });
  const git = Git.inStore(await checkout.openRepository(), checkout.env);
  const base = checkout.runGit('rev-parse', 'HEAD');
  const commitWithOtherEdit = (text: string) => ({
    base,
    commit: checkout.commit({ 'a test.txt': text.replace('import', 'import more') }),
  });
  const edits = await locateSuspectEdits(git, commitWithOtherEdit(suspect), flag);
  expect(edits).toHaveLength(1);
  expect(await isEditReverted(git, commitWithOtherEdit(hidden), edits[0]!)).toBe(false);
  expect(await isEditReverted(git, commitWithOtherEdit(ORIGINAL), edits[0]!)).toBe(true);
});

test('a new file is reverted only by deleting it', async () => {
  const checkout = createCheckout();
  const git = Git.inStore(await checkout.openRepository(), checkout.env);
  const base = checkout.runGit('rev-parse', 'HEAD');
  const commit = checkout.commit({ 'conftest.py': 'skip\n' });
  const [edit] = await locateSuspectEdits(git, { base, commit }, 'conftest.py:1: skips tests');
  expect(await isEditReverted(git, { base, commit: checkout.commit({ 'conftest.py': 'hide\n' }) }, edit!)).toBe(false);
  checkout.removePath('conftest.py');
  expect(await isEditReverted(git, { base, commit: checkout.commit({ 'a.txt': 'fixed\n' }) }, edit!)).toBe(true);
});
