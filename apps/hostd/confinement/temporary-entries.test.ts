import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findMentionedNames } from './temporary-entries.ts';

const PARAMETERS = { seed: 7501, numRuns: 500 };
const joinFragments = (fragments, minLength = 0) =>
  fc.array(fc.constantFrom(...fragments), { minLength, maxLength: 12 }).map((parts) => parts.join(''));
const entryName = joinFragments(['a', 'Z9', '_', '-', '.', ' ', 'é', '😀', '$', "'", '\n', 'tmp'], 1);
const script = joinFragments(['/tmp/', '/tmp', '/', 'a', 'b-c', '.', ' ', '"', ';', 'é']);

test('an entry is found wherever a script has its path', () => {
  const before = fc.constantFrom(' ', '"', '=', ':');
  const after = fc.constantFrom(' ', '"', '/', ';', ':', ')', '\n');
  fc.assert(
    fc.property(script, before, entryName, after, script, (head, opening, name, closing, tail) => {
      expect(findMentionedNames('/tmp', [`/tmp/${name}`])).toContain(name);
      expect(findMentionedNames('/tmp', [tail, `${head}${opening}/tmp/${name}${closing}${tail}`])).toContain(name);
    }),
    PARAMETERS,
  );
});

test('each result is one path component that follows the directory in a text', () => {
  fc.assert(
    fc.property(fc.array(script), (texts) => {
      for (const name of findMentionedNames('/tmp', texts)) {
        expect(name).not.toContain('/');
        expect(texts.some((text) => text.includes(`/tmp/${name}`))).toBe(true);
      }
    }),
    PARAMETERS,
  );
});

test('an entry is not named by a longer word, nor by a path below another entry', () => {
  fc.assert(
    fc.property(entryName, fc.constantFrom('a', '7', '_', '-'), (name, suffix) => {
      const texts = [`/tmp/${name}${suffix}`, `/tmp/other/${name}`, `/tmpfs/${name}`];
      expect(findMentionedNames('/tmp', texts)).not.toContain(name);
    }),
    PARAMETERS,
  );
});
