import { appendFileSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatSettings, snapshotConfig, parseSettings } from './config-snapshot.ts';
import { Git } from './git.ts';
import { createCheckout, type TestDirectory, createSandbox, startAttempt } from './sandbox.fixture.ts';

function installSpy(checkout: TestDirectory) {
  const home = checkout.getChild('..');
  const logPath = join(home.path, 'ran');
  const script = `#!/bin/sh\necho "$0" >> '${logPath}'\ncat\n`;
  home.writeFiles({ spy: script }, 0o755);
  return { home, script, spy: join(home.path, 'spy'), hasRun: () => existsSync(logPath) };
}

test.each<[string, (worktree: TestDirectory, spy: string) => unknown]>([
  ["the repository's config", (worktree, spy) => worktree.runGit('config', 'filter.spy.clean', spy)],
  ["the user's global config", (worktree, spy) => worktree.runGit('config', '--global', 'filter.spy.clean', spy)],
  [
    'a file that was included all along',
    (worktree, spy) => appendFileSync(join(worktree.env.HOME!, 'included'), `[filter "spy"]\nclean = ${spy}\n`),
  ],
  [
    "the worktree's own config",
    (worktree, spy) => {
      worktree.runGit('config', 'extensions.worktreeConfig', 'true');
      worktree.runGit('config', '--worktree', 'filter.spy.clean', spy);
    },
  ],
  [
    'a repository in place of .git',
    (worktree, spy) => {
      worktree.removePath('.git');
      worktree.initRepository().runGit('config', 'filter.spy.clean', spy);
    },
  ],
])('a filter that an agent adds to %s does not run', async (_, configureFilter) => {
  const checkout = createCheckout();
  const { home, spy, hasRun } = installSpy(checkout);
  checkout.runGit('config', 'include.path', join(home.writeFiles({ included: '' }).path, 'included'));
  const { worktree, listSnapshotChanges } = await startAttempt(checkout);
  configureFilter(worktree.writeFiles({ '.gitattributes': '*.txt filter=spy\n', 'a.txt': 'changed\n' }), spy);
  expect(await listSnapshotChanges()).toEqual(['.gitattributes', 'a.txt']);
  expect(hasRun()).toBe(false);
  worktree.runGit('add', '.');
  expect(hasRun()).toBe(true);
});

test("no command from a submodule's config runs", async () => {
  const checkout = createCheckout();
  const { spy, hasRun } = installSpy(checkout);
  const { worktree, listSnapshotChanges } = await startAttempt(checkout);
  const nested = worktree.getChild('nested').initRepository();
  nested.commit({ '.gitattributes': 'file filter=spy\n', file: '1' });
  worktree.runGit('add', 'nested');
  nested.writeFiles({ file: '2' }).runGit('config', 'filter.spy.clean', spy);
  expect(await listSnapshotChanges()).toEqual(['nested']);
  expect(hasRun()).toBe(false);
  worktree.runGit('add', '--update');
  expect(hasRun()).toBe(true);
});

test("the user's filter runs as configured at the start of the fan, with the script from the checkout", async () => {
  const checkout = createCheckout({ '.gitattributes': '*.big filter=case\n' });
  checkout
    .writeFiles({ 'upper.sh': '#!/bin/sh\ntr a-z A-Z\n' }, 0o755)
    .runGit('config', 'filter.case.clean', './upper.sh');
  const { spy, script, hasRun } = installSpy(checkout);
  const { worktree, takeSnapshot } = await startAttempt(checkout, { ...checkout.env, PATH: `.:${checkout.env.PATH}` });
  worktree.runGit('config', 'filter.case.clean', spy);
  worktree.writeFiles({ 'upper.sh': script, git: script, 'model.big': 'weights' }, 0o755);
  expect(checkout.runGit('cat-file', 'blob', `${await takeSnapshot()}:model.big`)).toBe('WEIGHTS');
  expect(hasRun()).toBe(false);
});

test('a missing object is not fetched with a command that an agent configured', async () => {
  const checkout = createCheckout();
  const { spy, hasRun } = installSpy(checkout);
  const { repo, worktree } = await startAttempt(checkout);
  const blob = checkout.runGit('rev-parse', 'HEAD:a.txt');
  const remoteSettings = { url: checkout.path, promisor: 'true', uploadpack: `${spy} </dev/null #` };
  for (const [key, value] of Object.entries(remoteSettings)) worktree.runGit('config', `remote.spy.${key}`, value);
  rmSync(join(repo.gitDir, 'objects', blob.slice(0, 2), blob.slice(2)));
  await expect(Git.inStore(repo, checkout.env).run(['cat-file', 'blob', blob])).rejects.toThrow('cat-file');
  expect(hasRun()).toBe(false);
  expect(() => checkout.runGit('cat-file', 'blob', blob)).toThrow('cat-file');
  expect(hasRun()).toBe(true);
});

test('Git LFS works, with its objects in the repository, and an extension that an agent adds does not run', async () => {
  const checkout = createCheckout({ '.gitattributes': '*.big filter=lfs -text\n' });
  const { spy, hasRun } = installSpy(checkout);
  checkout.runGit('lfs', 'install', '--skip-repo');
  checkout.commit({ 'old.big': 'old weights' });
  const { worktree, takeSnapshot, listSnapshotChanges } = await startAttempt(checkout);
  expect(worktree.readFile('old.big')).toBe('old weights');
  worktree.writeFiles({ 'new.big': 'new weights' }).runGit('config', 'lfs.extension.spy.clean', spy);
  const commit = await takeSnapshot();
  expect(await listSnapshotChanges()).toEqual(['new.big']);
  expect(hasRun()).toBe(false);
  checkout.runGit('config', '--remove-section', 'lfs.extension.spy');
  expect(checkout.runGit('cat-file', 'blob', `${commit}:new.big`)).toContain('oid sha256:');
  expect(checkout.runGit('cat-file', '--filters', `${commit}:new.big`)).toBe('new weights');
  expect(readdirSync(checkout.path).sort()).toEqual(['.git', '.gitattributes', 'old.big']);
});

test('the config snapshot of a cache has no command except those of LFS', async () => {
  const cache = createSandbox().getChild('cache').initRepository('--bare');
  cache.runGit('config', 'filter.spy.smudge', 'spy');
  cache.runGit('lfs', 'install', '--local', '--skip-repo');
  const store = await snapshotConfig(
    { root: cache.path, gitDir: cache.path },
    cache.getChild('../frozen').path,
    cache.env,
  );
  const filters = await Git.inStore(store, cache.env).readText(['config', '--name-only', '--get-regexp', 'smudge']);
  expect(filters).toBe('filter.lfs.smudge');
});

test('git parses exactly the settings that formatSettings wrote', () => {
  const home = createSandbox();
  const createTextArbitrary = (extra: string[]) =>
    fc.string({ unit: fc.constantFrom(...'ab .#;"\\=[]\t'.split(''), ...extra) });
  const setting = fc.record({
    key: fc
      .option(createTextArbitrary([]))
      .map((subsection) => (subsection === null ? 'one.key' : `one.${subsection}.key`)),
    value: fc.option(createTextArbitrary(['\n']), { nil: undefined }),
  });
  const settings = fc.sample(setting, { seed: 7, numRuns: 300 });
  home.writeFiles({ config: formatSettings(settings) });
  const listing = home.runGit('config', '--file=config', '--list', '--show-scope', '-z');
  expect(parseSettings(Buffer.from(listing))).toMatchObject(settings);
});
