import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { LINK_MARKER } from './marker.ts';
import { buildRemoteCommand } from './remote-command.ts';
import { dialInTest, sendAndReceive, createFakeHost } from '../fake-host.fixture.ts';

const PRINT_AND_DRAIN_STDIN = 'printf welcome; echo warning >/dev/stderr; cat >/dev/null';
const exportPath = (bin) => `export PATH="${bin}:$PATH"`;
const setenvPath = (bin) => `setenv PATH "${bin}:$PATH"`;

const SHELLS = [
  ['sh', '.profile', exportPath],
  ['bash', '.bash_profile', exportPath],
  ['bash', '.bash_profile', (bin) => `case $- in *i*) ${exportPath(bin)};; esac`],
  ['zsh', '.zprofile', exportPath],
  ['zsh', '.zshrc', exportPath],
  ['fish', '.config/fish/config.fish', (bin) => `status is-interactive; and set -x PATH "${bin}" $PATH`],
  ['tcsh', '.login', setenvPath],
  ['csh', '.login', setenvPath],
];

function dialWithBarePath(shell, home) {
  return dialInTest({ via: `${shell} -c` }, { env: { HOME: home, SHELL: shell, PATH: '/usr/bin:/bin' } });
}

test('the script is one single-quoted word that every shell parses identically', () => {
  expect(buildRemoteCommand('always')).toMatch(/^exec \/bin\/sh -c '[^'\\\n!]+'$/);
});

describe.each(SHELLS)('%s with %s', (name, rcFile, addToPath) => {
  const shell = spawnSync('sh', ['-c', 'command -v "$0"', name], { encoding: 'utf8' }).stdout.trim();

  test.skipIf(!shell)('finds fleet on the login PATH', async () => {
    const { dir, bin } = createFakeHost();
    mkdirSync(dirname(join(dir, rcFile)), { recursive: true });
    writeFileSync(join(dir, rcFile), `printf welcome\n${addToPath(bin)}\n`);
    expect(await sendAndReceive(dialWithBarePath(shell, dir), 'hello')).toBe('hello');
  });
});

test('a profile that reads stdin and leaves a background job on stdout does not block the link', async () => {
  const { dir, bin } = createFakeHost();
  writeFileSync(join(dir, '.profile'), `${PRINT_AND_DRAIN_STDIN}\ntail -f /dev/null &\n${exportPath(bin)}\n`);
  expect(await sendAndReceive(dialWithBarePath('/bin/sh', dir), 'hello')).toBe('hello');
});

test('starts no login shell when the plain PATH is enough', async () => {
  const { dir, env } = createFakeHost();
  writeFileSync(join(dir, '.profile'), 'touch "$HOME/logged-in"\n');
  await dialInTest({ via: 'sh -c' }, { env });
  expect(existsSync(join(dir, 'logged-in'))).toBe(false);
});

test("an outdated Node is skipped in favor of one on the login shell's PATH", async () => {
  const { dir, bin, env } = createFakeHost();
  mkdirSync(join(dir, 'nvm'));
  renameSync(join(bin, 'node'), join(dir, 'nvm/node'));
  writeFileSync(join(bin, 'node'), '#!/bin/sh\necho v20.9.0\n', { mode: 0o755 });
  writeFileSync(join(bin, 'fleet-hostd'), `#!/bin/sh\nprintf '${LINK_MARKER}'; echo "$(node --version)"; cat\n`);
  writeFileSync(join(dir, '.profile'), `PATH="$HOME/nvm:${bin}:$PATH"\n`);
  expect(String(await once(await dialInTest({ via: 'sh -c' }, { env }), 'data'))).toBe(`${process.version}\n`);
});

test.each([
  [{ git: 'true' }, 'if-missing', 'the host lacks Node 20.19 or later'],
  [{ node: 'echo v20.19.0' }, 'if-missing', 'the host lacks git'],
  [{ node: 'echo v20.19.0', 'fleet-hostd': 'true' }, 'if-missing', 'the host lacks git'],
  [{ node: 'echo v24.1.0', git: 'false' }, 'always', 'the host lacks git'],
  [{ node: 'echo v18.20.4' }, 'if-missing', 'the host lacks Node 20.19 or later (it has v18.20.4) and git'],
  [{ node: 'echo v22.0.0', git: 'true' }, 'never', 'fleet is no longer installed there'],
])('a host with only %j, to install on %s: %s', async (programs, install, message) => {
  const { dir, env } = createFakeHost();
  const PATH = join(dir, 'only');
  mkdirSync(PATH);
  for (const [name, script] of Object.entries(programs))
    writeFileSync(join(PATH, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  writeFileSync(join(dir, '.profile'), `PATH="${PATH}"\n`);
  await expect(dialInTest({ via: '/bin/sh -c' }, { env: { ...env, PATH }, install })).rejects.toMatchObject({
    code: 'not_installed',
    message,
  });
  expect(existsSync(join(dir, '.local'))).toBe(false);
});
