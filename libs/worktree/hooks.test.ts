import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readHooks } from './hooks.ts';
import { createCheckout, type TestDirectory } from './sandbox.fixture.ts';

const readCheckoutHooks = async (checkout: TestDirectory) => readHooks(await checkout.openRepository(), checkout.env);

test('sample hooks, LFS hooks and empty husky stubs are not listed', async () => {
  const checkout = createCheckout();
  checkout.runGit('lfs', 'install', '--local');
  expect(checkout.readFile('.git/hooks/post-checkout')).toContain('git lfs');
  expect((await readCheckoutHooks(checkout)).hooks).toEqual([]);

  const stub = '#!/usr/bin/env sh\n. "$(dirname "$0")/h"';
  checkout.writeFiles(
    { '.husky/_/post-checkout': stub, '.husky/_/pre-commit': stub, '.husky/pre-commit': 'lint' },
    0o755,
  );
  checkout.runGit('config', 'core.hooksPath', './.husky/_/');
  expect(await readCheckoutHooks(checkout)).toMatchObject({
    hooks: [{ event: 'pre-commit', source: join(checkout.path, '.husky/pre-commit'), text: 'lint' }],
    relativeDirectory: '.husky/_',
  });
});

test('core.hooksPath may be in the home directory, and a hook that is not executable has no command', async () => {
  const checkout = createCheckout();
  checkout.runGit('config', '--global', 'core.hooksPath', '~/hooks');
  checkout.writeFiles({ '../hooks/post-checkout': 'generate' });
  expect(await readCheckoutHooks(checkout)).toMatchObject({
    hooks: [{ event: 'post-checkout', text: 'generate', command: undefined }],
    relativeDirectory: undefined,
  });
});

test('hooks in the config count unless they are disabled or their events are cleared', async () => {
  const checkout = createCheckout();
  for (const name of ['kept', 'disabled', 'cleared']) {
    checkout.runGit('config', `hook.${name}.command`, `echo ${name}`);
    checkout.runGit('config', `hook.${name}.event`, 'post-checkout');
  }
  checkout.runGit('config', 'hook.disabled.enabled', 'false');
  checkout.runGit('config', '--add', 'hook.cleared.event', '');
  expect((await readCheckoutHooks(checkout)).hooks).toMatchObject([{ event: 'post-checkout', text: 'echo kept' }]);
});
