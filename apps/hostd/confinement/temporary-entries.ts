// Decides which top-level entries of a shared temporary directory, such as /tmp, a confined command gets.
import { lstatSync, readlinkSync, type Stats } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { matchesGlob } from '#arbiter/glob';
import { tryCall } from '../system/try-call.ts';

const UID = process.getuid?.() ?? 0;
/** Holds the private directories. It is in the shared directory, because hard links cannot cross file systems. */
export const PRIVATE_PARENT_NAME = `fleet-private-${UID}`;

const MAX_NAME_LENGTH = 255;
/** The directories of OpenSSH's agents, of those that Go's ssh servers forward, and of fleet's password prompts. */
const SSH_DIRECTORY = /^(ssh-|auth-agent|fleet-ssh-)/;
/** The sockets of X, PostgreSQL and MySQL. The name of any other socket does not show that it is no ssh agent. */
const SERVICE_ENTRY = /^(\.X11-unix|\.s\.PGSQL\.\d+|mysqlx?\.sock)$/;

export const readStats = (path: string): Stats | undefined => tryCall(() => lstatSync(path, { throwIfNoEntry: false }));

export const readLinkTarget = (path: string): string | undefined => tryCall(() => readlinkSync(path));

/** Inode numbers are reused, birth times are not. */
export const identifyInode = (stats: Stats | undefined): string | undefined =>
  stats && `${stats.ino}@${stats.birthtimeMs}`;

/** Linux allows a hard link only to the user's own files. Every other entry needs a mount. */
export const canHardLink = (stats: Stats): boolean => stats.uid === UID && !stats.isDirectory();

export const isOwnerOnlyDirectory = (stats: Stats): boolean => stats.isDirectory() && (stats.mode & 0o077) === 0;

/** Whether `name` ends like a name from mkdtemp(3), with which agents create the directory of their socket. */
export const hasRandomSuffix = (name: string): boolean => /.[\da-z]{6}$/i.test(name);

/** Whether the entry `name` is never shared in either direction. `controlGlobs` match the names in a ControlPath. */
export function isExcluded(name: string, controlGlobs: string[]): boolean {
  return name.startsWith('fleet-private-') || controlGlobs.some((glob) => matchesGlob(glob, name));
}

/** `isNamed` is set if the command's arguments, variables or directories refer to `path`. */
export function isShareable(path: string, stats: Stats, isNamed: boolean): boolean {
  const name = basename(path);
  if (SERVICE_ENTRY.test(name)) return true;
  if (isOwnerOnlyDirectory(stats) && hasRandomSuffix(name)) return isNamed && !SSH_DIRECTORY.test(name);
  if (isNamed) return true;
  // A link to the directory of another pane would be dangling.
  if (stats.isSymbolicLink() && readLinkTarget(path)?.startsWith(join(dirname(path), PRIVATE_PARENT_NAME)))
    return false;
  return stats.uid === UID && !stats.isSocket();
}

/**
 * Returns the names that `texts` may refer to in `directory`. A text may be a shell script and a name may contain
 * spaces, so each word boundary ends one candidate.
 */
export function findMentionedNames(directory: string, texts: string[]): Set<string> {
  const segments = texts
    .flatMap((text) => text.split(`${directory}/`).slice(1))
    .map((rest) => rest.slice(0, MAX_NAME_LENGTH).split('/', 1)[0] ?? '');
  return new Set(
    [...new Set(segments)].flatMap((segment) =>
      [...segment.matchAll(/[^\w-]|$/g)].map(({ index }) => segment.slice(0, index)),
    ),
  );
}

/** Returns the first component below `directory` of each of the `paths` that lie in it. */
export function listTopLevelNames(directory: string, paths: string[]): string[] {
  const prefix = `${directory}/`;
  const inside = paths.filter((path) => path.startsWith(prefix));
  return [...new Set(inside.flatMap((path) => path.slice(prefix.length).split('/', 1)))];
}
