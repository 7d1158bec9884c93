import type { ChangeReader } from '#tamper-detection/flags';
import { readBlobs } from './blobs.ts';
import { buildDiffTreeArgs } from './commits.ts';
import type { Git } from './git.ts';

/** Larger than any handwritten test file. */
const MAX_FILE_BYTES = 2 * 1024 * 1024;
/** Applies separately to the old and the new versions. */
const MAX_TOTAL_BYTES = 32 * 1024 * 1024;

async function readTexts(git: Git, names: string[]): Promise<(string | undefined)[]> {
  let totalBytes = 0;
  const acceptsSize = (bytes: number): boolean => bytes <= MAX_FILE_BYTES && (totalBytes += bytes) <= MAX_TOTAL_BYTES;
  return (await readBlobs(git, names, acceptsSize)).map((blob) => blob?.toString());
}

/** Lists the files that differ between two commits, with rename detection. File contents are read on demand. */
export async function createChangeReader(git: Git, from: string, to: string): Promise<ChangeReader> {
  const raw = (await git.run(buildDiffTreeArgs(from, to, ['--raw', '-z', '--find-renames']))).toString();
  const ids = { before: new Map<string, string>(), after: new Map<string, string>() };
  const records = raw.matchAll(/:\d+ \d+ (\w+) (\w+) (?:R\d+\0([^\0]+)|(\w))\0([^\0]+)\0/gy);
  const paths = Array.from(records, ([, oldId = '', newId = '', oldPath, status, path = '']) => {
    const [before, after] = [status === 'A' ? undefined : (oldPath ?? path), status === 'D' ? undefined : path];
    if (before) ids.before.set(before, oldId);
    if (after) ids.after.set(after, newId);
    return { before, after };
  });
  const read: ChangeReader['read'] = (side, requestedPaths) => {
    const names = requestedPaths.map((path) => ids[side].get(path) ?? `${side === 'before' ? from : to}:${path}`);
    return readTexts(git, names);
  };
  return { paths, read };
}
