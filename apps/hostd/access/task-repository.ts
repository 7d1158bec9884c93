import { homedir } from 'node:os';
import { join } from 'node:path';
import { createDeniedError } from '#arbiter/authorize';
import type { FleetError } from '#protocol/errors';
import type { Origin } from '#protocol/methods';
import type { FleetPaths } from '#protocol/paths';
import { listRepositoryFilters } from '#worktree/directory-status';
import { openRepository } from '#worktree/repository';
import { resolveRealPath } from '../agents/session-files.ts';
import { isWithin } from '../system/path-trace.ts';

// The daemon reads a task's repository outside confinement. A pane that chooses the repository must not make the daemon
// run its git filter, or copy hidden files into a worktree.

function createOwnerOnlyError(root: string, cause: string): FleetError {
  return createDeniedError(
    `the repository ${root} ${cause}, so only the owner may start an agent in it`,
    'Ask the owner to add the task.',
  );
}

/** Returns the directory that is hidden from panes and lies inside or around `path`, if there is one. */
export async function findHiddenOverlap({ state }: FleetPaths, path: string): Promise<string | undefined> {
  const realPath = await resolveRealPath(path);
  const hidden = await Promise.all([state, join(homedir(), '.ssh')].map(resolveRealPath));
  return hidden.find((directory) => isWithin(realPath, directory) || isWithin(directory, realPath));
}

export async function assertNoHiddenFiles(paths: FleetPaths, root: string): Promise<void> {
  const exposed = await findHiddenOverlap(paths, root);
  if (exposed) throw createOwnerOnlyError(root, `overlaps ${exposed}`);
}

/** The pane can change its repository after this check, so the fan checks the repository again after opening it. */
export async function assertSafeRepository(paths: FleetPaths, { cwd, env }: Origin): Promise<void> {
  const [{ root }, [filter]] = await Promise.all([openRepository(cwd, env), listRepositoryFilters(cwd, env)]);
  await assertNoHiddenFiles(paths, root);
  if (filter) throw createOwnerOnlyError(root, `has ${filter} in its own git settings`);
}
