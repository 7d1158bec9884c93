import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseLastHop } from './jump.ts';

test('parses the last hop of a ProxyJump', () => {
  const host = fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6());
  const port = fc.option(fc.integer({ min: 1, max: 65_535 }).map(String));
  fc.assert(
    fc.property(fc.constantFrom('', 'a,b:1,'), fc.constantFrom('', 'me@'), host, port, (before, user, name, number) => {
      const hop = `${user}${name.includes(':') ? `[${name}]` : name}${number ? `:${number}` : ''}`;
      expect(parseLastHop({ proxyJump: before + hop })).toEqual({
        destination: user + name,
        overrides: [...(before ? ['-J', 'a,b:1'] : []), ...(number ? ['-p', number] : [])],
      });
    }),
    { seed: 1 },
  );
});
