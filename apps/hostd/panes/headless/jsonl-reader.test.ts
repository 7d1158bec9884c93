import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type JsonlLine, JsonlReader } from './jsonl-reader.ts';

const PARAMETERS = { seed: 16, numRuns: 300 };
const offsets = fc.array(fc.nat());

/** Splits `bytes` at `splitOffsets`, and continues each chunk in a new reader, as a restarted daemon does. */
function readChunks(bytes: Buffer, splitOffsets: number[], maxLineBytes?: number) {
  const ends = [...splitOffsets.map((offset) => offset % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const lines: JsonlLine[] = [];
  let incompleteLine: Buffer = Buffer.alloc(0);
  for (const [index, end] of ends.entries()) {
    const reader = new JsonlReader(maxLineBytes);
    lines.push(...reader.read(incompleteLine), ...reader.read(bytes.subarray(ends[index - 1] ?? 0, end)));
    if (lines.some((line) => 'failure' in line)) break;
    ({ incompleteLine } = reader);
  }
  return lines;
}

test('returns every record, wherever the stream is split', () => {
  const text = fc.string({ unit: fc.constantFrom('a', '\u2028', '\u2029', '\r', '\n', '\ufeff', '"', 'é', '😀') });
  const entries = fc.array(fc.tuple(fc.record({ text }), fc.constantFrom('\n', '\r\n', '\n\n', '\r\n \r\n')));
  const property = fc.property(fc.constantFrom('', '\ufeff'), entries, offsets, (bom, records, splitOffsets) => {
    const bytes = Buffer.from(bom + records.map(([record, end]) => JSON.stringify(record) + end).join(''));
    expect(readChunks(bytes, splitOffsets)).toEqual(records.map(([record]) => ({ record })));
  });
  fc.assert(property, PARAMETERS);
});

test('gives the same result for arbitrary bytes, wherever they are split', () => {
  const tokens = fc.constantFrom('{}\n', '{"a":1}', '\n', '\r', ' ', '{').map((token) => Buffer.from(token));
  const stream = fc.array(fc.oneof({ arbitrary: tokens, weight: 5 }, fc.uint8Array({ maxLength: 30 })));
  const property = fc.property(stream, offsets, (parts, splitOffsets) => {
    const bytes = Buffer.concat(parts);
    expect(readChunks(bytes, splitOffsets, 20)).toEqual(new JsonlReader(20).read(bytes));
  });
  fc.assert(property, PARAMETERS);
});

test.each(['oops', 'null', '[]', '{"a":', '{}\r{}'])('stops at the line %j', (line) => {
  expect(new JsonlReader().read(Buffer.from(`{}\n${line}\r\n{}\n`))).toEqual([
    { record: {} },
    { failure: `wrote a line that is not a JSON object: ${JSON.stringify(line)}` },
  ]);
});

test('reports an oversized line before its end, and accepts a line at the limit', () => {
  const reader = new JsonlReader(7);
  expect(reader.read(Buffer.from('{"a":1}\n{"a":12'))).toEqual([{ record: { a: 1 } }]);
  expect(reader.read(Buffer.from('3'))).toEqual([{ failure: 'wrote a line of more than 7 bytes' }]);
});
