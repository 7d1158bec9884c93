import type { Server } from 'node:net';
import { basename, dirname } from 'node:path';

/** `sun_path` holds 104 bytes on macOS and 108 on Linux, and Node silently truncates a longer path. */
export const MAX_SOCKET_PATH_BYTES = 100;

/** Calls `use` with a form of `path` that fits a socket address. `use` must bind or connect before it returns. */
export function withSocketPath<Result>(path: string, use: (path: string) => Result): Result {
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return use(path);
  const previousDirectory = process.cwd();
  process.chdir(dirname(path));
  try {
    return use(`./${basename(path)}`);
  } finally {
    process.chdir(previousDirectory);
  }
}

/** Starts listening on a Unix socket that is owner-only from the moment it exists. */
export function listenOwnerOnly(server: Server, path: string): void {
  // The umask also applies to what other threads create meanwhile, so it must leave the owner every permission.
  const umask = process.umask(0o077);
  try {
    withSocketPath(path, (shortPath) => server.listen(shortPath));
  } finally {
    process.umask(umask);
  }
}
