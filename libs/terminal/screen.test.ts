import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { Screen } from './screen.ts';

const ST = '\x1b\\';
const STATUS_REPLY = '\x1b]7501;?:states=idle,working,done,blocked,error:kinds=permission,question,auth';

function createScreen(output = '', { cols = 10, rows = 4, historyLines = 1000 } = {}) {
  const screen = new Screen({ cols, rows, historyLines });
  screen.feed(Buffer.from(output));
  return screen;
}

function feed(output, screen = createScreen()) {
  const result = screen.feed(Buffer.from(output));
  return { ...result, forViewers: result.forViewers.toString() };
}

const queryCursor = (screen) => feed('\x1b[6n', screen).reply.slice(2, -1);
const createNumberedLines = (count) => Array.from({ length: count }, (_, n) => `line ${n}`);
const toOutput = (lines) => lines.map((line) => `${line}\r\n`).join('');

describe('queries', () => {
  const responses = [
    ['\x1b[c', '\x1b[?62;22c'],
    ['\x1b[>c', '\x1b[>1;10;0c'],
    ['\x1b[5n', '\x1b[0n'],
    ['\x1b[6n', '\x1b[1;1R'],
    ['\x1b[?2026$p', '\x1b[?2026;2$y'],
    ['\x1b[?2048$p', '\x1b[?2048;0$y'],
    [`\x1bP$qr${ST}`, `\x1bP1$r1;4r${ST}`],
    [`\x1bP$qrm -rf${ST}`, `\x1bP0$r${ST}`],
    ['\x1b[>0q', `\x1bP>|fleet${ST}`],
    ['\x1b[?u', '\x1b[?0u'],
    ['\x1b[?4m', '\x1b[>4;0m'],
    ['\x1b[18t', '\x1b[8;4;10t'],
    ['\x1b]4;196;?\x07', '\x1b]4;196;rgb:ffff/0000/0000\x07'],
    [`\x1b]10;?;?${ST}`, `\x1b]10;rgb:e5e5/e5e5/e5e5${ST}\x1b]11;rgb:0000/0000/0000${ST}`],
    [`\x1b]7501;?${ST}`, STATUS_REPLY + ST],
    ['\x1b]7501;?\x07', `${STATUS_REPLY}\x07`],
  ];

  test('each gets one response, in order, and none reaches a viewer', () => {
    const reply = responses.map(([, answer]) => answer).join('');
    expect(feed(responses.map(([query]) => query).join(''))).toEqual({ reply, forViewers: '', events: [] });
  });

  test('an echoed response gets no response', () => {
    expect(feed(responses.map(([, answer]) => answer).join('')).reply).toBe('');
  });

  test('the cursor is reported from the origin, and never beyond the margin', () => {
    expect(queryCursor(createScreen('\x1b[2;4r\x1b[?6h\x1b[B\x1b[3G'))).toBe('2;3');
    expect(queryCursor(createScreen('0123456789'))).toBe('1;10');
  });
});

describe('output for viewers', () => {
  test.each([
    ['a clipboard read', '\x1b]52;c;?\x07'],
    ['a title report', '\x1b[21t'],
    ['a title', '\x1b]0;x\x07\x1b[22t\x1b[23t'],
    ['a window change', '\x1b[8;5;5t\x1b[?3h'],
    ['a mode that sends reports', '\x1b[?2048h\x1b[?2031h'],
    ['a status report', `\x1b]7501;state=clear${ST}`],
    ['a notification that wants an answer', `\x1b]99;p=?;${ST}\x1b]99;a=report;hi${ST}\x1b]9;5\x07`],
    ['a notification with a C1 control', '\x1b]9;a\x9c\x9b6n\x07'],
    ['an answerback request', '\x05\x1bZ'],
    ['a passthrough or an image', `\x1bPtmux;x${ST}\x1b_Ga=q${ST}`],
  ])('%s is not forwarded and gets no response', (_, sequence) => {
    expect(feed(`a${sequence}b`)).toMatchObject({ reply: '', forViewers: 'ab' });
  });

  test('ordinary output and one-time sequences are forwarded without a copy', () => {
    const bytes = Buffer.from(`\x1b[1mé\x1b(B\x07\x1b]52;c;aGk=\x07\x1b]9;hi\x07\x1b]8;;http://a${ST}x\x1b]8;;${ST}`);
    expect(createScreen().feed(bytes).forViewers).toBe(bytes);
  });

  test('only the safe modes of a list are forwarded', () => {
    expect(feed('\x1b[?1000;2048;1006h').forViewers).toBe('\x1b[?1000h\x1b[?1006h');
  });

  test('keyboard flags are absolute, and belong to their screen', () => {
    expect(feed('\x1b[>1u\x1b[>7u\x1b[<u\x1b[<9u').forViewers).toBe('\x1b[=1;1u\x1b[=7;1u\x1b[=1;1u\x1b[=0;1u');
    expect(feed('\x1b[?1049h\x1b[>7u\x1b[?1049l\x1b[?u')).toMatchObject({
      reply: '\x1b[?0u',
      forViewers: '\x1b[?1049h\x1b[=7;1u\x1b[=0;1u\x1b[?1049l\x1b[=0;1u',
    });
  });

  test("a program's tab stops do not change the viewer's", () => {
    expect(feed('\x1b[3g\x1b[4G\x1bH\r\t').forViewers).toBe('\x1b[4G\r\x1b[4G');
  });
});

