import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { computeDigest } from '#protocol/digest';
import { readConfigTree } from '../system/ssh-config-files.ts';

/** Returns the path of a file in `copiesDirectory` that holds `text`. Undefined if the disk is full. */
export function storeCopy(copiesDirectory: string, text: string): string | undefined {
  const copy = join(copiesDirectory, computeDigest(text).slice(0, 16));
  try {
    // Synchronous, since several panes start at once.
    if (statSync(copy, { throwIfNoEntry: false })?.size === Buffer.byteLength(text)) return copy;
    mkdirSync(copiesDirectory, { recursive: true, mode: 0o700 });
    writeFileSync(copy, text, { mode: 0o600 });
    return copy;
  } catch {
    return undefined;
  }
}

/**
 * In a user namespace, root's files appear to belong to nobody, and ssh refuses to start if its config includes one.
 * Each is replaced by a copy that the user owns, stored in `copiesDirectory`.
 */
export function buildSshConfigMounts(copiesDirectory: string): string[] {
  if (process.getuid?.() === 0) return [];
  return ['/etc/ssh/ssh_config', join(homedir(), '.ssh/config')]
    .flatMap((topConfig) => [...readConfigTree(topConfig, dirname(topConfig), homedir()).files])
    .flatMap(([file, text]) => {
      const copy = statSync(file, { throwIfNoEntry: false })?.uid === 0 && storeCopy(copiesDirectory, text);
      return copy ? ['--ro-bind', copy, file] : [];
    });
}
