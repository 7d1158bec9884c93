import { isAbsolute } from 'node:path';
import type { Environment } from '#protocol/environment';
import { formatTruncatedList } from '#protocol/text';
import type { BaseCommits } from '#worktree/base';
import { Git } from '#worktree/git';
import type { Hook, RepositoryHooks } from '#worktree/hooks';
import type { Repository } from '#worktree/repository';
import { isWithin } from '../system/path-trace.ts';

const formatEventList = (hooks: Hook[]): string =>
  formatTruncatedList([...new Set(hooks.map(({ event }) => event))], 12);

export const selectCheckoutHooks = ({ hooks }: RepositoryHooks): Hook[] =>
  hooks.filter(({ event, command }) => event === 'post-checkout' && command !== undefined);

/** Returns a shell command that runs `hook` with the arguments that `git worktree add` passes. */
export const formatHookCommand = ({ command }: Hook, { head }: BaseCommits): string =>
  `${command} ${'0'.repeat(head.length)} "$(git rev-parse HEAD)" 1`;

interface HookConditions {
  repository: Repository;
  base: BaseCommits;
  /** The paths that `copy` adds to each worktree. */
  copy: string[];
  hasSetup: boolean;
  /** The remote hosts that run attempts. */
  remoteHosts: string[];
  env: Environment;
}

/** Returns warnings about hooks that run in the checkout but will not run in an attempt. */
export async function describeInactiveHooks(
  { hooks, relativeDirectory }: RepositoryHooks,
  { repository, base, copy, hasSetup, remoteHosts, env }: HookConditions,
): Promise<string[]> {
  const active = hooks.filter(({ command }) => command !== undefined);
  const notes = hooks
    .filter(({ event, command }) => event === 'post-checkout' && command === undefined)
    .map(({ source }) => `the post-checkout hook ${source} does not run: it is not executable`);
  if (active.length > 0)
    notes.push(...remoteHosts.map((host) => `these git hooks do not run on ${host}: ${formatEventList(active)}`));

  // The post-checkout hook runs from the checkout, as it does for `git worktree add`.
  const files = active.filter(({ event, source }) => event !== 'post-checkout' && isAbsolute(source));
  if (relativeDirectory === undefined || files.length === 0) return notes;
  const isPresent =
    copy.some((path) => isWithin(path, relativeDirectory) || isWithin(relativeDirectory, path)) ||
    (!relativeDirectory.startsWith('..') &&
      (await Git.inStore(repository, env).resolveRef(`${base.commit}:${relativeDirectory.replace(/^\.$/, '')}`)));
  if (isPresent) return notes;
  const cause = `core.hooksPath is ${relativeDirectory}, which a new worktree lacks`;
  const remedy = `${hasSetup ? 'unless setup creates it, ' : ''}add it to copy in .fleet.toml`;
  return [...notes, `these git hooks do not run in the attempts: ${formatEventList(files)}. ${cause}; ${remedy}`];
}
