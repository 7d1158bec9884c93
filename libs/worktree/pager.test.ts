import { afterEach, expect, test, vi } from 'vitest';
import { readDiffDisplay } from './pager.ts';
import { createSandbox } from './sandbox.fixture.ts';

afterEach(() => vi.unstubAllEnvs());

test.each<[string, Record<string, string>, string | undefined, boolean]>([
  ['', {}, 'most', true],
  ['[core]\npager=less -S', {}, 'less -S', true],
  ['[core]\npager=less\n[pager]\ndiff=delta', {}, 'delta', true],
  ['[pager]\ndiff=delta', { GIT_PAGER: 'bat' }, 'bat', true],
  ['[pager]\ndiff', {}, 'most', true],
  ['[pager]\ndiff=off', { GIT_PAGER: 'bat' }, undefined, true],
  ['[pager]\ndiff=cat', {}, undefined, true],
  ['', { GIT_PAGER: '' }, undefined, true],
  ['[color]\nui=never', {}, 'most', false],
  ['[color]\nui=never\ndiff=auto', {}, 'most', true],
  ['[color]\npager=false', {}, 'most', false],
  ['', { TERM: 'dumb' }, 'most', false],
  ['', { PATH: '/no/git/here' }, undefined, false],
])('outside a repository, with config %j and variables %j', async (config, variables, pager, color) => {
  const home = createSandbox().writeFiles({ config });
  const defaults = { GIT_CONFIG_GLOBAL: `${home.path}/config`, GIT_PAGER: undefined, PAGER: 'most', TERM: 'xterm' };
  for (const [name, value] of Object.entries({ ...home.env, ...defaults, ...variables })) vi.stubEnv(name, value);
  expect(await readDiffDisplay(home.path)).toEqual({
    pager,
    colors: color ? { meta: '\x1b[1m', frag: '\x1b[36m', old: '\x1b[31m', new: '\x1b[32m' } : undefined,
  });
});
