import {
  appendFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, join, relative } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { createStorageErrorHandler } from './errors.ts';
import { formatConfig } from './config-snapshot.ts';
import { FATAL_EXIT, Git, type GitLocation, KEY_NOT_SET_EXIT } from './git.ts';
import { formatHook, HOOK_LIBRARY, HOOK_NAMES, REPLACING_HOOK_NAMES } from './guard-hooks.ts';
import { runSerialized } from '#protocol/keyed-mutex';
import {
  isDirectory,
  readSmallFile,
  findAdminDirectory,
  listAdminDirectories,
  type AttemptLocation,
} from './admin-directory.ts';
import { readReflog } from './refs.ts';

// The guard gives an attempt's worktree its own config and hooks, whichever git runs there and in whatever environment.
//
//   config                          one `includeIf` for linked worktrees, and one for a git that receives a push
//   fleet-guard/receive/            the config and hooks of that git
//   fleet-guard/worktrees.config    one `includeIf` for each guarded worktree
//   fleet-guard/ID/                 one for each attempt; it outlives the worktree, so that `restore` finds it
//     guard.config, hooks.config    the config that fleet sets
//     attempt.config                the config that the attempt has set for itself
//     branch, owned-refs            its branch, and a `VALUE REF` line for each write to a ref that it created
//     hooks/, library.sh            see guard-hooks.ts
//     installed/hooks/              what `git lfs install` and `pre-commit install` wrote for the attempt
//   worktrees/NAME/fleet-guard      a symlink to fleet-guard/ID, so that a later worktree of that name is not guarded
//   worktrees/NAME/fleet-child      marks a worktree that the attempt added
//
// `extensions.worktreeConfig` is not used: it changes the meaning of `core.bare` and `core.worktree` for the user's
// other worktrees, and some git libraries refuse a repository that has it.

const GUARD_NAME = 'fleet-guard';
const WORKTREE_LIST = 'worktrees.config';
const RECEIVE_DIRECTORY = 'receive';
/**
 * The entries that fleet adds to the shared config. `git receive-pack` gets no config from the git that pushes. It runs
 * with GIT_DIR set to `.`, and git also matches `gitdir:` against that path before it is normalized.
 */
export const INCLUDES = new Map([
  ['includeif.gitdir:**/worktrees/*.path', `${GUARD_NAME}/${WORKTREE_LIST}`],
  ['includeif.gitdir:**/..path', `${GUARD_NAME}/${RECEIVE_DIRECTORY}/main.config`],
]);

/** With these settings, an attempt's `git gc` does not expire the user's reflogs or prune other worktrees. */
const GUARD_CONFIG = `[gc]
	reflogExpire = never
	reflogExpireUnreachable = never
	worktreePruneExpire = never
[include]
	path = attempt.config
	path = hooks.config
`;

/** Git does not wait for `config.lock`, which another git holds for a few milliseconds. */
const CONFIG_LOCK_RETRIES = 20;
const CONFIG_LOCK_DELAY_MS = 50;

export const getGuardDirectory = (gitDir: string, branch: string): string =>
  join(gitDir, GUARD_NAME, computeDigest(branch).slice(0, 16));

const isRegularFile = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false })?.isFile() === true;

/** Whether the attempt on `branch` has written `value` to a ref that it created. */
export function isOwnedRef(gitDir: string, branch: string, ref: string, value: string): boolean {
  const file = join(getGuardDirectory(gitDir, branch), 'owned-refs');
  return ref === `refs/heads/${branch}` || (isRegularFile(file) && readFileSync(file).includes(`${value} ${ref}\n`));
}

/** Call before fleet moves a ref that the attempt on `branch` created, so that the attempt may still move it. */
export function recordOwnedRef(gitDir: string, branch: string, ref: string, value: string): void {
  const file = join(getGuardDirectory(gitDir, branch), 'owned-refs');
  if (isRegularFile(file)) appendFileSync(file, `${value} ${ref}\n`);
}

function resolveGuardLink(adminDirectory: string): string | undefined {
  const link = join(adminDirectory, GUARD_NAME);
  return existsSync(join(link, 'branch')) ? realpathSync(link) : undefined;
}

/** The guard directory of the worktree at `path`, if it has one. */
export function findGuardDirectory(path: string): string | undefined {
  const adminDirectory = /^gitdir: (.+)/s.exec(readSmallFile(join(path, '.git')))?.[1];
  return (
    adminDirectory && resolveGuardLink(adminDirectory.startsWith('/') ? adminDirectory : join(path, adminDirectory))
  );
}

export function listGuardedWorktrees(gitDir: string): { adminDirectory: string; guardId: string; isChild: boolean }[] {
  return listAdminDirectories(gitDir).flatMap((adminDirectory) => {
    const guard = resolveGuardLink(adminDirectory);
    if (!guard) return [];
    return { adminDirectory, guardId: basename(guard), isChild: existsSync(join(adminDirectory, 'fleet-child')) };
  });
}

/** An attempt can write to the guard directory, so neither this function nor `replaceFile` follows a symlink. */
function makeDirectory(path: string): void {
  if (isDirectory(path)) return;
  rmSync(path, { force: true });
  mkdirSync(path);
}

