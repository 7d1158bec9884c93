import type { Git } from './git.ts';
import { joinWithNewline, parsePaths, parseRawDiff, decodePath, type TreeEntry } from './parse-output.ts';

const FLEET_IDENTITY = {
  GIT_AUTHOR_NAME: 'fleet',
  GIT_AUTHOR_EMAIL: 'fleet@localhost',
  GIT_COMMITTER_NAME: 'fleet',
  GIT_COMMITTER_EMAIL: 'fleet@localhost',
};

const ABSENT_MODE = '000000';
const SUBMODULE_MODE = '160000';

/** Creates a commit with fleet's identity, so it needs neither the user's identity nor a signing key. */
export function commitTree(git: Git, tree: string, parents: string[], message: string): Promise<string> {
  const parentFlags = parents.flatMap((parent) => ['-p', parent]);
  const input = Buffer.from(`${message}\n`);
  return git.withEnv(FLEET_IDENTITY).readShortText(['commit-tree', '--no-gpg-sign', ...parentFlags, tree], input);
}

export function resolveTree(git: Git, commit: string): Promise<string> {
  return git.readShortText(['rev-parse', '--verify', `${commit}^{tree}`]);
}

export async function resolveTrees(git: Git, commits: string[]): Promise<string[]> {
  return (await git.readShortText(['rev-parse', ...commits.map((commit) => `${commit}^{tree}`)])).split('\n');
}

export function getEmptyTree(git: Git): Promise<string> {
  return git.readShortText(['hash-object', '-t', 'tree', '--stdin']);
}

export interface Commit {
  id: string;
  tree: string;
  firstParent: string | undefined;
  message: string;
}

/** Reads the commits at `revisions` with one git command. An element is undefined if its ref is missing or unborn. */
export async function readCommits(git: Git, revisions: string[]): Promise<(Commit | undefined)[]> {
  const input = joinWithNewline(revisions.map((revision) => `${revision}^{commit}`));
  const output = await git.run(['cat-file', '--buffer', '--batch'], { input });
  let offset = 0;
  return revisions.map(() => {
    const start = output.indexOf('\n', offset) + 1;
    const [, id, size] = /^(\w+) commit (\d+)\n$/.exec(output.toString('utf8', offset, start)) ?? [];
    offset = id ? start + Number(size) + 1 : start;
    if (!id) return undefined;
    const text = output.toString('utf8', start, offset - 1);
    const [, tree = '', firstParent] = /^tree (\w+)\n(?:parent (\w+))?/.exec(text) ?? [];
    return { id, tree, firstParent, message: text.slice(text.indexOf('\n\n') + 2) };
  });
}

export const readCommit = async (git: Git, ref: string): Promise<Commit | undefined> =>
  (await readCommits(git, [ref]))[0];

/** Returns the directories of `commit`, sorted by depth, starting with '.'. */
export async function listTreeDirectories(git: Git, commit: string): Promise<string[]> {
  const directories = parsePaths(await git.run(['ls-tree', '-r', '-d', '-z', '--name-only', commit])).map(decodePath);
  const getDepth = (directory: string): number => directory.split('/').length;
  return ['.', ...directories.sort((a, b) => getDepth(a) - getDepth(b))];
}

/** Uses plumbing, because `git diff` applies the user's diff.noprefix, diff.context and similar settings. */
export function buildDiffTreeArgs(from: string, to: string, flags: string[]): string[] {
  const commonFlags = ['-r', '--no-ext-diff', '--no-textconv', '--ignore-submodules=none'];
  return ['diff-tree', ...commonFlags, ...flags, '--end-of-options', from, to, '--'];
}

/** Returns the entry in `to` of each path that differs between `from` and `to`. */
export async function listChangedEntries(git: Git, from: string, to: string): Promise<TreeEntry[]> {
  if (from === to) return [];
  return parseRawDiff(await git.run(buildDiffTreeArgs(from, to, ['--raw', '-z', '--no-renames'])));
}

export function isPresent(entry: TreeEntry): boolean {
  return entry.mode !== ABSENT_MODE;
}

export function isSubmodule(entry: TreeEntry): boolean {
  return entry.mode === SUBMODULE_MODE;
}
