import { readdirSync, statSync } from 'node:fs';
import { readFile, rename, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Git } from './git.ts';
import { TemporaryIndex } from './temporary-index.ts';

/** About a thousand files. Rereading fewer files is faster than one more git process. */
const MIN_INDEX_BYTES = 100_000n;
const COPY_PREFIX = 'fleet-index-';

const toWholeSeconds = (ms: number): number => Math.floor(ms / 1000);

async function writeRefreshedIndex(worktree: Git, path: string): Promise<void> {
  // The copy's mtime precedes the refresh, so that git still rereads a file that was written during the refresh.
  const startedAt = toWholeSeconds(Date.now()) - 1;
  const bytes = await TemporaryIndex.withCopy(worktree, async ({ git }) => {
    await git.run(['update-index', '-q', '--unmerged', '--ignore-submodules', '--refresh', '--force-write-index']);
    return readFile(await git.getIndexPath());
  });
  const tempPath = `${path}.new`;
  await writeFile(tempPath, bytes, { flag: 'wx', flush: true });
  await utimes(tempPath, startedAt, startedAt);
  await rename(tempPath, path);
}

/**
 * Git rereads every file whose mtime is in the same second as the index ("racily clean") until the index is rewritten,
 * which a sandboxed agent never does. This affects all files from the last second of a checkout. So one refreshed copy
 * is stored next to the index of each worktree, and is used until the original changes.
 */
export async function withRefreshedIndex(worktree: Git): Promise<Git> {
  const original = await worktree.getIndexPath();
  const stat = statSync(original, { bigint: true, throwIfNoEntry: false });
  if (!stat || stat.size < MIN_INDEX_BYTES) return worktree;
  const [adminDirectory, name] = [dirname(original), `${COPY_PREFIX}${stat.ino}-${stat.ctimeNs}`];
  const listCopies = (): string[] => readdirSync(adminDirectory).filter((each) => each.startsWith(COPY_PREFIX));
  const isOldEnough = toWholeSeconds(Number(stat.mtimeMs)) < toWholeSeconds(Date.now()) - 1;
  // Errors are ignored, because the copy is only an optimization.
  if (isOldEnough && listCopies().length === 0)
    await writeRefreshedIndex(worktree, join(adminDirectory, name)).catch(() => {});
  return listCopies().includes(name) ? worktree.withEnv({ GIT_INDEX_FILE: join(adminDirectory, name) }) : worktree;
}
