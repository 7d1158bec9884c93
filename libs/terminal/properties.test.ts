import { Unicode11Addon } from '@xterm/addon-unicode11';
import { Terminal } from '@xterm/headless';
import fc from 'fast-check';
import { test, expect } from 'vitest';
import { Screen, savedScreenSchema } from './screen.ts';

const RUNS = { seed: 7501, numRuns: Number(process.env.FLEET_PROPERTY_RUNS ?? 200) };

const size = fc.record({ cols: fc.integer({ min: 2, max: 12 }), rows: fc.integer({ min: 2, max: 6 }) });
const small = fc.nat(7);
const prefixed = (prefix, list) => fc.constantFrom(...list.split(',').map((rest) => prefix + rest));

const text = fc.string({ unit: fc.constantFrom('a', 'b', ' ', '─', 'e\u0301', '漢', '✅', '😀'), minLength: 1 });
const style = prefixed('\x1b[', 'm,1m,2;3m,7;9m,31m,92;104m,44m,38;5;99m,48;2;1;2;3m,4m,4:3m,4;58;5;3m,24m,39;49m');
/** Sequences that fleet and plain xterm.js handle identically. */
const drawing = fc.oneof(
  { weight: 5, arbitrary: text },
  { weight: 3, arbitrary: fc.constantFrom('\r\n', '\r\n', '\r', '\n', '\b', '\t', '\x1bM', '\x1bD', '\x1bE') },
  { weight: 2, arbitrary: style },
  fc.tuple(small, fc.constantFrom(...'ABCDEFGdLMPX@'.split(''))).map(([count, final]) => `\x1b[${count}${final}`),
  fc.tuple(small, small, fc.constantFrom('H', 'H', 'r')).map(([a, b, final]) => `\x1b[${a};${b}${final}`),
  prefixed('\x1b', '[K,[1K,[2K,[J,[2J,[4h,[4l,(0,(B'),
);
const setting = fc.oneof(
  fc
    .tuple(fc.constantFrom(1, 6, 7, 25, 47, 66, 1000, 1002, 1004, 1006, 1048, 1049, 1049, 2004, 2026), fc.boolean())
    .map(([mode, on]) => `\x1b[?${mode}${on ? 'h' : 'l'}`),
  prefixed('\x1b', '7,8,=,>,H,c,)0,[!p,[3g,[Z,[2I,[2S,[T,[1J,[3b,[5 q,[>4;2m,[>7u,[<u,[=1;2u,[?1;2048;2004h'),
  fc.constantFrom('\x0e', '\x0f', '\x1b]8;id=1;http://a\x1b\\', '\x1b]8;;\x07', '\u0301'),
);
const query = prefixed(
  '\x1b',
  '[c,[>c,[6n,[?6n,[5n,[?2026$p,[4$p,[>q,[?u,[?4m,[18t,[21t,P$qm\x1b\\,]11;?\x07,]7501;?\x1b\\,]52;c;?\x07,Z',
);
const signal = prefixed('\x1b', ']2;tï\x07,]7501;state=done\x1b\\,]9;hi\x07,[22t,[23t,[3J');
const fragment = fc.oneof(
  fc.constantFrom('\x1b', '\x1b[', '\x1b]', '\x1bP', '\x1b_', '\x18', '\x07', '\x05', '\x9b', '\x9c', '6n', 'c', ';'),
  fc.uint8Array({ maxLength: 4 }),
);

const createStreamArbitrary = (...kinds) =>
  fc
    .array(fc.oneof(...kinds), { maxLength: 40, size: 'max' })
    .map((parts) => Buffer.concat(parts.map((part) => Buffer.from(part))));
const wellFormed = createStreamArbitrary(drawing, drawing, setting);
const anything = createStreamArbitrary(drawing, drawing, setting, query, signal, fragment);

const createScreen = (dimensions) => new Screen({ ...dimensions, historyLines: 1000 });

function feedChunks(screen, chunks) {
  const results = chunks.map((chunk) => screen.feed(chunk));
  const events = results.flatMap((part) => part.events);
  return {
    reply: results.map((part) => part.reply).join(''),
    forViewers: Buffer.concat(results.map((part) => part.forViewers)).toString(),
    // Repeats within one chunk are merged.
    events: events.filter(({ type }, at) => !['bell', 'reset'].includes(type) || type !== events[at - 1]?.type),
  };
}

function saveAndRestore(screen) {
  const saved = screen.save();
  expect(saved.history.blocks).toEqual([]);
  return Screen.restore(savedScreenSchema.parse(JSON.parse(JSON.stringify(saved))), [], 1000);
}

