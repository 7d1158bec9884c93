import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  parseOsc9Notification,
  parseOsc9Progress,
  parseOsc99,
  parseOsc777,
  parseShellMark,
} from './legacy-sequences.ts';

test('OSC 9 is a notification unless it is a ConEmu command', () => {
  expect(['Build done', '13 tests failed', '4;1;50', '9;/tmp', '12', ''].map(parseOsc9Notification)).toEqual([
    'Build done',
    '13 tests failed',
    ...Array<undefined>(4).fill(undefined),
  ]);
});

test.each([
  ['4;1;50', { id: '', state: 'working', progress: 50 }],
  ['4;4;0', { id: '', state: 'working', progress: 0 }],
  ['4;3;50', { id: '', state: 'working' }],
  ['4;1;101', { id: '', state: 'working' }],
  ['4;2', { id: '', state: 'error' }],
  ['4;0;', { id: '', state: 'clear' }],
  ['4;7', undefined],
])('OSC 9;%s', (text, report) => {
  expect(parseOsc9Progress(text)).toEqual(report);
});

test('OSC 777 and 99 return their text', () => {
  expect(parseOsc777('notify;make;done; at last')).toBe('make: done; at last');
  expect(parseOsc777('preexec')).toBeUndefined();
  expect(parseOsc99('i=1:d=0:p=body:e=1;aGk=')).toEqual({ id: '1', part: 'body', text: 'hi', isLast: false });
  expect(parseOsc99(';a;b')).toEqual({ id: '', part: 'title', text: 'a;b', isLast: true });
  expect(parseOsc99('i=1:p=?;')).toBeUndefined();
});

test.each([
  ['A;aid=7', { type: 'prompt' }],
  ['B', undefined],
  ['D;130;aid=7', { type: 'command_ended', code: 130 }],
  ['D', { type: 'command_ended', code: undefined }],
  [String.raw`E;make\x3b ls \\n;nonce`, { type: 'command_line', line: String.raw`make; ls \n` }],
  ['AB', undefined],
])('the shell mark %s', (text, mark) => {
  expect(parseShellMark(text)).toEqual(mark);
});

test('no text makes a parser throw or return progress out of range', () => {
  const text = fc.string({
    unit: fc.constantFrom('4', '1', '9', ';', ':', '=', 'e', 'p', 'D', 'E', '\\', 'x', 'notify', 'é'),
  });
  fc.assert(
    fc.property(text, (body) => {
      for (const parse of [parseOsc9Notification, parseOsc777, parseOsc99, parseShellMark]) parse(body);
      const { progress = 0 } = (parseOsc9Progress(`4;${body}`) ?? {}) as { progress?: number };
      expect(progress >= 0 && progress <= 100).toBe(true);
    }),
    { seed: 6, numRuns: 3000 },
  );
});
