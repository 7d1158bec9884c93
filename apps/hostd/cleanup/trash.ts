import { existsSync, readdirSync } from 'node:fs';
import { rmdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { runSerialized } from '#protocol/keyed-mutex';
import { getTrashFilesPath, readTrashManifest } from '#worktree/archive-worktree';
import { Git } from '#worktree/git';
import { getAttemptRef, getSavedRef } from '#worktree/refs';
import { removeDirectories } from '#worktree/remove-directories';
import type { Dependencies } from '../fans/dependencies.ts';
import { getFanTrashDirectory, getTrashRoot } from '../fans/paths.ts';
import type { Service } from '../system/service.ts';

/** Long enough for the user to notice, even after a weekend, that an ignored file is needed. */
const TRASH_RETENTION_MS = 7 * 24 * 3_600_000;

export const listDirectoryEntries = (directory: string): string[] =>
  existsSync(directory) ? readdirSync(directory) : [];

/** Holds the files of cleaned worktrees that git does not store, in one directory per fan and attempt. */
export class Trash implements Service {
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly dependencies: Dependencies<'paths' | 'fans' | 'log'>) {}

  start(): void {
    void this.deleteExpired();
  }

  /** Deletes the expired entries, and schedules the next expiry. */
  async deleteExpired(): Promise<void> {
    this.close();
    const { paths, log } = this.dependencies;
    const root = getTrashRoot(paths);
    let nextExpiry = Infinity;
    for (const fanDirectory of listDirectoryEntries(root).map((name) => join(root, name))) {
      const expiresAt = await runSerialized(fanDirectory, () => this.deleteExpiredAttempts(fanDirectory)).catch(() =>
        log.error('trash not emptied'),
      );
      nextExpiry = Math.min(nextExpiry, typeof expiresAt === 'number' ? expiresAt : Infinity);
    }
    if (nextExpiry === Infinity) return;
    this.close();
    this.scheduleExpiry(Math.min(nextExpiry - Date.now(), TRASH_RETENTION_MS));
  }

  /** Keeps a running timer, because a new entry expires after all existing ones. */
  scheduleExpiry(ms = TRASH_RETENTION_MS): void {
    this.timer ??= setTimeout(() => void this.deleteExpired(), ms);
  }

  close(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  /** The repository may have been moved or deleted since `clean`, which makes the trash the only copy of the work. */
  private async isSaved(fanDirectory: string, attemptName: string): Promise<boolean> {
    const { paths, fans } = this.dependencies;
    const fan = fans.all().find((each) => getFanTrashDirectory(paths, each) === fanDirectory);
    if (!fan) return false;
    const store = Git.inStore(fan.repository, process.env as Environment);
    return store.resolveRef(getSavedRef(getAttemptRef(fan.name, attemptName))).then(Boolean, () => false);
  }

  private async deleteExpiredAttempts(fanDirectory: string): Promise<number> {
    let nextExpiry = Infinity;
    for (const attemptDirectory of listDirectoryEntries(fanDirectory).map((name) => join(fanDirectory, name))) {
      const manifest = readTrashManifest(attemptDirectory);
      // No fleet ref holds the commits of a nested repository, so such an entry never expires.
      if (!manifest || manifest.nested.some(({ hasWork }) => hasWork)) continue;
      if (manifest.at + TRASH_RETENTION_MS > Date.now())
        nextExpiry = Math.min(nextExpiry, manifest.at + TRASH_RETENTION_MS);
      else if (!(await this.isSaved(fanDirectory, basename(attemptDirectory))))
        nextExpiry = Math.min(nextExpiry, Date.now() + TRASH_RETENTION_MS);
      // The manifest is deleted last, so that the next daemon can finish an interrupted deletion.
      else
        for (const directory of [getTrashFilesPath(attemptDirectory), attemptDirectory])
          await removeDirectories(directory);
    }
    await rmdir(fanDirectory).catch(() => {});
    return nextExpiry;
  }
}
