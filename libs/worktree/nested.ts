import { existsSync, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Environment } from '#protocol/environment';
import { formatSettings, listSettings, createCommonDirProxy } from './config-snapshot.ts';
import { Git, type GitLocation } from './git.ts';
import { parsePaths, decodePath } from './parse-output.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';
import { isDirectory, readSmallFile } from './admin-directory.ts';

/** A repository inside a worktree. A snapshot contains none of its files, only the gitlink of a submodule. */
export interface NestedRepository {
  path: string;
  /** Empty if the directory has no git directory. */
  gitDir: string;
  /** False for a submodule that equals the base, and so can be recreated. */
  hasWork: boolean;
}

export function resolveGitDir(directory: string): string | undefined {
  const link = join(directory, '.git');
  if (!isDirectory(directory) || !existsSync(link)) return undefined;
  return resolve(directory, readSmallFile(link).replace(/^gitdir: /, '') || '.git');
}

/** Converts paths inside the repository at `directory` to paths in the repository that contains it. */
export function prefixPaths<Item extends { path: string }>(directory: string, items: Item[]): Item[] {
  return items.map((item) => ({ ...item, path: `${directory}/${item.path}` }));
}

/** The reverse of `prefixPaths`. Omits the items that are not below `directory`. */
export function selectBelow<Item extends { path: string }>(directory: string, items: Item[]): Item[] {
  const below = items.filter(({ path }) => path.startsWith(`${directory}/`));
  return below.map((item) => ({ ...item, path: item.path.slice(directory.length + 1) }));
}

const FORMAT_KEY = /^(core\.repositoryformatversion|extensions\.(objectformat|refstorage))$/;

/**
 * An agent may have written the config of `repository`, so git gets only the keys that describe its storage format.
 * They go into the new directory `settings`, which the caller removes.
 */
export async function openNestedRepository(repository: GitLocation, settings: string, env: Environment): Promise<Git> {
  const outside = Git.inDirectory(dirname(settings), env);
  const listed = await listSettings(outside, ['--file', join(repository.gitDir, 'config')]);
  await createCommonDirProxy(repository, settings, {
    config: formatSettings(listed.filter(({ key }) => FORMAT_KEY.test(key))),
  });
  return Git.inStore({ ...repository, settings }, env).withWorkTree(repository.root);
}

async function hasLocalChanges(git: Git, commit: string): Promise<boolean> {
  const outputs = await Promise.all([
    git.readText(['status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=dirty']),
    git.readText(['rev-list', '--max-count=1', '--all', '--not', '--remotes', '--tags', commit, '--']),
  ]);
  return outputs.some(Boolean) || (await git.resolveRef('HEAD')) !== commit;
}

/** Returns the submodules and other repositories in a worktree, outermost first, except ignored ones. */
export async function listNestedRepositories(git: Git, base: string, env: Environment): Promise<NestedRepository[]> {
  const listFiles = async (...flags: string[]): Promise<string[]> =>
    parsePaths(await git.run(['ls-files', '-z', ...flags])).map(decodePath);
  const [tracked, others] = await Promise.all([listFiles('--stage'), listFiles('--others', '--exclude-standard')]);
  const paths = new Set([
    ...tracked.filter((entry) => entry.startsWith('160000 ')).map((entry) => entry.slice(entry.indexOf('\t') + 1)),
    ...others.filter((path) => path.endsWith('/')).map((path) => path.slice(0, -1)),
  ]);

  const found: NestedRepository[] = [];
  for (const path of paths) {
    const directory = join(git.cwd, path);
    const gitDir = resolveGitDir(directory);
    if (gitDir === undefined) {
      // Git skips the files in a submodule that is not checked out or has no `.git`.
      if (isDirectory(directory) && readdirSync(directory).length > 0) found.push({ path, gitDir: '', hasWork: true });
      continue;
    }
    const recorded = await git.resolveRef(`${base}:${path}`);
    const inspectRepository = async (inner: Git): Promise<NestedRepository[]> => [
      { path, gitDir, hasWork: recorded === undefined || (await hasLocalChanges(inner, recorded)) },
      ...prefixPaths(path, await listNestedRepositories(inner, recorded ?? 'HEAD', env)),
    ];
    // An unreadable repository is assumed to contain changes.
    const inspected = withTemporaryDirectory('fleet-nested-', async (tempDirectory) =>
      inspectRepository(await openNestedRepository({ root: directory, gitDir }, join(tempDirectory, 'git'), env)),
    );
    found.push(...(await inspected.catch(() => [{ path, gitDir, hasWork: true }])));
  }
  return found;
}
