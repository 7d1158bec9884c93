import type { GitStore } from '#worktree/repository';
import { listLocalAttempts, type Fan } from './fan-store.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';
import { findRealPath } from '../confinement/paths.ts';

/**
 * The repositories whose checkouts are read-only for the pane of `spec`: that of the attempt whose worktree it writes,
 * those of the attempts that it descends from, and that of the fan that it reviews. They come from the fan records,
 * because a pane can rewrite the `.git` file in its worktree.
 */
export function findProtectedRepositories(
  spec: PaneSpec,
  fans: Fan[],
  getSpec: (paneId: string) => PaneSpec | undefined,
): GitStore[] {
  const resolvePath = (path: string): string => findRealPath(path) ?? path;
  const lineage = [spec, ...(spec.spawnedBy ?? []).map(getSpec)];
  const worktrees = new Set(lineage.flatMap((each) => (each?.writable ? resolvePath(each.writable) : [])));
  if (worktrees.size === 0) return [];
  return fans
    .filter(
      (fan) =>
        lineage.some((each) => each?.review?.fanId === fan.id) ||
        listLocalAttempts(fan).some(({ worktree }) => worktrees.has(resolvePath(worktree))),
    )
    .map(({ repository }) => repository);
}
