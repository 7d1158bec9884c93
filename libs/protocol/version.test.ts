import { expect, test } from 'vitest';
import { isOlder } from './version.ts';

test('releases are ordered by number, and a prerelease comes before its release', () => {
  const releases = ['0.1.0', '0.2.0', '0.10.0-beta.2', '0.10.0-beta.10', '0.10.0-rc.1', '0.10.0', '0.10.1', '1.0.0'];
  for (const [index, release] of releases.entries()) {
    expect(releases.filter((other) => isOlder(other, release))).toEqual(releases.slice(0, index));
  }
});
