import fc from 'fast-check';
import stringWidth from 'string-width';
import { expect, onTestFinished, test } from 'vitest';
import { formatTable } from './table.ts';

function setTerminalWidth(columns: number | undefined) {
  const originalColumns = process.stdout.columns;
  process.stdout.columns = columns!;
  onTestFinished(() => void (process.stdout.columns = originalColumns));
}

test('the message is truncated, then moved below its row; optional columns are dropped before a name is truncated; piped output is complete', async () => {
  const message = 'It was a race between two timers, and is gone.';
  const rows = [['fix-the-flaky-test-in-the-parser/claude', 'claude', '-', 'done', message]];
  const formatAtWidth = async (columns?: number) => {
    setTerminalWidth(columns);
    const output = await formatTable(['PANE', 'AGENT', 'BEAT', 'STATE', 'MESSAGE'], rows, {
      optionalColumns: ['AGENT'],
    });
    return output.split('\n').slice(1, -1);
  };
  expect(await formatAtWidth(80)).toEqual([
    'fix-the-flaky-test-in-the-parser/claude  claude  done   It was a race between t…',
  ]);
  expect(await formatAtWidth(60)).toEqual([
    'fix-the-flaky-test-in-the-parser/claude  claude  done',
    `        ${message}`,
  ]);
  expect(await formatAtWidth(52)).toEqual([
    'fix-the-flaky-test-in-the-parser/claude  done',
    '        It was a race between two timers, and is go…',
  ]);
  expect(await formatAtWidth(34)).toEqual(['fix-the-flak…-parser/claude  done', '        It was a race between two…']);
  expect(await formatAtWidth()).toEqual([`fix-the-flaky-test-in-the-parser/claude  claude  -     done   ${message}`]);
});

test('with wrapsLastColumn, a long last column is complete on continuation lines', async () => {
  setTerminalWidth(40);
  const rows = [['denied', 'ssh: refused a login to this host. The pane would be the owner there.']];
  expect((await formatTable(['WHAT', 'DETAIL'], rows, { wrapsLastColumn: true })).split('\n').slice(1, -1)).toEqual([
    'denied',
    '        ssh: refused a login to this',
    '        host. The pane would be the',
    '        owner there.',
  ]);
});

test('a table of any text and column count fits the terminal width', async () => {
  const text = fc.string({ unit: fc.constantFrom('a', ' ', '/', '修', '✅', 'é', '\x1b'), maxLength: 50, size: 'max' });
  const fits = fc.asyncProperty(
    fc.array(fc.array(text, { minLength: 9, maxLength: 9 }), { maxLength: 4 }),
    fc.integer({ min: 2, max: 9 }),
    fc.integer({ min: 30, max: 200 }),
    async (rows, count, columns) => {
      setTerminalWidth(columns);
      const output = await formatTable('ABCDEFGHI'.split('').slice(0, count), rows);
      expect(Math.max(...output.split('\n').map((line) => stringWidth(line)))).toBeLessThanOrEqual(columns);
    },
  );
  await fc.assert(fits, { seed: 1 });
});
