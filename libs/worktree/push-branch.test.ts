import { join } from 'node:path';
import { expect, test } from 'vitest';
import { snapshotConfig } from './config-snapshot.ts';
import { Git } from './git.ts';
import { listChangedTransportKeys } from './push-branch.ts';
import { createCheckout } from './sandbox.fixture.ts';

test('each change of where a push connects is listed, without the URL in its key', async () => {
  const checkout = createCheckout();
  const { env } = checkout;
  const repository = await checkout.openRepository();
  const takeSnapshot = async () => Git.inStore(await snapshotConfig(repository, join(env.HOME!, 'settings'), env), env);
  checkout.runGit('remote', 'add', 'origin', 'https://git.example/acme/app');
  checkout.runGit('config', 'http.proxy', 'http://proxy.example');
  const before = await takeSnapshot();

  checkout.runGit('config', 'branch.topic.remote', 'origin');
  checkout.runGit('config', '--add', 'remote.origin.fetch', 'refs/notes/*:refs/notes/*');
  expect(await listChangedTransportKeys(before, await takeSnapshot())).toEqual([]);

  // git pushes to each URL of a remote, and `remote get-url` prints only the first.
  checkout.runGit('config', '--add', 'remote.origin.url', join(env.HOME!, 'second.git'));
  checkout.runGit('remote', 'add', 'upstream', 'https://git.example/other/app');
  checkout.runGit('config', 'url.https://token@git.example/.insteadOf', 'https://git.example/');
  checkout.runGit('config', 'lfs.pushurl', 'https://lfs.example');
  checkout.runGit('config', '--unset', 'http.proxy');
  expect(new Set(await listChangedTransportKeys(before, await takeSnapshot()))).toEqual(
    new Set(['remote.origin.url', 'remote.upstream.url', 'url.*.insteadof', 'lfs.pushurl', 'http.proxy']),
  );
});