describe('events', () => {
  test('are reported in order', () => {
    expect(feed(`\x1b]2;héllo\x07\x07\x07\x1b]133;A${ST}\x1bc`).events).toEqual([
      { type: 'title', title: 'héllo' },
      { type: 'bell' },
      { type: 'osc', code: 133, text: 'A' },
      { type: 'reset' },
    ]);
  });

  test('the title is restored from the stack', () => {
    expect(createScreen('\x1b]2;sh\x07\x1b[22;0t\x1b]2;vim\x07\x1b[23;0t').title).toBe('sh');
  });

  test('a status report may have 4096 bytes, its terminator included', () => {
    const reports = (length, end) => feed(`\x1b]7501;${'x'.repeat(length)}${end}`).events.length;
    expect([reports(4087, ST), reports(4088, ST), reports(4088, '\x07'), reports(4089, '\x07')]).toEqual([1, 0, 1, 0]);
  });

  test('inside a report CAN cancels, other controls are ignored, ESC ends it and C1 is text', () => {
    const texts = (output) => feed(output).events.map((signal) => signal.text);
    expect(texts('\x1b]7501;a\x18')).toEqual([]);
    expect(texts('\x1b]7501;a\r\nb\x07')).toEqual(['ab']);
    expect(texts('\x1b]7501;a\x1b[m')).toEqual(['a']);
    expect(texts('\x1b]7501;a\x9cb\x07')).toEqual(['a\x9cb']);
  });
});

describe('text', () => {
  test('a character that is split after a byte 0x80 is decoded correctly', () => {
    const screen = createScreen();
    for (const part of [[0xe2, 0x80], [0xa6]]) screen.feed(Buffer.from(part));
    expect(screen.getVisibleLines()[0]).toBe('…');
  });

  test('a check-mark emoji takes two cells', () => {
    expect(queryCursor(createScreen('✅'))).toBe('1;3');
  });

  test('a combining mark joins its character across an SGR', () => {
    expect(createScreen('e\x1b[1m\u0301x').getVisibleLines()[0]).toBe('e\u0301x');
  });

  test('the last used row is that of the main screen', () => {
    expect(createScreen('a\r\nb\r\nc\x1b[H\x1b[?1049h\x1b[4Hx').lastUsedRow).toBe(2);
  });
});

describe('scrollback', () => {
  test('keeps what scrolls out of a region at the top, by CSI S or a line feed', () => {
    const screen = createScreen('a\r\nb\r\nc\r\nprompt\x1b[1;3r\x1b[2S\x1b[3H\n');
    expect(screen.historyEnd).toBe(3);
    expect(screen.getLastLines(99)).toEqual(['a', 'b', 'c', '', '', '', 'prompt']);
  });

  test('gets no rows from a lower region or the alternate screen', () => {
    expect(createScreen('\x1b[2;4r\x1b[2S\x1b[r\x1b[?1049h\n\n\n\n\n').historyEnd).toBe(0);
  });

  test('keeps at least the configured number of lines, and evicts older ones', () => {
    const lines = createScreen(toOutput(createNumberedLines(30_000)), { historyLines: 5000 }).getLastLines(99_999);
    expect(lines.length).toBeGreaterThan(5000);
    expect(lines.length).toBeLessThan(10_000);
    expect(lines).toEqual(createNumberedLines(30_000).slice(-lines.length));
  });

  test('CSI 3 J clears it, and row numbers are preserved', () => {
    const screen = createScreen(`${toOutput(createNumberedLines(5))}\x1b[3J`);
    expect([screen.historyEnd, screen.getLastLines(99)]).toEqual([2, createNumberedLines(5).slice(2)]);
  });

  test('survives a save, and a missing or corrupt block becomes a marked gap', async () => {
    const original = createScreen(toOutput(createNumberedLines(12_000)), { cols: 20, historyLines: 20_000 });
    const [screen, saving] = [original.save(), original.saveBlocks()];
    // Output continues while the blocks are compressed, and evicts them.
    original.feed(Buffer.from(toOutput(createNumberedLines(40_000))));
    const blocks = await saving;
    expect(Screen.restore(screen, blocks, 20_000).getLastLines(99_999)).toEqual(createNumberedLines(12_000));

    const corrupted = Buffer.from(blocks[1].bytes);
    corrupted[100] ^= 1;
    const lines = Screen.restore(screen, [{ id: 1, bytes: corrupted }, ...blocks.slice(2)], 20_000).getLastLines(
      99_999,
    );
    expect(lines.slice(0, 2)).toEqual(Array(2).fill('[fleet: part of the history could not be read]'));
    expect(lines.slice(2)).toEqual(createNumberedLines(12_000).slice(2 - lines.length));
  });
});

