import { existsSync } from 'node:fs';
import { lstat, readdir, readFile, readlink } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { z } from 'zod';
import { listAdminDirectories, readSmallFile } from './admin-directory.ts';
import { parseSettings, decodeLatin1 } from './config-snapshot.ts';
import type { Git, GitLocation } from './git.ts';
import { INCLUDES, listGuardedWorktrees } from './guard.ts';
import { readReflog } from './refs.ts';
import { joinWithNewline } from './parse-output.ts';

/** A larger hook is a compiled program. It is not read, so a change to it is not detected. */
const MAX_HOOK_BYTES = 1024 * 1024;
/** Git and its tools write these keys as a side effect of ordinary commands, the user's as well as an attempt's. */
const ROUTINE_KEY =
  /^((branch|submodule|lfs|gui|maintenance)\.|remote\..+\.(gh-resolved|promisor|partialclonefilter)$|(extensions\.worktreeconfig|core\.repositoryformatversion)$)/;

/** A branch is compared with this many entries of a HEAD reflog, since more commands may have followed its update. */
const HEAD_REFLOG_DEPTH = 50;

/** Each name maps to a string, so that two states are compared without regard to the kind of value. */
const valuesSchema = z.record(z.string(), z.string());

/** What all worktrees share, and what git lets an attempt change without running a hook. */
export const sharedStateSchema = z.object({
  /** The values of a key, each followed by NUL. */
  config: valuesSchema,
  /** `link TARGET`, or `MODE BASE64`. */
  hooks: valuesSchema,
  /** The object id of each branch and tag. */
  refs: valuesSchema,
  /** The admin directory of each attempt's worktree, by guard id. */
  worktrees: valuesSchema,
});
export type SharedState = z.infer<typeof sharedStateSchema>;

/** The last config file that git parsed. The file rarely changes between two reads. */
let lastParsed: { input: Buffer; output: Buffer } | undefined;

async function readConfig(store: Git, gitDir: string): Promise<SharedState['config']> {
  const config: SharedState['config'] = {};
  const input = await readFile(join(gitDir, 'config'));
  const args = ['config', '--file', '-', '--no-includes', '--list', '--show-scope', '-z'];
  if (!lastParsed?.input.equals(input)) lastParsed = { input, output: await store.run(args, { input }) };
  for (const setting of parseSettings(lastParsed.output)) {
    const [key, value] = [decodeLatin1(setting.key), decodeLatin1(setting.value ?? 'true')];
    if (!INCLUDES.has(key) && !ROUTINE_KEY.test(key)) config[key] = `${config[key] ?? ''}${value}\0`;
  }
  return config;
}

async function readHook(path: string): Promise<string | undefined> {
  const stats = await lstat(path);
  if (stats.isSymbolicLink()) return `link ${await readlink(path)}`;
  if (!stats.isFile() || stats.size > MAX_HOOK_BYTES) return undefined;
  return `${(stats.mode & 0o777).toString(8)} ${await readFile(path, 'base64')}`;
}

async function readHooks(directory: string): Promise<SharedState['hooks']> {
  const hooks: SharedState['hooks'] = {};
  // Git runs no file that has an extension, such as its own samples.
  for (const name of (await readdir(directory).catch(() => [])).filter((each) => /^[a-z][a-z0-9-]*$/.test(each))) {
    const value = await readHook(join(directory, name)).catch(() => undefined);
    if (value !== undefined) hooks[name] = value;
  }
  return hooks;
}

export async function readSharedState(store: Git, gitDir: string): Promise<SharedState> {
  const [config, hooks, refList] = await Promise.all([
    readConfig(store, gitDir),
    readHooks(join(gitDir, 'hooks')),
    store.readText(['for-each-ref', '--format=%(refname) %(objectname)', 'refs/heads', 'refs/tags']),
  ]);
  const refs = Array.from(refList.matchAll(/^(\S+) (\w+)$/gm), ([, ref = '', value = '']) => [ref, value] as const);
  const guardedWorktrees = listGuardedWorktrees(gitDir).filter(({ isChild }) => !isChild);
  return {
    config,
    hooks,
    refs: Object.fromEntries(refs),
    worktrees: Object.fromEntries(guardedWorktrees.map(({ guardId, adminDirectory }) => [guardId, adminDirectory])),
  };
}

export function listChangedNames(before: Record<string, string>, after: Record<string, string>): string[] {
  return Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
}

/** The admin directories of the linked worktrees that belong to no attempt. */
function listUserAdminDirectories(gitDir: string): string[] {
  const guarded = listGuardedWorktrees(gitDir).map(({ adminDirectory }) => adminDirectory);
  return listAdminDirectories(gitDir).filter((each) => !guarded.includes(each));
}

