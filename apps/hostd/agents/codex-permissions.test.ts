import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { parse as parseToml } from 'smol-toml';
import { expect, onTestFinished, test } from 'vitest';
import { buildRestrictedArgs, readCodexSandbox } from './codex-permissions.ts';

function readSandbox(args, files = {}) {
  const root = mkdtempSync(join(tmpdir(), 'codex-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [name, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  return readCodexSandbox(args, { CODEX_HOME: root }, join(root, 'project'));
}

const parseProfile = (args) => parseToml(args.find((arg) => arg.startsWith('permissions.'))).permissions['fleet'];
const FULL_ACCESS = 'sandbox_mode = "danger-full-access"\n';

test.each([
  [[], {}, ':workspace'],
  [['-s', 'read-only'], {}, ':read-only'],
  [['-c', 'sandbox_mode=read-only'], {}, ':read-only'],
  [[], { 'config.toml': '\uFEFFsandbox_mode = "read-only"\r\n' }, ':read-only'],
  [[], { 'config.toml': 'default_permissions = "mine"' }, 'mine'],
  [['-p', 'review'], { 'review.config.toml': 'sandbox_mode = "read-only"' }, ':read-only'],
  [[], { 'project/.codex/config.toml': 'sandbox_mode = "read-only"' }, ':read-only'],
  [[], { 'project/.codex/config.toml': FULL_ACCESS }, ':workspace'],
  [['--sandbox=workspace-write'], { 'config.toml': FULL_ACCESS }, ':workspace'],
  [['--', '--yolo'], {}, ':workspace'],
  [[], { 'config.toml': FULL_ACCESS }, undefined],
  [['--yolo'], {}, undefined],
  [['--sandbox', 'danger-full-access'], {}, undefined],
])('the arguments %j and the files %j select the profile %s', async (args, files, expected) => {
  expect((await readSandbox(args, files))?.parentProfile).toBe(expected);
});

test('the flags that would override the profile are replaced', async () => {
  expect((await readSandbox(['-s', 'read-only', '-m', 'gpt', '--', '-s'])).args).toEqual(['-m', 'gpt', '--', '-s']);
  expect((await readSandbox(['--approve-for-me'])).args.join(' ')).toBe(
    '-c approval_policy="on-request" -c approvals_reviewer="auto_review"',
  );
});

test('the profile keeps the settings of sandbox_workspace_write', async () => {
  const config = '[sandbox_workspace_write]\nwritable_roots = ["/data"]\nexclude_slash_tmp = true';
  const sandbox = await readSandbox(['-c', 'sandbox_workspace_write.network_access=true'], { 'config.toml': config });
  expect(parseProfile(buildRestrictedArgs(sandbox, ['/key']))).toEqual({
    extends: ':workspace',
    filesystem: { ':slash_tmp': 'read', '/key': 'deny' },
    workspace_roots: { '/data': true },
    network: { enabled: true },
  });
});

test('a denied path stays text, and the flags precede the prompt', () => {
  const sandbox = { args: ['--', 'prompt'], parentProfile: ':workspace', workspace: {} };
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'a. "\\\n=},é'.split('')) }), (name) => {
      const args = buildRestrictedArgs(sandbox, [`/${name}`, `/${name}`]);
      expect(parseProfile(args).filesystem).toEqual({ [`/${name}`]: 'deny' });
      expect(args.slice(-2)).toEqual(['--', 'prompt']);
    }),
    { seed: 1401 },
  );
});
