import type { Environment } from '#protocol/environment';
import type { BaseCommits } from '#worktree/base';
import { addWorktree } from '#worktree/worktrees';
import type { Dependencies } from './dependencies.ts';
import { type Attempt, type Fan, getStartCommits } from './fan-store.ts';
import { prepareDirectory } from './prepare-directory.ts';
import { protectAttempt } from './repository-guard.ts';
import type { PortRange } from './schema.ts';

interface WorktreeOptions {
  env: Environment;
  /** The branch starts at `head`, and the files are those of `commit`. Defaults to the fan's start. */
  at?: BaseCommits;
}

/** Creates the branch and the worktree of a local attempt, and stores its port range. Neither may exist yet. */
export async function createWorktree(
  dependencies: Dependencies<'paths' | 'fans' | 'fanListener'>,
  fan: Fan,
  attempt: Attempt,
  { env, at = getStartCommits(fan) }: WorktreeOptions,
): Promise<PortRange> {
  const { name, branch, worktree } = attempt;
  await addWorktree(fan.repository, { base: at, branch, path: worktree, env });
  await protectAttempt(fan, attempt, env);
  const { range: ports, release } = await prepareDirectory(dependencies, fan, worktree, env);
  await dependencies.fans.updateAttempt(fan.name, name, { ports }).finally(release);
  await dependencies.fanListener.onWorktreeReady(fan);
  return ports;
}
