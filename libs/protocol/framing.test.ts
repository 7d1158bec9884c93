import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FleetError } from './errors.ts';
import { decodeFrame, encodeFrame, pack } from './frames.ts';
import { addLengthPrefix, FrameSplitter } from './framing.ts';
import { MAX_CHUNK_BYTES, MAX_FRAME_BYTES } from './limits.ts';

const encodeHeader = (length: number) => Buffer.from(Uint32Array.of(length).buffer).reverse();

test('frames are reassembled at any chunk boundaries', () => {
  const bodies = fc.array(fc.uint8Array({ minLength: 1, maxLength: 300 }));
  fc.assert(
    fc.property(bodies, fc.infiniteStream(fc.integer({ min: 1, max: 50 })), (sent, chunkSizes) => {
      const splitter = new FrameSplitter();
      const received: Buffer[] = [];
      for (let rest = Buffer.concat(sent.map((body) => addLengthPrefix(body))); rest.length > 0;) {
        const chunkSize = chunkSizes.next().value as number;
        received.push(...splitter.split(rest.subarray(0, chunkSize)));
        rest = rest.subarray(chunkSize);
      }
      expect(received).toEqual(sent.map((body) => Buffer.from(body)));
      expect(splitter.isMidFrame).toBe(false);
    }),
    { seed: 1 },
  );
});

test('a frame over the limit is rejected from its header alone, and one at the limit is accepted', () => {
  expect(() => Array.from(new FrameSplitter().split(encodeHeader(MAX_FRAME_BYTES + 1)))).toThrow(/over the limit/);
  expect(Array.from(new FrameSplitter().split(encodeHeader(MAX_FRAME_BYTES)))).toEqual([]);
  expect(() => Array.from(new FrameSplitter().split(encodeHeader(0)))).toThrow(/empty/);
});

test('a request over the limit is rejected before it is sent', () => {
  expect(() => encodeFrame(['call', 1, 'x'.repeat(MAX_FRAME_BYTES)])).toThrow(/limit is 1048576/);
});

test.each([
  ['a chunk over its limit', pack(['data', 1, Buffer.alloc(MAX_CHUNK_BYTES + 1), true])],
  ['negative credit', pack(['credit', 1, -5])],
  ['a hello without a range', pack(['hello', null])],
  ['nesting deeper than the stack', Buffer.alloc(500_000, 0x91)],
  ['an array that claims four billion elements', Buffer.from([0xdd, 0xff, 0xff, 0xff, 0xff])],
  ['bytes behind the value', Buffer.concat([pack(['cancel', 1]), Buffer.of(0)])],
])('%s is ill-formed', (_, body) => {
  expect(() => decodeFrame(body)).toThrow(FleetError);
});

test('any body is either a frame or a protocol error', () => {
  const frameLikeValues = fc.tuple(
    fc.constantFrom('hello', 'call', 'data', 'credit', 'bye'),
    fc.anything(),
    fc.anything(),
  );
  const bodies = fc.oneof(
    fc.uint8Array({ minLength: 1 }).map((bytes) => Buffer.from(bytes)),
    frameLikeValues.map(pack),
  );
  const classifyBody = (body: Buffer) => {
    try {
      return typeof decodeFrame(body)[0];
    } catch (error) {
      return (error as FleetError).code;
    }
  };
  fc.assert(
    fc.property(bodies, (body) => {
      expect(['string', 'protocol']).toContain(classifyBody(body));
    }),
    { seed: 2, numRuns: 3000 },
  );
});