/** The paths of the checkout and of the user's linked worktrees. */
export function listUserWorktrees({ root, gitDir }: GitLocation): string[] {
  const gitFiles = listUserAdminDirectories(gitDir).map((each) => resolve(each, readSmallFile(join(each, 'gitdir'))));
  return [root, ...[gitDir, ...gitFiles].filter((path) => basename(path) === '.git').map((path) => dirname(path))];
}

/** Whether the reflog `entry` of a branch comes from a command such as `git rebase` in one of the user's worktrees. */
async function isUserRewrite(store: Git, gitDir: string, entry: string): Promise<boolean> {
  const [commit, verb = ''] = entry.split(/:? /);
  // `git rebase --update-refs` writes "rewritten during rebase".
  const expectedVerb = { branch: 'checkout', rewritten: 'rebase' }[verb] ?? verb;
  if (verb === '' || verb === 'push') return false;
  for (const directory of [gitDir, ...listUserAdminDirectories(gitDir)]) {
    const entries = await readReflog(store.withEnv({ GIT_DIR: directory }), '%H %gs', `-${HEAD_REFLOG_DEPTH}`, 'HEAD');
    if (entries.split('\n').some((each) => each.startsWith(`${commit} ${expectedVerb}`))) return true;
  }
  return false;
}

interface RefComparison {
  gitDir: string;
  before: SharedState['refs'];
  after: SharedState['refs'];
  /** Commits that count as merged, in addition to those of the user's branches and the remote-tracking ones. */
  bases: string[];
  isAttemptRef: (ref: string, value: string) => boolean;
}

/** `rewrite` (in a worktree of the user) and `merged_deletion` (of a merged branch) are routine actions of a user. */
export type RefDamage = 'rewrite' | 'merged_deletion' | 'other';

/**
 * Returns the user's tags that were deleted or moved, and the branches that were deleted, rewound or overwritten.
 */
export async function findDamagedRefs(store: Git, comparison: RefComparison): Promise<Map<string, RefDamage>> {
  const { gitDir, before, after, bases, isAttemptRef } = comparison;
  const hasCommitsOutside = async (commit: string, excluded: string[], options: string[] = []): Promise<boolean> => {
    const input = joinWithNewline([commit, ...excluded.map((each) => `^${each}`)]);
    return (await store.run(['rev-list', '-1', '--ignore-missing', '--stdin', ...options], { input })).length > 0;
  };
  const isReftable = existsSync(join(gitDir, 'reftable'));
  const hasDeletion = Object.keys(before).some((ref) => !(ref in after));
  const damaged = new Map<string, RefDamage>();
  for (const ref of listChangedNames(before, after)) {
    const [oldValue, newValue] = [before[ref], after[ref]];
    // A new branch matters only as the target of a rename for which no hook ran.
    if (oldValue === undefined ? !(isReftable && hasDeletion) : isAttemptRef(ref, oldValue)) continue;
    if (ref.startsWith('refs/tags/')) {
      damaged.set(ref, 'other');
    } else if (newValue !== undefined) {
      const entry = await readReflog(store, '%H %gs', '-1', ref);
      // Git runs no hook for `git branch -C`, and with reftable none for `git branch -m`.
      const [, verb, source = ''] = /^\w+ Branch: (copied|renamed) (\S+)/.exec(entry) ?? [];
      if (verb === 'copied') damaged.set(ref, 'other');
      else if (verb === 'renamed' && isReftable) damaged.set(ref, 'other').set(source, 'other');
      else if (oldValue && (await hasCommitsOutside(oldValue, [newValue])))
        damaged.set(ref, (await isUserRewrite(store, gitDir, entry)) ? 'rewrite' : 'other');
    } else if (oldValue !== undefined && !damaged.has(ref)) {
      const branches = Object.entries(after).filter(
        ([name, value]) => name.startsWith('refs/heads/') && !isAttemptRef(name, value),
      );
      const merged = [...bases, ...branches.map(([, value]) => value)];
      const isUnmerged = await hasCommitsOutside(oldValue, merged, ['--not', '--remotes']);
      damaged.set(ref, isUnmerged ? 'other' : 'merged_deletion');
    }
  }
  const restorable = new Map<string, RefDamage>();
  for (const [ref, damage] of damaged) {
    const value = before[ref];
    if (value === undefined || value === after[ref] || isAttemptRef(ref, value)) continue;
    // The object is missing if the repository was replaced.
    if (await store.resolveRef(`${value}^{object}`)) restorable.set(ref, damage);
  }
  return restorable;
}
