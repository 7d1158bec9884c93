import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TextStreamRenderer } from './text-stream.ts';
import { Screen } from './screen.ts';

function createFixture(before = '', lines = 10, historyLines = 1000) {
  const screen = new Screen({ cols: 10, rows: 4, historyLines });
  screen.feed(Buffer.from(before));
  const renderer = new TextStreamRenderer(screen, lines);
  const feedAndRead = (text) => (screen.feed(Buffer.from(text)), renderer.readNewText());
  return { screen, first: renderer.readNewText(), after: feedAndRead };
}

test('starts with the last lines', () => {
  expect(createFixture('1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n', 5).first).toBe('2\n3\n4\n5\n6\n');
  expect(createFixture('1\r\n2\r\n', 0).first).toBe('');
});

test('emits a prompt immediately, and continues its line', () => {
  const { after: feedAndRead } = createFixture();
  expect(feedAndRead('Name: ')).toBe('Name: ');
  expect(feedAndRead('')).toBe('');
  expect(feedAndRead('Ada\r\nHi\r\n')).toBe('Ada\nHi\n');
});

test('emits exactly the lines of a line-oriented program, however it is split and resized', () => {
  const line = fc.string({ unit: fc.constantFrom('a', 'b', ' ', '漢', 'é'), maxLength: 35, size: 'max' });
  const step = fc.record({ bytes: fc.integer({ min: 1, max: 90 }), cols: fc.option(fc.integer({ min: 3, max: 20 })) });
  fc.assert(
    fc.property(fc.array(line, { maxLength: 20 }), fc.array(step, { maxLength: 30 }), (lines, steps) => {
      const { screen, after: feedAndRead } = createFixture();
      let rest = Buffer.from(lines.map((text) => `\x1b[32m${text}\x1b[m\r\n`).join(''));
      let seen = '';
      for (const { bytes, cols } of steps) {
        // Between CR and LF the cursor is inside the line, so a reflow would change the effect of the LF.
        if (cols && rest[0] !== 0x0a) screen.resize({ cols, rows: 1 + (cols % 5) });
        seen += feedAndRead(rest.subarray(0, bytes));
        rest = rest.subarray(bytes);
      }
      expect(seen + feedAndRead(rest)).toBe(lines.map((text) => `${text}\n`).join(''));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('emits a one-line notice when lines were evicted', () => {
  const { after: feedAndRead } = createFixture('', 10, 10);
  const lines = feedAndRead(Array.from({ length: 20_000 }, (_, n) => `${n}\r\n`).join('')).split('\n');
  expect(lines[0]).toMatch(/^\[fleet: some lines/);
  expect(lines.slice(1, -1).map(Number)).toEqual(lines.slice(1, -1).map((_, n) => Number(lines[1]) + n));
  expect(lines.at(-2)).toBe('19999');
});

test('emits the changed rows for a program that redraws', () => {
  const { after: feedAndRead } = createFixture('$ top\r\n');
  expect(feedAndRead('\x1b[?1049h\x1b[Hload 1\r\nmem 5')).toBe('load 1\nmem 5\n');
  expect(feedAndRead('\x1b[Hload 2\r\nmem 5')).toBe('load 2\n');
  expect(feedAndRead('\x1b[?1049l$ ')).toBe('$ ');
});

test('puts each state of a progress line on its own line', () => {
  const { after: feedAndRead } = createFixture();
  expect(feedAndRead('10%') + feedAndRead('\r50%') + feedAndRead('\r100%\r\n')).toBe('10%\n50%\n100%\n');
});

test('continues after the screen is cleared', () => {
  const { after: feedAndRead } = createFixture('a\r\nb\r\n');
  expect(feedAndRead('\x1b[H\x1b[2J\x1b[3J') + feedAndRead('c') + feedAndRead('d\r\ne\r\n')).toBe('cd\ne\n');
});

test('a second renderer continues from the position of the first, in the middle of a line', () => {
  const screen = new Screen({ cols: 10, rows: 4, historyLines: 1000 });
  screen.feed(Buffer.from('1\r\n2\r\n3\r\n4\r\na long unfinished'));
  const first = new TextStreamRenderer(screen, 1);
  first.readNewText();
  screen.feed(Buffer.from(' line\r\n5\r\n6\r\n7\r\n8\r\n'));
  expect(new TextStreamRenderer(screen, 1, first.position).readNewText()).toBe(' line\n5\n6\n7\n8\n');
});
