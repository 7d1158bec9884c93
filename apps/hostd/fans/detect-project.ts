import { z } from 'zod';
import type { Project } from '#protocol/methods/fans';
import { tryParseJson } from '../system/small-file.ts';

/** The files in the root of a repository. */
export interface ProjectFiles {
  /** False for an ignored file, which a worktree lacks. */
  has: (name: string) => boolean;
  /** Returns '' if `has` is false. */
  read: (name: string) => string;
}

interface Toolchain {
  name: string;
  setup?: string;
  check?: string;
}

export interface DetectedProject {
  project: Project;
  /** The names of the package managers and build tools that were found. */
  tools: string[];
}

const versionsSchema = z.record(z.string(), z.unknown()).catch({});
const manifestSchema = z.object({
  packageManager: z.string().catch(''),
  scripts: z.object({ test: z.string().optional() }).catch({}),
  dependencies: versionsSchema,
  devDependencies: versionsSchema,
  workspaces: z.unknown().optional(),
});

const LOCKFILES = {
  pnpm: ['pnpm-lock.yaml'],
  yarn: ['yarn.lock'],
  bun: ['bun.lock', 'bun.lockb'],
  npm: ['package-lock.json', 'npm-shrinkwrap.json'],
};
const PACKAGE_MANAGERS = Object.keys(LOCKFILES) as (keyof typeof LOCKFILES)[];

function detectNode({ has, read }: ProjectFiles): Toolchain | undefined {
  const manifest = manifestSchema.safeParse(tryParseJson(read('package.json'))).data;
  if (!manifest) return undefined;
  const { packageManager, scripts, dependencies, devDependencies, workspaces } = manifest;
  const name =
    PACKAGE_MANAGERS.find((each) => packageManager.startsWith(`${each}@`)) ??
    PACKAGE_MANAGERS.find((each) => LOCKFILES[each].some(has)) ??
    'npm';
  const isModernYarn = /^__metadata:/m.test(read('yarn.lock'));
  const lockedInstall = {
    npm: 'npm ci',
    pnpm: 'pnpm install --frozen-lockfile',
    yarn: isModernYarn ? 'yarn install --immutable' : 'yarn install --frozen-lockfile',
    bun: 'bun install --frozen-lockfile',
  }[name];
  const hasDependencies = Object.keys({ ...dependencies, ...devDependencies }).length > 0 || workspaces !== undefined;
  const install = LOCKFILES[name].some(has) ? lockedInstall : `${name} install`;
  // `npm init` writes a test script that always fails.
  const hasTests = scripts.test && !scripts.test.includes('no test specified');
  // `bun test` is Bun's own runner, and ignores the script.
  const check = name === 'bun' ? 'bun run test' : `${name} test`;
  return { name, setup: hasDependencies ? install : undefined, check: hasTests ? check : undefined };
}