function replaceFile(path: string, content: string | Buffer, mode = 0o666): void {
  const temporaryPath = `${path}.new`;
  rmSync(temporaryPath, { force: true });
  writeFileSync(temporaryPath, content, { mode, flag: 'wx' });
  renameSync(temporaryPath, path);
}

function writeWorktreeList(gitDir: string): void {
  const entries = listGuardedWorktrees(gitDir).map(({ adminDirectory }): [string, string] => [
    `includeIf.gitdir:worktrees/${basename(adminDirectory)}.path`,
    `../worktrees/${basename(adminDirectory)}/${GUARD_NAME}/guard.config`,
  ]);
  replaceFile(join(gitDir, GUARD_NAME, WORKTREE_LIST), formatConfig(entries));
}

/** The paths are relative to the git directory, in which these hooks run, so they stay valid if the repository moves. */
function writeReceiveFiles(gitDir: string): void {
  const directory = join(gitDir, GUARD_NAME, RECEIVE_DIRECTORY);
  const [hooks, library] = [join(directory, 'hooks'), join(directory, 'library.sh')];
  if (isDirectory(directory) && isRegularFile(library) && readFileSync(library, 'utf8') === HOOK_LIBRARY) return;
  for (const each of [directory, hooks]) makeDirectory(each);
  for (const name of HOOK_NAMES) replaceFile(join(hooks, name), formatHook(name, 'run_receive_hook'), 0o777);
  for (const name of REPLACING_HOOK_NAMES) {
    rmSync(join(hooks, name), { force: true });
    symlinkSync(`../../../hooks/${name}`, join(hooks, name));
  }
  const hooksPath = relative(gitDir, hooks);
  replaceFile(join(directory, 'linked.config'), formatConfig([['core.hooksPath', `../../${hooksPath}`]]));
  const mainSettings = formatConfig([
    ['core.hooksPath', `./${hooksPath}`],
    ['includeIf.gitdir:**/worktrees/*/..path', 'linked.config'],
  ]);
  replaceFile(join(directory, 'main.config'), mainSettings);
  replaceFile(library, HOOK_LIBRARY);
}

function writeGuardFiles(gitDir: string, adminDirectory: string, branch: string, ownedRefs: string[]): void {
  const guard = getGuardDirectory(gitDir, branch);
  const hooks = join(guard, 'hooks');
  for (const directory of [join(gitDir, GUARD_NAME), guard, hooks]) makeDirectory(directory);
  if (!existsSync(join(guard, 'owned-refs'))) replaceFile(join(guard, 'owned-refs'), `${ownedRefs.join('\n')}\n`);
  replaceFile(join(guard, 'branch'), `refs/heads/${branch}\n`);
  replaceFile(join(guard, 'library.sh'), HOOK_LIBRARY);
  for (const name of HOOK_NAMES) {
    // A hook manager may have installed its own hook for this attempt.
    if (name === 'reference-transaction' || !existsSync(join(hooks, name)))
      replaceFile(join(hooks, name), formatHook(name, 'run_hook'), 0o777);
  }
  replaceFile(join(guard, 'hooks.config'), formatConfig([['core.hooksPath', hooks]]));
  replaceFile(join(guard, 'guard.config'), GUARD_CONFIG);
  if (resolveGuardLink(adminDirectory) !== realpathSync(guard)) {
    rmSync(join(adminDirectory, GUARD_NAME), { force: true, recursive: true });
    symlinkSync(`../../${GUARD_NAME}/${basename(guard)}`, join(adminDirectory, GUARD_NAME));
  }
  writeWorktreeList(gitDir);
  writeReceiveFiles(gitDir);
}

async function writeSharedConfig(git: Git, gitDir: string, args: string[], exitCodes: number[] = []): Promise<void> {
  for (let retryCount = 0; ; retryCount++) {
    try {
      await git.runAllowingCodes(['config', '--file', join(gitDir, 'config'), ...args], exitCodes);
      return;
    } catch (error) {
      const isLocked = FleetError.from(error).message.includes('File exists');
      if (!isLocked || retryCount === CONFIG_LOCK_RETRIES) throw error;
      await delay(CONFIG_LOCK_DELAY_MS);
    }
  }
}

/** `git worktree add` copies the checkout's `config.worktree`, which takes precedence over the guard's config. */
async function moveWorktreeHooksPath(git: Git, adminDirectory: string, guard: string): Promise<void> {
  const file = join(adminDirectory, 'config.worktree');
  const hooksPath = existsSync(file) && (await git.queryText(['config', '--file', file, 'core.hooksPath']));
  if (typeof hooksPath !== 'string') return;
  const ownConfig = join(guard, 'attempt.config');
  if (!existsSync(ownConfig)) replaceFile(ownConfig, formatConfig([['core.hooksPath', hooksPath]]));
  await git.run(['config', '--file', file, '--unset-all', 'core.hooksPath']);
}

/**
 * Guards an attempt's worktree, or brings its guard up to date. `ownedRefs` are `VALUE REF` lines for the refs that the
 * attempt created before it had a guard.
 */
