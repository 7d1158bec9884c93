import { expect, test } from 'vitest';
import { formatStatusReport, parseStatusReport } from '#protocol/status-report';
import { toStatusRecord } from './status.ts';

test('names of maximum length produce a valid status report', () => {
  const pane = { host: 'h'.repeat(64), name: `${'é'.repeat(64)}/${'a'.repeat(64)}`, id: '', address: 'x' };
  const record = toStatusRecord(pane, { state: 'done', kind: null, message: 'a\nb', agent: 'z'.repeat(64) });
  const id = ['h', '-', 'a'].map((character) => character.repeat(32)).join('/');
  expect(parseStatusReport(formatStatusReport(record))).toEqual({
    id,
    state: 'done',
    app: 'fleet',
    title: 'x',
    msg: 'a b',
  });
});
