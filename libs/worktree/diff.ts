import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { buildDiffTreeArgs, getEmptyTree } from './commits.ts';
import { allowsTextconv } from './config-snapshot.ts';
import { Git } from './git.ts';
import type { Repository } from './repository.ts';

interface DiffOptions {
  from: string;
  to: string;
  stat?: boolean;
  /** Prints only the file names, each terminated by NUL. */
  nameOnly?: boolean;
  /** Pathspecs, relative to the repository root. */
  paths?: string[];
  /** Formats the patch for display: with the user's textconv commands, and without the contents of binary files. */
  forUser?: boolean;
  /** The width of the `stat` output. */
  columns?: number;
  env: Environment;
  signal: AbortSignal;
}

/**
 * Streams the diff to `write`, with backpressure. Without a formatting option, the output is a patch that `git apply`
 * accepts.
 */
export async function streamDiff(
  repo: Repository,
  { from, to, stat, nameOnly, paths = [], forUser, columns, env, signal }: DiffOptions,
  write: (chunk: Buffer) => Promise<void>,
): Promise<void> {
  const textconv = allowsTextconv(repo.settings) ? ['--textconv'] : [];
  const patch = forUser ? ['--patch', ...textconv] : ['--binary'];
  const summary = [columns ? `--stat=${columns}` : '--stat', '--summary'];
  const flags = ['--find-renames', ...(nameOnly ? ['--name-only', '-z'] : stat ? summary : patch), '--no-color'];
  try {
    await Git.inStore(repo, env).run([...buildDiffTreeArgs(from, to, flags), ...paths], { write, signal });
  } catch (error) {
    if (signal.aborted) throw new FleetError('disconnected', 'the diff was interrupted', 'Run the command again.');
    throw FleetError.from(error);
  }
}

export async function hasPath(
  repo: Repository,
  { commits, pathspec, env }: { commits: string[]; pathspec: string; env: Environment },
): Promise<boolean> {
  const git = Git.inStore(repo, env);
  const emptyTreeId = await getEmptyTree(git);
  const queryDifference = (commit: string): Promise<string | undefined> =>
    git.queryText([...buildDiffTreeArgs(emptyTreeId, commit, ['--quiet']), pathspec]);
  return (await Promise.all(commits.map(queryDifference))).includes(undefined);
}
