import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DiffColorizer } from './diff-colorizer.ts';

const COLORS = { meta: '<m>', frag: '<f>', old: '<o>', new: '<n>' };

function colorize(chunks: Buffer[], stat = false) {
  const colorizer = new DiffColorizer(COLORS, { stat });
  return chunks
    .map((chunk) => colorizer.colorize(chunk))
    .join('')
    .replaceAll('\x1b[m', '</>');
}

test('each line type has its color, and control characters are shown as text', () => {
  const patch = 'diff --git a/x b/x\n--- a/x\n@@ -1 +1 @@\n same\n--- was\n+a\x1b[31;8m\x07\r\t好\n';
  expect(colorize([Buffer.from(patch)])).toBe(
    '<m>diff --git a/x b/x</>\n<m>--- a/x</>\n<f>@@ -1 +1 @@</>\n same\n<o>--- was</>\n<n>+a^[[31;8m^G^M\t好</>\n',
  );
  expect(colorize([Buffer.from(' a-+b | 3 ++-\n')], true)).toBe(' a-+b | 3 <n>++</><o>-</>\n');
});

test('bidirectional and invisible controls are shown by their code points', () => {
  expect(colorize([Buffer.from('+a\u202eb\u200b\u{e0041}\n')])).toBe('<n>+a<U+202E>b<U+200B><U+E0041></>\n');
});

test('a long line keeps its color across chunks', () => {
  const chunks = [`+${'a'.repeat(5000)}`, '-b\n c\n'].map((text) => Buffer.from(text));
  expect(colorize(chunks)).toBe(`<n>+${'a'.repeat(5000)}</><n>-b</>\n c\n`);
});

test('the output does not depend on chunk boundaries, and contains no control characters', () => {
  const patch = fc.string({ unit: fc.constantFrom('\x1b', '[8m', '+', '-', '@@', 'diff --git ', '好', '\x9b', '\n') });
  fc.assert(
    fc.property(patch, fc.nat(), (text, cut) => {
      const bytes = Buffer.from(`${text}\n`);
      const offset = cut % bytes.length;
      expect(colorize([bytes.subarray(0, offset), bytes.subarray(offset)])).toBe(colorize([bytes]));
      expect(colorize([bytes])).not.toMatch(/[^\P{Cc}\n]/u);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
