import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findSignatureRejection } from './ssh-signing.ts';

const key = fc.constantFrom('a', 'b', 'c');
const optionalKey = fc.option(key, { nil: undefined, freq: 2 });
const keySet = fc.uniqueArray(key, { maxLength: 2 }).map((keys) => new Set(keys));
const sessionId = fc.constantFrom('1', '2');
const bindings = fc.record({
  state: fc.constantFrom('bound', 'bound', 'unbound', 'invalid', 'forwarded'),
  sessionId,
  hostKey: key,
  authority: optionalKey,
});
const trusts = fc.record({
  known: keySet,
  authorities: keySet,
  revoked: keySet,
  fleetHosts: keySet.map((keys) => new Map([...keys].map((each) => [each, 'a fleet host']))),
});

test('a login is signed only for the bound session of a known server that is no fleet host', () => {
  let signedCount = 0;
  const logins = fc.record({ type: fc.constant('login'), sessionId, hostKey: optionalKey });
  fc.assert(
    fc.property(logins, bindings, trusts, (login, binding, trust) => {
      if (findSignatureRejection(login, binding, trust)) return;
      signedCount++;
      expect(binding).toMatchObject({ state: 'bound', sessionId: login.sessionId });
      expect([undefined, binding.hostKey]).toContain(login.hostKey);
      expect(trust.known.has(binding.hostKey) || trust.authorities.has(binding.authority)).toBe(true);
      for (const each of [binding.hostKey, binding.authority])
        expect([...trust.fleetHosts.keys(), ...trust.revoked]).not.toContain(each);
    }),
    { seed: 14, numRuns: 3000 },
  );
  expect(signedCount).toBeGreaterThan(10);
});

test('other data is signed only in the namespace git, and not through a forwarded agent', () => {
  fc.assert(
    fc.property(bindings, trusts, (binding, trust) => {
      const isSigned = (purpose) => findSignatureRejection(purpose, binding, trust) === undefined;
      expect(isSigned({ type: 'sshsig', namespace: 'git' })).toBe(binding.state !== 'forwarded');
      expect([{ type: 'sshsig', namespace: 'file' }, { type: 'unknown' }].map(isSigned)).toEqual([false, false]);
    }),
    { seed: 14 },
  );
});