export function installGuard(
  repo: GitLocation,
  { path, branch, env }: AttemptLocation & { env: Environment },
  ownedRefs: string[] = [],
): Promise<void> {
  const { gitDir } = repo;
  return runSerialized(join(gitDir, GUARD_NAME), async () => {
    const adminDirectory = findAdminDirectory(gitDir, path);
    if (!adminDirectory) return;
    try {
      writeGuardFiles(gitDir, adminDirectory, branch, ownedRefs);
    } catch (error) {
      createStorageErrorHandler(`write ${join(gitDir, GUARD_NAME)}`)(error);
    }
    const git = Git.inStore(repo, env);
    await moveWorktreeHooksPath(git, adminDirectory, getGuardDirectory(gitDir, branch));
    const config = readFileSync(join(gitDir, 'config'), 'utf8');
    for (const [key, value] of INCLUDES)
      if (!config.includes(`\tpath = ${value}\n`)) await writeSharedConfig(git, gitDir, [key, value]);
  });
}

/**
 * Removes the guards of permanently deleted attempts. With the last guard, also removes the shared directory and the
 * config includes.
 */
export function removeGuards(repo: GitLocation, branches: string[], env: Environment): Promise<void> {
  const { gitDir } = repo;
  const root = join(gitDir, GUARD_NAME);
  return runSerialized(root, async () => {
    if (!isDirectory(root)) return;
    const git = Git.inStore(repo, env);
    const guardIds = branches.map((branch) => basename(getGuardDirectory(gitDir, branch)));
    for (const { adminDirectory } of listGuardedWorktrees(gitDir).filter(({ guardId }) => guardIds.includes(guardId))) {
      for (const name of [GUARD_NAME, 'fleet-child']) rmSync(join(adminDirectory, name), { force: true });
    }
    const keys = await git.readText(['config', '--file', join(gitDir, 'config'), '--list', '--name-only']);
    for (const branch of branches) {
      // `git push -u` wrote this section, and `git update-ref -d` does not remove it.
      if (keys.includes(`branch.${branch}.`) && !(await git.resolveRef(`refs/heads/${branch}`)))
        await writeSharedConfig(git, gitDir, ['--remove-section', `branch.${branch}`], [FATAL_EXIT]);
      rmSync(getGuardDirectory(gitDir, branch), { recursive: true, force: true });
    }
    if (readdirSync(root).some((name) => name !== RECEIVE_DIRECTORY && isDirectory(join(root, name))))
      return writeWorktreeList(gitDir);
    for (const key of INCLUDES.keys()) await writeSharedConfig(git, gitDir, ['--unset-all', key], [KEY_NOT_SET_EXIT]);
    rmSync(root, { recursive: true, force: true });
  });
}

/**
 * For an attempt that ran without a guard: `VALUE REF` lines for the branches that it has had checked out, and that were
 * created at or after `startTime`. `checkedOut` is the ref of its HEAD when it was cleaned.
 */
export async function inferOwnedRefs(worktree: Git, startTime: number, checkedOut?: string | null): Promise<string[]> {
  const visited = (await readReflog(worktree, '%gs', 'HEAD')).match(/(?<=^checkout: moving from \S+ to )\S+$/gm) ?? [];
  const current = await worktree.queryText(['symbolic-ref', '--quiet', 'HEAD']);
  const lines: string[] = [];
  for (const ref of new Set([current, checkedOut, ...visited.map((name) => `refs/heads/${name}`)])) {
    const value = ref && (await worktree.resolveRef(ref));
    if (!value) continue;
    const createdAt = /@\{(\d+)\} branch: Created from .*$/.exec(await readReflog(worktree, '%gd %gs', ref))?.[1];
    if (Number(createdAt) >= Math.floor(startTime / 1000)) lines.push(`${value} ${ref}`);
  }
  return lines;
}

/** The config that also applies a guard's hooks to the user's checkout and to other worktrees. */
function listGuardIncludes(guard: string): [key: string, value: string][] {
  const gitDir = join(guard, '../..')
    .replace(/[\\*?[]/g, '\\$&')
    .replaceAll('\n', '?');
  return [gitDir, `${gitDir}/worktrees/*`].map((pattern) => [
    `includeIf.gitdir:${pattern}.path`,
    join(guard, 'hooks.config'),
  ]);
}

/** Returns the content of the `relocationFile` of `formatGuardParameters`, for a guard that is now at `guard`. */
export const formatRelocationConfig = (guard: string): Buffer => formatConfig(listGuardIncludes(guard));

/**
 * Returns the value of GIT_CONFIG_PARAMETERS for an attempt's pane. GIT_CONFIG_COUNT cannot be used: Codex removes
 * variables with KEY in their name, after which git fails. The variable cannot change when the repository moves, so it
 * also includes `relocationFile`, which git ignores until it exists.
 */
export function formatGuardParameters(guard: string, relocationFile: string): string {
  const quoteParameter = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;
  return [...listGuardIncludes(guard), ['include.path', relocationFile]]
    .map((entry) => entry.map(quoteParameter).join('='))
    .join(' ');
}
