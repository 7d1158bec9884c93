import { statSync, utimesSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createCheckout, startAttempt } from './sandbox.fixture.ts';

test('racily clean files of a large index are read once, and no later change to them or to the index is missed', async () => {
  const many = Array.from({ length: 400 }, (_, n) => [`${'long name '.repeat(22)}${n}`, '']);
  const checkout = createCheckout({
    ...Object.fromEntries(many),
    '.gitattributes': 'watched filter=counts',
    '.gitignore': 'ignored',
    watched: 'same',
    'z-edited': 'old',
  });
  checkout.runGit('config', 'filter.counts.clean', 'printf x >> ~/reads; cat');
  const { worktree, listSnapshotChanges } = await startAttempt(checkout);
  const home = checkout.getChild('..').writeFiles({ reads: '' });
  const { mtime } = statSync(worktree.getChild('watched').path);
  utimesSync(checkout.getChild('.git/worktrees/claude/index').path, mtime, mtime);
  worktree.writeFiles({ 'z-edited': 'new' });
  await expect.poll(() => Date.now() - mtime.getTime()).toBeGreaterThan(2000);

  expect(await listSnapshotChanges()).toEqual(['z-edited']);
  expect(home.readFile('reads')).not.toBe('');
  home.writeFiles({ reads: '' });
  expect([await listSnapshotChanges(), home.readFile('reads')]).toEqual([['z-edited'], '']);
  worktree.writeFiles({ ignored: '1' }).runGit('add', '--force', 'ignored');
  expect(await listSnapshotChanges()).toEqual(['ignored', 'z-edited']);
});
