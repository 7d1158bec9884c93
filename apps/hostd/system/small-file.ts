import { readFileSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { ZodType } from 'zod';
import { tryCall } from './try-call.ts';

/** The text of a regular file of at most `maxBytes`. Empty for any other path, such as a FIFO or an unreadable file. */
export function readSmallFile(path: string, maxBytes: number): string {
  const stats = tryCall(() => statSync(path));
  return stats?.isFile() && stats.size <= maxBytes ? (tryCall(() => readFileSync(path, 'utf8')) ?? '') : '';
}

/** Returns undefined if the file is missing or does not match `schema`. */
export async function readJson<T>(path: string, schema: ZodType<T>): Promise<T | undefined> {
  return schema.safeParse(tryParseJson(await readFile(path, 'utf8').catch(() => ''))).data;
}

export function tryParseJson(line: string): unknown {
  return tryCall((): unknown => JSON.parse(line));
}
