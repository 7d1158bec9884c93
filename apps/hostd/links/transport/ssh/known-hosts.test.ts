import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseKnownKeys } from './known-hosts.ts';

test('parses the marker, type and key of every entry, and skips comments', () => {
  const entry = fc.record({
    marker: fc.constantFrom(undefined, '@revoked', '@cert-authority'),
    type: fc.constantFrom('ssh-ed25519', 'ssh-rsa'),
    key: fc.uint8Array({ minLength: 1 }).map((bytes) => Buffer.from(bytes)),
    file: fc.constant('file'),
  });
  fc.assert(
    fc.property(fc.array(entry), fc.constantFrom(' ', '\t', '  '), fc.string(), (entries, separator, comment) => {
      const lines = entries.flatMap(({ marker = '', type, key }) => [
        '# Host box found: line 1',
        [marker, 'box,*.test', type, key.toString('base64'), comment].join(separator),
      ]);
      expect(parseKnownKeys(lines.join('\n'), 'file')).toEqual(entries);
    }),
    { seed: 1 },
  );
});
