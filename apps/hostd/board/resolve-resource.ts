import { existsSync, readlinkSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { parseResource } from '#arbiter/board/resources';
import type { Resource } from '#protocol/board-rows';

/** The limit of Linux. */
const MAX_SYMLINK_DEPTH = 40;

function readLinkTarget(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    return undefined;
  }
}

/** Preserves `..`, because the kernel resolves `link/..` to the parent of the link's target. */
const joinWithoutNormalizing = (directory: string, path: string): string =>
  isAbsolute(path) ? path : `${directory}/${path}`;

/** Like realpath, but also accepts a path that does not exist yet. */
function canonicalizePath(path: string, budget = { links: MAX_SYMLINK_DEPTH }): string {
  try {
    return realpathSync.native(path);
  } catch {
    const directory = canonicalizePath(dirname(path), budget);
    const joinedPath = join(directory, basename(path));
    const target = budget.links > 0 ? readLinkTarget(joinedPath) : undefined;
    if (target === undefined) return joinedPath;
    budget.links--;
    return canonicalizePath(joinWithoutNormalizing(directory, target), budget);
  }
}

/** Resolves `text` on this host. A remote caller has no `cwd`, so its paths are relative to the home directory. */
export function resolveResource(text: string, cwd: string = homedir()): Resource {
  const parsed = parseResource(text);
  if ('name' in parsed) return { kind: 'name', name: parsed.name };
  const absolutePath = joinWithoutNormalizing(cwd, text.replace(/^~(?=\/|$)/, homedir));
  const path = canonicalizePath(absolutePath);
  if ('path' in parsed) return { kind: 'path', path };
  return {
    kind: existsSync(path) || readLinkTarget(absolutePath) !== undefined ? 'path' : 'name',
    name: parsed.word,
    path,
  };
}
