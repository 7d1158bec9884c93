import { accessSync, constants, statSync } from 'node:fs';
import { resolve } from 'node:path';

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Returns the file that `execvp` would run. node-pty reports a missing program only as exit code 1. */
export function findProgram(name: string, cwd: string, path = '/usr/bin:/bin'): string | undefined {
  const directories = name.includes('/') ? [''] : path.split(':');
  return directories.map((directory) => resolve(cwd, directory, name)).find(isProgram);
}
