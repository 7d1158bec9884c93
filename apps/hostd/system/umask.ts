import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** The keeper has the same one. It is read once, because Node sets it to 0 for a moment to read it. */
const DAEMON_UMASK = process.umask();

/** Gives the files that the daemon has created in `directory` the modes that they would have with `umask`. */
export async function applyUmask(directory: string, umask = DAEMON_UMASK): Promise<void> {
  if (umask === DAEMON_UMASK) return;
  const clauses = Object.entries({ u: 6, g: 3, o: 0 }).map(([who, shift]) => {
    const permissions = ['r', 'w', 'X'].filter((_, index) => !((umask >> shift) & (4 >> index)));
    return `${who}=${permissions.join('')}`;
  });
  // It follows no symbolic link in the tree. `X` applies to directories, and to files that are executable.
  await promisify(execFile)('chmod', ['-R', clauses.join(','), directory]);
}

/** Returns a command that runs `command` with `umask`. */
export function withUmask(command: string[], umask = DAEMON_UMASK): string[] {
  if (umask === DAEMON_UMASK) return command;
  return ['/bin/sh', '-c', `umask ${umask.toString(8).padStart(3, '0')}; exec "$@"`, 'fleet', ...command];
}
