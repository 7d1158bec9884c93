import { existsSync } from 'node:fs';
import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { evictCache } from '#worktree/cache';
import { removeDirectories } from '#worktree/remove-directories';
import type { Dependencies } from '../fans/dependencies.ts';
import { getCacheRoot, getIncomingDirectory } from '../fans/paths.ts';
import type { Service } from '../system/service.ts';

const DAY_MS = 24 * 3_600_000;
/** An unused cache is retained, so that the next fan after a `--forget` need not send the whole repository. */
const CACHE_RETENTION_MS = 7 * DAY_MS;

/** Deletes the repository caches that other hosts have sent, once they are unused. */
export class CacheCollector implements Service {
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly dependencies: Dependencies<'paths' | 'log'>) {}

  async start(): Promise<void> {
    const { paths, log } = this.dependencies;
    if (existsSync(getIncomingDirectory(paths))) {
      await removeDirectories(getIncomingDirectory(paths)).catch(() => log.error('transfers not cleared'));
    }
    const collectCaches = (): void => void this.removeUnusedCaches().catch(() => log.error('caches not cleared'));
    this.timer = setInterval(collectCaches, DAY_MS).unref();
    collectCaches();
  }

  close(): void {
    clearInterval(this.timer);
  }

  private async removeUnusedCaches(): Promise<void> {
    const { paths, log } = this.dependencies;
    const directory = getCacheRoot(paths);
    if (!existsSync(directory)) return;
    await mkdir(getIncomingDirectory(paths), { recursive: true, mode: 0o700 });
    for (const name of (await readdir(directory)).filter((each) => each.endsWith('.git'))) {
      // If the daemon is killed during the deletion, the next one clears this directory.
      const deletionPath = join(getIncomingDirectory(paths), name);
      const options = { since: Date.now() - CACHE_RETENTION_MS, deletionPath, env: process.env as Environment };
      await evictCache(join(directory, name), options).catch(() => log.warn('a cache could not be read'));
      if (existsSync(deletionPath)) await removeDirectories(deletionPath);
    }
  }
}
