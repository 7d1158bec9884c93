import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KeyReader, parsePrefixKey } from './keys.ts';

const PROPERTY_OPTIONS = { seed: 3, numRuns: 300 };
const toBytes = (text) => Buffer.from(text, 'latin1');

/** Returns the pane's input, with command and color events inserted as ‹text›. */
function readKeys(chunks, prefix = 'C-\\') {
  const reader = new KeyReader(parsePrefixKey(prefix));
  const events = [...chunks.flatMap((chunk) => reader.read(toBytes(chunk))), ...reader.flush()];
  const formatEvent = (event) => (event.type === 'command' ? event.key : `${event.color} ${event.rgb.toString(16)}`);
  return events
    .map((event) => (event.type === 'keys' ? event.bytes.toString('latin1') : `‹${formatEvent(event)}›`))
    .join('');
}

test.each([
  ['C-\\', '\x1c'],
  ['C-\\', '\x1b[92;5u'],
  ['C-\\', '\x1b[92;5:1u'],
  ['C-\\', '\x1b[92;197u'],
  ['C-\\', '\x1b[27;5;92~'],
  ['C-a', '\x1b[1092::97;5u'],
  ['C-Space', '\0'],
  ['C-Space', '\x1b[32;5u'],
  ['C-^', '\x1b[54:94;6u'],
  ['C-_', '\x1b[27;6;95~'],
])('%s as %j starts a command, and twice is sent once', (prefix, key) => {
  expect(readKeys([`a${key}db${key}${key}d`], prefix)).toBe(`a‹d›b${key}d`);
});

test('the prefix key with an additional modifier is passed to the pane', () => {
  const keys = '\x1b[97;6u\x1b[97;7u\x1b[97u';
  expect(readKeys([keys], 'C-a')).toBe(keys);
});

test('key releases and Shift do not end a command, and releases of intercepted keys are dropped', () => {
  expect(readKeys(['\x1b[92;5u\x1b[92;5:3u\x1b[57441;2u\x1b[47:63;2u\x1b[47;2:3ux'])).toBe('\x1b[57441;2u‹?›x');
});

test('the prefix is text inside a paste', () => {
  expect(readKeys(['\x1b[200~\x1cd\x1b[201~\x1cn'])).toBe('\x1b[200~\x1cd\x1b[201~‹n›');
});

test('focus and mouse reports are not user input', () => {
  expect(new KeyReader('\x1c').read(toBytes('\x1b[I\x1b[<35;1;1M\x1b[M#!!'))).toMatchObject([{ byUser: false }]);
});

test('color responses in any format are removed from the input', () => {
  const responses = '\x1b]10;rgb:f/8/0\x07\x1b]11;rgba:fdfd/f6f6/e3e3/ffff\x1b\\\x1b]11;white\x07';
  expect(readKeys([`\x1c${responses}d`])).toBe('‹foreground ff8800›‹background fdf6e3›‹d›');
});

test('Escape has a short flush timeout, and an incomplete sequence a long one', () => {
  const getFlushTimeout = (text) => {
    const reader = new KeyReader('\x1c');
    reader.read(toBytes(text));
    return reader.flushTimeoutMs;
  };
  expect(['a', '\x1b', '\x1b[92;', '\x1b[200~\x1b'].map(getFlushTimeout)).toEqual([undefined, 5, 1000, undefined]);
});

test('the result does not depend on chunk boundaries', () => {
  const key = fc.constantFrom(
    '\x1c',
    '\x1b[92;5u',
    '\x1b[92;5:3u',
    '\x1b[27;5;92~',
    'd',
    'n',
    '\x1bOA',
    '\x1b[1;5A',
    '\x1bx',
    '\x1b[M#!!',
    '\x1b[200~',
    '\x1b[201~',
    '\xc3\xa9',
    '\xf0\x9f\x98\x80',
    '\x1b[I',
    '\x1b]11;rgb:00/11/22\x1b\\',
  );
  fc.assert(
    fc.property(fc.array(key, { maxLength: 12 }), (keys) => {
      expect(readKeys(keys.join('').split(''))).toBe(readKeys([keys.join('')]));
    }),
    PROPERTY_OPTIONS,
  );
});

test('input without the prefix reaches the pane byte for byte', () => {
  const byte = fc.oneof(
    fc.constantFrom('\x1b', '[', ']', 'M', 'O', ';', '1', 'u', '~'),
    fc.nat(255).map((code) => String.fromCharCode(code === 0x1c ? 0 : code)),
  );
  fc.assert(
    fc.property(fc.array(fc.string({ unit: byte })), (chunks) => {
      expect(readKeys(chunks)).toBe(chunks.join(''));
    }),
    PROPERTY_OPTIONS,
  );
});
