import { existsSync, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { FleetPaths } from '#protocol/paths';
import { isWithin } from '../system/path-trace.ts';
import { listAncestors, findRealPath, findRealPaths } from './paths.ts';
import { readSmallFile } from '../system/small-file.ts';

/** A pointer file holds one path of at most PATH_MAX bytes. */
const MAX_POINTER_BYTES = 4200;

/** Returns the real path in a `.git` or `gitdir` file, which an agent may have replaced with a FIFO. */
function readPointerFile(file: string): string | undefined {
  const text = readSmallFile(file, MAX_POINTER_BYTES);
  return text ? findRealPath(resolve(dirname(file), text.replace(/^gitdir: |\n$/g, ''))) : undefined;
}

function isFleetPath(paths: FleetPaths, path: string): boolean {
  return findRealPaths([paths.data, paths.worktrees]).some(
    (directory) => directory !== path && isWithin(directory, path),
  );
}

/**
 * Returns the outermost worktree in fleet's data directory that contains `cwd`. A pane can create an inner `.git`, but
 * no outer one.
 */
export function findEnclosingWorktree(paths: FleetPaths, cwd: string): string | undefined {
  const directory = findRealPath(cwd) ?? cwd;
  return [directory, ...listAncestors(directory)].findLast(
    (each) => isFleetPath(paths, each) && existsSync(join(each, '.git')),
  );
}

/** Holds one tree's overlays of the user's virtualenv and workspace links, one subdirectory each. */
export const getOverlaysDirectory = (tree: string): string => `${tree}.overlays`;

/** Beside an overlay, the symbolic link to the Python environment whose packages it imports. */
export const BASE_LINK_SUFFIX = '.base';

/** The overlays directory itself stays read-only, so the daemon can write to it while the pane runs. */
function listOverlayEntries(tree: string, isSelected: (name: string) => boolean): string[] {
  const directory = getOverlaysDirectory(tree);
  const names = existsSync(directory) ? readdirSync(directory) : [];
  return names.filter(isSelected).map((name) => join(directory, name));
}

/** Where an installer writes in the user's Python environments. A shell's startup file may activate one of them again. */
export function listOverlaidDirectories(tree: string): string[] {
  const bases = listOverlayEntries(tree, (name) => name.endsWith(BASE_LINK_SUFFIX));
  return findRealPaths(bases.flatMap((base) => [join(base, 'bin'), join(base, 'lib')]));
}

/**
 * Returns the worktree, its overlays, and its repository if that is fleet's. The `.git` file is trusted only if the
 * repository points back to it.
 */
export function listWritablePaths(paths: FleetPaths, worktree: string): string[] {
  const pointer = join(findRealPath(worktree) ?? worktree, '.git');
  const entry = readPointerFile(pointer);
  const own = [worktree, ...listOverlayEntries(worktree, (name) => !name.includes('.'))];
  if (!entry || readPointerFile(join(entry, 'gitdir')) !== pointer || isWithin(dirname(pointer), entry)) return own;
  const repository = dirname(dirname(entry));
  return isFleetPath(paths, repository) && existsSync(join(repository, 'objects')) ? [...own, repository] : own;
}
