import { lstatSync, type Stats } from 'node:fs';
import { chmod, lstat, rename, rmdir } from 'node:fs/promises';
import { listParentPaths, toDiskPath, type RawPath } from './parse-output.ts';

/**
 * Returns the lstat result of `path` below `root`. Returns undefined if it is missing, or if a parent is a symlink or a
 * file.
 */
export function statWithin(root: string, path: RawPath): Stats | undefined {
  const readStats = (each: RawPath): Stats | undefined => lstatSync(toDiskPath(root, each), { throwIfNoEntry: false });
  return listParentPaths(path).every((directory) => readStats(directory)?.isDirectory()) ? readStats(path) : undefined;
}

/** Removes the parent directories of the `removed` files that are now empty. */
export async function removeEmptyDirectories(root: string, removed: RawPath[]): Promise<void> {
  const deepestFirst = [...new Set(removed.flatMap(listParentPaths))].sort((a, b) => b.length - a.length);
  for (const directory of deepestFirst) {
    if (statWithin(root, directory)?.isDirectory()) await rmdir(toDiskPath(root, directory)).catch(() => {});
  }
}

/** Enough to saturate the disk, and far below the limit on open files. */
const FILE_BATCH_SIZE = 64;

/** Processes `items` in batches. If one fails, the promise rejects only after the rest of its batch has settled. */
export async function forEachFile<Item, Result>(
  items: Item[],
  processItem: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let offset = 0; offset < items.length; offset += FILE_BATCH_SIZE) {
    const batch = items.slice(offset, offset + FILE_BATCH_SIZE).map(processItem);
    await Promise.allSettled(batch);
    results.push(...(await Promise.all(batch)));
  }
  return results;
}

const OWNER_ACCESS = 0o700;
const PERMISSION_BITS = 0o7777;

/** Gives the owner full access to the directory at `path`. Returns its former mode, or undefined if it is no directory. */
export async function grantOwnerAccess(path: string | Buffer): Promise<number | undefined> {
  const stat = await lstat(path).catch(() => undefined);
  if (!stat?.isDirectory()) return undefined;
  if ((stat.mode & OWNER_ACCESS) !== OWNER_ACCESS) await chmod(path, (stat.mode & PERMISSION_BITS) | OWNER_ACCESS);
  return stat.mode & PERMISSION_BITS;
}

/** Renames `from`, and preserves its mode. A directory can move to another parent only while it is writable. */
export async function moveEntry(from: string | Buffer, to: string | Buffer): Promise<void> {
  const mode = await grantOwnerAccess(from);
  await rename(from, to);
  if (mode !== undefined) await chmod(to, mode);
}
