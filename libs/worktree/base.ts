import { lstat } from 'node:fs/promises';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { MAX_UNTRACKED_FILE_BYTES } from '#protocol/limits';
import { formatTruncatedList } from '#protocol/text';
import { listChangedEntries, readCommit, commitTree } from './commits.ts';
import { FATAL_EXIT, Git, type GitLocation, FALSE_EXIT } from './git.ts';
import { publishRefs } from './object-store.ts';
import { toDiskPath, decodePath, type RawPath } from './parse-output.ts';
import { removeRefLocks, getFanRefs } from './refs.ts';
import type { GitStore } from './repository.ts';
import { TemporaryIndex } from './temporary-index.ts';

export interface Base {
  /** The commit that the attempts' branches start at. */
  head: string;
  /** The snapshot, or `head` if the checkout is clean. As in a stash, the second parent holds the staged changes. */
  commit: string;
  /** The branch name, the requested ref, or a short hash. */
  label: string;
  modified: string[];
  untracked: string[];
  /** Untracked directories that are git repositories. They are not part of the base. */
  nestedRepositories: string[];
}

const MIB = 1024 * 1024;

export type BaseCommits = Pick<Base, 'head' | 'commit'>;

/** Writes objects but no refs. Call `persistBase` to protect the objects from garbage collection. */
export function readBase(
  repo: GitLocation,
  { fan, ref, env }: { fan: string; ref?: string; env: Environment },
): Promise<Base> {
  const git = Git.inCheckout(repo, env);
  return ref === undefined ? readCheckoutBase(git, fan) : readRefBase(git, ref);
}

export async function persistBase(store: GitStore, fan: string, base: BaseCommits, env: Environment): Promise<void> {
  const git = Git.inStore(store, env);
  try {
    await writeBaseRefs(git, store.gitDir, 'create', fan, base);
  } catch (error) {
    if ((await git.readText(['for-each-ref', '--count=1', getFanRefs(fan).root])) === '') throw error;
    throw new FleetError('name_in_use', `this repository already has a fan called ${fan}`, 'Choose another --name.');
  }
}

/** Like `persistBase`, for a fan name that the caller owns. Replaces the refs and lock files of an interrupted call. */
export async function overwriteBase(store: GitStore, fan: string, base: BaseCommits, env: Environment): Promise<void> {
  await removeRefLocks(store, [getFanRefs(fan).head, getFanRefs(fan).base]);
  await writeBaseRefs(Git.inStore(store, env), store.gitDir, 'update', fan, base);
}

/** Reverts `persistBase`, for a fan for which no worktree could be created. */
export async function deleteBase(store: GitStore, fan: string, env: Environment): Promise<void> {
  const { head, base } = getFanRefs(fan);
  await removeRefLocks(store, [head, base]);
  await Git.inStore(store, env).updateRefs([`delete ${head}`, `delete ${base}`]);
}

async function writeBaseRefs(
  git: Git,
  gitDir: string,
  verb: 'create' | 'update',
  fan: string,
  { head, commit }: BaseCommits,
): Promise<void> {
  const refs = getFanRefs(fan);
  await publishRefs(git, { gitDir, commits: [commit], reachable: [head] }, () =>
    git.updateRefs([`${verb} ${refs.head} ${head}`, `${verb} ${refs.base} ${commit}`]),
  );
}

/** Returns the commit at `ref`, or at the checkout's HEAD, without any uncommitted changes. */
export async function readRevision(repo: GitLocation, ref: string | undefined, env: Environment): Promise<Base> {
  const git = Git.inCheckout(repo, env);
  const base = await readRefBase(git, ref ?? 'HEAD', '--onto');
  return { ...base, label: ref ?? ((await git.readText(['branch', '--show-current'])) || 'HEAD') };
}

async function readRefBase(git: Git, ref: string, flag = '--base'): Promise<Base> {
  // Two steps, because `:/text` would read the `^{commit}` suffix as part of the text. `^X` is rejected, because
  // rev-parse accepts it as "not X".
  const object = /^[-^]/.test(ref) ? undefined : await git.resolveRef(ref, [FALSE_EXIT, FATAL_EXIT]);
  const head = object && (await git.resolveRef(`${object}^{commit}`));
  if (!head) {
    const hint = `Pass a branch, tag or commit to ${flag}. Run \`git fetch\` first if it exists only on a remote.`;
    throw new FleetError('not_found', `${JSON.stringify(ref)} is not a commit in ${git.cwd}`, hint);
  }
  return { head, commit: head, label: ref, modified: [], untracked: [], nestedRepositories: [] };
}

async function readCheckoutBase(git: Git, fan: string): Promise<Base> {
  const [tip, branch] = await Promise.all([readCommit(git, 'HEAD'), git.readText(['branch', '--show-current'])]);
  if (!tip) {
    const hint = 'Create a first commit. It may be empty: git commit --allow-empty -m "Start"';
    throw new FleetError('git', `${git.cwd} has no commit yet, and an attempt's branch must start at one`, hint);
  }
  const { files, repositories, staged, tree } = await TemporaryIndex.withCopy(git, async (index) => {
    const untracked = await index.listUntracked();
    await assertUntrackedFileSizes(git.cwd, untracked.files);
    return { ...untracked, staged: await index.writeStagedTree(), tree: await index.writeWorkingTree(untracked.files) };
  });

  const { id: head, tree: headTree } = tip;
  const changed = await listChangedEntries(git, headTree, tree);
  let commit = head;
  if (tree !== headTree) {
    const parents = [head];
    if (staged && staged !== headTree) parents.push(await commitTree(git, staged, [head], `Staged before ${fan}`));
    commit = await commitTree(git, tree, parents, `Base of ${fan}`);
  }
  const untracked = new Set(files);
  return {
    head,
    commit,
    label: branch || (await git.readShortText(['rev-parse', '--short', head])),
    modified: changed.flatMap(({ path }) => (untracked.has(path) ? [] : [decodePath(path)])),
    untracked: files.map(decodePath),
    nestedRepositories: repositories.map((path) => decodePath(path).slice(0, -1)),
  };
}

async function assertUntrackedFileSizes(root: string, files: RawPath[]): Promise<void> {
  const oversizedFiles: string[] = [];
  for (const path of files) {
    const file = await lstat(toDiskPath(root, path)).catch(() => undefined);
    if (file && file.size > MAX_UNTRACKED_FILE_BYTES)
      oversizedFiles.push(`${decodePath(path)} (${Math.ceil(file.size / MIB)} MiB)`);
  }
  if (oversizedFiles.length === 0) return;
  throw new FleetError(
    'too_large',
    `untracked and over ${MAX_UNTRACKED_FILE_BYTES / MIB} MiB: ${formatTruncatedList(oversizedFiles)}`,
    'Add it to .gitignore to exclude it, `git add` it to include it, or start from a commit with --base HEAD.',
  );
}
