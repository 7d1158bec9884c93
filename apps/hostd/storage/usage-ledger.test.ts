import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { PaneSpec } from './pane-spec.ts';
import { UsageLedger } from './usage-ledger.ts';

const createUsage = (id: string, input_tokens: number, is_history?: boolean) =>
  ({ type: 'usage', id, input_tokens, output_tokens: 0, cached_tokens: 0, is_history }) as const;

test('a pane that opens the conversation of another pane counts only the messages that are not counted yet', () => {
  const directory = mkdtempSync(join(tmpdir(), 'fleet-usage-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const [first, second] = ['first', 'second'].map(
    (id) => new UsageLedger(directory, { id, createdAt: 0, program: { agent: 'claude' } } as PaneSpec),
  );
  first!.record(createUsage('shared', 1000));
  expect(second!.record(createUsage('shared', 1000, true))).toEqual([]);
  expect(second!.record(createUsage('own', 20, true))).toMatchObject([{ input: 20 }]);
  expect(first!.record(createUsage('shared', 1001, true))).toMatchObject([{ input: 1001 }]);
});