function detectPython({ has, read }: ProjectFiles): Toolchain | undefined {
  const manifest = read('pyproject.toml');
  const requirements = ['', '-dev', '-test', '_dev', '_test']
    .map((suffix) => `requirements${suffix}.txt`)
    .concat('dev-requirements.txt', 'test-requirements.txt')
    .filter(has);
  const isPackage = has('setup.py') || /^\[(project|build-system)\]/m.test(manifest);
  const settingsFiles = ['pyproject.toml', 'setup.py', 'setup.cfg', 'tox.ini', ...requirements];
  const usesPytest =
    ['pytest.ini', 'conftest.py', 'tests/conftest.py'].some(has) ||
    settingsFiles.some((name) => /\bpytest\b/.test(read(name)));
  // pytest also runs unittest's tests, and finds them in layouts in which `unittest discover` finds none and passes.
  const hasTests = usesPytest || ['tests', 'test'].some(has);
  const getCheck = (python: string): string | undefined => (hasTests ? `${python} -m pytest` : undefined);
  // The test runner is often in an extra, which none of these tools installs by default.
  const extras = /^\[project\.optional-dependencies\]$((?:\n(?!\[).*)*)/m.exec(manifest)?.[1] ?? '';
  const extra = ['test', 'tests', 'testing', 'dev'].find((name) => new RegExp(`^"?${name}"? *=`, 'm').test(extras));
  if (has('uv.lock')) {
    const setup = `uv sync --locked${extra ? ` --extra ${extra}` : ''}`;
    return { name: 'uv', setup, check: getCheck(`uv run ${usesPytest ? '' : '--with pytest '}python`) };
  }
  if (has('poetry.lock') || /^\[tool\.poetry[\].]/m.test(manifest)) {
    const setup = `poetry install${extra ? ` --extras ${extra}` : ''}`;
    return { name: 'Poetry', setup, check: usesPytest ? getCheck('poetry run python') : undefined };
  }
  if (!isPackage && requirements.length === 0) return undefined;
  const installArguments = [
    ...requirements.map((name) => `-r ${name}`),
    ...(isPackage ? [extra ? `-e '.[${extra}]'` : '-e .'] : []),
    ...(hasTests ? ['pytest'] : []),
  ];
  const setup = `python3 -m venv .venv && .venv/bin/python -m pip install ${installArguments.join(' ')}`;
  return { name: 'pip', setup, check: getCheck('.venv/bin/python') };
}

/** Maven and Gradle download dependencies when they need them, into a cache that all worktrees share. */
function detectCompiled({ has }: ProjectFiles): Toolchain[] {
  const maven = has('mvnw') ? './mvnw' : 'mvn';
  const gradle = has('gradlew') ? './gradlew' : 'gradle';
  const usesGradle = ['build', 'settings'].some((name) => has(`${name}.gradle`) || has(`${name}.gradle.kts`));
  return [
    has('Cargo.toml') && { name: 'Cargo', setup: 'cargo fetch', check: 'cargo test --workspace' },
    has('go.mod') && { name: 'Go', setup: 'go mod download', check: 'go test ./...' },
    has('pom.xml') && { name: 'Maven', check: `${maven} --batch-mode test` },
    // A result from the build cache does not count as a pass.
    usesGradle && { name: 'Gradle', check: `${gradle} test --no-build-cache` },
  ].filter((toolchain) => toolchain !== false);
}

function detectBundler({ has }: ProjectFiles): Toolchain | undefined {
  if (!has('Gemfile')) return undefined;
  const rakeCheck = has('bin/rails') ? 'bin/rails test' : has('Rakefile') ? 'bundle exec rake test' : undefined;
  return {
    name: 'Bundler',
    setup: 'bundle install',
    check: ['.rspec', 'spec'].some(has) ? 'bundle exec rspec' : rakeCheck,
  };
}

function detectMake({ read }: ProjectFiles): Toolchain | undefined {
  const makefile = ['GNUmakefile', 'makefile', 'Makefile'].map(read).find(Boolean) ?? '';
  const targets = Array.from(makefile.matchAll(/^([\w .-]+):(?!:?=)/gm), ([, names = '']) => names.split(' ')).flat();
  const target = ['test', 'check'].find((name) => targets.includes(name));
  return target ? { name: 'Make', check: `make ${target}` } : undefined;
}

/** Derives the settings of `.fleet.toml`. `copy` lists the ignored files that exist. */
export function detectProject(files: ProjectFiles, copy: string[]): DetectedProject {
  const toolchains = [detectNode(files), detectPython(files), ...detectCompiled(files), detectBundler(files)].filter(
    (toolchain) => toolchain !== undefined,
  );
  // A Makefile usually wraps the other tools, so both would run the tests twice.
  const make = toolchains.some(({ check }) => check) ? undefined : detectMake(files);
  if (make) toolchains.push(make);
  const joinCommands = (key: 'setup' | 'check'): string | undefined =>
    toolchains.flatMap((toolchain) => toolchain[key] ?? []).join(' && ') || undefined;
  const project = { setup: joinCommands('setup'), check: joinCommands('check'), copy, copy_to: [] };
  return { project, tools: toolchains.map(({ name }) => name) };
}

/** Returns the text of a `.fleet.toml`. A JSON string or list of strings is also valid TOML. */
export function formatProject({ setup, check, copy }: Project): string {
  const formatSetting = (comment: string, key: string, value: unknown, example: unknown): string =>
    `# ${comment}\n${value ? '' : '# '}${key} = ${JSON.stringify(value || example)}\n`;
  return [
    formatSetting('Runs in each worktree before the agent starts, and before each check.', 'setup', setup, 'make deps'),
    formatSetting('Verifies an attempt whenever its agent ends a turn.', 'check', check, 'make test'),
    formatSetting('Ignored files that each worktree needs.', 'copy', copy.length > 0 && copy, ['.env']),
  ].join('\n');
}
