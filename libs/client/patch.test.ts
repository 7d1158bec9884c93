import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePatch } from './patch.ts';

test('each line of a hunk gets its number in the new file, or in the old file if it was removed', () => {
  const line = fc.tuple(fc.constantFrom(' ', '+', '-'), fc.constantFrom('', '-- a/x', '++ b/x', '@@ -1 +1 @@', 'code'));
  const checkHunk = (lines: [string, string][], oldStart: number, newStart: number) => {
    const header = [
      'diff --git a/x b/y',
      '--- a/old name\t',
      String.raw`+++ "b/\"new\"\t\001"`,
      `@@ -${oldStart},9 +${newStart},9 @@`,
    ];
    const rows = parsePatch([...header, ...lines.map((each) => each.join('')), '\\ No newline', ''].join('\n'));
    const countBefore = (index: number, skippedSign: string) =>
      lines.slice(0, index).filter(([sign]) => sign !== skippedSign).length;
    expect(rows.flatMap(({ location }) => location ?? [])).toEqual(
      lines.map(([sign], index) =>
        sign === '-'
          ? { side: 'old', file: 'old name', line: oldStart + countBefore(index, '+') }
          : { side: 'new', file: '"new"\t\x01', line: newStart + countBefore(index, '-') },
      ),
    );
  };
  fc.assert(fc.property(fc.array(line), fc.nat(999), fc.nat(999), checkHunk), { seed: 1 });
});
