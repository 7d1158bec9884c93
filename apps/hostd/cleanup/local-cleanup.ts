import { existsSync } from 'node:fs';
import { mkdir, rename, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { CleanupResult } from '#protocol/methods/cleanup';
import { findAdminDirectory } from '#worktree/admin-directory';
import {
  type ArchiveOptions,
  archiveWorktree,
  getTrashFilesPath,
  hasCompleteTrashCopy,
  listRepositoriesWithWork,
  moveUnreadableToTrash,
  readTrashManifest,
  removeAdminDirectory,
  removeBranch,
} from '#worktree/archive-worktree';
import { createStorageErrorHandler } from '#worktree/errors';
import { Git } from '#worktree/git';
import { deleteFanRefs, getAttemptRef, getFanRefs } from '#worktree/refs';
import { removeDirectories } from '#worktree/remove-directories';
import { isRestoreInProgress, restoreUnsavedWorktree, restoreWorktree } from '#worktree/restore-worktree';
import { discardWorktree } from '#worktree/worktrees';
import { getOverlaysDirectory } from '../confinement/writable-worktree.ts';
import { createCleanupResult, type FanCleanup } from '../fans/attempt-host.ts';
import { readChanges } from '../fans/attempt-snapshot.ts';
import { createWorktree } from '../fans/create-worktree.ts';
import type { Dependencies } from '../fans/dependencies.ts';
import { listFanStores } from '../fans/fan-record.ts';
import { type Attempt, type Fan, getAttemptPaneName, listLocalAttempts } from '../fans/fan-store.ts';
import type { InstallGuard } from '../fans/install-guard.ts';
import {
  detectLostWorktree,
  getWorktreePath,
  isWorktreeReady,
  type LocatedFan,
  locateFan,
  type SearchOrigin,
} from '../fans/locate-fan.ts';
import { getCopiedFilesDirectory, getFanTrashDirectory } from '../fans/paths.ts';
import { unprotectFan } from '../fans/repository-guard.ts';
import { archivePane, getPaneArchiveDirectory, listAttemptPanes, restoreArchivedPanes } from './archived-panes.ts';
import type { DiskUsageCache } from './disk-usage.ts';
import type { Trash } from './trash.ts';

interface LocalCleanupDependencies extends Dependencies<'paths' | 'panes' | 'fans' | 'fanListener'> {
  installGuard: Pick<InstallGuard, 'revertInstalls'>;
  trash: Pick<Trash, 'scheduleExpiry'>;
  diskUsage: Pick<DiskUsageCache, 'invalidate'>;
  verification: {
    /** Resolves once no check of `fan` is running. */
    stopChecks(fan: Fan): Promise<void>;
    deleteRecords(fan: Fan): Promise<void>;
  };
}

/** Runs `action` for each local attempt concurrently. An error becomes the `failed` result of that attempt only. */
function mapLocalAttempts(fan: Fan, action: (attempt: Attempt) => Promise<CleanupResult>): Promise<CleanupResult[]> {
  const rethrowAsFleetError = (error: unknown): never => {
    if (error instanceof FleetError) throw error;
    return createStorageErrorHandler('move its files')(error);
  };
  return Promise.all(
    listLocalAttempts(fan).map((attempt) =>
      action(attempt)
        .catch(rethrowAsFleetError)
        .catch((error: unknown) => createCleanupResult(attempt.name, 'failed', error)),
    ),
  );
}

/** The packages that an attempt installed into its overlays are retained as long as its ignored files. */
const getTrashedOverlaysPath = (trash: string): string => join(trash, 'overlays');

async function moveOverlaysToTrash({ path, trash }: ArchiveOptions): Promise<void> {
  const overlays = getOverlaysDirectory(path);
  if (!existsSync(overlays)) return;
  // A trash directory without a manifest never expires, so nothing is moved into it.
  if (readTrashManifest(trash)) {
    await removeDirectories(getTrashedOverlaysPath(trash));
    await rename(overlays, getTrashedOverlaysPath(trash));
  } else await removeDirectories(overlays);
  await rmdir(dirname(path)).catch(() => {});
}

async function restoreOverlays({ path, trash }: ArchiveOptions): Promise<void> {
  const overlays = getOverlaysDirectory(path);
  if (!existsSync(getTrashedOverlaysPath(trash)) || existsSync(overlays)) return;
  await mkdir(dirname(overlays), { recursive: true, mode: 0o700 });
  await rename(getTrashedOverlaysPath(trash), overlays);
}

function createNotRestoredError({ path, trash }: ArchiveOptions, { code, message, hint }: FleetError): FleetError {
  if (existsSync(path)) return new FleetError(code, `its files are at ${path}, but ${message}`, hint);
  const files = existsSync(getTrashFilesPath(trash))
    ? ` The files that it changed are in ${getTrashFilesPath(trash)}.`
    : '';
  return new FleetError(code, message, hint + files);
}

/** Cleans, restores and deletes the part of a fan that is on this host. */
export class LocalCleanup implements FanCleanup {
  constructor(private readonly dependencies: LocalCleanupDependencies) {}

  private getArchiveOptions(fan: Fan, { name, branch, worktree }: Attempt, env: Environment): ArchiveOptions {
    const trash = join(getFanTrashDirectory(this.dependencies.paths, fan), name);
    return { path: worktree, branch, ref: getAttemptRef(fan.name, name), base: fan.base, copy: fan.copy, trash, env };
  }

  private restoreAttempt(fan: Fan, attempt: Attempt, env: Environment): Promise<void> {
    const archive = this.getArchiveOptions(fan, attempt, env);
    return restoreWorktree(fan.repository, archive, (at) =>
      createWorktree(this.dependencies, fan, attempt, { env, at }),
    );
  }

  /** Moves worktrees that were trashed unsaved back to their paths, and reconnects them if the repository exists. */
  private async restoreUnsavedWorktrees({ fan, missing }: LocatedFan, origin: SearchOrigin): Promise<LocatedFan> {
    const archives = listLocalAttempts(fan).map((attempt) => this.getArchiveOptions(fan, attempt, origin.env));
    if (!archives.some(({ trash }) => hasCompleteTrashCopy(trash))) return { fan, missing };
    for (const archive of archives) await restoreUnsavedWorktree(missing ? undefined : fan.repository, archive);
    return locateFan(this.dependencies.fans, fan.name, origin);
  }

  /** Saves and removes the worktree. Returns a warning if it was missing, moved, replaced or never used. */
  private async removeWorktree(
    { fan, missing }: LocatedFan,
    attempt: Attempt,
    env: Environment,
  ): Promise<string | undefined> {
    const archive = this.getArchiveOptions(fan, attempt, env);
    const { path } = archive;
    if (missing) {
      if (isWorktreeReady(attempt)) await moveUnreadableToTrash(archive);
      return missing.message;
    }
    const isRegistered = findAdminDirectory(fan.repository.gitDir, path) !== undefined;
    if (!isWorktreeReady(attempt)) {
      // No agent has run here. A directory that git has not registered blocked the start, and is not fleet's.
      if (isRegistered || !existsSync(path)) await discardWorktree(fan.repository, archive);
      return 'it never started';
    }
    const [currentPath, lost] = [getWorktreePath(fan, attempt), await detectLostWorktree(fan, attempt, env)];
    const isReplaced = !isRegistered && existsSync(path);
    if (!isReplaced && isRestoreInProgress(archive)) await this.restoreAttempt(fan, attempt, env);
    // Record the changes now: the worktree's reflog and submodules are needed to tell which changes are the agent's.
    await readChanges(fan, attempt, env).catch(() => {});
    await archiveWorktree(fan.repository, archive);
    if (currentPath !== path) return `its worktree was moved, and stays at ${currentPath} with its branch`;
    const cause = isReplaced ? `${path} was no longer its worktree` : lost?.message;
    return cause && `${cause}. Only its commits and its last snapshot could be saved`;
  }

  private async cleanAttempt(located: LocatedFan, attempt: Attempt, env: Environment): Promise<CleanupResult> {
    const { fan, missing } = located;
    const { panes, installGuard } = this.dependencies;
    const archive = this.getArchiveOptions(fan, attempt, env);
    const { trash, ref } = archive;
    const attemptPanes = listAttemptPanes(panes, fan, attempt);
    await Promise.all(attemptPanes.map((pane) => panes.kill(pane)));
    installGuard.revertInstalls(attempt.worktree, getAttemptPaneName(fan, attempt));
    const note = await this.removeWorktree(located, attempt, env);
    for (const pane of attemptPanes)
      await (pane.spec.fan ? archivePane(this.dependencies, fan, pane) : panes.remove(pane));
    await moveOverlaysToTrash(archive);
    await rmdir(getTrashFilesPath(trash)).catch(() => {});
    return {
      ...createCleanupResult(attempt.name, 'cleaned'),
      repositories: listRepositoriesWithWork(readTrashManifest(trash)),
      trash: existsSync(getTrashFilesPath(trash)) ? getTrashFilesPath(trash) : null,
      is_saved: !missing && (await Git.inStore(fan.repository, env).resolveRef(ref)) !== undefined,
      note,
    };
  }

  async cleanFan(recorded: Fan, origin: SearchOrigin): Promise<CleanupResult[]> {
    const { paths, fans, verification, trash, diskUsage } = this.dependencies;
    const results = await runSerialized(getFanTrashDirectory(paths, recorded), async () => {
      await fans.update(recorded.name, ({ cleanedAt }) => ({ cleanedAt: cleanedAt ?? Date.now() }));
      await verification.stopChecks(recorded);
      const found = await locateFan(fans, recorded.name, origin);
      const located = found.missing ? found : await this.restoreUnsavedWorktrees(found, origin);
      return mapLocalAttempts(located.fan, (attempt) => this.cleanAttempt(located, attempt, origin.env));
    });
    diskUsage.invalidate(recorded);
    trash.scheduleExpiry();
    return results;
  }

  restoreFan(recorded: Fan, origin: SearchOrigin): Promise<CleanupResult[]> {
    const { paths, fans, diskUsage } = this.dependencies;
    const { env } = origin;
    return runSerialized(getFanTrashDirectory(paths, recorded), async () => {
      const found = await locateFan(fans, recorded.name, origin);
      const { fan, missing } = await this.restoreUnsavedWorktrees(found, origin);
      const local = listLocalAttempts(fan);
      const staysCleaned = missing && local.length > 0 && !local.some(({ worktree }) => existsSync(worktree));
      if (!staysCleaned) await fans.update(fan.name, () => ({ cleanedAt: undefined }));
      const results = await mapLocalAttempts(fan, async (attempt) => {
        if (!isWorktreeReady(attempt))
          return { ...createCleanupResult(attempt.name, 'restored'), note: 'it never started' };
        const archive = this.getArchiveOptions(fan, attempt, env);
        if (missing) throw createNotRestoredError(archive, missing);
        const lost = await detectLostWorktree(fan, attempt, env);
        await restoreOverlays(archive);
        await this.restoreAttempt(fan, attempt, env);
        const note = lost && 'its worktree was missing, and was recreated from its commits and its last snapshot';
        return { ...createCleanupResult(attempt.name, 'restored'), note };
      });
      if (!staysCleaned) await restoreArchivedPanes(this.dependencies, fan);
      // A submodule from the trash may still have alternates that point to the repository's old path.
      if (!missing && fan.submodules.length > 0) await locateFan(fans, fan.name, origin);
      await rmdir(getFanTrashDirectory(paths, fan)).catch(() => {});
      diskUsage.invalidate(fan);
      return results;
    });
  }

  /** Deletes an attempt that could not be cleaned, and whose work the user has agreed to lose. */
  private async discardAttempt({ fan, missing }: LocatedFan, attempt: Attempt, env: Environment): Promise<void> {
    const archive = this.getArchiveOptions(fan, attempt, env);
    const { panes } = this.dependencies;
    for (const pane of listAttemptPanes(panes, fan, attempt)) await panes.remove(pane);
    if (isWorktreeReady(attempt)) await removeDirectories(archive.path, getOverlaysDirectory(archive.path));
    if (missing) return;
    await removeAdminDirectory(fan.repository, archive.path);
    const tip = await Git.inStore(fan.repository, env).resolveRef(`refs/heads/${attempt.branch}`);
    await removeBranch(fan.repository, archive, tip ?? null);
  }

  /**
   * A failed step does not stop the others. The fan record is deleted last, so that an interrupted call can be
   * repeated.
   */
  deleteFan(recorded: Fan, results: CleanupResult[], origin: SearchOrigin): Promise<string[]> {
    const { paths, fans, verification } = this.dependencies;
    const trash = getFanTrashDirectory(paths, recorded);
    const { env } = origin;
    return runSerialized(trash, async () => {
      const located = await locateFan(fans, recorded.name, origin);
      const { fan, missing } = located;
      const leftovers: string[] = [];
      const tryToDelete = (subject: string, deletion: Promise<void>): Promise<unknown> =>
        deletion.catch((error: unknown) =>
          leftovers.push(`${subject} was not deleted: ${FleetError.from(error).message}`),
        );

      for (const attempt of listLocalAttempts(fan)) {
        const [path, result] = [getWorktreePath(fan, attempt), results.find(({ name }) => name === attempt.name)];
        if (path !== attempt.worktree) leftovers.push(`the moved worktree ${path} stays, with its branch`);
        else if (result?.state !== 'cleaned') await tryToDelete(path, this.discardAttempt(located, attempt, env));
        await rmdir(dirname(attempt.worktree)).catch(() => {});
      }
      const copiedFiles = fan.home ? [getCopiedFilesDirectory(paths, fan.id)] : [];
      await tryToDelete(trash, removeDirectories(trash, getPaneArchiveDirectory(paths, fan), ...copiedFiles));
      const { root } = getFanRefs(fan.name);
      if (missing)
        leftovers.push(`${missing.message}. If it still exists, it keeps ${root} and the attempts' branches`);
      for (const store of missing ? [] : listFanStores(fan).filter(({ gitDir }) => existsSync(gitDir))) {
        await tryToDelete(`${root} in ${store.gitDir}`, deleteFanRefs(Git.inStore(store, env), fan.name));
      }
      if (!missing) await tryToDelete(`its guard in ${fan.repository.gitDir}`, unprotectFan(fan, env));
      await verification.deleteRecords(fan);
      await fans.delete(fan.name);
      return leftovers;
    });
  }
}
