import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { getCommandPath, type FleetPaths, PROGRAMS } from '#protocol/paths';
import { isWithin } from '../system/path-trace.ts';
import { buildSelfMounts, selectOutermost, findRealPath, findRealPaths } from './paths.ts';
import { tryCall } from '../system/try-call.ts';

/** Packages that are installed beside the bundles and loaded by the keeper and the daemon. */
const NATIVE_PACKAGES = ['node-pty', 'koffi', '@koromix'];

/** Every subdirectory that fleet creates in its data directory. */
const DATA_SUBDIRECTORIES = [
  'cache',
  'checks',
  'copied',
  'git-settings',
  'images',
  'releases',
  'reviews',
  'reviews.new',
  'temporary',
  'worktrees',
];

/**
 * In a shared home directory each host has an `on-HOST` directory. Its parent also holds those of other hosts, and the
 * releases.
 */
function getSharedRoot(directory: string): string {
  return /\/fleet\/on-[^/]+$/.test(directory) ? dirname(directory) : directory;
}

function listProgramDirectories(): (string | undefined)[] {
  const searched = createRequire(PROGRAMS.hostd).resolve.paths('koffi') ?? [];
  const installed = NATIVE_PACKAGES.map((name) => searched.map((directory) => join(directory, name)).find(existsSync));
  // Node would load a module that is added nearer to the bundles than the installed one.
  const packageRoot = dirname(dirname(PROGRAMS.hostd));
  const ownModules = packageRoot.includes('/node_modules/') ? packageRoot : join(packageRoot, 'node_modules');
  return [dirname(PROGRAMS.hostd), ownModules, ...installed];
}

/** The parts of the state directory that a pane can read. */
const listSharedDirectories = (paths: FleetPaths): string[] => [
  dirname(paths.socket),
  dirname(getCommandPath(paths)),
  paths.board,
];

export interface FleetFiles {
  hidden: string;
  readOnly: string[];
  shared: string[];
}

/**
 * Creates the directories to protect if they are missing. A mount on a single file would be lost when the file is
 * replaced.
 */
export function prepareFleetFiles(paths: FleetPaths): FleetFiles {
  // A FLEET_HOME that contains the home directory also has other files, so each of fleet's entries is protected
  // separately.
  const containsHome = isWithin(findRealPath(paths.data) ?? paths.data, findRealPath(homedir()) ?? homedir());
  const own = containsHome
    ? DATA_SUBDIRECTORIES.map((name) => join(paths.data, name))
    : [getSharedRoot(paths.data), dirname(paths.config)];
  // Fails if the path exists, or the disk is read-only or full. A pane then cannot create it either.
  for (const directory of [...listSharedDirectories(paths), paths.data, ...own])
    tryCall(() => mkdirSync(directory, { recursive: true, mode: 0o700 }));
  if (containsHome)
    tryCall(() => writeFileSync(paths.config, '# The settings of fleet.\n', { flag: 'wx', mode: 0o600 }));
  return {
    hidden: findRealPath(getSharedRoot(paths.state)) ?? paths.state,
    readOnly: selectOutermost(findRealPaths([...own, paths.worktrees, paths.config, ...listProgramDirectories()])),
    shared: findRealPaths(listSharedDirectories(paths)),
  };
}

/** Hides the state directory, except for the socket, the `fleet` command and the board. */
export function buildStateMounts({ hidden, shared }: FleetFiles): string[] {
  return ['--tmpfs', hidden, ...buildSelfMounts('--ro-bind', shared), '--remount-ro', hidden];
}
