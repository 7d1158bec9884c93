import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createRunEnvironment } from './run-environment.ts';

test('search paths and editable installs point to the checked tree, and no build or cached result is shared', async () => {
  const root = mkdtempSync(join(tmpdir(), 'fleet test-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [own, checkout, worktree] = [join(root, 'own'), join(root, 'checkout'), join(root, 'worktree')];
  const site = join(checkout, 'env/lib/python3.12/site-packages');
  for (const directory of [site, ...['src', 'lib', 'bin'].map((name) => join(own, name))])
    mkdirSync(directory, { recursive: true });
  writeFileSync(join(site, '_shop.pth'), `import os\n${checkout}/src\n${checkout}-other/lib\n`);
  writeFileSync(join(site, '__editable___cart_finder.py'), `MAPPING: dict[str, str] = {'cart': '${worktree}/cart'}\n`);
  const inherited = {
    PATH: `${checkout}/env/bin:${checkout}/bin`,
    PYTHONPATH: `${checkout}/lib`,
    GOFLAGS: '-race',
    CARGO_TARGET_DIR: '/shared',
  };
  const env = await createRunEnvironment(inherited, { own, others: [checkout, worktree] });
  expect(env).toMatchObject({ PATH: `${own}/env/bin:${checkout}/env/bin:${own}/bin`, GOFLAGS: '-race -count=1' });
  expect(env.PYTHONPATH?.split(':').sort()).toEqual([own, `${own}/lib`, `${own}/src`]);
  expect(env).not.toHaveProperty('CARGO_TARGET_DIR');
});
