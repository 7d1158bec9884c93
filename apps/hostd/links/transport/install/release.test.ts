import { mkdirSync, readdirSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DIST } from '../../../../../test/support/test-host.ts';
import { createFakeHost } from '../../fake-host.fixture.ts';
import { packArchive, unpackArchive } from './archive.ts';
import { removeUnusedReleases } from './old-releases.ts';
import { readReleaseFiles } from './release.ts';

test('an archive round-trips its files, and a corrupt archive is rejected', async () => {
  const content = fc.uint8Array().map((bytes) => Buffer.from(bytes));
  const files = fc.array(fc.record({ path: fc.string({ unit: 'binary' }), mode: fc.nat(0o777), content }));
  await fc.assert(
    fc.asyncProperty(files, async (packed) => {
      const archive = await packArchive(packed);
      expect(unpackArchive(archive)).toEqual(packed);
      archive[archive.length - 5] ^= 1;
      expect(() => unpackArchive(archive)).toThrow('incorrect data check');
    }),
    { seed: 1 },
  );
});

test('a release contains the correct native modules for every platform', async () => {
  const ELF = { '3e00': 'linux-x64', b700: 'linux-arm64' };
  const MACH_O = { cffaedfe07000001: 'darwin-x64', cffaedfe0c000001: 'darwin-arm64' };
  const natives = (await readReleaseFiles(DIST)).filter(({ path }) => /\.node$|spawn-helper$/.test(path));
  const found = natives.map(({ path, content, mode }) => {
    const platform = MACH_O[content.toString('hex', 0, 8)] ?? ELF[content.toString('hex', 18, 20)];
    expect(path).toContain(platform);
    return `${platform} ${path.split('/').at(-1)}${path.endsWith('helper') ? ` ${mode.toString(8)}` : ''}`;
  });
  const expected = [
    ...[ELF, MACH_O].flatMap(Object.values).flatMap((platform) => [`${platform} koffi.node`, `${platform} pty.node`]),
    ...Object.values(MACH_O).map((platform) => `${platform} spawn-helper 755`),
  ];
  expect(found.sort()).toEqual(expected.sort());
});

test('only releases that were never current since boot are removed', () => {
  const releases = join(createFakeHost().dir, 'releases');
  for (const [index, name] of ['oldest', 'at-boot', '.interrupted', 'since-boot', 'newest'].entries()) {
    mkdirSync(join(releases, name), { recursive: true });
    utimesSync(join(releases, name), index, index);
  }
  symlinkSync('newest', join(releases, 'current'));
  removeUnusedReleases(releases, 2500);
  expect(readdirSync(releases)).toEqual(['at-boot', 'current', 'newest', 'since-boot']);
});
