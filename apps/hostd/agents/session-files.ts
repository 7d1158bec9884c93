import { open, readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { ZodType } from 'zod';
import { FleetError } from '#protocol/errors';
import { tryParseJson } from '../system/small-file.ts';

/** Returns an empty list if `directory` does not exist. */
export async function listDirectoryPaths(directory: string, options: { recursive?: boolean } = {}): Promise<string[]> {
  const names = await readdir(directory, options).catch(() => []);
  return names.map((name) => join(directory, name));
}

/** Resolves symbolic links, as agents do in their records. Returns `path` unchanged if it does not exist. */
export function resolveRealPath(path: string): Promise<string> {
  return realpath(path).catch(() => path);
}

/** Yields the records of a JSON Lines file that match `schema`. Skips lines that a crash truncated. */
export async function* readRecords<T>(path: string, schema: ZodType<T>): AsyncGenerator<T> {
  const file = await open(path).catch(() => undefined);
  try {
    for await (const line of file?.readLines() ?? []) {
      const record = schema.safeParse(tryParseJson(line));
      if (record.success) yield record.data;
    }
  } finally {
    await file?.close();
  }
}

export async function findFirstRecord<T>(path: string, schema: ZodType<T>): Promise<T | undefined> {
  for await (const record of readRecords(path, schema)) return record;
  return undefined;
}

/**
 * Returns the only one of `candidates`, or undefined if there is none. Throws if there are several, or if
 * `mayBeOtherPanes`. `command` continues the conversation whose id follows it.
 */
export function selectConversation<Conversation extends { id: string }>(
  candidates: Conversation[],
  command: string,
  { mayBeOtherPanes = false } = {},
): Conversation | undefined {
  if (candidates.length <= (mayBeOtherPanes ? 0 : 1)) return candidates[0];
  throw new FleetError(
    'conflict',
    `cannot determine which conversation this pane last had; the candidates are ${candidates.map(({ id }) => id).join(', ')}`,
    `Nothing was started. Continue one of them in the pane's directory with \`fleet run -- ${command} ID\`.`,
  );
}

/** In ms; 0 if `path` is no regular file. */
export async function getModificationTime(path: string): Promise<number> {
  const file = await stat(path).catch(() => undefined);
  return file?.isFile() ? file.mtimeMs : 0;
}
