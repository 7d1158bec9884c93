import { existsSync } from 'node:fs';
import { mkdir, readdir, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { createStorageErrorHandler } from './errors.ts';
import { FALSE_EXIT, FATAL_EXIT, Git } from './git.ts';
import { storeLfsObjects, enableLfs } from './lfs.ts';
import { type PackRequest, verifyConnectivity, listShallowCommits, storePack } from './packs.ts';
import { removeRefLocks } from './refs.ts';
import { formatRemoteConfig, type RemoteUrl } from './remotes.ts';
import { getObjectFormat, type GitStore, toBareStore } from './repository.ts';
import { runSerialized } from '#protocol/keyed-mutex';

// A cache is a bare repository with the objects that another host has sent from one of its repositories.

/** A commit gets a ref under this prefix after all its objects, including LFS objects, have been received. */
const RECEIVED_REFS = 'refs/received';
/** Enough for the branches that a user switches between. Each adds 40 bytes to the transfer of every fan. */
const MAX_RECEIVED_COMMITS = 8;
/** The cache's config includes this file, which each transfer replaces. */
const REMOTES_FILE = 'remotes.config';

export interface CacheContents {
  /** Newest first. */
  commits: string[];
  shallow: string[];
}

export interface ReceivedPack extends PackRequest {
  packFile: string | undefined;
  /** File paths by LFS oid. */
  lfsObjects: Map<string, string>;
  ignoreRules: string;
  /** The user's commit identity. */
  author?: { name: string; email: string };
  /** A host of release 0.1.0 sends none. */
  remotes?: RemoteUrl[];
  /** A branch of the user, whose tip is `commit` or an ancestor of it. */
  branch?: { name: string; tip: string };
}

async function listReceivedCommits(git: Git): Promise<string[]> {
  const args = ['for-each-ref', '--sort=-committerdate', '--format=%(objectname)', RECEIVED_REFS];
  return (await git.readText(args)).match(/\w+/g) ?? [];
}

/** Also updates the cache's mtime, so that it is not evicted before the requesting fan uses it. */
export async function readCacheContents(gitDir: string, env: Environment): Promise<CacheContents> {
  const now = new Date();
  await runSerialized(join(gitDir, RECEIVED_REFS), () => utimes(gitDir, now, now).catch(() => {}));
  if (!existsSync(gitDir)) return { commits: [], shallow: [] };
  const store = toBareStore(gitDir);
  return { commits: await listReceivedCommits(Git.inStore(store, env)), shallow: await listShallowCommits(store) };
}

/**
 * Moves a cache to `deletionPath` if it has not been used after `since` (ms) and contains only data that can be sent
 * again. A cache with a fan, an agent's branch or a worktree is not evicted.
 */
export function evictCache(
  gitDir: string,
  { since, deletionPath, env }: { since: number; deletionPath: string; env: Environment },
): Promise<void> {
  return runSerialized(join(gitDir, RECEIVED_REFS), async () => {
    if ((await stat(gitDir)).mtimeMs > since) return;
    const refs = await Git.inStore(toBareStore(gitDir), env).readText(['for-each-ref', '--format=%(refname)']);
    const isReplaceable = (ref: string): boolean =>
      ref.startsWith(`${RECEIVED_REFS}/`) || ref.startsWith('refs/remotes/');
    if (refs.split('\n').some((ref) => ref !== '' && !isReplaceable(ref))) return;
    const adminRoot = join(gitDir, 'worktrees');
    if (!existsSync(adminRoot) || (await readdir(adminRoot)).length === 0) await rename(gitDir, deletionPath);
  });
}

/** Initializes the repository under a temporary name, so that an incomplete one never exists at `gitDir`. */
async function createCache(gitDir: string, sampleObjectId: string, env: Environment): Promise<void> {
  const tempPath = `${gitDir}.new`;
  await rm(tempPath, { recursive: true, force: true });
  await mkdir(join(tempPath, 'info'), { recursive: true, mode: 0o700 }).catch(
    createStorageErrorHandler(`make ${gitDir}`),
  );
  const format = getObjectFormat(sampleObjectId);
  await Git.inDirectory(tempPath, env).run(['init', '--quiet', '--bare', `--object-format=${format}`]);
  await rename(tempPath, gitDir);
}

async function replaceFile(path: string, content: string | Buffer): Promise<void> {
  await writeFile(`${path}.new`, content).catch(createStorageErrorHandler(`write ${path}`));
  await rename(`${path}.new`, path);
}

/**
 * Git resolves a name such as `main` to this ref too. Unlike a branch, it counts as upstream for an attempt that
 * rebases onto it, and it does not prevent the cache's eviction.
 */
async function storeUserBranch(store: GitStore, git: Git, { name, tip }: { name: string; tip: string }): Promise<void> {
  const ref = `refs/remotes/${name}`;
  await removeRefLocks(store, [ref]);
  // The name may collide with a directory of refs, such as that of a remote. An update does not need the ref.
  await git.runAllowingCodes(
    ['update-ref', '--create-reflog', '-m', 'fleet: received', ref, tip],
    [FALSE_EXIT, FATAL_EXIT],
  );
}

export function addToCache(gitDir: string, received: ReceivedPack, env: Environment): Promise<void> {
  const { commit, packFile, lfsObjects, author, remotes = [] } = received;
  const store = toBareStore(gitDir);
  return runSerialized(join(gitDir, RECEIVED_REFS), async () => {
    if (!existsSync(gitDir)) await createCache(gitDir, commit, env);
    const git = Git.inStore(store, env);
    const shallow = new Set([...(await listShallowCommits(store)), ...received.shallow]);
    if (shallow.size > 0) await replaceFile(join(gitDir, 'shallow'), `${[...shallow].join('\n')}\n`);
    if (packFile) await storePack(store, packFile, commit, env);
    await verifyConnectivity(store, received, env);
    await storeLfsObjects(store, lfsObjects, env);
    if (lfsObjects.size > 0) await enableLfs(git);
    await replaceFile(join(gitDir, 'info/exclude'), received.ignoreRules);
    for (const [key, value] of Object.entries(author ?? {})) {
      if ((await git.queryText(['config', '--local', `user.${key}`])) !== value)
        await git.run(['config', '--', `user.${key}`, value]);
    }
    const hasRemotesFile = existsSync(join(gitDir, REMOTES_FILE));
    if (remotes.length > 0 && !hasRemotesFile)
      await git.run(['config', '--replace-all', '--fixed-value', 'include.path', REMOTES_FILE, REMOTES_FILE]);
    if (remotes.length > 0 || hasRemotesFile)
      await replaceFile(join(gitDir, REMOTES_FILE), formatRemoteConfig(remotes));

    const oldest = (await listReceivedCommits(git)).filter((id) => id !== commit).slice(MAX_RECEIVED_COMMITS - 1);
    const [newRef, oldRefs] = [`${RECEIVED_REFS}/${commit}`, oldest.map((id) => `${RECEIVED_REFS}/${id}`)];
    await removeRefLocks(store, [newRef, ...oldRefs]);
    await git.updateRefs([`update ${newRef} ${commit}`, ...oldRefs.map((ref) => `delete ${ref}`)]);
    if (received.branch) await storeUserBranch(store, git, received.branch);
  });
}
