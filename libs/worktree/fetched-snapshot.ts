import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { Git } from './git.ts';
import { storeLfsObjects } from './lfs.ts';
import { publishRef } from './snapshot.ts';
import { verifyConnectivity, storePack } from './packs.ts';
import { getAttemptRef, getChangesRef, removeRefLocks } from './refs.ts';
import type { GitStore } from './repository.ts';
import { runSerialized } from '#protocol/keyed-mutex';

// The snapshots of a remote attempt are stored under the same ref as those of a local attempt.

export interface FetchedSnapshot {
  fan: string;
  attempt: string;
  commit: string;
  /** The change record, which has `commit` as a parent. A host of release 0.1.0 sends none. */
  changes?: string;
  /** Commits whose objects were all present before this transfer. */
  haves: string[];
  packFile: string | undefined;
  lfsObjects: Map<string, string>;
}

/** Returns the ids of the last fetched snapshot and of its change record. */
export async function readFetchedSnapshotIds(
  store: GitStore,
  fan: string,
  attempt: string,
  env: Environment,
): Promise<{ have?: string; haveChanges?: string }> {
  const [git, ref] = [Git.inStore(store, env), getAttemptRef(fan, attempt)];
  const [have, haveChanges] = await Promise.all([git.resolveRef(ref), git.resolveRef(getChangesRef(ref))]);
  return { have, haveChanges };
}

export async function storeFetchedSnapshot(store: GitStore, fetched: FetchedSnapshot, env: Environment): Promise<void> {
  const { commit, changes, packFile } = fetched;
  if (packFile) await storePack(store, packFile, commit, env);
  for (const each of changes ? [commit, changes] : [commit])
    await verifyConnectivity(store, { ...fetched, commit: each }, env);
  await storeLfsObjects(store, fetched.lfsObjects, env);
  const [git, ref] = [Git.inStore(store, env), getAttemptRef(fetched.fan, fetched.attempt)];
  await runSerialized(join(store.gitDir, getChangesRef(ref)), async () => {
    await removeRefLocks(store, [ref, getChangesRef(ref)]);
    // The order matters: after a crash between the two updates, the next fetch finds the snapshot outdated and repeats
    // both.
    if (changes) await publishRef(git, store.gitDir, { ref: getChangesRef(ref), commit: changes });
    await publishRef(git, store.gitDir, { ref, commit });
  });
}
