import fc from 'fast-check';
import { expect, test } from 'vitest';
import { matchesGlob } from './glob.ts';

const createTextArbitrary = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
const [glob, name] = [createTextArbitrary('a', 'b', '/', '*', '?'), createTextArbitrary('a', 'b', '/')];
const matchesAsRegExp = (pattern: string, text: string) =>
  new RegExp(`^${pattern.replaceAll('?', '.').replaceAll('*', '.*')}$`).test(text);

test('a glob matches the same names as the equivalent regular expression', () => {
  fc.assert(
    fc.property(glob, name, (pattern, text) => {
      expect(matchesGlob(pattern, text)).toBe(matchesAsRegExp(pattern, text));
    }),
    { seed: 1, numRuns: 5000 },
  );
});

test('a glob that covers another matches every name that the other matches', () => {
  fc.assert(
    fc.property(glob, glob, fc.array(name, { minLength: 6 }), (wide, narrow, substitutions) => {
      const text = narrow.replace(/[*?]/g, (wildcard, index: number) =>
        wildcard === '*' ? substitutions[index]! : 'b',
      );
      return !matchesGlob(wide, narrow) || matchesAsRegExp(wide, text);
    }),
    { seed: 2, numRuns: 5000 },
  );
  expect([matchesGlob('fix-*', 'fix-?/*'), matchesGlob('fix-?', 'fix-*')]).toEqual([true, false]);
});

test('a pattern that causes catastrophic backtracking in a regular expression is evaluated quickly', () => {
  expect(matchesGlob(`${'*a'.repeat(60)}b`, 'a'.repeat(128))).toBe(false);
});
