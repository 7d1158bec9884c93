import { closeSync, readdirSync } from 'node:fs';
import { libc } from './libc.ts';

const F_GETFD = 1;
const F_SETFD = 2;
const FD_CLOEXEC = 1;
const STDERR = 2;

const fcntl = libc.func('int fcntl(int fd, int command, ...)');
const pipe = libc.func('int pipe(void *fds)');

export function setCloseOnExec(fd: number): void {
  fcntl(fd, F_SETFD, 'int', FD_CLOEXEC);
}

/** Node's own "pipes" to a child process are socket pairs. */
export function createPipe(): { readFd: number; writeFd: number } {
  const fds = new Int32Array(2);
  if (pipe(fds) !== 0) throw new Error('pipe(2) failed: too many open files');
  for (const fd of fds) setCloseOnExec(fd);
  return { readFd: fds[0]!, writeFd: fds[1]! };
}

/** Closes descriptors such as the lock of a script's `200>file`. Node opens its own with close-on-exec. */
export function closeInheritedDescriptors(): void {
  for (const fd of readdirSync('/dev/fd').map(Number)) {
    if (fd > STDERR && fcntl(fd, F_GETFD) === 0) closeSync(fd);
  }
}
