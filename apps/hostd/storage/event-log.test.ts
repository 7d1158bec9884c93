import { appendFileSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { type EventCursor, EventLog } from './event-log.ts';

function createDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'event-log-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

async function readToEnd(log: EventLog, cursor: EventCursor = { after: 0 }) {
  const events = [];
  for (let next = await log.readNext(cursor); next.length > 0; next = await log.readNext(cursor)) events.push(...next);
  return events;
}

test('a reader gets each event once and in order, whatever the crashes and replays', async () => {
  const steps = fc.array(
    fc.tuple(fc.constantFrom('append', 'append', 'crash', 'read'), fc.string({ unit: 'binary' })),
    {
      size: 'medium',
    },
  );
  const property = fc.asyncProperty(steps, async (sequence) => {
    const directory = createDirectory();
    const openLog = () => new EventLog(directory, { segmentBytes: 300, segmentCount: 1000 });
    const [source, received, cursor] = [[] as string[], [] as unknown[], { after: 0 }];
    let log = openLog();
    const appendAt = (index: number) =>
      log.append({ type: 'agent_message_chunk', text: source[index]! }, `at ${index}`);
    for (const [action, text] of [...sequence, ['read', '']]) {
      if (action === 'append') appendAt(source.push(text!) - 1);
      else if (action === 'read')
        received.push(...(await readToEnd(log, cursor)).map((each) => [each.sequence, each.text]));
      else {
        const [last] = readdirSync(directory).sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
        if (last) appendFileSync(join(directory, last), '0123456789abc{"sequence":');
        log = openLog();
        for (const index of source.keys()) appendAt(index);
      }
    }
    expect(received).toEqual(source.map((text, index) => [index + 1, text]));
  });
  await fc.assert(property, { seed: 16, numRuns: 40 });
});

test('deletes the oldest segments, but keeps the numbering and the last message', async () => {
  const directory = createDirectory();
  const log = new EventLog(directory, { segmentBytes: 1, segmentCount: 3 });
  const cursor = { after: 0 };
  const text = 'long '.repeat(200_000);
  log.append({ type: 'agent_message', text });
  expect(await readToEnd(log, cursor)).toMatchObject([{ sequence: 1, text }]);
  for (let count = 0; count < 9; count++) log.append({ type: 'retry' });
  expect((await readToEnd(log, cursor)).map(({ sequence }) => sequence)).toEqual([8, 9, 10]);
  expect((await readToEnd(log, { after: 9 })).map(({ sequence }) => sequence)).toEqual([10]);
  expect(new EventLog(directory).readLastMessage()).toMatchObject({ sequence: 1, text });
});

test('stores each status of a tool call once, and truncates its output', async () => {
  const log = new EventLog(createDirectory());
  const call = { type: 'tool_call', id: 'c', name: 'Bash', subject: 'make' } as const;
  log.append({ ...call, status: 'in_progress' }, 'hook');
  log.append({ ...call, status: 'in_progress' }, 'transcript');
  log.append({ ...call, status: 'failed', output: 'x'.repeat(65_546) });
  expect(await readToEnd(log)).toMatchObject([
    { text: 'Bash: make', status: 'in_progress' },
    { status: 'failed', output: `${'x'.repeat(65_536)}… (10 more characters)` },
  ]);
});

test('a tail cursor reads the last events, also across segments', async () => {
  const log = new EventLog(createDirectory(), { segmentBytes: 400, segmentCount: 1000 });
  const sequences: number[] = [];
  for (let eventCount = 0; eventCount < 12; eventCount++) {
    for (const tail of [1, 2, 5]) {
      const { cursor, last } = await log.createTailCursor(tail);
      expect(last).toBe(eventCount);
      expect((await readToEnd(log, cursor)).map(({ sequence }) => sequence)).toEqual(sequences.slice(-tail));
    }
    log.append({ type: 'user_message', text: 'text' });
    sequences.push(eventCount + 1);
  }
});
