import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatRemoteConfig, listNetworkRemotes, toPublicUrl } from './remotes.ts';
import { openRepository } from './repository.ts';
import { createCheckout } from './sandbox.fixture.ts';

test.each([
  ['https://token@example.com/a.git?key=secret', 'https://example.com/a.git'],
  ['ssh://git:secret@[::1]:22/a.git', 'ssh://git@[::1]:22/a.git'],
  ['git@example.com:team/a.git', 'git@example.com:team/a.git'],
  ['user:secret@example.com:a.git', undefined],
  ['https://user:123/secret@example.com/a.git', undefined],
  ['../a:b', undefined],
  ['file:///srv/a.git', undefined],
  ['helper::address', undefined],
])('%s is sent as %s', (url, expected) => {
  expect(toPublicUrl(url)).toBe(expected);
});

test('no password is sent, whatever characters it contains', () => {
  const part = fc.string({ unit: fc.constantFrom(...'a1:/?#%'.split('')), maxLength: 4 });
  const property = fc.property(fc.constantFrom('https', 'ssh'), part, part, (scheme, prefix, suffix) => {
    expect(toPublicUrl(`${scheme}://user:${prefix}SECRET${suffix}@example.com/a.git`) ?? '').not.toContain('SECRET');
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('another repository gets the network remotes, with aliases expanded and a disabled push still disabled', async () => {
  const [checkout, other] = [createCheckout(), createCheckout()];
  checkout.runGit('config', 'url.https://token@example.com/.insteadOf', 'alias:');
  for (const [name, url] of Object.entries({ origin: 'alias:a', upstream: 'alias:b', backup: '/srv/a.git' }))
    checkout.runGit('remote', 'add', name, url);
  checkout.runGit('remote', 'set-url', '--push', 'upstream', 'no-push');
  const remotes = await listNetworkRemotes(await openRepository(checkout.path, checkout.env), checkout.env);
  expect(JSON.stringify(remotes)).not.toMatch(/token|srv/);
  other.writeFiles({ '.git/config': other.readFile('.git/config') + String(formatRemoteConfig(remotes)) });
  expect(other.runGit('remote', '--verbose').split('\n')).toEqual([
    'origin\thttps://example.com/a (fetch)',
    'origin\thttps://example.com/a (push)',
    'upstream\thttps://example.com/b (fetch)',
    'upstream\t/dev/null/push-disabled (push)',
  ]);
});
