import { existsSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { previewAttemptChanges, recordAttemptChanges, recordSetupEnd, recordSetupStart } from './attempt-changes.ts';
import { parseReflog } from './attempt-history.ts';
import { COMMIT, readContents, EDITS, startKeepableAttempt, readCheckoutState, createLines } from './keep.fixture.ts';
import { withQuarantine } from './object-store.ts';
import { getKeptRef } from './refs.ts';
import { createCheckout, type TestDirectory } from './sandbox.fixture.ts';
import { checkOutSubmodules, readSubmodules } from './submodules.ts';

const NAME = 'fix/claude';
const BRANCH = { as: 'branch', branch: 'fix', message: 'Fix it' } as const;

async function startTrackedAttempt(checkout: TestDirectory, copy: string[] = []) {
  const started = await startKeepableAttempt(checkout, copy);
  const { repo, source, worktree } = started;
  const readDiff = async (...flags: string[]) => {
    const { base, commit } = await recordAttemptChanges(repo, source);
    return checkout.runGit('diff', ...flags, base, commit);
  };
  const runSetup = async (files: Record<string, string>) => {
    await recordSetupStart(repo, source);
    worktree.writeFiles(files);
    await recordSetupEnd(repo, source);
  };
  return { ...started, readDiff, runSetup, listFiles: async () => (await readDiff('--name-only')).match(/.+/g) ?? [] };
}

describe('upstream commits', () => {
  test.each<[string, string[][]]>([
    ['a rebase', [['rebase', 'main']]],
    ['a merge', [['merge', 'main']]],
    ['an uncommitted merge', [['merge', '--no-commit', 'main']]],
    ['a soft reset onto them', [['reset', '--soft', 'main']]],
    [
      'a rebase that is then squashed onto the old base',
      [
        ['rebase', 'main'],
        ['reset', '--soft', 'main~'],
      ],
    ],
  ])('are excluded after %s', async (_, commands) => {
    const checkout = createCheckout({ a: createLines(), 'a.test': 'a test\n' });
    const { worktree, listFiles, keep } = await startTrackedAttempt(checkout);
    checkout.removePath('a.test');
    checkout.commit({ a: createLines({ 3: 'upstream' }) });
    worktree.commit({ added: '1' });
    for (const command of commands) worktree.runGit(...command);
    expect(await listFiles()).toEqual(['added']);
    checkout.commit({ a: createLines({ 3: 'upstream again' }) });
    expect((await keep(COMMIT)).files).toEqual(['added']);
    expect(readContents(checkout.path)).toEqual({ a: createLines({ 3: 'upstream again' }), added: '1' });
  });

  test('a cherry-pick of one is excluded, also after a rewrite, a clean and a restore', async () => {
    const checkout = createCheckout({ a: createLines(), 'a.test': 'a test\n' });
    const { worktree, readDiff, keep, clean, restore } = await startTrackedAttempt(checkout);
    checkout.commit({ a: createLines({ 1: 'not picked' }) });
    checkout.removePath('a.test');
    const picked = checkout.commit({ a: createLines({ 1: 'not picked', 4: 'upstream' }) });
    worktree.commit({ a: createLines({ 15: 'agent' }) });
    worktree.runGit('cherry-pick', '-x', picked);
    expect(await readDiff('--numstat')).toBe('1\t1\ta');
    worktree.writeFiles({ added: '1\n' });
    worktree.runGit('rebase', '--force-rebase', '--signoff', 'HEAD~2');
    expect(await readDiff('--numstat')).toBe('1\t1\ta\n1\t0\tadded');
    await clean();
    await restore();
    worktree.writeFiles({ added: '2\n' });
    expect(await readDiff('--numstat')).toBe('1\t1\ta\n1\t0\tadded');
    checkout.commit({ a: createLines({ 4: 'upstream again' }) });
    await keep(COMMIT);
    expect(readContents(checkout.path)).toEqual({ a: createLines({ 4: 'upstream again', 15: 'agent' }), added: '2\n' });
  });

  test('a cherry-pick of a fetched commit is excluded until the agent amends its patch', async () => {
    const checkout = createCheckout();
    checkout.runGit('clone', '.', '../origin');
    const { worktree, listFiles } = await startTrackedAttempt(checkout);
    checkout.getChild('../origin').commit({ fetched: 'a b\n' });
    worktree.commit({ own: '1' });
    worktree.runGit('fetch', checkout.getChild('../origin').path);
    worktree.runGit('cherry-pick', 'FETCH_HEAD');
    expect(await listFiles()).toEqual(['own']);
    worktree.writeFiles({ fetched: 'a  b\n' }).runGit('commit', '--all', '--amend', '--no-edit');
    expect(await listFiles()).toEqual(['fetched', 'own']);
  });

  test("a backport from another branch counts, as does an agent's commit that the user has cherry-picked", async () => {
    const checkout = createCheckout();
    checkout.commit({ backported: '1' });
    checkout.runGit('switch', '--create', 'release', 'HEAD~');
    checkout.commit({ version: '1' });
    const { worktree, listFiles, keep } = await startTrackedAttempt(checkout);
    worktree.runGit('cherry-pick', 'main');
    checkout.runGit('cherry-pick', worktree.commit({ own: '1' }));
    expect(await listFiles()).toEqual(['backported', 'own']);
    expect((await keep(COMMIT)).files).toEqual(['backported']);
  });

  test('a conflict that the agent resolved is kept, and a branch starts on the new base', async () => {
    const checkout = createCheckout({ a: createLines() });
    const { worktree, keep } = await startTrackedAttempt(checkout);
    const main = checkout.commit({ a: createLines({ 3: 'upstream' }), other: '1' });
    worktree.commit({ a: createLines({ 3: 'agent' }) });
    expect(() => worktree.runGit('rebase', 'main')).toThrow('could not apply');
    await expect(keep()).rejects.toThrow('a rebase that is still in progress in a');
    worktree.writeFiles({ a: createLines({ 3: 'both' }) }).runGit('add', 'a');
    worktree.runGit('-c', 'core.editor=true', 'rebase', '--continue');
    expect((await keep(BRANCH)).files).toEqual(['a']);
    expect(checkout.runGit('rev-parse', 'fix^')).toBe(main);
    await keep();
    expect(readContents(checkout.path)).toEqual(readContents(worktree.path));
  });

  test.each([
    [['checkout', 'main']],
    [['reset', '--hard', 'HEAD~']],
    [['reset', 'HEAD~']],
    [['rebase', 'main']],
    [['merge', 'main']],
    [['commit', '--amend', '--message=Reworded']],
  ])("the user's feature commit is neither reverted nor counted after git %s", async (command) => {
    const checkout = createCheckout({ a: createLines() });
    checkout.commit({ 'on-main': '1' });
    checkout.runGit('switch', '--create', 'feature', 'HEAD~');
    checkout.commit({ a: createLines({ 3: 'feature' }), feature: '1' });
    const { worktree, keep, readDiff } = await startTrackedAttempt(checkout);
    worktree.runGit(...command);
    worktree.writeFiles({ a: worktree.readFile('a').replace('this is line 15', 'agent') });
    expect(await readDiff('--numstat')).toBe('1\t1\ta');
    await keep(COMMIT);
    expect(readContents(checkout.path)).toEqual({ a: createLines({ 3: 'feature', 15: 'agent' }), feature: '1' });
  });

  test('a conflict between two upstream branches is rejected with the file name, and kept with acceptsAmbiguous', async () => {
    const checkout = createCheckout({ a: createLines() });
    checkout.commit({ a: createLines({ 3: 'main' }) });
    checkout.runGit('switch', '--create', 'feature', 'HEAD~');
    checkout.commit({ a: createLines({ 3: 'feature' }) });
    const { worktree, keep } = await startTrackedAttempt(checkout);
    expect(() => worktree.runGit('merge', 'main')).toThrow('git');
    worktree.commit({ a: createLines({ 3: 'both' }), added: '1' });
    const before = readCheckoutState(checkout);
    await expect(keep()).rejects.toThrow(/cannot be told apart from upstream commits .* in a$/);
    expect(readCheckoutState(checkout)).toEqual(before);
    await keep(EDITS, NAME, { acceptsAmbiguous: true });
    expect(readContents(checkout.path)).toEqual({ a: createLines({ 3: 'both' }), added: '1' });
  });

  test("fetched commits are excluded; the attempt's commits count after a push, merge or clean, or from another worktree", async () => {
    const checkout = createCheckout();
    checkout.runGit('clone', '.', '../origin');
    checkout.runGit('remote', 'add', 'origin', checkout.getChild('../origin').path);
    const { worktree, listFiles, clean, restore } = await startTrackedAttempt(checkout);
    checkout.getChild('../origin').commit({ fetched: '1' });
    worktree.runGit('pull', '--rebase', 'origin', 'main');
    worktree.runGit('worktree', 'add', '-b', 'subtask', '../subtask');
    worktree.getChild('../subtask').commit({ delegated: '1' });
    worktree.runGit('merge', 'subtask');
    worktree.commit({ own: '1' });
    worktree.runGit('push', 'origin', 'HEAD:refs/heads/review');
    expect(await listFiles()).toEqual(['delegated', 'own']);
    checkout.runGit('merge', 'fleet/fix/claude');
    await clean();
    expect(await listFiles()).toEqual(['delegated', 'own']);
    await restore();
    worktree.writeFiles({ later: '1' });
    expect(await listFiles()).toEqual(['delegated', 'later', 'own']);
  });

  test("without reflogs, commits on the agent's own branch still count", async () => {
    const checkout = createCheckout();
    checkout.runGit('config', 'core.logAllRefUpdates', 'false');
    const { worktree, listFiles } = await startTrackedAttempt(checkout);
    checkout.commit({ upstream: '1' });
    worktree.runGit('switch', '--create', 'own-branch', 'main');
    worktree.commit({ own: '1' });
    expect(await listFiles()).toEqual(['own']);
  });

  test('are also excluded from a fetched snapshot that has no change record', async () => {
    const checkout = createCheckout({ '.gitignore': '.env\n' });
    const { repo, source, worktree } = await startTrackedAttempt(checkout, ['.env']);
    checkout.commit({ upstream: '1' });
    worktree.runGit('rebase', 'main');
    checkout.runGit('update-ref', source.ref, worktree.commit({ '.gitignore': '', '.env': 'secret' }));
    const { base, commit } = await recordAttemptChanges(repo, source, { isFetched: true });
    expect(checkout.runGit('diff', '--name-only', base, commit)).toBe('.gitignore');
  });

  test('a preview updates no ref and writes no object', async () => {
    const checkout = createCheckout();
    const { repo, source, worktree } = await startTrackedAttempt(checkout.writeFiles({ uncommitted: '1' }));
    checkout.runGit('commit', '--allow-empty', '--message=Later');
    worktree.writeFiles({ added: 'new' }).runGit('rebase', 'main');
    const readStore = () => [checkout.runGit('count-objects'), checkout.runGit('for-each-ref')];
    const before = readStore();
    const preview = await withQuarantine(repo.gitDir, (variables) => previewAttemptChanges(repo, source, variables));
    expect(readStore()).toEqual(before);
    expect((await recordAttemptChanges(repo, source)).base).toBe(preview.base);
  });

  test('the reflog parser returns each field of each entry', () => {
    const words = fc.stringMatching(/^[ -9;-~\u2028]*$/);
    const entry = fc.record({
      commit: fc.stringMatching(/^[\da-f]{40}$/),
      ref: fc.stringMatching(/^[\w/@.-]+$/),
      seconds: fc.nat(),
      action: words,
      detail: fc.array(words).map((parts) => parts.join(': ')),
    });
    const property = fc.property(fc.array(entry), (entries) => {
      const lines = entries.map(
        (each) => `${each.commit} ${each.ref}@{${each.seconds}} ${each.action}: ${each.detail}`,
      );
      expect(parseReflog(lines.join('\n'))).toEqual(entries);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('setup and copy', () => {
  test('files written by setup are excluded, even if committed or no longer ignored', async () => {
    const checkout = createCheckout({ '.gitignore': 'deps/\n', a: createLines() });
    const { worktree, listFiles, runSetup, keep } = await startTrackedAttempt(checkout);
    worktree.writeFiles({ 'by-hand': '1' });
    await runSetup({ lockfile: 'v1\n', a: createLines({ 1: 'setup' }), 'deps/module': '1' });
    expect(await listFiles()).toEqual(['by-hand']);
    worktree.commit({ a: createLines({ 1: 'setup', 15: 'agent' }) });
    worktree.writeFiles({ '.gitignore': '' });
    await keep();
    expect(readContents(checkout.path)).toEqual({ '.gitignore': '', a: createLines({ 15: 'agent' }), 'by-hand': '1' });
    worktree.writeFiles({ lockfile: 'v2\n' });
    await expect(keep()).rejects.toThrow('cannot be told apart from what the setup command wrote in lockfile');
  });

  test.each<[string, (worktree: TestDirectory) => unknown]>([
    ['stops ignoring it', (worktree) => worktree.writeFiles({ '.gitignore': '' })],
    ['force-adds it', (worktree) => worktree.runGit('add', '--force', '.')],
    ['commits it', (worktree) => worktree.commit({ '.gitignore': '' })],
  ])('a copied secret is in no snapshot, diff or commit when the agent %s', async (_, runAgent) => {
    const secrets = { '.env': 'SECRET', 'keys/é': 'SECRET' };
    const checkout = createCheckout({ '.gitignore': '.env\nkeys\n' }).writeFiles(secrets);
    const { repo, source, worktree, readDiff, keep } = await startTrackedAttempt(checkout, ['.env', 'keys/']);
    runAgent(worktree.writeFiles({ ...secrets, added: '1' }));
    expect(await readDiff()).not.toContain('SECRET');
    await keep(COMMIT);
    for (const commit of ['HEAD', (await recordAttemptChanges(repo, source)).snapshot])
      expect(checkout.runGit('ls-tree', '--name-only', commit)).toBe('.gitignore\nadded');
    expect(checkout.readFile('.env')).toBe('SECRET');
  });
});

describe('a repeated keep', () => {
  test.each([EDITS, COMMIT])('applies only what changed since the last one, as $as', async (mode) => {
    const checkout = createCheckout({ a: createLines() });
    const { worktree, keep } = await startTrackedAttempt(checkout);
    worktree.writeFiles({ a: createLines({ 3: 'first', 15: 'second' }), 'NOTES.md': 'notes' });
    await keep();
    checkout.removePath('NOTES.md');
    worktree.writeFiles({ a: createLines({ 15: 'second' }) });
    expect(await keep(mode)).toMatchObject({ files: ['a'], skipped: ['NOTES.md'] });
    expect(readContents(checkout.path)).toEqual({ a: createLines({ 15: 'second' }) });
    expect(checkout.getStatus()).toBe(mode === COMMIT ? '' : ' M a');
    expect((await keep(mode, NAME, { appliesAll: true })).files).toEqual(['NOTES.md']);
  });

  test('continues from a keep of release 0.1.0 whose snapshot contained a copied file', async () => {
    const checkout = createCheckout({ a: '1' }).writeFiles({ '.env': 'secret', a: '1' });
    checkout.writeFiles({ '.git/info/exclude': '.env\n' });
    const { source, worktree, keep } = await startTrackedAttempt(checkout, ['.env']);
    worktree.writeFiles({ '.env': 'secret' }).runGit('add', '--force', '.env');
    checkout.runGit('update-ref', getKeptRef(source.ref), worktree.commit({ a: '2' }));
    checkout.writeFiles({ a: '2' });
    worktree.writeFiles({ a: '3' });
    await keep();
    expect(readContents(checkout.path)).toEqual({ '.env': 'secret', a: '3' });
  });
});

test('keep --commit preserves index flags, so a hidden edit stays hidden', async () => {
  const names = ['-skipped', 'assumed', 'both', 'plain'];
  const createFiles = (lines: Record<number, string>) =>
    Object.fromEntries(names.map((name) => [name, createLines(lines)]));
  const checkout = createCheckout(createFiles({}));
  const { worktree, keep } = await startTrackedAttempt(checkout);
  checkout.runGit('update-index', '--skip-worktree', '--', '-skipped', 'both');
  checkout.runGit('update-index', '--assume-unchanged', 'assumed', 'both');
  checkout
    .writeFiles({ ...createFiles({ 1: 'private' }), plain: createLines(), planned: '1' })
    .runGit('add', '-N', 'planned');
  const flags = checkout.runGit('ls-files', '-v');
  worktree.writeFiles(createFiles({ 15: 'agent' }));
  expect((await keep(COMMIT)).files).toEqual(names);
  expect([checkout.runGit('ls-files', '-v'), checkout.getStatus()]).toEqual([flags, ' A planned']);
  expect(checkout.readFile('both')).toBe(createLines({ 1: 'private', 15: 'agent' }));
  checkout.runGit('commit', '--all', '--message=Next');
  expect(checkout.runGit('log', '--patch')).not.toContain('private');
});

describe('submodules', () => {
  async function startWithSubmodules() {
    const checkout = createCheckout({ a: '1' });
    checkout.getChild('../inner').initRepository().commit({ deep: createLines() });
    const library = checkout.getChild('../library').initRepository();
    library.runGit('submodule', 'add', '../inner', 'inner');
    library.commit({ code: createLines(), gone: '1', untouched: '1' });
    checkout.runGit('submodule', 'add', '../library', 'lib');
    checkout.runGit('submodule', 'update', '--init', '--recursive');
    checkout.commit();
    checkout.writeFiles({ 'lib/code': createLines({ 1: 'user' }) });
    const started = await startTrackedAttempt(checkout);
    const { repo, base, source, worktree } = started;
    const reading = {
      fan: 'fix',
      withChanges: true,
      snapshotSubmoduleConfig: async <T>(location: T) => location,
      env: checkout.env,
    };
    const submodules = await readSubmodules(repo, base.commit, reading);
    await checkOutSubmodules(repo, worktree.path, submodules, checkout.env);
    source.submodules = submodules;
    return { ...started, checkout };
  }

  test('edits and commits inside them are changes, survive clean, and are kept repeatedly', async () => {
    const { checkout, worktree, listFiles, keep, clean } = await startWithSubmodules();
    expect(await listFiles()).toEqual([]);
    worktree.getChild('lib/inner').commit({ deep: createLines({ 9: 'agent' }) });
    worktree
      .writeFiles({ 'lib/code': createLines({ 1: 'user', 9: 'agent' }), 'lib/added': 'new' })
      .removePath('lib/gone');
    const files = ['lib/added', 'lib/code', 'lib/gone', 'lib/inner/deep'];
    expect(await listFiles()).toEqual(files);
    expect(await keep()).toMatchObject({ files, submodules: [] });
    expect(readContents(checkout.path)).toEqual(readContents(worktree.path));

    worktree
      .writeFiles({ 'lib/code': createLines({ 1: 'user' }), 'lib/inner/deep': createLines() })
      .removePath('lib/added');
    expect(await listFiles()).toEqual(['lib/gone']);
    await clean();
    checkout.runGit('reflog', 'expire', '--expire=now', '--all');
    checkout.runGit('gc', '--prune=now', '--quiet');
    expect((await keep()).files).toEqual(['lib/added', 'lib/code', 'lib/inner/deep']);
    expect([checkout.getChild('lib').getStatus(), existsSync(worktree.path)]).toEqual([' M code\n D gone', false]);
  });

  test.each([COMMIT, BRANCH])('keep as a $as commits in each, and records those commits', async (mode) => {
    const { checkout, worktree, keep } = await startWithSubmodules();
    worktree.writeFiles({
      a: '2',
      'lib/code': createLines({ 1: 'user', 9: 'agent' }),
      'lib/inner/deep': createLines({ 9: 'agent' }),
    });
    const [library, inner, ref] = [
      checkout.getChild('lib'),
      checkout.getChild('lib/inner'),
      mode === BRANCH ? 'fix' : 'HEAD',
    ];
    await keep(mode);
    expect(checkout.runGit('rev-parse', `${ref}:lib`)).toBe(library.runGit('rev-parse', ref));
    expect(library.runGit('rev-parse', `${ref}:inner`)).toBe(inner.runGit('rev-parse', ref));
    const committed = [library.runGit('show', `${ref}:code`), inner.runGit('show', `${ref}:deep`)];
    expect(committed).toEqual(Array(2).fill(createLines({ 9: 'agent' }).trimEnd()));
    expect([library.getStatus(), library.runGit('fsck', '--no-dangling')]).toEqual([' M code', '']);
    expect(library.readFile('code')).toBe(mode === BRANCH ? createLines({ 1: 'user' }) : worktree.readFile('lib/code'));
  });

  test('a conflict in a submodule changes nothing, and a submodule that the user updated is not reverted', async () => {
    const { checkout, worktree, listFiles, keep } = await startWithSubmodules();
    checkout.getChild('lib').commit({ untouched: 'user' });
    checkout.commit();
    worktree.runGit('rebase', 'main');
    expect(await listFiles()).toEqual([]);
    worktree.writeFiles({ a: '2', 'lib/untouched': 'agent' });
    const before = readCheckoutState(checkout);
    await expect(keep()).rejects.toThrow('in lib/untouched');
    expect(readCheckoutState(checkout)).toEqual(before);
  });
});
