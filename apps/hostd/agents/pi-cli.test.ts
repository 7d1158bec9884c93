import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePackageList } from './pi-cli.ts';

test('a relative source is replaced by its path, and an empty list has no packages', () => {
  const output = 'User packages:\n  ../../my tools (filtered)\n\x1b[2m    /home/a/my tools\x1b[22m\n  ../deleted\n';
  expect(parsePackageList(output)).toEqual([
    { source: '/home/a/my tools', path: '/home/a/my tools' },
    { source: '../deleted', path: null },
  ]);
  expect(parsePackageList('No packages installed.\n')).toEqual([]);
});

test('parses any list of remote sources, installed or not', () => {
  const arbitraryPackage = fc.record({
    source: fc.stringMatching(/^(npm|git|https):[\w@/.-]+$/),
    path: fc.option(fc.stringMatching(/^\/[\w /.-]*$/)),
  });
  fc.assert(
    fc.property(fc.array(arbitraryPackage), (packages) => {
      const rows = packages.map(({ source, path }) => `  ${source}\n${path ? `    ${path}\n` : ''}`);
      expect(parsePackageList(`User packages:\n${rows.join('')}`)).toEqual(packages);
    }),
    { seed: 7501, numRuns: 100 },
  );
});
