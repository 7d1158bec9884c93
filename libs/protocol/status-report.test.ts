import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  BLOCK_KINDS,
  formatStatusReport,
  parseStatusReport,
  STATUS_ID,
  formatStatusSequence,
} from './status-report.ts';

test.each([
  ['wrong padding', 'state=done:msg=QQ='],
  ['spare bits that are set', 'state=done:msg=QR=='],
  ['padding in the middle', 'state=done:msg=QQ==QQ=='],
  ['the URL alphabet', 'state=done:msg=a_b-'],
  ['text that is not UTF-8', 'state=done:msg=/w=='],
  ['a bad id that a good one replaces', 'state=done:id=a b:id=a'],
  ['a long value that a short one replaces', `state=done:app=${'a'.repeat(33)}:app=a`],
  ['a long key in a malformed pair', `state=done:${'k'.repeat(17)}=!`],
])('a report with %s is dropped', (_, body) => {
  expect(parseStatusReport(body)).toBeUndefined();
});

test('empty text is absent, and progress is plain digits', () => {
  expect(parseStatusReport('state=working:title=:msg=:progress=007')).toEqual({
    id: '',
    state: 'working',
    progress: 7,
  });
  for (const progress of ['+5', '1e1', '0x10']) {
    expect(parseStatusReport(`state=working:progress=${progress}`)).toEqual({ id: '', state: 'working' });
  }
});

test('for any text, the sequence is within the limit and parses to a sanitized prefix of it', () => {
  const text = fc.string({ unit: 'binary', minLength: 1, maxLength: 3000, size: 'max' });
  const id = fc.stringMatching(/^[a-z]{1,32}(\/[a-z]{1,20}){0,3}$/);
  fc.assert(
    fc.property(text, text, id, fc.constantFrom(...BLOCK_KINDS), (msg, title, recordId, kind) => {
      const report = { id: recordId, state: 'blocked' as const, kind, progress: 0, app: 'x', title, msg };
      const parsed = parseStatusReport(formatStatusReport(report)) as typeof report;
      expect(parsed).toMatchObject({ id: recordId, state: 'blocked', kind, progress: 0, app: 'x' });
      expect(msg.replace(/\p{Cc}/gu, ' ').startsWith(parsed.msg)).toBe(true);
      expect(formatStatusSequence(report).length).toBeLessThanOrEqual(4096);
    }),
    { seed: 4 },
  );
});

test('no body parses to a report with a control character or an invalid id', () => {
  const key = fc.constantFrom('state', 'id', 'msg', 'title', 'app', 'kind', 'progress', '__proto__', '');
  const encoded = fc.uint8Array({ maxLength: 6 }).map((bytes) => Buffer.from(bytes).toString('base64'));
  const pair = fc.tuple(key, fc.oneof(fc.string(), encoded)).map((parts) => parts.join('='));
  fc.assert(
    fc.property(fc.array(pair, { maxLength: 3 }), (pairs) => {
      const report = parseStatusReport(['state=blocked', ...pairs].join(':')) ?? { id: '' };
      expect(Object.values(report).join('')).not.toMatch(/\p{Cc}/u);
      expect(report.id === '' || STATUS_ID.test(report.id)).toBe(true);
    }),
    { seed: 5, numRuns: 3000 },
  );
});
