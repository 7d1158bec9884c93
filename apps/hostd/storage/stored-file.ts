import { readFileSync, existsSync, mkdirSync } from 'node:fs';
import { open, rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { z } from 'zod';
import { getErrno, FleetError } from '#protocol/errors';
import { VERSION } from '#protocol/version';

/** The format version of every JSON file in the state directory. */
export const FORMAT = 1;

export interface Quarantine {
  /** `dependents` are valid files that are useless without `path`. They are quarantined too. */
  quarantine(path: string, dependents?: string[]): void;
}

/** Replaces the file atomically. Calls for the same path must not overlap. */
export async function writeAtomically(path: string, data: string | Buffer, mode = 0o600): Promise<void> {
  const tempPath = `${path}.new`;
  try {
    await writeFile(tempPath, data, { mode, flush: true });
    await rename(tempPath, path);
    // The rename survives a power failure only once its directory is synced.
    const directory = await open(dirname(path));
    await directory.sync().finally(() => directory.close());
  } catch (error) {
    await rm(tempPath, { force: true }).catch(() => {});
    throw createStorageError(path, error);
  }
}

/** Installs a generated file and creates its directory, unless the file already has `content`. */
export async function writeIfChanged(path: string, content: string, mode: number): Promise<void> {
  if (existsSync(path) && readFileSync(path, 'utf8') === content) return;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  await writeAtomically(path, content, mode);
}

export function createStorageError(path: string, error: unknown): FleetError {
  const isFull = ['ENOSPC', 'EDQUOT'].includes(getErrno(error) ?? '');
  return isFull
    ? new FleetError('storage', `the disk is full: cannot write ${path}`, 'Free some space, then try again.')
    : new FleetError('storage', `cannot write ${path}: ${(error as Error).message}`, 'Fix the cause, then try again.');
}

export function writeStored(path: string, value: object): Promise<void> {
  return writeAtomically(path, `${JSON.stringify({ format: FORMAT, ...value })}\n`);
}

function readJsonFile(path: string): { format?: unknown } | undefined {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(path))) as { format?: unknown };
  } catch (error) {
    if (error instanceof SyntaxError) return {};
    if (getErrno(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Returns undefined if the file is missing. A corrupt file is quarantined and also yields undefined. */
export function readStored<Value>(path: string, schema: z.ZodType<Value>, corruptFiles: Quarantine): Value | undefined {
  const json = readJsonFile(path);
  if (json === undefined) return undefined;
  if (typeof json?.format === 'number' && json.format > FORMAT) {
    throw new Error(`${path} has format ${json.format}, which is too new for fleet ${VERSION}: upgrade fleet`);
  }
  const { success, data } = schema.safeParse(json);
  if (success && json.format === FORMAT) return data;
  corruptFiles.quarantine(path);
  return undefined;
}
