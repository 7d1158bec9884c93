// Mounts that protect the user's repository from a confined attempt or check.
import { existsSync, readdirSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FATAL_EXIT, Git, FALSE_EXIT } from '#worktree/git';
import type { GitStore } from '#worktree/repository';
import { runSerialized } from '#protocol/keyed-mutex';
import { readSmallFile, findAdminDirectory } from '#worktree/admin-directory';
import { isWithin } from '../system/path-trace.ts';
import { isKernelPath, selectOutermost, findRealPath, findRealPaths } from './paths.ts';
import { readOrEmpty } from '../system/try-call.ts';

/**
 * The common git directory itself stays writable: deleting any ref creates `packed-refs.lock` in it, and `push -u`
 * replaces `config`.
 */
const PROTECTED_GIT_PATHS = [
  'HEAD',
  'index',
  'logs/HEAD',
  'config.worktree',
  'info/attributes',
  'info/exclude',
  'info/sparse-checkout',
  'modules',
  'rebase-apply',
  'rebase-merge',
  'sequencer',
];
/** bubblewrap rereads the mount table for each mount, so its start-up time is quadratic in their number. */
const MAX_TRACKED_FILE_MOUNTS = 200;
/** Agents rewrite their own settings, also when a repository in the home directory tracks them. */
const AGENT_SETTINGS = /^\.(claude|codex|gemini|pi|config\/opencode)\b/;

/** For git. A pane that spawns another chooses the environment that is passed to this module. */
const daemonEnv = process.env as Environment;

/** Real paths, in mount order: each list may lie inside the one before it. */
export interface CheckoutMounts {
  checkouts: string[];
  writableInCheckouts: string[];
  gitPaths: string[];
}

function listDirectory(directory: string): string[] {
  return readOrEmpty(() => readdirSync(directory)).map((name) => join(directory, name));
}

/** The main worktree and each linked one. An attempt can edit its own `gitdir` file, so the worktree must point back. */
function listWorktrees({ root, gitDir }: GitStore, records: string[]): string[] {
  const linked = records.flatMap((record) => {
    const gitFile = resolve(record, readSmallFile(join(record, 'gitdir')));
    return basename(readSmallFile(gitFile)) === basename(record) ? [dirname(gitFile)] : [];
  });
  return findRealPaths([root, basename(gitDir) === '.git' ? dirname(gitDir) : undefined, ...linked]);
}

async function listTrackedFiles(repository: GitStore, root: string): Promise<string[]> {
  const listing = await Git.inStore(repository, daemonEnv)
    .withWorkTree(root)
    .queryText(['ls-files', '-z'], [FATAL_EXIT]);
  const countSegments = (path: string): number => path.split('/').length;
  return (listing ?? '')
    .split('\0')
    .filter((path) => path !== '' && !AGENT_SETTINGS.test(path))
    .sort((left, right) => countSegments(left) - countSegments(right))
    .slice(0, MAX_TRACKED_FILE_MOUNTS)
    .map((path) => join(root, path));
}

/** The directory that `core.hooksPath` named when the fan started, and the targets of hooks that are symbolic links. */
async function listHookPaths({ root, gitDir, settings }: GitStore): Promise<string[]> {
  const file = join(settings ?? gitDir, 'config');
  const query = ['config', '--file', file, '--type=path', '--get', 'core.hooksPath'];
  // Few repositories set the key, and this runs for every pane.
  const mayBeSet = /hookspath/i.test(await readFile(file, 'latin1').catch(() => ''));
  const configured = mayBeSet && (await Git.inDirectory('/', daemonEnv).queryText(query, [FALSE_EXIT, FATAL_EXIT]));
  const directories = [join(gitDir, 'hooks'), ...(configured ? [resolve(root, configured)] : [])];
  return [
    ...directories,
    ...findRealPaths(directories)
      .filter((path) => !isKernelPath(path))
      .flatMap(listDirectory),
  ];
}

async function planRepositoryMounts(repository: GitStore, worktree: string, env: Environment): Promise<CheckoutMounts> {
  const { gitDir } = repository;
  const ownGitDirectory = findAdminDirectory(gitDir, worktree);
  // A mount needs an existing path.
  await mkdir(join(gitDir, 'hooks')).catch(() => {});
  // Waits for the attempts that start with this one to be registered.
  const records = await runSerialized(gitDir, async () => listDirectory(join(gitDir, 'worktrees')));
  const homes = findRealPaths([homedir(), env.HOME]);
  const containsHome = (path: string): boolean => homes.some((home) => isWithin(path, home));
  const isProtectable = (path: string): boolean => !containsHome(path) && !isKernelPath(path);
  const roots = listWorktrees(repository, records).filter((root) => root !== findRealPath(worktree));
  // Agents and their tools need a writable home directory, so only the tracked files are protected there.
  const trackedFiles = await Promise.all(roots.filter(containsHome).map((root) => listTrackedFiles(repository, root)));
  const checkouts = findRealPaths([...roots, ...trackedFiles.flat(), gitDir]).filter(isProtectable);
  const gitPaths = [
    ...PROTECTED_GIT_PATHS.map((name) => join(gitDir, name)),
    ...records.filter((record) => record !== ownGitDirectory),
    ...(await listHookPaths(repository)),
  ];
  return {
    checkouts,
    // A check has a repository of its own, and only reads the user's objects.
    writableInCheckouts: findRealPaths([ownGitDirectory && gitDir, env.TMPDIR]).filter((path) =>
      checkouts.some((checkout) => isWithin(checkout, path)),
    ),
    gitPaths: findRealPaths(gitPaths).filter(isProtectable),
  };
}

/** What is read-only in `repositories`, and what stays writable, for a command that works in `worktree`. */
export async function planCheckoutMounts(
  repositories: GitStore[],
  worktree: string,
  env: Environment,
): Promise<CheckoutMounts> {
  const plans = await Promise.all(
    repositories
      .filter(({ gitDir }) => existsSync(gitDir))
      .map((repository) => planRepositoryMounts(repository, worktree, env)),
  );
  const merge = (key: keyof CheckoutMounts): string[] => [...new Set(plans.flatMap((plan) => plan[key]))];
  return {
    checkouts: selectOutermost(merge('checkouts')),
    writableInCheckouts: merge('writableInCheckouts'),
    gitPaths: selectOutermost(merge('gitPaths')),
  };
}
