// Installs and checks the system requirements of the tests and the benchmark.
import { execFileSync, spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { ensurePackages } from './packages.mjs';

export const root = join(import.meta.dirname, '..');
export const isRoot = process.getuid() === 0;
export const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };

/** Maps each program that the tests run to its Debian package. */
const SYSTEM_PROGRAMS = {
  bwrap: 'bubblewrap',
  chromium: 'chromium',
  'dbus-daemon': 'dbus-daemon',
  'dbus-send': 'dbus-bin',
  'dbus-test-tool': 'dbus-tests',
  fish: 'fish',
  gh: 'gh',
  git: 'git',
  'git-crypt': 'git-crypt',
  'git-lfs': 'git-lfs',
  ip: 'iproute2',
  less: 'less',
  openssl: 'openssl',
  'pre-commit': 'pre-commit',
  python3: 'python3',
  ssh: 'openssh-client',
  sshd: 'openssh-server',
  'systemd-analyze': 'systemd',
  tcsh: 'tcsh',
  tmux: 'tmux',
  top: 'procps',
  unshare: 'util-linux',
  vde_switch: 'vde-switch',
  vim: 'vim',
  wirefilter: 'vde-wirefilter',
  'xdg-dbus-proxy': 'xdg-dbus-proxy',
  zsh: 'zsh',
};

/** Maps each Python module that the tests import to its Debian package. */
const PYTHON_MODULES = {
  ensurepip: 'python3-venv',
  pip: 'python3-pip',
  pytest: 'python3-pytest',
  setuptools: 'python3-setuptools',
  wheel: 'python3-wheel',
};

/** The minimum Node version of Pi. If the running Node is older, Pi runs on NEWEST_NODE. */
const PI_MIN_NODE_VERSION = '22.19';
const NEWEST_NODE = { directory: join(root, 'test/agent-clis/node_modules/.node'), version: '26.10.0' };

export const isProgramMissing = (program) => spawnSync('sh', ['-c', `command -v ${program}`], { env }).status !== 0;

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

function ensureSystemPrograms() {
  const isModuleMissing = (module) => spawnSync('/usr/bin/python3', ['-c', `import ${module}`]).status !== 0;
  const packages = [
    ...Object.entries(SYSTEM_PROGRAMS).flatMap(([program, name]) => (isProgramMissing(program) ? name : [])),
    ...Object.entries(PYTHON_MODULES).flatMap(([module, name]) => (isModuleMissing(module) ? name : [])),
  ];
  if (packages.length === 0) return;
  const install = `apt-get update -qq && apt-get install -y -qq ${packages.join(' ')}`;
  if (!isRoot)
    exitWithError(`The tests need some system packages. Run this, then npm test again:\n  sudo sh -c '${install}'`);
  execFileSync('sh', ['-c', install], { env: { ...env, DEBIAN_FRONTEND: 'noninteractive' }, stdio: 'inherit' });
}

export function installFromCondaForge(name, directory) {
  const packageArguments = ['--override-channels', '--channel', 'conda-forge', name];
  execFileSync('micromamba', ['create', '--yes', '--quiet', '--prefix', directory, ...packageArguments], {
    env,
    stdio: 'inherit',
  });
}

/** Returns the path of the newest Node LTS, or undefined if it is not installed and micromamba is missing. */
export function installNewestNode() {
  const { directory, version } = NEWEST_NODE;
  const program = join(directory, 'bin/node');
  if (spawnSync(program, ['--version'], { encoding: 'utf8' }).stdout?.trim() === `v${version}`) return program;
  if (isProgramMissing('micromamba')) return undefined;
  rmSync(directory, { recursive: true, force: true });
  installFromCondaForge(`nodejs=${version}`, directory);
  return program;
}

function ensureNodeForPi() {
  const isNewEnough = process.versions.node.localeCompare(PI_MIN_NODE_VERSION, 'en', { numeric: true }) >= 0;
  if (isNewEnough || installNewestNode()) return;
  exitWithError(
    `The tests run Pi, which needs Node ${PI_MIN_NODE_VERSION} or later. Run npm test with such a Node, or put micromamba ` +
      'on the PATH, and npm test will install one:\n' +
      '  https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html',
  );
}

/**
 * Returns a command prefix that runs a command as the same user in a loopback-only network namespace. `mountCommand` is
 * a shell command that runs first, in a private mount namespace.
 */
export function getIsolationPrefix(mountCommand) {
  const unshare = [
    'unshare',
    '--net',
    ...(mountCommand ? ['--mount'] : []),
    ...(isRoot ? [] : ['--map-current-user', '--keep-caps']),
  ];
  const dropCapabilities = isRoot ? '' : 'setpriv --ambient-caps=-all --inh-caps=-all';
  const script = `${mountCommand || 'true'} && ip link set lo up && exec ${dropCapabilities} "$@"`;
  const prefix = [...unshare, 'sh', '-c', script, 'sh'];
  if (spawnSync(prefix[0], [...prefix.slice(1), 'true'], { env }).status === 0) return prefix;
  return exitWithError('The tests need a network namespace, which this user cannot create. Run:\n  sudo npm test');
}

export const VITEST = [process.execPath, join(root, 'node_modules/vitest/vitest.mjs'), 'run'];

/** Builds, for the portable tests. The programs that they need and macOS lacks are named, and not installed. */
export async function preparePortableTestbed() {
  const missing = ['fish', 'git-crypt', 'git-lfs', 'pre-commit'].filter(isProgramMissing);
  if (missing.length > 0)
    exitWithError(`The tests need some programs. Run this, then npm test again:\n  brew install ${missing.join(' ')}`);
  await import('./prepare.mjs');
}

/** Installs missing requirements, and builds the project. */
export async function prepareTestbed() {
  if (process.platform !== 'linux') exitWithError('This runs on Linux only: it needs network namespaces.');
  ensureSystemPrograms();
  await import('./prepare.mjs');
  ensurePackages(join(root, 'test/agent-clis'));
  ensureNodeForPi();
}
