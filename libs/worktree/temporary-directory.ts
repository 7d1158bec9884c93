import { existsSync, readdirSync } from 'node:fs';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createStorageErrorHandler } from './errors.ts';

let parentDirectory = tmpdir();

/**
 * Puts all later temporary directories in `directory`, which no other process may use. Returns the entries that a
 * killed process has left there, for the caller to remove.
 */
export function setTemporaryParent(directory: string): string[] {
  parentDirectory = directory;
  return existsSync(directory) ? readdirSync(directory).map((name) => join(directory, name)) : [];
}

/** Calls `callback` with a new empty directory, and removes that directory afterwards. */
export async function withTemporaryDirectory<T>(
  prefix: string,
  callback: (directory: string) => Promise<T>,
): Promise<T> {
  const directory = await mkdir(parentDirectory, { recursive: true, mode: 0o700 })
    .then(() => mkdtemp(join(parentDirectory, prefix)))
    .catch(createStorageErrorHandler(`create a temporary directory in ${parentDirectory}`));
  try {
    return await callback(directory);
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
