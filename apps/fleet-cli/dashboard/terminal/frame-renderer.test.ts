import { Unicode11Addon } from '@xterm/addon-unicode11';
import { Terminal } from '@xterm/headless';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameRenderer } from './frame-renderer.ts';
import { createSpan, fitBlock, fitLine, getLineWidth, type Line, parseStyledLine } from './line.ts';
import { selectTheme } from './theme.ts';
import { getTextWidth, wrapToWidth } from './width.ts';

const PROPERTY_OPTIONS = { seed: 9, numRuns: 200 };
const SIZE = { cols: 12, rows: 3 };
const theme = selectTheme(true, 0);

const createTextArbitrary = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 16 });
const text = createTextArbitrary('a', 'b', ' ', '日', '🎉', 'e\u0301', '─');
const controlText = createTextArbitrary(
  '\x1b',
  '[',
  ']',
  '\x9b',
  '\x07',
  '\r',
  '\n',
  '2J',
  '31m',
  '8;;',
  '\\',
  'K',
  '\u202e',
  'x',
);
const line = fc
  .array(fc.tuple(text, fc.constantFrom('plain', 'bad')), { maxLength: 4 })
  .map((parts) => parts.map((part) => createSpan(...part)));
const toPlainText = (spans: Line) => spans.map((each) => each.text).join('');

test('a fitted line has the exact width, and wrapping preserves the text', () => {
  fc.assert(
    fc.property(line, fc.integer({ min: 2, max: 30 }), fc.boolean(), (spans, width, atSpaces) => {
      const fitted = fitLine(spans, width);
      expect([getLineWidth(fitted), getTextWidth(toPlainText(fitted))]).toEqual([width, width]);
      const rows = wrapToWidth(toPlainText(spans), width, { atSpaces });
      expect(rows.join('')).toBe(toPlainText(spans));
      expect(Math.max(...rows.map(getTextWidth))).toBeLessThanOrEqual(width);
    }),
    PROPERTY_OPTIONS,
  );
});

test('after any sequence of frames the terminal shows the last one, and a repeated frame produces no output', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.array(line, { maxLength: 3 }), { minLength: 1, maxLength: 4 }), async (pages) => {
      const terminal = new Terminal({ ...SIZE, allowProposedApi: true });
      terminal.loadAddon(new Unicode11Addon());
      terminal.unicode.activeVersion = '11';
      const renderer = new FrameRenderer();
      const frames = pages.map((page) => fitBlock(page, SIZE));
      const output = frames.map((frame) => renderer.render(frame, theme)).join('');
      await new Promise<void>((done) => terminal.write(`\x1b[?7l${output}`, done));
      const actualRows = frames.at(-1)!.map((_, y) => terminal.buffer.active.getLine(y)!.translateToString());
      expect(actualRows).toEqual(frames.at(-1)!.map(toPlainText));
      expect(renderer.render(frames.at(-1)!, theme)).toBe('');
      terminal.dispose();
    }),
    { ...PROPERTY_OPTIONS, numRuns: 100 },
  );
});

test('only text and colors from a pane or host reach the terminal', () => {
  fc.assert(
    fc.property(controlText, (input) => {
      const output = new FrameRenderer().render([[createSpan(input)], parseStyledLine(input)], theme);
      const rendererSequences = /\x1b\[(\?2026[hl]|\?25l|\d+;\d+H|\d+[GX]|[\d;:]*m)/g;
      expect(output.replace(rendererSequences, '')).not.toMatch(/[\p{Cc}\u202e]/u);
    }),
    { ...PROPERTY_OPTIONS, numRuns: 1000 },
  );
  expect(
    parseStyledLine('a\x1b[0;31mb\x1b]8;;http://x\x1b\\c\x1b[m').map(({ text: spanText, sgr }) => [spanText, sgr]),
  ).toEqual([
    ['a', ''],
    ['b', '0;31'],
    ['c', '0;31'],
  ]);
});
