import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { FleetError } from '#protocol/errors';
import type { Origin } from '#protocol/methods';

export function requireDirectory(path: string): void {
  try {
    if (statSync(path).isDirectory()) return;
  } catch {
    // The path is missing, or an ancestor is a file or is not accessible.
  }
  throw new FleetError('not_found', `there is no directory ${path}`, 'Specify a directory that exists on that host.');
}

/** Applies `--cwd`. A `~` arrives unexpanded if it was quoted to refer to the home directory on another host. */
export function applyCwdOption(origin: Origin, cwd = '.'): Origin {
  const expanded = cwd.replace(/^~(?=\/|$)/, () => origin.env.HOME ?? '~');
  const directory = resolve(origin.cwd, expanded);
  requireDirectory(directory);
  return { ...origin, cwd: directory };
}
