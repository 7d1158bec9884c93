import { existsSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { AttemptChanges } from './change-record.ts';
import { listChangedEntries, isPresent, isSubmodule } from './commits.ts';
import { statWithin } from './files.ts';
import { CHECKOUT_VARIABLE, Git } from './git.ts';
import { resolveGitDir, openNestedRepository, prefixPaths } from './nested.ts';
import { withQuarantine } from './object-store.ts';
import {
  listParentPaths,
  joinWithNewline,
  joinWithNul,
  toDiskPath,
  type RawPath,
  decodePath,
  type TreeEntry,
  toRawPath,
  parseEntries,
} from './parse-output.ts';
import type { Repository } from './repository.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { checkOutSubmodules, type Submodule } from './submodules.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';
import { applyEntries, deriveCommit, createPathMatcher, toRemoval } from './tree-edits.ts';
import { getLfsStorage } from './lfs.ts';

// A submodule in which an attempt edited files is expanded: its gitlink becomes a directory that holds just those files.
// The outer repository then diffs, transfers and merges them like its own.

const SIDES = ['committed', 'base', 'commit'] as const;
type Side = (typeof SIDES)[number];

/** One submodule of an attempt. The paths in `files`, `nested` and `ambiguities` start at the outer repository. */
export interface SubmoduleChanges extends Pick<AttemptChanges, 'ambiguities' | 'inspected'> {
  path: string;
  baseGitlink: string;
  gitlink: string;
  /** Empty if no file in it was edited. */
  files: Record<Side, TreeEntry[]>;
  nested: AttemptChanges['submodules'];
}

export const createGitlink = (path: string, id: string): TreeEntry => ({ mode: '160000', id, path: toRawPath(path) });

export const hasSubmodules = (worktree: Git): boolean => existsSync(join(worktree.cwd, '.gitmodules'));

/** The files and gitlinks of `tree`, or with `directories` only those below them. */
export async function listEntries(git: Git, tree: string, directories: string[] = []): Promise<TreeEntry[]> {
  const pathspecs = directories.map((directory) => `:(literal)${directory}`);
  const output = await git.run(['ls-tree', '-r', '-z', '--full-tree', tree, '--', ...pathspecs]);
  const roots = new Set(directories.map(toRawPath));
  return parseEntries(output, /(\d+) \w+ (\w+)\t([^\0]+)\0/gy).filter(({ path }) => !roots.has(path));
}

export async function copyBlobs(source: Git, target: Git, entries: TreeEntry[]): Promise<void> {
  const ids = new Set(entries.filter((entry) => isPresent(entry) && !isSubmodule(entry)).map(({ id }) => id));
  if (ids.size === 0) return;
  const pack = await source.run(['pack-objects', '--quiet', '--stdout'], { input: joinWithNewline([...ids]) });
  await target.run(['unpack-objects', '-q'], { input: pack });
}

/**
 * Opens the repository at `path` below `root` with the config snapshot of `repo`, because an agent may have written its
 * own config. Returns undefined if it is not checked out, or if `path` contains a symbolic link.
 */
export async function openSubmodule(
  repo: Repository,
  { root, path, tempDirectory, env }: { root: string; path: string; tempDirectory: string; env: Environment },
): Promise<{ git: Git; gitDir: string } | undefined> {
  const directory = join(root, path);
  const gitDir = resolveGitDir(directory);
  if (gitDir === undefined || realpathSync(directory) !== join(realpathSync(root), path)) return undefined;
  const git = await openNestedRepository({ root: directory, gitDir }, join(tempDirectory, crypto.randomUUID()), env);
  const config = repo.settings === undefined ? '/dev/null' : join(repo.settings, 'config');
  // Filters run in the user's checkout, never among an agent's files.
  const filterDirectory = Git.inStore(repo, env).cwd;
  return { git: git.withEnv({ GIT_CONFIG_GLOBAL: config, [CHECKOUT_VARIABLE]: filterDirectory }), gitDir };
}

async function selectEditedFiles(git: Git, changes: AttemptChanges, path: string): Promise<Record<Side, TreeEntry[]>> {
  const edited = (await listChangedEntries(git, changes.base, changes.commit)).map((entry) => entry.path);
  // `keep` and `verify` write the files with the line endings and filters that their attributes name.
  const attributes = edited.flatMap((each) => ['', ...listParentPaths(each).map((directory) => `${directory}/`)]);
  const selected = new Set<string>([...edited, ...attributes.map((directory) => `${directory}.gitattributes`)]);
  const select = async (side: Side): Promise<TreeEntry[]> =>
    (edited.length === 0 ? [] : await listEntries(git, changes[side]))
      .filter((entry) => selected.has(entry.path))
      .map((entry) => ({ ...entry, path: `${toRawPath(path)}/${entry.path}` as RawPath }));
  return { committed: await select('committed'), base: await select('base'), commit: await select('commit') };
}

/**
 * Calls `readChanges` for each submodule of `outer` that is checked out in the worktree of `git`, and copies the edited
 * files to the objects of `git`. A submodule that git cannot read is omitted from the result, so `compare` and `keep`
 * report it.
 */
export async function forEachSubmodule(
  git: Git,
  { repo, outer, env }: { repo: Repository; outer: AttemptChanges; env: Environment },
  readChanges: (
    inner: Git,
    gitlink: { path: string; id: string },
  ) => Promise<{ changes: AttemptChanges; gitlink: string }>,
): Promise<SubmoduleChanges[]> {
  if (!hasSubmodules(git)) return [];
  const gitlinks = (await listEntries(git, outer.base)).filter(isSubmodule);
  const changed = await listChangedEntries(git, outer.base, outer.commit);
  const isRemoved = createPathMatcher(changed.flatMap((each) => (isSubmodule(each) ? [] : decodePath(each.path))));
  return withTemporaryDirectory('fleet-nested-', async (tempDirectory) => {
    // LFS objects are stored with those of the outer repository.
    const lfsStorage = await getLfsStorage(git, repo.gitDir);
    const readSubmodule = async ({ path: rawPath, id }: TreeEntry): Promise<SubmoduleChanges[]> => {
      const path = decodePath(rawPath);
      const opened = await openSubmodule(repo, { root: git.cwd, path, tempDirectory, env });
      if (!opened || isRemoved(rawPath)) return [];
      const { changes, gitlink, files } = await withQuarantine(opened.gitDir, async (quarantine) => {
        const inner = opened.git.withEnv(quarantine).withConfig({ 'lfs.storage': lfsStorage });
        const result = await readChanges(inner, { path, id });
        const edited = await selectEditedFiles(inner, result.changes, path);
        await copyBlobs(inner, git, Object.values(edited).flat());
        return { ...result, files: edited };
      });
      const ambiguities = changes.ambiguities.map(({ source, files: each }) => ({
        source,
        files: each.map((file) => `${path}/${file}`),
      }));
      const [nested, inspected] = [prefixPaths(path, changes.submodules), prefixPaths(path, changes.inspected)];
      return [{ path, baseGitlink: id, gitlink, files, ambiguities, nested, inspected }];
    };
    const found: SubmoduleChanges[] = [];
    for (const gitlink of gitlinks) {
      try {
        found.push(...(await readSubmodule(gitlink)));
      } catch (error) {
        if (FleetError.from(error).code !== 'git') throw error;
      }
    }
    return found;
  });
}

async function editSides(
  git: Git,
  changes: AttemptChanges,
  getEntries: (side: Side) => TreeEntry[],
): Promise<AttemptChanges> {
  const edited = { ...changes };
  for (const side of SIDES) {
    const entries = getEntries(side);
    if (entries.length === 0) continue;
    const tree = await applyEntries(git, changes[side], entries);
    edited[side] = await deriveCommit(git, changes[side], tree, 'Submodules');
  }
  return edited;
}

export async function expandSubmodules(
  git: Git,
  outer: AttemptChanges,
  submodules: SubmoduleChanges[],
): Promise<AttemptChanges> {
  const isEdited = ({ files }: SubmoduleChanges): boolean => files.base.length + files.commit.length > 0;
  const expanded = await editSides(git, outer, (side) =>
    submodules.flatMap((each) => {
      const gitlink = createGitlink(each.path, each.gitlink);
      if (isEdited(each)) return [toRemoval(gitlink), ...each.files[side]];
      return side === 'commit' ? gitlink : [];
    }),
  );
  return {
    ...expanded,
    submodules: submodules
      .filter(isEdited)
      .flatMap(({ path, baseGitlink, gitlink, nested }) => [{ path, base: baseGitlink, commit: gitlink }, ...nested]),
    inspected: submodules.flatMap(({ path, gitlink, inspected }) => [{ path, gitlink }, ...inspected]),
    ambiguities: [...outer.ambiguities, ...submodules.flatMap(({ ambiguities }) => ambiguities)],
  };
}

export function selectOutermost<Item extends { path: string }>(submodules: Item[]): Item[] {
  return submodules.filter(({ path }) => !submodules.some((other) => path.startsWith(`${other.path}/`)));
}

/** For a deleted worktree: returns `outer` with the submodule changes recorded in `previous`. */
export async function carrySubmoduleChanges(
  git: Git,
  outer: AttemptChanges,
  previous: AttemptChanges,
): Promise<AttemptChanges> {
  const { submodules, inspected } = previous;
  const paths = selectOutermost(submodules).map(({ path }) => path);
  const gitlinks = selectOutermost(inspected).map(({ path, gitlink }) => createGitlink(path, gitlink));
  const removals = gitlinks.filter(({ path }) => paths.includes(decodePath(path))).map(toRemoval);
  const files = await Promise.all(
    SIDES.map(async (side) => (paths.length > 0 ? listEntries(git, previous[side], paths) : [])),
  );
  const carried = await editSides(git, outer, (side) => [
    ...(side === 'commit' ? gitlinks : []),
    ...removals,
    ...(files[SIDES.indexOf(side)] ?? []),
  ]);
  return { ...carried, submodules, inspected };
}

/** Also expands what `earlier` expanded, so that a file that only `earlier` edited appears as unchanged, not as absent. */
export async function alignSubmodules(
  git: Git,
  changes: AttemptChanges,
  earlier: AttemptChanges,
): Promise<AttemptChanges> {
  const gitlinks = new Map(changes.inspected.map(({ path, gitlink }) => [path, gitlink]));
  const shared = earlier.submodules.filter(({ path }) => gitlinks.has(path));
  if (shared.length === 0) return changes;
  const paths = selectOutermost(shared).map(({ path }) => path);
  const [earlierFiles = [], ...current] = await Promise.all(
    [earlier.base, changes.base, changes.commit].map((tree) => listEntries(git, tree, paths)),
  );
  const known = new Set(current.flat().map(({ path }) => path));
  const added = shared
    .filter(({ path }) => !changes.submodules.some((each) => each.path === path))
    .map((each) => ({ ...each, commit: gitlinks.get(each.path) ?? each.commit }));
  const entries = [
    ...added.map(({ path, base }) => toRemoval(createGitlink(path, base))),
    ...earlierFiles.filter((entry) => !known.has(entry.path) && !isSubmodule(entry)),
  ];
  const submodules = [...changes.submodules, ...added].sort((a, b) => a.path.length - b.path.length);
  return { ...(await editSides(git, changes, () => entries)), submodules };
}

/** Returns `changes` with a gitlink in place of each expanded submodule, as a checkout has it. */
export function collapseSubmodules(git: Git, changes: AttemptChanges): Promise<AttemptChanges> {
  return editSides(git, { ...changes, submodules: [] }, (side) =>
    selectOutermost(changes.submodules).map((each) =>
      createGitlink(each.path, each[side === 'commit' ? side : 'base']),
    ),
  );
}

/** Checks out the fan's submodules in `directory`, a copy of the outer tree, and applies the attempt's edits in them. */
export async function writeSubmoduleEdits(
  { repository, submodules }: { repository: Repository; submodules: Submodule[] },
  changes: AttemptChanges,
  directory: string,
  env: Environment,
): Promise<void> {
  if (changes.submodules.length === 0) return;
  await checkOutSubmodules(repository, directory, submodules, env);
  const store = Git.inStore(repository, env);
  const isInSubmodule = createPathMatcher(changes.submodules.map(({ path }) => path));
  const entries = (await listChangedEntries(store, changes.base, changes.commit)).filter(
    (entry) => isInSubmodule(entry.path) && !isSubmodule(entry),
  );
  for (const { path } of entries.filter((entry) => !isPresent(entry))) {
    if (statWithin(directory, path)) await rm(toDiskPath(directory, path), { recursive: true });
  }
  await TemporaryIndex.withCopy(store.withWorkTree(directory), async ({ git }) => {
    await git.run(['read-tree', changes.commit]);
    const input = joinWithNul(entries.filter(isPresent).map(({ path }) => path));
    await git.run(['checkout-index', '--force', '-z', '--stdin'], { input });
  });
}
