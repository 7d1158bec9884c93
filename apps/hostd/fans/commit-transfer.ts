import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import type { LfsFile } from '#worktree/lfs';
import { buildPackFileHeader, type PackRequest, writePack } from '#worktree/packs';
import type { GitStore } from '#worktree/repository';
import type { TransferEntry, FileSender, FileReceiver } from './file-transfer.ts';

// A commit is transferred, in either direction, as one pack file and the LFS objects that it adds.

const PACK_PATH = 'pack';
const LFS_PREFIX = 'lfs/';

export function isCommitEntry({ path, link }: TransferEntry): boolean {
  return link === undefined && /^(pack|lfs\/[\da-f]{64})$/.test(path);
}

export async function sendCommit(
  sender: FileSender,
  store: GitStore,
  { lfs, ...request }: PackRequest & { lfs: LfsFile[] },
  env: Environment,
): Promise<void> {
  if (!request.haves.includes(request.commit)) {
    await sender.beginEntry({ path: PACK_PATH });
    await sender.write(buildPackFileHeader(request.commit));
    await writePack(store, request, { env, signal: sender.signal, write: (chunk) => sender.write(chunk) });
  }
  for (const [oid, file] of new Map(lfs.map((each) => [each.oid, each.file]))) {
    if (file) await sender.sendPath(file, LFS_PREFIX + oid);
  }
}

export function getReceivedCommitFiles({ directory, paths }: FileReceiver): {
  packFile: string | undefined;
  lfsObjects: Map<string, string>;
} {
  const lfsPaths = paths.filter((path) => path !== PACK_PATH);
  return {
    packFile: paths.includes(PACK_PATH) ? join(directory, PACK_PATH) : undefined,
    lfsObjects: new Map(lfsPaths.map((path) => [path.slice(LFS_PREFIX.length), join(directory, path)])),
  };
}
