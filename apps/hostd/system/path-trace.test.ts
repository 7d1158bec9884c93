import { existsSync, lstatSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tracePath } from './path-trace.ts';

const LINK_NAMES = ['x', 'y', 'd/x'];
const relativePath = fc
  .array(fc.constantFrom('d', 'x', 'y', '.', '..'), { minLength: 1, maxLength: 4 })
  .map((names) => names.join('/'));
const linkTarget = fc.record({ path: relativePath, isAbsolute: fc.boolean() });

test('resolves a path as the kernel does, and lists every link on which the result depends', () => {
  const targets = fc.array(linkTarget, { minLength: LINK_NAMES.length, maxLength: LINK_NAMES.length });
  const property = fc.property(targets, relativePath, (linkTargets, relative) => {
    const root = realpathSync(mkdtempSync(join(tmpdir(), 'fleet trace-')));
    try {
      mkdirSync(join(root, 'd'));
      for (const [index, { path, isAbsolute }] of linkTargets.entries())
        symlinkSync(isAbsolute ? `${root}/${path}` : path, join(root, LINK_NAMES[index]!));
      const path = `${root}/${relative}`;
      const { realPath, exists, links } = tracePath(path);
      expect(exists).toBe(existsSync(path));
      expect(links.filter((link) => !lstatSync(link).isSymbolicLink())).toEqual([]);
      if (!exists) return;
      for (const link of LINK_NAMES.map((name) => join(root, name))) if (!links.includes(link)) rmSync(link);
      expect(realPath).toBe(realpathSync.native(path));
    } finally {
      rmSync(root, { recursive: true });
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