describe('resizing', () => {
  test('reflows lines and keeps the cursor on its character', () => {
    const screen = createScreen('0123456789abc\r\n$ ls\b\b');
    screen.resize({ cols: 20, rows: 4 });
    expect([screen.getVisibleLines(), queryCursor(screen)]).toEqual([['0123456789abc', '$ ls', '', ''], '2;3']);
    screen.resize({ cols: 3, rows: 3 });
    expect([screen.getVisibleLines(), queryCursor(screen)]).toEqual([['c', '$ l', 's'], '2;3']);
    expect(screen.getLastLines(9)).toEqual(['0123456789abc', '$ ls']);
  });

  test('moves rows back from the scrollback, also from a stored block, but not from before a clear', () => {
    const screen = createScreen(toOutput(createNumberedLines(3400)), { historyLines: 5000 });
    screen.resize({ cols: 10, rows: 200 });
    expect(screen.getVisibleLines()).toEqual([...createNumberedLines(3400).slice(-199), '']);
    expect(screen.getLastLines(9999)).toEqual(createNumberedLines(3400));
    feed('\x1b[H\x1b[2J$', screen);
    screen.resize({ cols: 10, rows: 300 });
    expect(screen.getVisibleLines()[0]).toBe('$');
  });

  test('resizes the main screen while the alternate one is active', () => {
    const screen = createScreen('0123456789abc\r\n\x1b[?1049h\x1b[Hvim');
    screen.resize({ cols: 20, rows: 4 });
    expect(screen.getVisibleLines()[0]).toBe('vim');
    feed('\x1b[?1049l$', screen);
    expect(screen.getVisibleLines()).toEqual(['0123456789abc', '$', '', '']);
  });
});

describe('render', () => {
  function renderToViewer(pane, options) {
    const viewer = createScreen('', options.size);
    viewer.feed(pane.render(options));
    return viewer;
  }

  test('restores the modes that keys and the mouse depend on, and the scroll region', () => {
    const modes = ['\x1b[?1002h', '\x1b[?1006h', '\x1b[=7;1u', '\x1b[>4;2m', '\x1b[5 q', '\x1b[2;3r', '\x1b[?2004h'];
    const frame = createScreen(modes.join('')).render({ size: { cols: 10, rows: 4 } });
    expect(modes.filter((mode) => !frame.includes(mode))).toEqual([]);
  });

  test('leaves a wrap pending on a full row', () => {
    const viewer = renderToViewer(createScreen('0123456789'), { size: { cols: 10, rows: 4 } });
    feed('x', viewer);
    expect(viewer.getVisibleLines()).toEqual(['0123456789', 'x', '', '']);
  });

  test('keeps links and underline styles, also in the history', () => {
    const pane = createScreen(`\x1b]8;;http://a${ST}\x1b[4:3;58;5;9mx\x1b]8;;${ST}\x1b[m\n\n\n\n`);
    const frame = pane.render({ size: pane.size, historyFrom: 0 }).toString();
    expect(frame).toContain(`\x1b[0;4:3;58:5:9m\x1b]8;;http://a${ST}x\x1b]8;;${ST}`);
  });

  test('replays no bell, clipboard write or notification', () => {
    const pane = createScreen('\x07\x1b]52;c;aGk=\x07\x1b]9;hi\x07\n\n\n\n\n');
    expect(pane.render({ size: pane.size, historyFrom: 0 }).toString()).not.toMatch(/\x07|\x1b\](?!8;)/);
  });

  test("clips to a smaller viewer, and keeps the cursor's row visible", () => {
    const viewer = renderToViewer(createScreen('a\r\nb\r\nxx漢y\r\n$ '), { size: { cols: 3, rows: 2 } });
    expect([viewer.getVisibleLines(), queryCursor(viewer)]).toEqual([['xx', '$'], '2;3']);
  });

  test('draws a notice over the bottom row, as plain text', () => {
    const viewer = renderToViewer(createScreen('1\r\n2\r\n3\r\n444444444'), {
      size: { cols: 10, rows: 4 },
      notice: 'a\x1b[6n',
    });
    expect(viewer.getVisibleLines()).toEqual(['1', '2', '3', 'a [6n']);
  });
});

