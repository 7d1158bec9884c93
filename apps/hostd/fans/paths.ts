import { basename, dirname, join } from 'node:path';
import { toSlug } from '#arbiter/names';
import type { FleetPaths } from '#protocol/paths';
import { computeShortHash } from './fan-store.ts';
import type { Fan } from './schema.ts';

/** Returns the same key for all checkouts of one repository. With `hostId`, the key is unique across hosts. */
export function computeRepositoryKey(gitDir: string, hostId = ''): string {
  const project = basename(gitDir) === '.git' ? basename(dirname(gitDir)) : basename(gitDir);
  return `${toSlug(project, 'repository')}-${computeShortHash(hostId + gitDir)}`;
}

export const getCacheRoot = ({ data }: FleetPaths): string => join(data, 'cache');
export const getCacheDirectory = (paths: FleetPaths, key: string): string => join(getCacheRoot(paths), `${key}.git`);
export const getCopiedFilesDirectory = ({ data }: FleetPaths, fanId: string): string => join(data, 'copied', fanId);
/** Holds files during a transfer. Not under /tmp, which may be a small tmpfs. */
export const getIncomingDirectory = (paths: FleetPaths): string => join(getCacheRoot(paths), 'incoming');
export const getConfigSnapshotDirectory = ({ data }: FleetPaths): string => join(data, 'git-settings');

/** In the worktrees directory, so that a worktree can be moved there with a rename. */
export const getTrashRoot = ({ worktrees }: FleetPaths): string => join(worktrees, '.trash');

export const getFanTrashDirectory = (paths: FleetPaths, { name, id }: Fan): string =>
  join(getTrashRoot(paths), `${name}-${id.slice(0, 8)}`);
