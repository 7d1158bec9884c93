import { closeSync, constants, existsSync, mkdirSync, openSync, readdirSync, readSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { MAX_RESOURCES_PER_PANE } from '#protocol/board-limits';
import { getErrno, FleetError } from '#protocol/errors';
import { createStorageError } from '../storage/stored-file.ts';
import { libc } from '../system/libc.ts';

const mkfifo = libc.func('int mkfifo(const char *path, unsigned int mode)');

/**
 * One FIFO per command that holds locks. The command and its children keep it open, so the kernel tracks whether any of
 * them is alive. This works across daemon restarts and pid namespaces, and is immune to pid reuse.
 */
export class LivenessFifos {
  constructor(private readonly directory: string) {}

  listSessionIds(): string[] {
    return existsSync(this.directory) ? readdirSync(this.directory) : [];
  }

  /** Limits the FIFOs per pane: the daemon may have to poll each one, even if its command never requests a lock. */
  assertBelowLimit(sessionId: string, panePrefix: string): void {
    const others = this.listSessionIds().filter((each) => each.startsWith(panePrefix) && each !== sessionId);
    if (others.length < MAX_RESOURCES_PER_PANE) return;
    const message = `one pane may run ${MAX_RESOURCES_PER_PANE} commands under locks at once`;
    throw new FleetError('limit', message, 'Wait for some of them to exit. `fleet lock ls` lists the locks.');
  }

  /** Returns the path of the FIFO. */
  create(sessionId: string): string {
    const path = join(this.directory, sessionId);
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    if (existsSync(path) || mkfifo(path, 0o600) === 0) return path;
    throw createStorageError(path, new Error('mkfifo failed'));
  }

  hasWriter(sessionId: string): boolean {
    let fd: number | undefined;
    try {
      fd = openSync(join(this.directory, sessionId), constants.O_RDONLY | constants.O_NONBLOCK);
      // `read` returns 0 without a writer, and fails with EAGAIN if a writer has written nothing.
      return readSync(fd, Buffer.alloc(4096)) > 0;
    } catch (error) {
      return getErrno(error) !== 'ENOENT';
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }

  remove(sessionId: string): void {
    rmSync(join(this.directory, sessionId), { force: true });
  }
}
