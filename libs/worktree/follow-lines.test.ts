import fc from 'fast-check';
import { expect, test } from 'vitest';
import { followLine, followLocations, parseHunks } from './follow-lines.ts';
import { Git } from './git.ts';
import { createCheckout } from './sandbox.fixture.ts';

test('a line that a patch keeps is followed to its new number, and a line that it removes is not', () => {
  const segment = fc.record({ kept: fc.integer({ min: 1, max: 3 }), removed: fc.nat(2), added: fc.nat(2) });
  const checkSegments = (segments: { kept: number; removed: number; added: number }[]) => {
    const [patch, expected] = [['--- a/x', '+++ b/x'], [] as (number | undefined)[]];
    let newCount = 0;
    const formatRange = (before: number, count: number) =>
      count === 1 ? before + 1 : `${before + Math.sign(count)},${count}`;
    for (const { kept, removed, added } of segments) {
      if (removed + added > 0)
        patch.push(`@@ -${formatRange(expected.length, removed)} +${formatRange(newCount, added)} @@`);
      patch.push(...Array(removed).fill('--- old'), ...Array(added).fill('+++ new'));
      expected.push(...Array(removed).fill(undefined));
      newCount += added;
      for (let index = 0; index < kept; index++) expected.push(++newCount);
    }
    const hunks = parseHunks(patch.join('\n'));
    expect(expected.map((_, index) => followLine(hunks, index + 1))).toEqual(expected);
  };
  fc.assert(fc.property(fc.array(segment), checkSegments), { seed: 1 });
});

test('lines are followed through a rename, an indentation and a move', async () => {
  const filler = 'a long line that keeps the two files similar\n'.repeat(6);
  const checkout = createCheckout({ 'a b.txt': `moved\n${filler}indented\nedited\n`, same: 's\n', deleted: 'd\n' });
  const from = checkout.runGit('rev-parse', 'HEAD');
  checkout.runGit('rm', 'a b.txt', 'deleted');
  const to = checkout.commit({ 'é*.txt': `${filler}if\n  indented\nchanged\nmoved\n` });
  const git = Git.inDirectory(checkout.path, checkout.env);
  const locations = [1, 2, 8, 9].map((line) => ({ file: 'a b.txt', line }));
  const others = ['same', 'deleted'].map((file) => ({ file, line: 1 }));
  expect(await followLocations(git, { from, to }, [...locations, ...others])).toEqual([
    ...[10, 1, 8].map((line) => ({ file: 'é*.txt', line })),
    undefined,
    others[0],
    undefined,
  ]);
  expect(await followLocations(git, { from: '1'.repeat(from.length), to }, [others[0]])).toEqual([undefined]);
});
