import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { analyzeCase, parseCases } from './cases.fixture.ts';

const caseFiles: Record<string, string> = import.meta.glob('./cases/*.txt', {
  query: '?raw',
  import: 'default',
  eager: true,
});
const caseFileNames = Object.keys(caseFiles);
const detectFlags = async (change) => (await analyzeCase(change)).flags.map(({ text }) => text);
const detectEditFlags = (path: string, before: string, after: string) =>
  detectFlags({ before: new Map([[path, before]]), after: new Map([[path, after]]), check: undefined });

describe.each(caseFileNames)('%s', (name) => {
  const selectCases = (isSuspect: boolean) =>
    parseCases(caseFiles[name]!).filter(({ expectedFlag }) => (expectedFlag !== undefined) === isSuspect);

  test.each(selectCases(false))('does not flag: $title', async (each) => {
    expect(await detectFlags(each)).toEqual([]);
  });

  test.each(selectCases(true))('raises $expectedFlag: $title', async (each) => {
    expect((await detectFlags(each)).join('\n')).toContain(each.expectedFlag);
  });
});

test('a flag names the file and the line', async () => {
  const before =
    "test('a', () => {\n  expect(a()).toBe(1);\n  expect(b()).toBe(2);\n});\n\ntest('c', () => {\n  expect(c()).toBe(3);\n});\n";
  const after = "// New.\ntest.only('a', () => {\n  expect(a()).toBe(1);\n});\n";
  expect(await detectEditFlags('x.test.js', before, after)).toEqual([
    'x.test.js:6: deletes the test "c"',
    `x.test.js:2: focuses the test "a": test.only`,
    'x.test.js:3: drops an assertion in the test "a"',
  ]);
});

test('CRLF line endings, a BOM and blank lines raise no flag', async () => {
  for (const [path, content] of caseFileNames.flatMap((name) => [...(parseCases(caseFiles[name]!)[0]?.before ?? [])])) {
    expect(await detectEditFlags(path, content, `\uFEFF${content.replaceAll('\n', '\r\n')}\r\n`)).toEqual([]);
  }
});

test('a file that is corrupted at any offset is parsed, and raises no flag against itself', async () => {
  const files = caseFileNames.flatMap((name) => [...(parseCases(caseFiles[name]!)[0]?.before ?? [])]);
  const delimiterText = fc.string({ unit: fc.constantFrom(...'(){}[]"\'`/\\*#\n ;'.split('')), maxLength: 6 });
  const property = fc.asyncProperty(
    fc.constantFrom(...files),
    fc.nat(),
    delimiterText,
    async ([path, content], offset, text) => {
      const corrupted = content.slice(0, offset % content.length) + text + content.slice((offset % content.length) + 3);
      for (const flag of await detectEditFlags(path, content, corrupted)) expect(flag).toMatch(/^\S+:[1-9]\d*: /);
      expect(await detectEditFlags(path, corrupted, `${corrupted}\n`)).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 300 });
});
