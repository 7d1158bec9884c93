// A program that makes the mounts that bubblewrap cannot: on a symbolic link itself, of a path that may be deleted or
// replaced meanwhile, and in a pane that already runs. It is started with CAP_SYS_ADMIN in the mount namespace to
// change. The new mount API needs Linux 5.12.
import { fstatSync, lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { dirname } from 'node:path';
import koffi from 'koffi';
import { libc } from '../system/libc.ts';
import { tryCall } from '../system/try-call.ts';

export interface MountRequest {
  /** Files, directories and symbolic links. Each becomes a read-only mount point, which cannot be replaced. */
  readOnly: string[];
  /** Files and sockets to make inaccessible. */
  covered?: string[];
  /** A directory to cover with an empty one, in which only the `shared` directories remain. */
  hidden?: { directory: string; shared: string[] };
  /** Paths to mount at the same, unused path in the mount namespace that descriptor 3 refers to. */
  revealed?: string[];
  /** Directories to mount on an existing `target`. A pair of which either has been deleted is skipped. */
  optional?: { source: string; target: string }[];
  /** Like `hidden`, but the `shared` entries stay writable. */
  narrowed?: { directory: string; shared: string[] }[];
}

/** These numbers are the same on x86-64 and arm64. */
const SYS_OPEN_TREE = 428;
const SYS_MOVE_MOUNT = 429;
const SYS_MOUNT_SETATTR = 442;
const CLONE_FS = 0x200;
const CLONE_NEWNS = 0x20000;
const NAMESPACE_FD = 3;
const AT_FDCWD = -100;
const AT_SYMLINK_NOFOLLOW = 0x100;
const AT_EMPTY_PATH = 0x1000;
const AT_RECURSIVE = 0x8000;
const OPEN_TREE_CLONE = 1;
const MOVE_MOUNT_F_EMPTY_PATH = 4;
/**
 * NOSUID and NODEV. bubblewrap remounts a mount that lacks one by its path, which fails for a link and for a deleted
 * directory.
 */
const WRITABLE = BigUint64Array.of(6n, 0n, 0n, 0n);
/** The same, and RDONLY. */
const READ_ONLY = BigUint64Array.of(7n, 0n, 0n, 0n);

const openTree = libc.func('long syscall(long number, long fd, const char *path, long flags)');
const moveMount = libc.func(
  'long syscall(long number, long fd, const char *from, long at, const char *to, long flags)',
);
const mountSetattr = libc.func(
  'long syscall(long number, long fd, const char *path, long flags, void *set, long size)',
);
const mount = libc.func(
  'int mount(const char *source, const char *target, const char *type, long flags, const char *data)',
);
const unshare = libc.func('int unshare(int flags)');
const setns = libc.func('int setns(int fd, int type)');

function checkResult(result: number, path: string): number {
  if (result < 0) throw new Error(`cannot protect ${path}: ${getSystemErrorName(-koffi.errno())}`);
  return result;
}

/** Returns the descriptor of a detached copy of the mounts at `path`. */
function cloneMounts(path: string): number {
  const flags = OPEN_TREE_CLONE | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW;
  return checkResult(openTree(SYS_OPEN_TREE, AT_FDCWD, path, flags), path);
}

function cloneReadOnly(path: string): number {
  const fd = cloneMounts(path);
  checkResult(mountSetattr(SYS_MOUNT_SETATTR, fd, '', AT_EMPTY_PATH, READ_ONLY, READ_ONLY.byteLength), path);
  return fd;
}

function cloneWritable(path: string): number {
  const fd = cloneMounts(path);
  const flags = AT_EMPTY_PATH | AT_RECURSIVE;
  checkResult(mountSetattr(SYS_MOUNT_SETATTR, fd, '', flags, WRITABLE, WRITABLE.byteLength), path);
  return fd;
}

function attachMount(fd: number, path: string): void {
  checkResult(moveMount(SYS_MOVE_MOUNT, fd, '', AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH), path);
}

function attachAtNewPath(fd: number, path: string): void {
  if (fstatSync(fd).isDirectory()) mkdirSync(path);
  else writeFileSync(path, '', { flag: 'wx' });
  attachMount(fd, path);
}

/** Covers `directory` with a read-only one that has only the `clones`. */
function coverDirectory(directory: string, clones: { path: string; fd: number }[]): void {
  checkResult(mount('tmpfs', directory, 'tmpfs', 0, 'mode=0755'), directory);
  for (const { path, fd } of clones) {
    mkdirSync(dirname(path), { recursive: true });
    attachAtNewPath(fd, path);
  }
  checkResult(mountSetattr(SYS_MOUNT_SETATTR, AT_FDCWD, directory, 0, READ_ONLY, READ_ONLY.byteLength), directory);
}

/** One path that fails must not leave the others unprotected. */
function runStep(step: () => void): void {
  try {
    step();
  } catch (error) {
    process.stderr.write(`fleet: ${(error as Error).message}\n`);
    process.exitCode = 1;
  }
}

function revealPaths(paths: string[]): void {
  const clones = new Map<string, number>();
  for (const path of paths) runStep(() => clones.set(path, cloneMounts(path)));
  // setns(2) refuses a thread that shares its root directory with other threads.
  checkResult(unshare(CLONE_FS), '/');
  checkResult(setns(NAMESPACE_FD, CLONE_NEWNS), '/');
  for (const [path, fd] of clones) runStep(() => attachAtNewPath(fd, path));
}

const request = JSON.parse(process.argv[2] ?? '') as MountRequest;
const { readOnly, covered = [], hidden, revealed, optional = [], narrowed = [] } = request;
if (revealed) revealPaths(revealed);
for (const { source, target } of optional) tryCall(() => attachMount(cloneWritable(source), target));
for (const { directory, shared } of narrowed) {
  const clones = shared.flatMap((path) => tryCall(() => ({ path, fd: cloneWritable(path) })) ?? []);
  runStep(() => coverDirectory(directory, clones));
}
// A path may lie in a directory that is hidden from this namespace.
const isVisible = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false }) !== undefined;
for (const path of covered.filter(isVisible)) runStep(() => attachMount(cloneReadOnly('/dev/null'), path));
for (const path of readOnly.filter(isVisible)) runStep(() => attachMount(cloneReadOnly(path), path));
if (hidden)
  runStep(() =>
    coverDirectory(
      hidden.directory,
      hidden.shared.map((path) => ({ path, fd: cloneReadOnly(path) })),
    ),
  );
