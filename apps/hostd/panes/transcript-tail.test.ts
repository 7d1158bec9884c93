import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { TranscriptTail } from './transcript-tail.ts';

const directory = mkdtempSync(join(tmpdir(), 'fleet-tail-'));
const path = join(directory, 'transcript.jsonl');
afterAll(() => rmSync(directory, { recursive: true }));

/** Reads until the record "end", while `grow` writes. */
function readToEnd(from: number, grow: () => Promise<void> | void = () => {}) {
  return new Promise<{ records: unknown[]; offset: number }>((resolve) => {
    const records: unknown[] = [];
    const tail: TranscriptTail = new TranscriptTail(path, from, (more, offset) => {
      records.push(...more.map(({ record }) => record));
      if (records.at(-1) !== 'end') return;
      tail.close();
      resolve({ records: records.slice(0, -1), offset });
    });
    void grow();
  });
}

test('each record arrives once and complete, however the file grows', async () => {
  const records = fc.array(fc.record({ text: fc.string({ unit: 'grapheme' }) }, { noNullPrototype: true }));
  await fc.assert(
    fc.asyncProperty(records, fc.integer({ min: 3, max: 40 }), async (written, step) => {
      writeFileSync(path, '');
      const bytes = Buffer.from([...written, 'end'].map((record) => `${JSON.stringify(record)}\n`).join(''));
      const read = await readToEnd(0, async () => {
        for (let at = 0; at < bytes.length; at += step) {
          appendFileSync(path, bytes.subarray(at, at + step));
          await new Promise(setImmediate);
        }
      });
      expect(read).toEqual({ records: written, offset: bytes.length });
    }),
    { seed: 1, numRuns: 30 },
  );
});

test('continues from an offset, and skips invalid JSON and a line over the limit', async () => {
  writeFileSync(path, `"old"\nnot json\n"${'x'.repeat(9 * 1024 * 1024)}"\n"new"\r\n"end"\n`);
  expect((await readToEnd('"old"\n'.length)).records).toEqual(['new']);
});
