import { realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { tryCall } from '../system/try-call.ts';

/** Mounts need real paths. Undefined if `path` does not exist or is not accessible. */
export function findRealPath(path: string): string | undefined {
  return tryCall(() => realpathSync.native(path));
}

export function findRealPaths(paths: (string | undefined)[]): string[] {
  return [...new Set(paths.flatMap((path) => (path && findRealPath(path)) || []))];
}

/** Nearest first, excluding the root directory. */
export function listAncestors(path: string): string[] {
  const parent = dirname(path);
  return parent === dirname(parent) ? [] : [parent, ...listAncestors(parent)];
}

/** Returns the `paths` that are not inside another one of them. */
export function selectOutermost(paths: string[]): string[] {
  return paths.filter((path) => !listAncestors(path).some((directory) => paths.includes(directory)));
}

/** Returns bubblewrap options that mount each path on itself. */
export function buildSelfMounts(
  option: '--bind' | '--bind-try' | '--ro-bind' | '--ro-bind-try' | '--dev-bind',
  paths: string[],
): string[] {
  return paths.flatMap((path) => [option, path, path]);
}

/** Returns bubblewrap options that cover `directory` with an empty one, which only the user can access. */
export const buildEmptyMount = (directory: string): string[] => ['--perms', '0700', '--tmpfs', directory];

/** Returns bubblewrap options that make the file or socket at `path` inaccessible. */
export const buildNullMount = (path: string): string[] => ['--ro-bind', '/dev/null', path];

/** Returns the paths that the results of `buildEmptyMount` and `buildNullMount` in `options` cover. */
export const listHiddenPaths = (options: string[]): string[] =>
  options.filter((_, index) => ['--tmpfs', '/dev/null'].includes(options[index - 1] ?? ''));

/**
 * Whether a mount of `realPath`, which may be the target of a symbolic link, would expose the host's processes or
 * terminals.
 */
export function isKernelPath(realPath: string): boolean {
  return /^\/($|proc(\/|$)|dev($|\/(?!shm\/)))/.test(realPath);
}
