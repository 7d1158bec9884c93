import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_LOGIN_OUTPUT_BYTES } from './limits.ts';
import { LINK_MARKER } from './marker.ts';
import { createMarkerScanner } from './marker-scanner.ts';

test('returns exactly the bytes after the first marker, for any chunk boundaries', () => {
  const nearMiss = fc.nat(LINK_MARKER.length - 1).map((length) => LINK_MARKER.slice(0, length));
  const loginOutput = fc.array(fc.oneof(nearMiss, fc.string({ unit: 'grapheme' }))).map((parts) => parts.join(''));
  const payload = fc.oneof(fc.uint8Array(), fc.constant(Buffer.from(LINK_MARKER)));
  fc.assert(
    fc.property(loginOutput, payload, fc.infiniteStream(fc.integer({ min: 1, max: 50 })), (before, after, sizes) => {
      const scan = createMarkerScanner(LINK_MARKER);
      let unread = Buffer.concat([Buffer.from(before + LINK_MARKER), after]);
      let found;
      for (const size of sizes) {
        const result = scan(unread.subarray(0, size));
        unread = unread.subarray(size);
        if (result.state === 'found') found = Buffer.concat([result.rest, unread]);
        if (found || unread.length === 0) break;
      }
      expect(found).toEqual(Buffer.from(after));
    }),
    { seed: 1 },
  );
});

test.each([
  [MAX_LOGIN_OUTPUT_BYTES, 'found'],
  [MAX_LOGIN_OUTPUT_BYTES + 1, 'overflow'],
])('a marker after %i bytes of login output: %s', (length, state) => {
  const scan = createMarkerScanner(LINK_MARKER);
  expect(scan(Buffer.alloc(length)).state).toBe('waiting');
  expect(scan(Buffer.from(LINK_MARKER)).state).toBe(state);
});
