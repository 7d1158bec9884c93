import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { PROGRAMS } from '#protocol/paths';
import { shellQuote } from '#protocol/text';
import { SAMPLE_FILES } from './sample.ts';

/** Two hosts and a repository in one temporary directory. The user's own files are neither read nor written. */
export interface DemoEnvironment {
  root: string;
  repository: string;
  /** The environment variables of each host's owner. */
  laptop: NodeJS.ProcessEnv;
  build: NodeJS.ProcessEnv;
}

function writeFileWithParents(path: string, text: string, mode = 0o644): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

function buildConfig(name: string, roles: string[]): string {
  const formatAgentSection = (role: string): string =>
    `[agents.scripted-${role}]\ncommand = ${JSON.stringify([process.execPath, PROGRAMS.demoAgent, role, '{prompt}'])}\napprove_keys = "y\\r"\ndeny_keys = "n\\r"\n`;
  return [`name = "${name}"\n`, ...roles.map(formatAgentSection)].join('\n');
}

export function createDemoEnvironment(): DemoEnvironment {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'fleet-demo-')));
  const { TERM, LANG, NO_COLOR, PATH } = process.env;
  const buildHostEnv = (name: string): NodeJS.ProcessEnv => ({
    TERM,
    LANG,
    NO_COLOR,
    PATH: `${join(root, 'bin')}:${PATH}`,
    SHELL: '/bin/sh',
    GIT_PAGER: 'cat',
    HOME: join(root, name),
    FLEET_HOME: join(root, name),
  });
  return { root, repository: join(root, 'counter'), laptop: buildHostEnv('laptop'), build: buildHostEnv('build') };
}

export function populateEnvironment({ root, repository, laptop }: DemoEnvironment): void {
  const home = shellQuote(join(root, 'build'));
  writeFileWithParents(join(root, 'bin/as-build'), `#!/bin/sh\nHOME=${home} FLEET_HOME=${home} exec "$@"\n`, 0o755);
  symlinkSync(process.execPath, join(root, 'bin/node'));
  symlinkSync(PROGRAMS.cli, join(root, 'bin/fleet'));
  symlinkSync(PROGRAMS.hostd, join(root, 'bin/fleet-hostd'));
  writeFileWithParents(
    join(root, 'laptop/config.toml'),
    buildConfig('laptop', ['asker', 'deleter', 'hoper', 'writer']),
  );
  writeFileWithParents(join(root, 'build/config.toml'), buildConfig('build', ['fixer', 'builder']));
  writeFileWithParents(
    join(root, 'laptop/.gitconfig'),
    '[user]\nname = Demo\nemail = demo@example.com\n[init]\ndefaultBranch = main\n',
  );
  for (const [path, text] of Object.entries(SAMPLE_FILES)) writeFileWithParents(join(repository, path), text);
  try {
    for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Add a counter']]) {
      execFileSync('git', args, { cwd: repository, env: laptop, stdio: 'pipe' });
    }
  } catch (error) {
    throw new FleetError(
      'git',
      `the sample repository could not be created: ${(error as Error).message}`,
      'Install git.',
    );
  }
}
