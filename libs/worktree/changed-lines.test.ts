import fc from 'fast-check';
import { expect, test } from 'vitest';
import { buildOverlapMessages } from '#arbiter/overlap';
import { readChangedLines, computeLineKeys } from './changed-lines.ts';
import { Git } from './git.ts';
import { createLines } from './keep.fixture.ts';
import { parseLineChanges } from './line-changes.ts';
import { createCheckout } from './sandbox.fixture.ts';

test('two changes overlap if they modify the same lines, even from different bases', async () => {
  const checkout = createCheckout();
  const git = Git.inDirectory(checkout.path, checkout.env);
  const createWorker = async (key: string, from: string, to: string | Buffer) => {
    const files = await readChangedLines(git, checkout.commit({ 'my file': from }), checkout.commit({ 'my file': to }));
    return { key, address: key, remoteHost: undefined, footprint: { repository: 'r', fan: key, files } };
  };
  const one = await createWorker('one', createLines(), createLines({ 5: 'x', 6: 'x' }));
  const getOverlapMessage = async (from: string, to: string | Buffer) =>
    buildOverlapMessages([one, await createWorker('two', from, to)]).get('one');
  expect(await getOverlapMessage(`top\n${createLines()}`, `top\n${createLines({ 6: 'y' })}`)).toBe(
    'changes the same lines as two (my file:6)',
  );
  expect(await getOverlapMessage(createLines(), createLines({ 5: 'this is line 5\nbetween' }))).toContain('my file:5');
  expect(await getOverlapMessage(createLines(), Buffer.of(0))).toContain('(my file)');
  expect(await getOverlapMessage(createLines(), createLines({ 8: 'y' }))).toBeUndefined();

  const createVariant = (overrides: object, remoteHost?: string) => ({
    ...one,
    key: 'two',
    remoteHost,
    footprint: { ...one.footprint, ...overrides },
  });
  expect(buildOverlapMessages([one, createVariant({})]).size).toBe(0);
  expect(buildOverlapMessages([one, createVariant({ fan: 'two', repository: 'other' })]).size).toBe(0);
  expect(buildOverlapMessages([{ ...one, remoteHost: 'build' }, createVariant({ fan: 'two' }, 'build')]).size).toBe(0);
});

test('in one base, two lines have the same key only if they are the same line', () => {
  const base = fc.array(fc.constantFrom('', '}', 'a', 'b', 'c', 'd'), { minLength: 1, maxLength: 12 });
  fc.assert(
    fc.property(base, (lines) => {
      const buildRemovalDiff = (removedIndex: number) =>
        lines.map((line, index) => `${index === removedIndex ? '-' : ' '}${line}`);
      const keys = lines.map((_, index) => computeLineKeys({ lines: buildRemovalDiff(index) })[0]?.[1]);
      expect(new Set(keys).size).toBe(lines.length);
    }),
    { seed: 1 },
  );
});

test('no line of a file is parsed as a patch header', () => {
  const line = fc.tuple(
    fc.constantFrom('+', '-', ' '),
    fc.constantFrom('++ a', '-- a', 'diff --git a a', '@@', '', 'x'),
  );
  const file = fc.record({
    path: fc.constantFrom('a', 'a b', '"a\\tb"'),
    lines: fc.array(line.map((parts) => parts.join(''))),
  });
  fc.assert(
    fc.property(fc.array(file), (files) => {
      const patchLines = files.flatMap(({ path, lines }) => [
        `diff --git ${path} ${path}\nindex 1..2 100644\n--- ${path}\n+++ ${path}\n@@ -1 +1 @@`,
        ...lines,
      ]);
      expect(parseLineChanges(patchLines.join('\n'))).toEqual(files.map((each) => ({ ...each, blobs: ['1', '2'] })));
    }),
    { seed: 1 },
  );
});
