import { rmdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Environment } from '#protocol/environment';
import { getFileId } from '#worktree/admin-directory';
import { deleteBase, overwriteBase, persistBase } from '#worktree/base';
import { setInheritedRef } from '#worktree/inherited-work';
import { removeDirectories } from '#worktree/remove-directories';
import { type GitStore, toBareStore } from '#worktree/repository';
import { discardWorktree } from '#worktree/worktrees';
import type { Dependencies } from './dependencies.ts';
import { type Fan, type FanStore, listLocalAttempts } from './fan-store.ts';
import { getCopiedFilesDirectory } from './paths.ts';
import { unprotectFan } from './repository-guard.ts';

// On every host, the fan record is written first and deleted last, and stores the progress of each attempt. A start
// that was killed can therefore be resumed or rolled back.

/** Lists the local repositories in which the fan has refs. */
export const listFanStores = ({ repository, submodules }: Fan): GitStore[] => [
  repository,
  ...submodules.map(({ gitDir }) => toBareStore(gitDir)),
];

/** Writes the refs of the inherited work and of the submodules. */
async function persistSecondaryRefs({ name, repository, inherited, submodules }: Fan, env: Environment): Promise<void> {
  if (inherited) await setInheritedRef(repository, name, inherited, env);
  await Promise.all(submodules.map((each) => overwriteBase(toBareStore(each.gitDir), name, each, env)));
}

export async function recordFan(fans: FanStore, fan: Fan, env: Environment): Promise<void> {
  await fans.add({ ...fan, gitDirId: getFileId(fan.repository.gitDir) });
  await persistBase(fan.repository, fan.name, fan.base, env).catch(async (error: unknown) => {
    await fans.delete(fan.name);
    throw error;
  });
  await persistSecondaryRefs(fan, env);
}

async function discardUnreadyWorktrees(fan: Fan, env: Environment): Promise<void> {
  for (const { branch, worktree } of listLocalAttempts(fan).filter(({ ports }) => !ports)) {
    await discardWorktree(fan.repository, { base: fan.base, branch, path: worktree, env });
  }
}

/** Repairs a fan whose start was interrupted, so that `launchAttempts` can continue. */
export async function repairFan(fan: Fan, env: Environment): Promise<void> {
  await overwriteBase(fan.repository, fan.name, fan.base, env);
  await persistSecondaryRefs(fan, env);
  await discardUnreadyWorktrees(fan, env);
}

/** True if no agent can have run for the fan on this host. */
export const hasNoReadyWorktree = (fan: Fan): boolean => listLocalAttempts(fan).every(({ ports }) => !ports);

/** Deletes the fan's local worktrees, refs and record. Requires `hasNoReadyWorktree(fan)`. */
export async function rollBackFan(
  { paths, fans }: Dependencies<'paths' | 'fans'>,
  fan: Fan,
  env: Environment,
): Promise<void> {
  await discardUnreadyWorktrees(fan, env);
  for (const { worktree } of listLocalAttempts(fan)) await rmdir(dirname(worktree)).catch(() => {});
  if (fan.inherited) await setInheritedRef(fan.repository, fan.name, undefined, env);
  for (const store of listFanStores(fan)) await deleteBase(store, fan.name, env);
  await unprotectFan(fan, env);
  if (fan.home) await removeDirectories(getCopiedFilesDirectory(paths, fan.id));
  await fans.delete(fan.name);
}