/** Unmodified xterm.js, through its public API. */
async function runPlainXterm(dimensions, bytes) {
  const terminal = new Terminal({ ...dimensions, allowProposedApi: true, logLevel: 'off' });
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = '11';
  let responses = '';
  terminal.onData((data) => (responses += data));
  await new Promise((done) => terminal.write(bytes, done));
  return { buffer: terminal.buffer.active, answers: responses };
}

/** What a user sees: an erased cell and a space are equivalent. */
function getAppearance({ buffer }, { cols, rows }) {
  const lines = Array.from({ length: rows }, (_, y) => buffer.getLine(buffer.baseY + y));
  const describeCell = (cell) =>
    cell.getChars().trim()
      ? [cell.getChars(), cell.getFgColor(), cell.getBgColor(), cell.isBold(), cell.isInverse(), cell.isUnderline()]
      : [cell.getBgColor()];
  return {
    cursor: [buffer.cursorX, buffer.cursorY],
    rows: lines.map((line, y) => {
      // The cell that a wide character skipped by wrapping early cannot be drawn without breaking the wrap.
      const skips = lines[y + 1]?.isWrapped && lines[y + 1].getCell(0).getWidth() === 2;
      const cells = Array.from({ length: skips ? cols - 1 : cols }, (_, x) => describeCell(line.getCell(x)).join());
      return `${y > 0 && line.isWrapped ? '>' : ''}${cells.join('|')}`;
    }),
  };
}

const renderScreen = (screen, historyFrom) => screen.render({ size: screen.size, historyFrom });

test('where the output is split makes no difference', () => {
  fc.assert(
    fc.property(size, anything, (dimensions, bytes) => {
      const [unsplit, split] = [createScreen(dimensions), createScreen(dimensions)];
      const oneByOne = [...bytes].map((byte) => Buffer.of(byte));
      expect(feedChunks(split, oneByOne)).toEqual(feedChunks(unsplit, [bytes]));
      expect(split.save()).toEqual(unsplit.save());
    }),
    RUNS,
  );
});

test('the plain-text fast path gives the same state as full emulation', () => {
  const word = fc.string({ unit: fc.constantFrom('a', 'b', ' '), maxLength: 4 });
  const reset = fc.constantFrom('\x1b[m', '\x1b[0m');
  const simple = fc.oneof(
    word,
    fc.tuple(style, word, reset, word).map((parts) => parts.join('')),
  );
  const line = fc.oneof({ weight: 30, arbitrary: simple.map((each) => `${each}\r\n`) }, drawing, setting, fragment);
  const burst = fc
    .array(line, { minLength: 100, maxLength: 300 })
    .map((parts) => Buffer.concat(parts.map((part) => Buffer.from(part))));
  const getScrollbackCells = (screen) => {
    const viewer = createScreen({ ...screen.size, rows: 1 });
    for (const byte of screen.render({ size: screen.size, historyFrom: 0 })) viewer.feed(Buffer.of(byte));
    return viewer.save().history;
  };
  let differenceCount = 0;
  fc.assert(
    fc.property(size, anything, burst, (dimensions, before, bytes) => {
      const [unsplit, split] = [createScreen(dimensions), createScreen(dimensions)];
      const oneByOne = [...bytes].map((byte) => Buffer.of(byte));
      expect(feedChunks(unsplit, [before, bytes])).toEqual(feedChunks(split, [before, ...oneByOne]));
      const [skipped, emulated] = [unsplit, split].map((screen) => screen.save());
      expect({ ...skipped, history: unsplit.historyEnd }).toEqual({ ...emulated, history: split.historyEnd });
      expect(unsplit.getLastLines(1000)).toEqual(split.getLastLines(1000));
      expect(getScrollbackCells(unsplit)).toEqual(getScrollbackCells(split));
      // A fast-path line keeps its SGR sequences as the program wrote them.
      if (skipped.history.open !== emulated.history.open) differenceCount++;
    }),
    RUNS,
  );
  expect(differenceCount).toBeGreaterThan(RUNS.numRuns / 10);
});

test('a save and restore at any byte makes no difference', () => {
  fc.assert(
    fc.property(size, anything, fc.nat(), (dimensions, bytes, cut) => {
      const at = cut % (bytes.length + 1);
      const original = createScreen(dimensions);
      original.feed(bytes.subarray(0, at));
      const resumed = saveAndRestore(original);
      expect(feedChunks(resumed, [bytes.subarray(at)])).toEqual(feedChunks(original, [bytes.subarray(at)]));
      expect(resumed.save()).toEqual(original.save());
    }),
    RUNS,
  );
});

