import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { FATAL_EXIT, Git, type GitLocation } from './git.ts';
import { parseIdentity } from './parse-output.ts';
import { getFanRefs } from './refs.ts';

export interface Repository extends GitLocation {
  /** The user's working directory relative to `root`, without a leading or trailing slash. Empty at the root. */
  prefix: string;
}

/** A location of which only the objects and refs are used. */
export type GitStore = GitLocation;

/** For a git directory that has no checkout, or whose checkout is not needed. */
export const toBareStore = (gitDir: string): GitStore => ({ root: gitDir, gitDir });

export async function openRepository(cwd: string, env: Environment): Promise<Repository> {
  const git = Git.inDirectory(cwd, env);
  // Separate commands, because rev-parse has no -z and a path may contain a newline.
  const [root, gitDir, prefix] = await Promise.all([
    git.readShortText(['rev-parse', '--show-toplevel']),
    git.readShortText(['rev-parse', '--path-format=absolute', '--git-common-dir']),
    git.readShortText(['rev-parse', '--show-prefix']),
  ]);
  return { root, gitDir, prefix: prefix.replace(/\/$/, '') };
}

/**
 * Returns the prefix of a new fan's branch names: `fleet/FAN`, or `fleet-FAN` if a branch named `fleet` exists. Returns
 * undefined if branches or refs of an earlier fan use the name.
 */
export async function findFreeBranchPrefix(
  store: GitStore,
  fan: string,
  env: Environment,
): Promise<string | undefined> {
  const git = Git.inStore(store, env);
  const branchPrefix = (await git.resolveRef('refs/heads/fleet')) ? `fleet-${fan}` : `fleet/${fan}`;
  const prefixes = [`refs/heads/${branchPrefix}`, getFanRefs(fan).root];
  const existingRef = await git.readText(['for-each-ref', '--count=1', ...prefixes]);
  return existingRef === '' ? branchPrefix : undefined;
}

/**
 * Returns the user's author and committer identity from the config snapshot as environment variables. Empty if none is
 * configured.
 */
export async function readIdentityVariables(repo: Repository, env: Environment): Promise<Environment> {
  const git = Git.inStore(repo, env);
  const readVariables = async (role: string): Promise<Environment> => {
    const identity = parseIdentity((await git.queryText(['var', `GIT_${role}_IDENT`], [FATAL_EXIT])) ?? '');
    return identity ? { [`GIT_${role}_NAME`]: identity.name, [`GIT_${role}_EMAIL`]: identity.email } : {};
  };
  const [author, committer] = await Promise.all([readVariables('AUTHOR'), readVariables('COMMITTER')]);
  return { ...author, ...committer };
}

/** Returns the content of `path` in `commit`, or undefined if it does not exist. Throws if it exceeds `maxBytes`. */
export async function readCommittedFile(
  store: GitStore,
  { commit, path, maxBytes, env }: { commit: string; path: string; maxBytes: number; env: Environment },
): Promise<Buffer | undefined> {
  const git = Git.inStore(store, env);
  const [, id, size] =
    /^\d+ blob (\w+) +(\d+)\t/.exec(await git.readText(['ls-tree', '--full-tree', '-l', commit, '--', path])) ?? [];
  if (id === undefined) return undefined;
  if (Number(size) <= maxBytes) return git.run(['cat-file', 'blob', id]);
  const message = `${path} is ${size} bytes, and the limit is ${maxBytes}`;
  throw new FleetError('too_large', message, 'Reduce the size of the file.');
}

export const getObjectFormat = (id: string): string => (id.length === 64 ? 'sha256' : 'sha1');