describe('changes made by fleet', () => {
  test('a notice gets its own line, and changes neither the attributes nor an unfinished sequence', () => {
    const screen = createScreen('\x1b[1mhalf\x1b[3');
    screen.appendNotice('gap');
    expect(feed(`1mrest\x1bP$qm${ST}`, screen).reply).toBe(`\x1bP1$r0;1;31m${ST}`);
    expect(screen.getLastLines(9)).toEqual(['half', 'gap', 'rest']);
  });

  test('a notice goes to the main screen while the alternate one is active', () => {
    const screen = createScreen('$ vim\r\n\x1b[?1049h\x1b[Hfile');
    screen.appendNotice('gap');
    expect(screen.getVisibleLines()).toEqual(['file', '', '', '']);
    feed('\x1b[?1049l$', screen);
    expect(screen.getLastLines(9)).toEqual(['$ vim', 'gap', '$']);
  });

  test('a new run moves both screens to the scrollback and resets every mode', () => {
    const screen = createScreen('$ agent\x1b[?1049;2004;1h\x1b[Hanswer\x1b]2;unfinished');
    screen.resetForNewRun();
    feed('new', screen);
    expect([screen.historyEnd, screen.getLastLines(9)]).toEqual([2, ['$ agent', 'answer', 'new']]);
    expect([screen.bracketedPaste, screen.applicationCursorKeys]).toEqual([false, false]);
  });
});

describe('bounds', () => {
  const CHUNK = 64 * 1024;
  const getSavedSize = (screen) => JSON.stringify(screen.save()).length;

  test.each(['\x1b]52;c;', '\x1bP', '\x1b_', '\x1b['])(
    'an unterminated %j is buffered only up to a limit',
    (opener) => {
      const screen = createScreen(opener);
      for (let n = 0; n < 64; n++) expect(screen.feed(Buffer.alloc(CHUNK, '1')).forViewers).toHaveLength(0);
      expect(getSavedSize(screen)).toBeLessThan(1.5 * 1024 * 1024);
      expect(feed(`${ST}ok`, screen).forViewers).toBe('ok');
    },
  );

  test('huge counts stop at the edge of the screen', () => {
    const screen = createScreen(Array.from('SLMTIZ@PX', (final) => `\x1b[2147483647${final}`).join(''));
    expect(feed('\rx\x1b[2147483647b', screen).forViewers).toBe(`\r${'x'.repeat(10)}`);
    expect(screen.historyEnd).toBe(4);
  });

  test.each(['x\x1bc', '\x1b[!p', '\rx\x1b[999b'])('a chunk of %j sends viewers no more than a frame', (unit) => {
    const [pane, viewer] = [createScreen('', { cols: 200 }), createScreen('', { cols: 200 })];
    const { forViewers } = pane.feed(
      Buffer.from(`${toOutput(createNumberedLines(9))}${unit.repeat(CHUNK / unit.length)}end`),
    );
    expect(forViewers.length).toBeLessThan(2 * CHUNK);
    viewer.feed(forViewers);
    expect(viewer.getLastLines(99)).toEqual(pane.getLastLines(99));
  });

  test('the alternate screen is blank each time it is entered', () => {
    expect(createScreen('\x1b[?1049hold\x1b[?1049l\x1b[?1049h').getVisibleLines()).toEqual(['', '', '', '']);
  });

  test('endless combining marks do not grow a cell', () => {
    expect(createScreen(`e${'\u0301'.repeat(10_000)}`).getVisibleLines()[0].length).toBeLessThan(100);
  });

  test('of one 10 MB line only the end is kept', () => {
    const screen = createScreen('', { cols: 100 });
    for (let n = 0; n < 160; n++) screen.feed(Buffer.alloc(CHUNK, 'x'));
    expect(screen.getLastLines(5).map((line) => line.length < 200_000)).toEqual([true]);
  });

  test('the terminal still works after random bytes', () => {
    const screen = createScreen();
    const createRandomBytes = (n) => createHash('shake256', { outputLength: CHUNK }).update(String(n)).digest();
    for (let n = 0; n < 8; n++) screen.feed(createRandomBytes(n));
    feed('\x18\x1bcok', screen);
    expect(screen.getVisibleLines()).toEqual(['ok', '', '', '']);
  });
});
