import { mkdir, readdir, readFile, realpath, rm, rmdir, utimes } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import PQueue from 'p-queue';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { BaseCommits } from './base.ts';
import { listChangedEntries, isPresent } from './commits.ts';
import { createStorageErrorHandler } from './errors.ts';
import { shareFilterState } from './filter-state.ts';
import { Git } from './git.ts';
import { joinWithNul } from './parse-output.ts';
import { removeRefLocks } from './refs.ts';
import { removeDirectories } from './remove-directories.ts';
import type { Repository } from './repository.ts';
import { runSerialized } from '#protocol/keyed-mutex';
import { writeAttemptMarker } from './admin-directory.ts';

interface WorktreeOptions {
  base: BaseCommits;
  branch: string;
  path: string;
  env: Environment;
}

type RollbackStep = () => Promise<unknown>;

/** More concurrent checkouts than cores do not reduce the total time, and they delay the start of the first agent. */
const checkoutQueue = new PQueue({ concurrency: Math.max(2, availableParallelism()) });

export async function addWorktree(repo: Repository, options: WorktreeOptions): Promise<void> {
  const { base, path, env } = options;
  const rollbackSteps: RollbackStep[] = [];
  try {
    // `git worktree` reads the admin directories of all other worktrees, and fails on an incomplete one.
    await runSerialized(repo.gitDir, () => registerWorktree(Git.forWorktreeAdmin(repo, env), options, rollbackSteps));
    await writeAttemptMarker(repo.gitDir, options);
    await shareFilterState(repo, path).catch(createStorageErrorHandler(`copy the filter state to ${path}`));
    await checkoutQueue.add(() => checkOutBase(Git.inWorktree(repo, path, env), base));
    // The user's subdirectory may be empty, ignored, or newer than the base.
    await mkdir(join(path, repo.prefix), { recursive: true }).catch(
      createStorageErrorHandler(`create ${repo.prefix} in ${path}`),
    );
  } catch (error) {
    await runSerialized(repo.gitDir, async () => {
      for (const rollBack of rollbackSteps.toReversed()) await rollBack().catch(() => undefined);
    });
    throw error;
  }
}

/** Removes the leftovers of an interrupted `addWorktree`. Use it only for a worktree that has never been used. */
export function discardWorktree(repo: Repository, { base, branch, path, env }: WorktreeOptions): Promise<void> {
  // A git process of a killed daemon may still be writing there. `copy` may have created read-only directories.
  const removeDirectory = (directory: string): Promise<void> =>
    rm(directory, { recursive: true, force: true, maxRetries: 10 })
      .catch(() => removeDirectories(directory))
      .catch(createStorageErrorHandler(`remove ${directory}`));
  return runSerialized(repo.gitDir, async () => {
    const link = join(await realpath(path).catch(() => path), '.git');
    const adminRoot = join(repo.gitDir, 'worktrees');
    // Removed directly, because `git worktree` fails on an incomplete admin directory.
    for (const name of await readdir(adminRoot).catch(() => [])) {
      const owner = await readFile(join(adminRoot, name, 'gitdir'), 'utf8').catch(() => '');
      if (resolve(adminRoot, name, owner.trimEnd()) === link) await removeDirectory(join(adminRoot, name));
    }
    await removeDirectory(path);
    const ref = `refs/heads/${branch}`;
    await removeRefLocks(repo, [ref]);
    const git = Git.forWorktreeAdmin(repo, env);
    if ((await git.resolveRef(ref)) === base.head) await git.run(['update-ref', '-d', ref, base.head]);
  });
}

/** Each step fails if its target already exists, so that a rollback removes only what this call created. */
async function registerWorktree(
  git: Git,
  { base, branch, path }: WorktreeOptions,
  rollbackSteps: RollbackStep[],
): Promise<void> {
  const ref = `refs/heads/${branch}`;
  const makeDirectory = (directory: string, mode?: number): Promise<string | undefined> =>
    mkdir(directory, { recursive: true, mode }).catch(createStorageErrorHandler(`make ${directory}`));
  // The parent directories deny access to other users. The worktree has the default mode, so that any user in a
  // container can read it.
  const firstParent = await makeDirectory(dirname(path), 0o700);
  if ((await makeDirectory(path)) === undefined) {
    const hint = 'Choose another --name, or move the directory.';
    throw new FleetError('name_in_use', `the directory ${path} already exists`, hint);
  }
  const firstCreated = firstParent ?? path;
  for (let directory = path; directory.startsWith(firstCreated); directory = dirname(directory))
    rollbackSteps.unshift(() => rmdir(directory));

  // Unlike `worktree add -b`, this never writes an upstream to the shared config.
  await git.run(['update-ref', '-m', 'fleet: start an attempt', ref, base.head, '']).catch(async (error: unknown) => {
    if (!(await git.resolveRef(ref))) throw error;
    throw new FleetError('name_in_use', `the branch ${branch} already exists`, 'Choose another --name.');
  });
  rollbackSteps.push(() => git.run(['update-ref', '-d', ref, base.head]));

  await git.run(['worktree', 'add', '--quiet', '--no-checkout', '--', path, branch]);
  rollbackSteps.push(() => git.run(['worktree', 'remove', '--force', '--', path]));
}

/** Writes the base's files, then resets the index to what the user had staged. */
export async function checkOutBase(git: Git, { head, commit }: BaseCommits): Promise<void> {
  await git.run(['read-tree', '--reset', '-u', commit]);
  if (commit === head) return;
  if ((await git.queryText(['config', '--type=bool', 'core.sparseCheckout'])) === 'true') {
    // `read-tree` skipped the user's changes outside the sparse patterns.
    const changed = (await listChangedEntries(git, head, commit)).filter(isPresent);
    const input = joinWithNul(changed.map(({ path }) => path));
    await git.run(['update-index', '--no-skip-worktree', '-z', '--stdin'], { input });
    await git.run(['checkout-index', '--force', '-z', '--stdin'], { input });
  }
  // Git would reread every file that is as new as the index. No process can have edited one yet, so the index gets a
  // future mtime.
  const futureTime = new Date(Date.now() + 2000);
  await utimes(await git.getIndexPath(), futureTime, futureTime);
  await git.run(['read-tree', '--reset', (await git.resolveRef(`${commit}^2`)) ?? head]);
}
