import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { computeDigest } from '#protocol/digest';
import { writeAtomically } from '../storage/stored-file.ts';

/** The user may acknowledge an alert first and run its command later. */
const RETENTION_MS = 7 * 24 * 3_600_000;

const getBackupDirectory = (stateDirectory: string): string => join(stateDirectory, 'git-backups');

/** Stores a hook or a script for the restore command of an alert. Returns its path, which depends only on `content`. */
export async function saveBackup(stateDirectory: string, content: Buffer): Promise<string> {
  const directory = getBackupDirectory(stateDirectory);
  const path = join(directory, computeDigest(content).slice(0, 16));
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await writeAtomically(path, content);
  return path;
}

/** Removes the backups older than RETENTION_MS, except those that one of `alertMessages` needs. */
export async function removeExpiredBackups(stateDirectory: string, alertMessages: string[]): Promise<void> {
  const directory = getBackupDirectory(stateDirectory);
  if (!existsSync(directory)) return;
  const names = await readdir(directory);
  const referencedNames = names.filter((name) => alertMessages.some((message) => message.includes(name)));
  // A script may name the backup of a hook.
  const scripts = await Promise.all(referencedNames.map((name) => readFile(join(directory, name), 'utf8')));
  for (const name of names) {
    if (referencedNames.includes(name) || scripts.some((script) => script.includes(name))) continue;
    const path = join(directory, name);
    if (Date.now() - (await stat(path)).mtimeMs > RETENTION_MS) await rm(path, { force: true });
  }
}