test('the fast paths for text and scrolling, and a frame of the result, match plain xterm.js', async () => {
  await fc.assert(
    fc.asyncProperty(size, createStreamArbitrary(drawing), async (dimensions, bytes) => {
      const screen = createScreen(dimensions);
      screen.feed(bytes);
      const [direct, viewer] = await Promise.all(
        [bytes, renderScreen(screen)].map((all) => runPlainXterm(dimensions, all)),
      );
      expect(getAppearance(viewer, dimensions)).toEqual(getAppearance(direct, dimensions));
      expect(screen.historyEnd).toBe(direct.buffer.baseY);
      expect(viewer.buffer.baseY).toBe(0);
    }),
    RUNS,
  );
});

test('a frame brings a viewer from any state to one where raw output can follow', () => {
  // Settings are read back with queries. The saved attributes and cursor are observable only after a restore.
  const probe = Buffer.from(
    [1, 6, 7, 25, 66, 1000, 1002, 1004, 1006, 1049, 2004, 2026].map((mode) => `\x1b[?${mode}$p`).join('') +
      '\x1b[4$p\x1b[?u\x1b[?4m\x1bP$q q\x1b\\\x1bP$qr\x1b\\\x1bP$qm\x1b\\\x1b[6nq\x1b8\x1bP$qm\x1b\\\x1b[6nq',
  );
  const observe = (screen) => [screen.feed(probe).reply, screen.getVisibleLines()];
  fc.assert(
    fc.property(size, wellFormed, wellFormed, wellFormed, (dimensions, earlier, missed, live) => {
      const [pane, viewer] = [createScreen(dimensions), createScreen(dimensions)];
      viewer.feed(createScreen(dimensions).feed(earlier).forViewers);
      const scrollback = viewer.historyEnd;
      pane.feed(missed);
      expect(viewer.feed(renderScreen(pane))).toMatchObject({ reply: '', events: [] });
      expect(viewer.historyEnd).toBe(scrollback);
      // A combining mark attaches to a space but not to an erased cell, and a frame draws one as the other.
      viewer.feed(pane.feed(Buffer.from(live.toString().replace(/(?<!e)\u0301/g, ''))).forViewers);
      expect(observe(viewer)).toEqual(observe(pane));
      for (const screen of [pane, viewer]) screen.feed(Buffer.from('\x1b[?1049l'));
      expect(observe(viewer)).toEqual(observe(pane));
    }),
    RUNS,
  );
});

test('frames add each scrollback line to the viewer once, with its soft wraps', () => {
  const output = createStreamArbitrary(text, text, style, fc.constant('\r\n'));
  fc.assert(
    fc.property(size, fc.array(output, { maxLength: 4 }), (dimensions, bursts) => {
      const [pane, viewer] = [createScreen(dimensions), createScreen(dimensions)];
      for (const burst of bursts) {
        const mark = pane.historyEnd;
        pane.feed(burst);
        viewer.feed(renderScreen(pane, mark));
      }
      expect(viewer.historyEnd).toBe(pane.historyEnd);
      expect(viewer.getLastLines(1000)).toEqual(pane.getLastLines(1000));
    }),
    RUNS,
  );
});

test('no output for a viewer makes its terminal respond', async () => {
  await fc.assert(
    fc.asyncProperty(
      size,
      createStreamArbitrary(query, fragment, fragment, signal, setting),
      async (dimensions, bytes) => {
        const pane = createScreen(dimensions);
        const sent = Buffer.concat([pane.feed(bytes).forViewers, renderScreen(pane, 0)]);
        expect((await runPlainXterm({ ...dimensions, scrollback: 0 }, sent)).answers).toBe('');
        expect(createScreen(dimensions).feed(sent).reply).toBe('');
      },
    ),
    RUNS,
  );
});

test('resizing loses no text', () => {
  fc.assert(
    fc.property(size, createStreamArbitrary(drawing), fc.array(size, { maxLength: 3 }), (dimensions, bytes, sizes) => {
      const screen = createScreen(dimensions);
      const allText = () => screen.getLastLines(1000).join('').replaceAll(' ', '');
      screen.feed(bytes);
      const before = allText();
      for (const next of sizes) screen.resize(next);
      expect(allText()).toBe(before);
    }),
    RUNS,
  );
});

test('any mix of output, resizes, notices and restarts leaves a state that can be saved and rendered', () => {
  const step = fc.oneof(anything, size, fc.constantFrom('appendNotice', 'resetForNewRun'));
  fc.assert(
    fc.property(size, fc.array(step, { maxLength: 8 }), size, (dimensions, steps, viewerSize) => {
      const screen = createScreen(dimensions);
      for (const next of steps) {
        if (Buffer.isBuffer(next)) screen.feed(next);
        else if (typeof next === 'string') screen[next]('gap');
        else screen.resize(next);
      }
      expect(saveAndRestore(screen).save()).toEqual(screen.save());
      const viewer = createScreen(viewerSize);
      viewer.feed(screen.render({ size: viewerSize, notice: '漢 notice' }));
      expect(viewer.historyEnd).toBe(0);
    }),
    RUNS,
  );
});
