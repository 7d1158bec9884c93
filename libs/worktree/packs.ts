import { open, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { Git } from './git.ts';
import { joinWithNewline } from './parse-output.ts';
import { getObjectFormat, type GitStore } from './repository.ts';

export interface PackRequest {
  commit: string;
  /** Commits that both sides have. */
  haves: string[];
  /** The commits whose parents the receiver does not have and will not receive. */
  shallow: string[];
}

/** A smaller pack is unpacked into loose objects, as git does, because many small packs slow down every command. */
const MIN_OBJECTS_IN_KEPT_PACK = 100;
/** The input of `unpack-objects` is held in memory. */
const MAX_UNPACKED_BYTES = 8 * 1024 * 1024;
const PACK_HEADER_BYTES = 12;

export async function listShallowCommits({ gitDir }: GitStore): Promise<string[]> {
  return (await readFile(join(gitDir, 'shallow'), 'utf8').catch(() => '')).match(/\w+/g) ?? [];
}

/** A partial clone would have to download its whole history before it could send it. */
export async function isPartialClone(store: GitStore, env: Environment): Promise<boolean> {
  const keyPattern = String.raw`^(extensions\.partialclone|remote\..*\.promisor)$`;
  return (await Git.inStore(store, env).queryText(['config', '--get-regexp', keyPattern])) !== undefined;
}

/** Returns those of `ids` that are commits in `store`, in the same order. */
export async function selectKnownCommits(store: GitStore, ids: string[], env: Environment): Promise<string[]> {
  if (ids.length === 0) return [];
  const input = joinWithNewline(ids);
  const output = await Git.inStore(store, env).run(['cat-file', '--batch-check'], { input });
  return output.toString().match(/^\w+(?= commit )/gm) ?? [];
}

/** Streams a thin pack with the objects of `commit` and its history that the receiver lacks. */
export async function writePack(
  store: GitStore,
  { commit, haves, shallow }: PackRequest,
  { env, signal, write }: { env: Environment; signal: AbortSignal; write: (chunk: Buffer) => Promise<void> },
): Promise<void> {
  const lines = [...shallow.map((id) => `--shallow ${id}`), commit, ...haves.map((id) => `^${id}`)];
  // One base is not an ancestor of the next. Git uses the files of such a commit as delta bases only with --shallow and
  // without a bitmap.
  const deltaFlags = ['--thin', '--shallow', '--no-use-bitmap-index', '--delta-base-offset'];
  const args = ['pack-objects', '--revs', ...deltaFlags, '--quiet', '--stdout'];
  await Git.inStore(store, env).run(args, { input: joinWithNewline(lines), write, signal });
}

/** Returns the header that must precede a pack in a file, so that git can read the file as a bundle. */
export function buildPackFileHeader(sampleObjectId: string): Buffer {
  return Buffer.from(`# v3 git bundle\n@object-format=${getObjectFormat(sampleObjectId)}\n\n`);
}

/**
 * Stores the pack in `file`, which starts with `buildPackFileHeader`. Objects are content-addressed, so the sender
 * cannot replace one.
 */
export async function storePack(store: GitStore, file: string, commit: string, env: Environment): Promise<void> {
  const git = Git.inStore(store, env);
  const start = buildPackFileHeader(commit).length;
  const header = Buffer.alloc(PACK_HEADER_BYTES);
  const handle = await open(file);
  await handle.read(header, 0, header.length, start).finally(() => handle.close());
  const isSmall = header.readUInt32BE(8) < MIN_OBJECTS_IN_KEPT_PACK && (await stat(file)).size < MAX_UNPACKED_BYTES;
  if (isSmall) await git.run(['unpack-objects', '-q'], { input: (await readFile(file)).subarray(start) });
  else await git.run(['bundle', 'unbundle', file]);
}

/** Throws if an object that is reachable from `commit` is missing. Call it before a ref is pointed at `commit`. */
export async function verifyConnectivity(
  store: GitStore,
  { commit, haves }: Omit<PackRequest, 'shallow'>,
  env: Environment,
): Promise<void> {
  const revisions = [`${commit}^{commit}`, '--not', ...haves];
  await Git.inStore(store, env).run(['rev-list', '--objects', '--quiet', ...revisions, '--']);
}
