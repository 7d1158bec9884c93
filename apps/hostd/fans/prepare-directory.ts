import { existsSync, lstatSync } from 'node:fs';
import { cp, mkdir, realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { createStorageErrorHandler } from '#worktree/errors';
import { checkOutSubmodules } from '#worktree/submodules';
import { withConfinedCopy } from '../access/confined-reads.ts';
import { findHiddenOverlap } from '../access/task-repository.ts';
import { copyTree } from '../system/platform.ts';
import { applyUmask } from '../system/umask.ts';
import type { Dependencies } from './dependencies.ts';
import type { Fan } from './fan-store.ts';
import { getCopiedFilesDirectory } from './paths.ts';
import type { PortLease } from './ports.ts';
import { type CopiedPath, rewriteCopiedPaths } from './rewrite-copied-paths.ts';

/** Preserves timestamps: if a copied build looked newer than the sources, make and Cargo would not rebuild it. */
async function copyMissingFiles(source: string, destination: string): Promise<void> {
  await mkdir(dirname(destination), { recursive: true });
  if (lstatSync(source).isDirectory() && !lstatSync(destination, { throwIfNoEntry: false }))
    return copyTree(source, destination);
  // Slower than `copyTree` for a large tree, but starts no process and keeps the files that git has checked out.
  await cp(source, destination, { recursive: true, force: false, verbatimSymlinks: true, preserveTimestamps: true });
}

/** Prepares a worktree or a check directory: populates submodules, copies the `copy` files and leases a port range. */
export async function prepareDirectory(
  { paths, fans }: Dependencies<'paths' | 'fans'>,
  fan: Fan,
  directory: string,
  env: Environment,
): Promise<PortLease> {
  await checkOutSubmodules(fan.repository, directory, fan.submodules, env);
  await applyUmask(directory, fan.umask).catch(createStorageErrorHandler(`set the modes in ${directory}`));
  const source = fan.home ? getCopiedFilesDirectory(paths, fan.id) : fan.repository.root;
  const copied: CopiedPath[] = [];
  for (const path of fan.copy.filter((each) => existsSync(join(source, each)))) {
    // A `.env` is often a symbolic link, which would dangle in the worktree.
    const realSource = await realpath(join(source, path));
    const hidden = await findHiddenOverlap(paths, realSource);
    if (hidden) {
      const message = `cannot copy ${path}: it leads to ${hidden}, which is hidden from panes`;
      throw new FleetError('denied', message, 'Remove the link, or remove the path from `copy` in .fleet.toml.');
    }
    const copyFrom = (from: string): Promise<void> => copyMissingFiles(from, join(directory, path));
    await (fan.isForPane ? withConfinedCopy(realSource, copyFrom) : copyFrom(realSource)).catch(
      createStorageErrorHandler(`copy ${path}`),
    );
    copied.push({ path, source: fan.home ? undefined : realSource });
  }
  await rewriteCopiedPaths(fan.home?.checkout ?? source, directory, copied).catch(
    createStorageErrorHandler('adapt the copied files'),
  );
  return fans.ports.lease();
}
