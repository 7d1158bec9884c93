import { chmodSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FleetError } from '#protocol/errors';
import { listConfigCommands } from './config-commands.ts';
import { relocateConfigSnapshot } from './config-snapshot.ts';
import { streamDiff } from './diff.ts';
import { createCheckout, startAttempt, type StartedAttempt } from './sandbox.fixture.ts';

type Options = Partial<Parameters<typeof streamDiff>[1]>;

async function streamAttemptDiff(attempt: StartedAttempt, options: Options, write: (chunk: Buffer) => Promise<void>) {
  const { repo, base, worktree, takeSnapshot } = attempt;
  const defaults = {
    from: base.commit,
    to: await takeSnapshot(),
    env: worktree.env,
    signal: new AbortController().signal,
  };
  await streamDiff(repo, { ...defaults, ...options }, write);
}

async function readDiff(attempt: StartedAttempt, options: Options = {}) {
  const chunks: Buffer[] = [];
  await streamAttemptDiff(attempt, options, async (chunk) => void chunks.push(chunk));
  return Buffer.concat(chunks);
}

async function startLargeAttempt() {
  const attempt = await startAttempt(createCheckout());
  attempt.worktree.writeFiles({ large: `${'x'.repeat(99)}\n`.repeat(40_000) });
  return attempt;
}

test("git apply accepts the patch, regardless of the user's diff settings", async () => {
  const checkout = createCheckout({ 'src/text': '1\n2\n\n3\n4\n5\n', 'old name': 'moved\n', 'run.sh': '1', gone: '1' });
  checkout.getChild('..').writeFiles({
    '.gitconfig': '[diff]\nnoprefix\nrelative\nmnemonicPrefix\nsuppressBlankEmpty\ncontext=0\n[color]\nui=always\n',
  });
  const attempt = await startAttempt(checkout.writeFiles({ dirty: '1\n' }).getChild('src'));
  const { worktree } = attempt;
  worktree.runGit('mv', 'old name', '新\nname');
  worktree.writeFiles({ 'src/text': '1\n2\n\nthree\n4\n5\n', dirty: '2', image: Buffer.of(0, 255, 1), empty: '' });
  worktree.writeFiles({ latin: Buffer.from('caf\xe9\r\n', 'latin1') }).removePath('gone');
  chmodSync(join(worktree.path, 'run.sh'), 0o755);
  symlinkSync('src', join(worktree.path, 'link'));

  const patch = await readDiff(attempt, { env: { ...checkout.env, GIT_DIFF_OPTS: '--unified=0' } });
  expect(patch.toString()).toContain('rename from old name');
  checkout.writeFiles({ '../patch': patch }).runGit('apply', '../patch');
  expect(checkout.runGit('diff', checkout.commit(), await attempt.takeSnapshot())).toBe('');
});

test('an untouched attempt has an empty patch', async () => {
  expect(await readDiff(await startAttempt(createCheckout().writeFiles({ dirty: '1' })))).toHaveLength(0);
});

test('formats the display patch and --stat for a terminal', async () => {
  const attempt = await startAttempt(createCheckout());
  attempt.worktree.writeFiles({ 'a.txt': 'line\n'.repeat(200), image: Buffer.of(0, 1) });
  const readable = String(await readDiff(attempt, { forUser: true }));
  expect(readable).toContain('\n-one');
  expect(readable).toContain('Binary files');
  const [line] = String(await readDiff(attempt, { stat: true, columns: 40 })).split('\n');
  expect(line).toMatch(/^ a\.txt \| +201 \++-$/);
  expect(line?.length).toBeLessThanOrEqual(40);
});

test('a slow reader receives the whole diff, one chunk at a time', async () => {
  const attempt = await startLargeAttempt();
  const chunks: Buffer[] = [];
  let activeWriteCount = 0;
  await streamAttemptDiff(attempt, {}, async (chunk) => {
    expect(++activeWriteCount).toBe(1);
    await new Promise(setImmediate);
    chunks.push(chunk);
    activeWriteCount--;
  });
  expect(
    Buffer.concat(chunks)
      .toString()
      .match(/^\+x{99}$/gm),
  ).toHaveLength(40_000);
});

test('an abort ends the diff, even while the reader is blocked', async () => {
  const controller = new AbortController();
  const blockForever = () => new Promise<void>(() => controller.abort());
  const attempt = await startLargeAttempt();
  const expectedError = { code: 'disconnected' };
  await expect(streamAttemptDiff(attempt, { signal: controller.signal }, blockForever)).rejects.toMatchObject(
    expectedError,
  );
  await expect(readDiff(attempt, { signal: controller.signal })).rejects.toMatchObject(expectedError);
});

test('an error of the reader ends the diff and is rethrown', async () => {
  const failure = new FleetError('disconnected', 'the link broke', 'Try again.');
  await expect(streamAttemptDiff(await startLargeAttempt(), {}, () => Promise.reject(failure))).rejects.toBe(failure);
});

test.each(['1'.repeat(40), '--output=written'])('%s is rejected as a commit', async (to) => {
  const checkout = createCheckout();
  await expect(readDiff(await startAttempt(checkout), { to })).rejects.toMatchObject({ code: 'git' });
  expect(checkout.getStatus()).toBe('');
});

test('a git-crypt file is displayed as plain text, with the textconv command of the config snapshot', async () => {
  const checkout = createCheckout();
  checkout.runGit('crypt', 'init');
  checkout.runGit('config', 'diff.git-crypt.cachetextconv', 'true');
  checkout.commit({
    '.gitattributes': 'secret filter=git-crypt diff=git-crypt\n',
    secret: 'the old text of a secret file\n',
  });
  const attempt = await startAttempt(checkout);
  attempt.worktree.writeFiles({ secret: 'the new text of a secret file\n' });
  checkout.runGit('config', 'diff.git-crypt.textconv', 'echo unconfirmed');
  expect(String(await readDiff(attempt, { forUser: true }))).toContain(
    '-the old text of a secret file\n+the new text of a secret file\n',
  );
  expect(checkout.runGit('for-each-ref', 'refs/notes')).toBe('');
  expect(String(await readDiff(attempt))).toContain('GIT binary patch');
});

test('a textconv command needs confirmation, and does not run from a config snapshot of release 0.1.0', async () => {
  const checkout = createCheckout({ '.gitattributes': 'a diff=upper\n', a: 'old\n' });
  const setting = { scope: 'local', key: 'diff.upper.textconv', value: 'tr a-z A-Z <' };
  checkout.runGit('config', setting.key, setting.value);
  const attempt = await startAttempt(checkout);
  const { repo, worktree } = attempt;
  expect((await listConfigCommands(repo, [setting], checkout.env)).own).toEqual(['diff.upper.textconv = tr a-z A-Z <']);
  worktree.writeFiles({ a: 'new\n' });
  const readRelocatedDiff = async () => {
    const settings = await relocateConfigSnapshot(repo, repo.settings!, checkout.env);
    return String(await readDiff({ ...attempt, repo: { ...repo, settings } }, { forUser: true }));
  };
  expect(await readRelocatedDiff()).toContain('-OLD\n+NEW\n');
  rmSync(join(repo.settings!, 'textconv-confirmed'));
  expect(await readRelocatedDiff()).toContain('-old\n+new\n');
});
