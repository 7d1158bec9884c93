import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { formatStartupFiles, getStartupVariables } from './shell-startup.ts';

test.each(['bash', 'zsh', 'fish'])(
  'a %s login shell that replaces PATH keeps fleet and the active virtualenv',
  (shell) => {
    const HOME = mkdtempSync(join(tmpdir(), 'fleet shell-'));
    onTestFinished(() => rmSync(HOME, { recursive: true }));
    const directory = join(HOME, 'bin/wrapper');
    for (const [name, content] of Object.entries(formatStartupFiles(directory))) {
      mkdirSync(dirname(join(directory, name)), { recursive: true });
      writeFileSync(join(directory, name), content);
    }
    for (const name of ['.profile', '.zprofile']) writeFileSync(join(HOME, name), 'export PATH=/usr/bin:/bin\n');
    mkdirSync(join(HOME, '.config/fish'), { recursive: true });
    writeFileSync(join(HOME, '.config/fish/config.fish'), 'set -gx PATH /usr/bin /bin\n');
    const getPath = (variables) => {
      const env = { HOME, PATH: process.env.PATH, ...getStartupVariables(directory, {}), ...variables };
      return execFileSync(shell, ['-lc', 'printf %s "$PATH"'], { env, encoding: 'utf8' });
    };

    expect(getPath({})).toBe(`${directory}:${HOME}/bin:/usr/bin:/bin`);
    expect(getPath({ VIRTUAL_ENV: '/my overlay' })).toBe(`${directory}:${HOME}/bin:/my overlay/bin:/usr/bin:/bin`);
  },
);
