import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Input, InputReader } from './input.ts';

const createKeyInput = (name: string): Input[] => [{ type: 'key', key: name }];
const INPUT_CASES: [string, ReturnType<InputReader['read']>][] = [
  ['y', createKeyInput('y')],
  ['日', createKeyInput('日')],
  ['🎉', createKeyInput('🎉')],
  ['\r', createKeyInput('enter')],
  ['\x15', createKeyInput('ctrl-u')],
  ['\x1b[A', createKeyInput('up')],
  ['\x1bOB', createKeyInput('down')],
  ['\x1b[6~', createKeyInput('page-down')],
  ['\x1b[<0;12;3M', [{ type: 'click', x: 11, y: 2 }]],
  ['\x1b[<65;1;1M', [{ type: 'wheel', direction: 1 }]],
  ['\x1b[200~y\r\nq\x1b[A\x1b[201~', [{ type: 'paste', text: 'y\nq\x1b[A' }]],
  ['\x1b]11;rgb:ffff/8080/0000\x07', [{ type: 'background', rgb: 0xff8000 }]],
  ['\x1b[?997;2n', [{ type: 'theme-change' }]],
  // A button release, a function key and Alt-y are ignored.
  ['\x1b[<0;12;3m', []],
  ['\x1b[15~', []],
  ['\x1by', []],
];

test('parsed input does not depend on chunk boundaries', () => {
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...INPUT_CASES)), fc.integer({ min: 1, max: 9 }), (cases, size) => {
      const bytes = Buffer.from(cases.map(([text]) => text).join(''));
      const reader = new InputReader();
      const actual = [];
      for (let offset = 0; offset < bytes.length; offset += size)
        actual.push(...reader.read(bytes.subarray(offset, offset + size)));
      expect(actual).toEqual(cases.flatMap(([, inputs]) => inputs));
    }),
    { seed: 9, numRuns: 300 },
  );
});

test('Escape is reported as a key after a flush', () => {
  const reader = new InputReader();
  expect([reader.read(Buffer.from('\x1b')), reader.read()]).toEqual([[], createKeyInput('escape')]);
});
