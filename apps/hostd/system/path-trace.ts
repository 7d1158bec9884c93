import { accessSync, constants, lstatSync, readlinkSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';

/** Linux gives ELOOP after this many links. */
const MAX_LINKS = 40;

export interface PathTrace {
  /** The real path, or that of the longest prefix that exists. */
  realPath: string;
  exists: boolean;
  /** Each symbolic link on the way, by the real path of its directory and its own name. */
  links: string[];
}

/** Resolves the absolute `path` as the kernel does. */
export function tracePath(path: string): PathTrace {
  const links: string[] = [];
  const remaining = path.split('/');
  let realPath = '/';
  for (let name = remaining.shift(); name !== undefined; name = remaining.shift()) {
    const next = join(realPath, name);
    try {
      const stats = lstatSync(next, { throwIfNoEntry: false });
      if (!stats || links.length > MAX_LINKS) return { realPath, exists: false, links };
      if (stats.isSymbolicLink()) {
        const target = readlinkSync(next);
        links.push(next);
        remaining.unshift(...target.split('/'));
        if (isAbsolute(target)) realPath = '/';
      } else realPath = next;
    } catch {
      return { realPath, exists: false, links };
    }
  }
  return { realPath, exists: true, links };
}

/** Whether this user may write to `path`, or owns it and so may change its mode. */
export function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch (error) {
    return (
      (error as NodeJS.ErrnoException).code === 'EACCES' &&
      lstatSync(path, { throwIfNoEntry: false })?.uid === process.getuid?.()
    );
  }
}

/** Root can write everywhere, so for root this excludes what the system's package manager owns. */
const SYSTEM_DIRECTORY = /^\/($|(usr(?!\/local\b)|s?bin|nix\/store)(\/|$))/;

/** Whether a process of this user can modify `realPath`, or replace it or a directory above it. */
export function isReplaceable(realPath: string): boolean {
  return !SYSTEM_DIRECTORY.test(realPath) && (isWritable(realPath) || isReplaceable(dirname(realPath)));
}

export function isWithin(directory: string, path: string): boolean {
  return join(path, '/').startsWith(join(directory, '/'));
}
