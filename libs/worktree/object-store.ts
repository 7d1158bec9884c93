import { randomUUID } from 'node:crypto';
import { constants, existsSync, statSync } from 'node:fs';
import { chmod, copyFile, mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { forEachFile } from './files.ts';
import type { Git } from './git.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';

// `git gc --prune=now` deletes every loose object that no ref reached when it read the refs, even if a ref names that
// object a moment later. It never deletes a pack that has a `.keep` file, or one that is newer than its list of packs.

/** For `Git.withEnv`. Git then reads the repository's objects, and writes new ones to a temporary directory. */
export type Quarantine = Environment & { GIT_OBJECT_DIRECTORY: string };

interface Publication {
  gitDir: string;
  /** The commits that the refs will name. */
  commits: string[];
  /** Commits that other refs keep reachable throughout. Their objects are not traversed. */
  reachable: string[];
  quarantine?: Quarantine;
}

/** A retry writes the pruned objects into the quarantine, where gc cannot delete them. */
const MAX_TRIES = 4;

/** Undefined while `git gc` runs. Changes when one has run, since it creates and removes `gc.pid` in `gitDir`. */
function getGcStamp(gitDir: string): bigint | undefined {
  const stamp = statSync(gitDir, { bigint: true, throwIfNoEntry: false })?.mtimeNs ?? 0n;
  return existsSync(join(gitDir, 'gc.pid')) ? undefined : stamp;
}

const mayGcHaveRun = (gitDir: string, stamp: bigint | undefined): boolean =>
  stamp === undefined || getGcStamp(gitDir) !== stamp;

function withObjectDirectory<T>(gitDir: string, callback: (quarantine: Quarantine) => Promise<T>): Promise<T> {
  return withTemporaryDirectory('fleet-objects-', (directory) =>
    callback({
      GIT_OBJECT_DIRECTORY: directory,
      // Git reads an entry that starts with a double quote as a C string, so the path may contain a colon.
      GIT_ALTERNATE_OBJECT_DIRECTORIES: `"${join(gitDir, 'objects').replace(/["\\]/g, '\\$&')}"`,
    }),
  );
}

/**
 * Calls `write` with a quarantine, whose objects are discarded unless it calls `publishRefs`. Git does not copy an
 * object that the repository has already, so `write` is called again if it fails while gc may have pruned one.
 */
export function withQuarantine<T>(gitDir: string, write: (quarantine: Quarantine) => Promise<T>): Promise<T> {
  return withObjectDirectory(gitDir, async (quarantine) => {
    for (let tryCount = 1; ; tryCount++) {
      const stamp = getGcStamp(gitDir);
      try {
        return await write(quarantine);
      } catch (error) {
        if (tryCount === MAX_TRIES || FleetError.from(error).code !== 'git' || !mayGcHaveRun(gitDir, stamp))
          throw error;
      }
    }
  });
}

/** Like `withQuarantine`, for read-only operations. The files that the LFS filter stores are discarded too. */
export function withDiscardedObjects<T>(
  gitDir: string,
  env: Environment,
  read: (variables: Environment) => Promise<T>,
): Promise<T> {
  const index = Number(env.GIT_CONFIG_COUNT ?? 0);
  return withQuarantine(gitDir, (quarantine) =>
    read({
      ...quarantine,
      GIT_CONFIG_COUNT: String(index + 1),
      [`GIT_CONFIG_KEY_${index}`]: 'lfs.storage',
      [`GIT_CONFIG_VALUE_${index}`]: join(quarantine.GIT_OBJECT_DIRECTORY, 'lfs'),
    }),
  );
}

/** Copies the file at the relative `path` from the object directory `source` into the repository, atomically. */
async function installFile(source: string, gitDir: string, path: string): Promise<void> {
  const objects = join(gitDir, 'objects');
  const target = join(objects, path);
  // With core.sharedRepository, other users write to this directory too.
  if (await mkdir(dirname(target), { recursive: true })) await chmod(dirname(target), statSync(objects).mode);
  // `git gc` removes abandoned files that have this prefix.
  const tempPath = join(dirname(target), `tmp_obj_${randomUUID()}`);
  await copyFile(join(source, path), tempPath, constants.COPYFILE_FICLONE);
  await rename(tempPath, target);
}

async function installPack(source: string, gitDir: string, name: string): Promise<void> {
  // Git uses a pack as soon as its index exists, so the index is installed last.
  for (const extension of ['pack', 'idx']) await installFile(source, gitDir, `pack/${name}.${extension}`);
}

/** `objectList` is the output of `rev-list --objects`. */
async function installObjects(source: string, gitDir: string, objectList: Buffer): Promise<void> {
  const paths = Array.from(objectList.toString().matchAll(/^(\w\w)(\w+)/gm), (match) => `${match[1]}/${match[2]}`);
  await forEachFile(
    paths.filter((path) => existsSync(join(source, path))),
    (path) => installFile(source, gitDir, path),
  );
  // Git writes a file over core.bigFileThreshold as a pack.
  for (const name of await readdir(join(source, 'pack')).catch(() => [])) {
    if (name.endsWith('.idx')) await installPack(source, gitDir, name.slice(0, -'.idx'.length));
  }
}

/** Stores the listed objects as a pack, and protects that pack from gc until `update` has finished. */
async function updateWithPack(
  git: Git,
  { gitDir, source, objectList }: { gitDir: string; source: string; objectList: Buffer },
  update: () => Promise<void>,
): Promise<void> {
  const hash = await git.readShortText(['pack-objects', '--quiet', join(source, 'pack/pack')], objectList);
  const name = `pack-${hash}`;
  const keepFile = join(gitDir, 'objects/pack', `${name}.keep`);
  await mkdir(dirname(keepFile), { recursive: true });
  await writeFile(keepFile, 'fleet\n');
  try {
    // The copy fails if gc removes its temporary file, which each gc does only once.
    await installPack(source, gitDir, name).catch(() => installPack(source, gitDir, name));
    await update();
  } finally {
    await rm(keepFile, { force: true });
  }
}

/**
 * Moves the objects of `commits` into the repository and calls `update`, which points refs at them. It fails before
 * `update` if an object is missing. The objects stay loose unless gc runs meanwhile, since many packs slow git down.
 */
export async function publishRefs(store: Git, publication: Publication, update: () => Promise<void>): Promise<void> {
  const { gitDir, commits, reachable, quarantine } = publication;
  if (commits.every((commit) => reachable.includes(commit))) return update();
  const stamp = getGcStamp(gitDir);
  // Git excludes the files of a commit only if that is a parent of a listed one.
  const excluded = reachable.flatMap((commit) => [commit, `${commit}^{tree}`]);
  const objectList = await store
    .withEnv(quarantine ?? {})
    .run(['rev-list', '--objects', '--missing=allow-promisor', ...commits, '--not', ...excluded, '--']);
  if (objectList.length === 0) return update();

  let isUpdated = false;
  try {
    if (quarantine && stamp !== undefined) await installObjects(quarantine.GIT_OBJECT_DIRECTORY, gitDir, objectList);
    if (!mayGcHaveRun(gitDir, stamp)) isUpdated = await update().then(() => true);
  } catch (error) {
    if (!mayGcHaveRun(gitDir, stamp)) throw error;
  }
  if (isUpdated && !mayGcHaveRun(gitDir, stamp)) return;

  const publishAsPack = (variables: Quarantine): Promise<void> => {
    const pack = { gitDir, objectList, source: variables.GIT_OBJECT_DIRECTORY };
    return updateWithPack(store.withEnv(variables), pack, isUpdated ? async () => {} : update);
  };
  await (quarantine ? publishAsPack(quarantine) : withObjectDirectory(gitDir, publishAsPack));
}
