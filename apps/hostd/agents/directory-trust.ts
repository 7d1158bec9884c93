import { isWithin } from '../system/path-trace.ts';
import type { LaunchContext } from './agent.ts';
import { resolveRealPath } from './session-files.ts';

/** One trust decision of the user, for an agent that stores trust per directory. */
export interface TrustRule {
  /** As stored by the agent. Of the rules that cover a directory, the one with the longest `path` applies. */
  path: string;
  /** The directory that the rule covers, with symbolic links resolved. */
  directory: string;
  trusted: boolean;
}

/**
 * Returns the user's trust decision for a worktree: that for its checkout, or else the last one for a sibling worktree.
 */
export async function findInheritedTrust(
  { cwd, worktree }: LaunchContext,
  rules: TrustRule[],
): Promise<boolean | undefined> {
  if (!worktree) return undefined;
  const [resolvedCwd, origin, siblings] = await Promise.all([
    resolveRealPath(cwd),
    resolveRealPath(worktree.origin),
    resolveRealPath(worktree.siblings),
  ]);
  const longestFirst = rules.toSorted((a, b) => b.path.length - a.path.length);
  const findRule = (path: string): TrustRule | undefined =>
    longestFirst.find(({ directory }) => isWithin(directory, path));
  if (findRule(resolvedCwd)?.trusted === false) return undefined;
  return (findRule(origin) ?? rules.findLast(({ directory }) => isWithin(siblings, directory)))?.trusted;
}
