import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toBytes, joinWithNul, parseIdentity, parseNumstat, parsePaths, parseRawDiff } from './parse-output.ts';

const RUNS = { seed: 7, numRuns: 200 };
const NUL = Buffer.of(0);

/** Includes names that look like the surrounding records, which could confuse a parser. */
const name = fc.oneof(
  fc.string({ unit: 'binary', minLength: 1 }).filter((text) => !text.includes('\0')),
  fc.constantFrom('1\t2\t', '-\t-\tx', ':100644 100644 a b M', '\n', '\t'),
);
const pathBytes = fc.oneof(name, fc.uint8Array({ min: 1, minLength: 1 })).map((path) => Buffer.from(path));

test('paths are passed back to git with identical bytes', () => {
  fc.assert(
    fc.property(fc.array(pathBytes), (paths) => {
      const output = Buffer.concat(paths.flatMap((path) => [path, NUL]));
      expect(parsePaths(output).map(toBytes)).toEqual(paths);
      expect(joinWithNul(parsePaths(output))).toEqual(output);
    }),
    RUNS,
  );
});

test('parseRawDiff returns the new mode and id of each path', () => {
  const entry = fc.record({
    mode: fc.constantFrom('000000', '100644', '100755', '120000', '160000'),
    id: fc.stringMatching(/^[0-9a-f]{40}$/),
    path: pathBytes,
  });
  fc.assert(
    fc.property(fc.array(entry), (entries) => {
      const createHeader = (mode: string, id: string) => Buffer.from(`:100644 ${mode} ${'f'.repeat(40)} ${id} M\0`);
      const output = Buffer.concat(entries.flatMap(({ mode, id, path }) => [createHeader(mode, id), path, NUL]));
      expect(parseRawDiff(output).map((parsed) => ({ ...parsed, path: toBytes(parsed.path) }))).toEqual(entries);
    }),
    RUNS,
  );
});

test('parseNumstat returns the file names and line totals, including renames and binary files', () => {
  const change = fc.record({ lines: fc.option(fc.tuple(fc.nat(), fc.nat())), from: fc.option(name), path: name });
  fc.assert(
    fc.property(fc.array(change), (changes) => {
      const records = changes.map(
        ({ lines, from, path }) => `${(lines ?? ['-', '-']).join('\t')}\t${from ? `\0${from}\0` : ''}${path}\0`,
      );
      const sumColumn = (column: 0 | 1) => changes.reduce((total, { lines }) => total + (lines?.[column] ?? 0), 0);
      expect(parseNumstat(Buffer.from(records.join('')))).toEqual({
        files: changes.map(({ path }) => path),
        added: sumColumn(0),
        removed: sumColumn(1),
      });
    }),
    RUNS,
  );
});

test('parseIdentity returns the name and the email address', () => {
  const part = fc.string({ unit: 'grapheme' }).filter((text) => !/[<>\n]/.test(text));
  fc.assert(
    fc.property(part, part, (user, email) => {
      expect(parseIdentity(`${user} <${email}> 1700000000 +0800`)).toEqual({ name: user, email });
    }),
    RUNS,
  );
});
