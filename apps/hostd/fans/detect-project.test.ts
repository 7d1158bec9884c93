import fc from 'fast-check';
import { expect, test } from 'vitest';
import { detectProject, formatProject } from './detect-project.ts';
import { parseProject } from './project-file.ts';

const detectFromFiles = (files: Record<string, string>, copy: string[] = []) =>
  detectProject({ has: (name) => name in files, read: (name) => files[name] ?? '' }, copy).project;

const MANIFEST = { scripts: { test: 'vitest' }, devDependencies: { vitest: '1' } };
const createNodeFiles = (lockfile: string, content = '') => ({
  'package.json': JSON.stringify(MANIFEST),
  [lockfile]: content,
});
const PYPROJECT = '[project]\nname = "x"\n[project.optional-dependencies]\ndocs = []\ntest = ["pytest"]\n';
const PIP_INSTALL = 'python3 -m venv .venv && .venv/bin/python -m pip install';

test.each<[Record<string, string>, string | undefined, string | undefined]>([
  [createNodeFiles('package-lock.json'), 'npm ci', 'npm test'],
  [createNodeFiles('README'), 'npm install', 'npm test'],
  [createNodeFiles('pnpm-lock.yaml'), 'pnpm install --frozen-lockfile', 'pnpm test'],
  [createNodeFiles('yarn.lock', '# yarn lockfile v1'), 'yarn install --frozen-lockfile', 'yarn test'],
  [createNodeFiles('yarn.lock', '\n__metadata:\n'), 'yarn install --immutable', 'yarn test'],
  [createNodeFiles('bun.lock'), 'bun install --frozen-lockfile', 'bun run test'],
  [{ 'package.json': JSON.stringify({ ...MANIFEST, packageManager: 'pnpm@9.0.0' }) }, 'pnpm install', 'pnpm test'],
  [{ 'package.json': '{"scripts":{"test":"echo \\"Error: no test specified\\""}}' }, undefined, undefined],
  [{ 'package.json': '{' }, undefined, undefined],
  [{ 'pyproject.toml': PYPROJECT, 'uv.lock': '' }, 'uv sync --locked --extra test', 'uv run python -m pytest'],
  [{ 'pyproject.toml': '[tool.poetry]\n', 'pytest.ini': '' }, 'poetry install', 'poetry run python -m pytest'],
  [{ 'pyproject.toml': PYPROJECT }, `${PIP_INSTALL} -e '.[test]' pytest`, '.venv/bin/python -m pytest'],
  [{ 'requirements.txt': '', tests: '' }, `${PIP_INSTALL} -r requirements.txt pytest`, '.venv/bin/python -m pytest'],
  [{ 'pyproject.toml': '[tool.ruff]\n' }, undefined, undefined],
  [{ 'Cargo.toml': '' }, 'cargo fetch', 'cargo test --workspace'],
  [{ 'go.mod': '', Makefile: 'test:\n' }, 'go mod download', 'go test ./...'],
  [{ 'pom.xml': '', mvnw: '' }, undefined, './mvnw --batch-mode test'],
  [{ 'build.gradle.kts': '', gradlew: '' }, undefined, './gradlew test --no-build-cache'],
  [{ Gemfile: '', '.rspec': '' }, 'bundle install', 'bundle exec rspec'],
  [{ Gemfile: '', Rakefile: '' }, 'bundle install', 'bundle exec rake test'],
  [{ Makefile: 'test := 1\n.PHONY: test\nall check: main\n' }, undefined, 'make check'],
  [{ ...createNodeFiles('package-lock.json'), 'go.mod': '' }, 'npm ci && go mod download', 'npm test && go test ./...'],
])('%j gives the setup %j and the check %j', (files, setup, check) => {
  expect(detectFromFiles(files)).toEqual({ setup, check, copy: [], copy_to: [] });
});

test('the written file parses to the detected settings, for any content of the manifests', () => {
  const name = fc.constantFrom('package.json', 'yarn.lock', 'pyproject.toml', 'uv.lock', 'setup.py', 'Makefile');
  const content = fc.oneof(fc.string(), fc.json(), fc.constantFrom(PYPROJECT, JSON.stringify(MANIFEST)));
  const property = fc.property(fc.dictionary(name, content), fc.subarray(['.env', '.env.local']), (files, copy) => {
    const project = detectFromFiles(files, copy);
    expect(parseProject(Buffer.from(formatProject(project)), '.fleet.toml')).toEqual(project);
  });
  fc.assert(property, { seed: 1 });
});
