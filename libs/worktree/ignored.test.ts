import { expect, test } from 'vitest';
import { listIgnoredPaths } from './ignored.ts';
import { createCheckout } from './sandbox.fixture.ts';

const FILES = [
  'config/a.local',
  'node_modules/.bin/tool',
  'node_modules/left/node_modules/inner/index.js',
  'packages/a/dist/built.js',
  'packages/a/node_modules/right/index.js',
  'packages/b/dist/built.js',
];

test.each([
  ['**/node_modules', ['node_modules', 'packages/a/node_modules']],
  ['packages/*/dist', ['packages/a/dist', 'packages/b/dist/built.js']],
  ['packages/[!b]/di?t', ['packages/a/dist']],
  ['packages/*', ['packages/a/dist', 'packages/a/node_modules', 'packages/b/dist/built.js']],
  ['node_modules/*', ['node_modules/.bin', 'node_modules/left']],
  ['**/*.local', ['config/a.local']],
  ['**/absent', []],
])('the glob %s matches ignored directories and files', async (pattern, expected) => {
  const checkout = createCheckout({ 'packages/b/dist/tracked.js': '', 'packages/a/source.js': '' });
  checkout.writeFiles({ '.gitignore': 'node_modules/\ndist/\n*.local\n' });
  for (const file of FILES) checkout.writeFiles({ [file]: '' });
  expect(await listIgnoredPaths(checkout.path, pattern, checkout.env)).toEqual(expected);
});
