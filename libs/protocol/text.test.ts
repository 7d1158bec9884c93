import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatAddress, parseAddress } from './address.ts';
import { tryParseDuration, parseDuration } from './duration.ts';
import { sanitizeLine, sanitizeLines, truncateToBytes, formatJson, shellQuote } from './text.ts';

const anyText = fc.string({
  unit: fc.oneof(
    fc.constantFrom('\x1b', '\x9b', '\n', '\r', '\u202e', "'", '$', '😀'),
    fc.string({ unit: 'binary', maxLength: 1 }),
  ),
});

test('sanitized text contains no terminal control characters', () => {
  fc.assert(
    fc.property(anyText, (text) => {
      expect(sanitizeLine(text)).not.toMatch(/[\p{Cc}\u202e]/u);
      expect(sanitizeLines(text)).not.toMatch(/[^\P{Cc}\n\t]/u);
    }),
    { seed: 7 },
  );
  expect(sanitizeLine('修复 👩‍💻\tok')).toBe('修复 👩‍💻 ok');
});

test.each([sanitizeLine, sanitizeLines, formatJson])('%o removes bidirectional and invisible controls', (format) => {
  const controls = '\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069';
  for (const character of `${controls}\xad\u200b\u200c\u200d\u2028\u2060\u206a\ufeff\ufff9\u{e0041}\x9b`)
    expect(format(`a${character}${character}b`)).not.toContain(character);
  const legitimate = 'مرحبا می\u200cخواهم 👩\u200d💻 🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}';
  expect(format(legitimate)).toContain(legitimate);
});

test('formatJson parses to the value that it was given', () => {
  fc.assert(
    fc.property(anyText, (text) => {
      const document = { [text]: `\\${text}\u{e0041}` };
      expect(JSON.parse(formatJson(document))).toEqual(document);
    }),
    { seed: 12 },
  );
});

test('truncated text fits the limit, and splits no character', () => {
  fc.assert(
    fc.property(anyText, fc.nat(20), (text, bytes) => {
      const truncated = truncateToBytes(text, bytes);
      expect(Buffer.byteLength(truncated)).toBeLessThanOrEqual(bytes);
      expect(Array.from(text).slice(0, Array.from(truncated).length).join('')).toBe(truncated);
    }),
    { seed: 8 },
  );
});

test('a shell parses quoted words to the original values', () => {
  const words = fc.sample(anyText, { seed: 9, numRuns: 200 }).map((word) => word.replaceAll('\0', ''));
  const printed = execFileSync('sh', ['-c', `printf '%s\\0' ${words.map(shellQuote).join(' ')}`], { encoding: 'utf8' });
  expect(printed.split('\0').slice(0, -1)).toEqual(words);
});

test('an address round-trips through formatting and parsing', () => {
  fc.assert(
    fc.property(anyText, fc.option(fc.stringMatching(/^[a-z.]+$/), { nil: undefined }), (text, host) => {
      const name = text.replaceAll(':', '');
      expect(parseAddress(formatAddress(host, name))).toEqual({ host, name });
    }),
    { seed: 10 },
  );
});

test('durations are parsed, and invalid ones are rejected', () => {
  expect(['500ms', '30s', '5m', '2h', '1.5s', '1d'].map(parseDuration)).toEqual([
    500, 30_000, 300_000, 7_200_000, 1500, 86_400_000,
  ]);
  for (const text of ['30', '', '-1s', '1e3s', '5 m', '25d'])
    expect(() => parseDuration(text)).toThrow(/not a duration/);
  fc.assert(
    fc.property(fc.stringMatching(/^[\d.]{0,12}[smhd]{0,2}$/), (text) => {
      const ms = tryParseDuration(text) ?? 0;
      expect(Number.isInteger(ms) && ms >= 0 && ms < 2 ** 31).toBe(true);
    }),
    { seed: 11, numRuns: 1000 },
  );
});
