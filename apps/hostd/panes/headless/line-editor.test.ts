import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { OpenRequest } from '#arbiter/status-schema';
import { LineEditor, parseAnswer } from './line-editor.ts';

const applyKeys = (keys: string, maxLength = 100) => new LineEditor(maxLength).applyKeys('', Buffer.from(keys));
const REQUEST: OpenRequest = { id: 'a', state: 'blocked', episode: { serial: 1, since: 0 }, choices: ['Always'] };

test('edits the draft, and submits a pasted line end as text', () => {
  expect(applyKeys('one two\x17😀\x7f\x1b[A\x1b[200~a\r\nb\x1b[201~\r\rnext')).toEqual({
    draft: 'next',
    actions: [{ type: 'submit', text: 'one a\nb' }],
  });
});

test('Ctrl-C clears a draft, and otherwise interrupts', () => {
  expect(applyKeys('abc\x03')).toEqual({ draft: '', actions: [] });
  expect(applyKeys('\x03').actions).toEqual([{ type: 'interrupt' }]);
});

test('a draft is bounded, and holds no control character but a tab or a line end', () => {
  const property = fc.property(fc.uint8Array({ maxLength: 200, size: 'max' }), (bytes) => {
    expect(new LineEditor(10).applyKeys('', Buffer.from(bytes)).draft).toMatch(/^[^\0-\x08\x0b-\x1f\x7f]{0,11}$/);
  });
  fc.assert(property, { seed: 16 });
});

test.each([
  ['Y', { type: 'approve' }],
  ['no, use ninja', { type: 'deny', reason: 'use ninja' }],
  ['1', { type: 'choice', label: 'Always' }],
  ['2', undefined],
  ['yes but not that file', undefined],
  ['now run the tests', undefined],
])('parses %j for a permission request', (line, expected) => {
  expect(parseAnswer(REQUEST, [line])).toEqual(expected);
});

test('takes one line for each question', () => {
  const question = { text: 'Which?', choices: ['Red', 'Blue'] };
  const request = { ...REQUEST, questions: [question, { ...question, is_multiple: true }, question] };
  expect(parseAnswer(request, ['2', '1, 2'])).toBeUndefined();
  const answers = [['Blue'], ['Red', 'Blue'], ['green']];
  expect(parseAnswer(request, ['2', '1, 2', 'green'])).toEqual({ type: 'answers', answers });
});
