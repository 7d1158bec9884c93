import type { Environment } from '#protocol/environment';
import type { Fan } from './schema.ts';

/** Notifies the layers above `fans`, which it must not import. */
export interface FanListener {
  /** Called before the local attempts of `fan` are started with `env`. */
  onLaunch(fan: Fan, env: Environment): void;
  /** Called after a worktree has been created or restored. No agent starts in it until the promise resolves. */
  onWorktreeReady(fan: Fan): Promise<void>;
}

/** The pane on whose behalf a fan is started. The fan's local agents become its children. */
export interface ParentPane {
  /** Returns `spawnedBy` for a child that starts now. Throws if the pane may no longer start one. */
  requireLineage(): string[] | undefined;
}

/** If true, the repository is untrusted and must be read under confinement. Throws like `requireLineage`. */
export const hasParentPane = (parentPane: ParentPane | undefined): boolean =>
  parentPane?.requireLineage() !== undefined;
