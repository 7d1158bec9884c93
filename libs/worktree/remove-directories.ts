import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/**
 * Changes only the modes of directories, because a file may be a hard link into a package store. `find` changes each
 * directory before it enters it.
 */
const GRANT_ACCESS = String.raw`find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null`;

/**
 * Recursively removes the absolute `paths`, even if they contain directories with mode 0555 or 0000. Uses a child
 * process, because a directory may contain a hundred thousand files.
 */
export async function removeDirectories(...paths: string[]): Promise<void> {
  const script = `rm -rf -- "$@" 2>/dev/null || { ${GRANT_ACCESS}; rm -rf -- "$@"; }`;
  if (paths.length > 0) await promisify(execFile)('/bin/sh', ['-c', script, 'sh', ...paths]);
}
