import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { listPiConversations, readPiTree } from './pi-sessions.ts';

const directory = mkdtempSync(join(tmpdir(), 'fleet-pi-'));
afterAll(() => rmSync(directory, { recursive: true }));

function writeSession(id: string, cwd: string, entries: object[]): string {
  const path = join(directory, `${id}.jsonl`);
  const lines = [{ type: 'session', id, cwd }, ...entries].map((entry) => `${JSON.stringify(entry)}\n`);
  writeFileSync(path, `${lines.join('')}{"type":"truncated`);
  return path;
}

const createMessage = (id: string, parentId: string | null, role: string, content: string, stopReason?: string) => ({
  type: 'message',
  id,
  parentId,
  message: { role, content, stopReason, timestamp: 0 },
});

test('the tree omits tool calls, and marks the path to the current position', async () => {
  const path = writeSession('tree', '/app', [
    createMessage('a', null, 'user', 'first\u2028prompt'),
    createMessage('b', 'a', 'assistant', '', 'toolUse'),
    createMessage('c', 'b', 'toolResult', 'x'.repeat(200_000)),
    createMessage('d', 'c', 'assistant', 'reply', 'stop'),
    createMessage('e', 'd', 'user', 'abandoned'),
    { type: 'custom', id: 'f', parentId: 'd' },
  ]);
  expect(await readPiTree(path)).toEqual([
    { id: 'a', parent: null, role: 'user', text: 'first prompt', active: true },
    { id: 'd', parent: 'a', role: 'agent', text: 'reply', active: true },
    { id: 'e', parent: 'd', role: 'user', text: 'abandoned', active: false },
  ]);
  expect((await readPiTree(path, null)).filter(({ active }) => active)).toEqual([]);

  writeSession('elsewhere', '/other', []);
  expect(await listPiConversations(path, '/app')).toMatchObject([{ id: 'tree', title: 'first prompt', current: true }]);
});

test('any text and any parent ids, including cycles, give one node for each prompt', async () => {
  const arbitraryEntry = fc.tuple(fc.nat(4), fc.nat(4), fc.string({ unit: 'binary' }));
  await fc.assert(
    fc.asyncProperty(fc.array(arbitraryEntry), async (entries) => {
      const messages = entries.map(([id, parent, text]) => createMessage(`${id}`, `${parent}`, 'user', text));
      expect(await readPiTree(writeSession('random', '/random', messages))).toHaveLength(entries.length);
    }),
    { seed: 7501, numRuns: 50 },
  );
});
