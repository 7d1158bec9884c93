// `npm run test:latest-agents`: runs the agent matrix on the newest releases. Arguments go to vitest.
// They are installed in a cache directory, so test/agent-clis keeps its pinned versions.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { env, getIsolationPrefix, prepareTestbed, root, VITEST } from './testbed.mjs';

const readDependencies = (directory) => JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8')).dependencies;

await prepareTestbed();

const pinnedVersions = readDependencies(join(root, 'test/agent-clis'));
const installDirectory = join(root, 'node_modules/.cache/latest-agents');
mkdirSync(installDirectory, { recursive: true });
writeFileSync(join(installDirectory, 'package.json'), '{ "private": true }\n');
const packages = Object.keys(pinnedVersions).map((name) => `${name}@latest`);
const flags = [`--prefix=${installDirectory}`, '--save-exact', '--ignore-scripts', '--no-audit', '--no-fund'];
execFileSync('npm', ['install', ...flags, ...packages], { stdio: 'inherit' });
for (const [name, version] of Object.entries(readDependencies(installDirectory)))
  console.log(`${name} ${version} (pinned: ${pinnedVersions[name]})`);

const vitest = [...VITEST, '--project=isolated', 'test/e2e/agents/', ...process.argv.slice(2)];
const [program, ...args] = [...getIsolationPrefix(), ...vitest];
const testEnv = { ...env, FLEET_TEST_AGENT_MODULES: join(installDirectory, 'node_modules') };
process.exitCode = spawnSync(program, args, { cwd: root, env: testEnv, stdio: 'inherit' }).status ?? 1;
