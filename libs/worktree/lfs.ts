import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { copyFile, mkdir, rename } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { readBlobs } from './blobs.ts';
import { listChangedEntries, getEmptyTree } from './commits.ts';
import { Git, FALSE_EXIT } from './git.ts';
import { joinWithNul, parsePaths, type RawPath, decodePath, type TreeEntry } from './parse-output.ts';
import type { GitStore } from './repository.ts';

export interface LfsFile {
  path: string;
  /** The SHA-256 of its content. */
  oid: string;
  /** The path of the content, or undefined if it was never downloaded. */
  file: string | undefined;
}

/** From the LFS specification. */
const MAX_POINTER_BYTES = 1024;
const POINTER = /^version https:\/\/git-lfs\.github\.com\/spec\/v1\n(?:ext-.*\n)*oid sha256:([\da-f]{64})\n/;

/**
 * Enables the LFS filter, without hooks, in a repository that fleet created. The user may not have configured LFS on
 * this host.
 */
export async function enableLfs(git: Git): Promise<void> {
  await git.run(['lfs', 'install', '--local', '--skip-repo']);
}

export async function getLfsStorage(git: Git, gitDir: string): Promise<string> {
  return resolve(gitDir, (await git.queryText(['config', 'lfs.storage'])) ?? 'lfs');
}

async function createObjectPathResolver(store: GitStore, env: Environment): Promise<(oid: string) => string> {
  const storage = await getLfsStorage(Git.inStore(store, env), store.gitDir);
  return (oid) => join(storage, 'objects', oid.slice(0, 2), oid.slice(2, 4), oid);
}

export async function usesLfs(git: Git, commit: string): Promise<boolean> {
  const grepArgs = ['grep', '--quiet', '--fixed-strings', 'filter=lfs', commit, '--', ':(top,glob)**/.gitattributes'];
  return (await git.queryText(grepArgs, [FALSE_EXIT])) !== undefined;
}

/** Returns the path and oid of each entry that is an LFS pointer. */
async function findPointers(git: Git, entries: TreeEntry[]): Promise<[RawPath, string][]> {
  const ids = entries.map(({ id }) => id);
  const contents = await readBlobs(git, ids, (bytes) => bytes < MAX_POINTER_BYTES);
  return entries.flatMap(({ path }, index): [RawPath, string][] => {
    const oid = POINTER.exec(contents[index]?.toString('latin1') ?? '')?.[1];
    return oid ? [[path, oid]] : [];
  });
}

/** Returns the LFS files of `commit` that were added or changed after `since`. */
export async function listLfsFiles(
  store: GitStore,
  { commit, since, env }: { commit: string; since: string | undefined; env: Environment },
): Promise<LfsFile[]> {
  const git = Git.inStore(store, env);
  if (commit === since || !(await usesLfs(git, commit))) return [];
  const from = since ?? (await getEmptyTree(git));
  const files = (await listChangedEntries(git, from, commit)).filter(({ mode }) => mode.startsWith('100'));
  const [pointers, getObjectPath] = await Promise.all([findPointers(git, files), createObjectPathResolver(store, env)]);
  // A file can look like a pointer without being tracked by LFS, such as a test fixture.
  const absent = pointers.flatMap(([path, oid]) => (existsSync(getObjectPath(oid)) ? [] : path));
  const fields = parsePaths(await git.run(['check-attr', '-z', '--stdin', 'filter'], { input: joinWithNul(absent) }));
  const tracked = new Set(absent.filter((_, index) => fields[3 * index + 2] === 'lfs'));
  return pointers.flatMap(([path, oid]) => {
    const file = existsSync(getObjectPath(oid)) ? getObjectPath(oid) : undefined;
    return file || tracked.has(path) ? { path: decodePath(path), oid, file } : [];
  });
}

/** Verifies and stores LFS objects received from another host. `files` maps each oid to a path. */
export async function storeLfsObjects(store: GitStore, files: Map<string, string>, env: Environment): Promise<void> {
  if (files.size === 0) return;
  const getObjectPath = await createObjectPathResolver(store, env);
  for (const [oid, file] of files) {
    const hash = createHash('sha256');
    await pipeline(createReadStream(file), hash);
    if (hash.digest('hex') !== oid) {
      const hint = 'Run `git lfs fsck` in the repository that sent it.';
      throw new FleetError('git', `the LFS object ${oid} is corrupt`, hint);
    }
    const target = getObjectPath(oid);
    if (existsSync(target)) continue;
    await mkdir(dirname(target), { recursive: true });
    const tempPath = `${target}.${crypto.randomUUID()}`;
    await copyFile(file, tempPath);
    await rename(tempPath, target);
  }
}
