import { closeSync, fstatSync, mkdirSync, openSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { libc } from './libc.ts';

const LOCK_EX = 2;
const LOCK_NB = 4;

const flock = libc.func('int flock(int fd, int operation)');

/** A lock that the kernel releases when this process exits for any reason. */
export class FileLock {
  private fd: number | undefined;

  constructor(private readonly path: string) {}

  /** False if the file has been deleted or replaced, because the lock then excludes no other process. */
  get isHeld(): boolean {
    return this.fd !== undefined && fstatSync(this.fd).ino === statSync(this.path, { throwIfNoEntry: false })?.ino;
  }

  acquire(options: { wait: boolean }): boolean {
    if (this.isHeld) return true;
    if (this.fd !== undefined) closeSync(this.fd);
    this.fd = undefined;
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    const fd = openSync(this.path, 'a', 0o600);
    if (flock(fd, options.wait ? LOCK_EX : LOCK_EX | LOCK_NB) === 0) this.fd = fd;
    else closeSync(fd);
    return this.fd !== undefined;
  }
}
