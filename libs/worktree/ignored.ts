import { existsSync } from 'node:fs';
import { appendFile, mkdir, readFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import picomatch from 'picomatch';
import type { Environment } from '#protocol/environment';
import { FATAL_EXIT, Git, FALSE_EXIT } from './git.ts';
import { listParentPaths, joinWithNul, parsePaths, type RawPath, decodePath } from './parse-output.ts';
import type { GitStore } from './repository.ts';

/**
 * Returns the ignored files and directories of the checkout that match `pattern`, a path or a glob. All other files are
 * in the base.
 */
export async function listIgnoredPaths(root: string, pattern: string, env: Environment): Promise<string[]> {
  const git = Git.inDirectory(root, env);
  const isIgnored = async (): Promise<boolean> =>
    (await git.queryText(['check-ignore', '--quiet', '--', `./${pattern}`], [FALSE_EXIT, FATAL_EXIT])) !== undefined;
  // A directory that is itself ignored is one entry, regardless of its number of files.
  if (existsSync(join(root, pattern)) && (await isIgnored())) return [pattern];
  // A pathspec with a wildcard matches only files, so the second pathspec covers the contents of matching directories.
  const pathspecs = [`:(glob)${pattern}`, `:(glob)${pattern}/**`];
  const listArgs = ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--', ...pathspecs];
  return collapseToDirectories(git, parsePaths(await git.run(listArgs)), pattern);
}

/** Replaces `files` with their outermost parent directories that match `pattern` and are themselves ignored. */
async function collapseToDirectories(git: Git, files: RawPath[], pattern: string): Promise<string[]> {
  const isMatch = picomatch(pattern, { dot: true, nobrace: true, noextglob: true, nonegate: true, posix: true });
  const isSelected = new Map<string, boolean>();
  for (const directory of files.flatMap(listParentPaths)) {
    if (!isSelected.has(directory))
      isSelected.set(directory, isSelected.get(dirname(directory)) || isMatch(decodePath(directory)));
  }
  const matching = [...isSelected].flatMap(([directory, selected]) => (selected ? directory : []));
  const input = joinWithNul(matching.map((directory) => `./${directory}`));
  const { stdout } = await git.runAllowingCodes(['check-ignore', '-z', '--stdin'], [FALSE_EXIT, FATAL_EXIT], { input });
  const ignored = new Set(parsePaths(stdout).map((path) => path.slice('./'.length)));
  const paths = files.map((file) => listParentPaths(file).find((directory) => ignored.has(directory)) ?? file);
  // Git lists a nested repository as a directory.
  return [...new Set(paths.map((path) => decodePath(path).replace(/\/$/, '')))];
}

export async function selectIgnored(git: Git, paths: string[], flags: string[] = []): Promise<string[]> {
  if (paths.length === 0) return [];
  const input = Buffer.from(paths.map((path) => `./${path}\0`).join(''));
  const args = ['check-ignore', ...flags, '-z', '--stdin'];
  const { stdout } = await git.runAllowingCodes(args, [FALSE_EXIT, FATAL_EXIT], { input });
  return parsePaths(stdout).map((path) => decodePath(path).slice('./'.length));
}

/**
 * Runs `change`, which may replace the checkout's ignore rules. Each of `paths` that it stops from being ignored is
 * added to `info/exclude` and returned in `excluded`, so that no later commit or fan includes a secret.
 */
export async function preserveIgnoredPaths<Result>(
  store: GitStore,
  { paths, env }: { paths: string[]; env: Environment },
  change: () => Promise<Result>,
): Promise<Result & { excluded: string[] }> {
  const git = Git.inCheckout(store, env);
  const ignoredBefore = existsSync(store.root) ? await selectIgnored(git, paths) : [];
  const result = await change();
  const ignoredAfter = new Set(await selectIgnored(git, ignoredBefore));
  const excluded = ignoredBefore.filter((path) => !ignoredAfter.has(path));
  if (excluded.length > 0) {
    // A pattern cannot contain a line break, so `?` matches it.
    const patterns = excluded.map((path) => `/${path.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`);
    await mkdir(join(store.gitDir, 'info'), { recursive: true });
    await appendFile(join(store.gitDir, 'info/exclude'), `\n${patterns.join('')}`);
  }
  return { ...result, excluded };
}

/** Returns the ignore rules that are in no commit: the user's global rules, then the repository's `info/exclude`. */
export async function readPrivateIgnoreRules(store: GitStore, env: Environment): Promise<string> {
  const globalIgnoreFile =
    (await Git.inStore(store, env).queryText(['config', '--type=path', 'core.excludesFile'])) ??
    join(env.XDG_CONFIG_HOME || join(env.HOME ?? '/', '.config'), 'git/ignore');
  const files = [resolve(store.root, globalIgnoreFile), join(store.gitDir, 'info/exclude')];
  const texts = await Promise.all(files.map((file) => readFile(file).catch(() => Buffer.alloc(0))));
  const lines = texts.flatMap((text) => new TextDecoder().decode(text).split(/\r?\n/));
  return lines.flatMap((line) => (/^(#|$)/.test(line) ? [] : `${line}\n`)).join('');
}
