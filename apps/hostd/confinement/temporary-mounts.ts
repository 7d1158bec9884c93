// Gives a confined command its own /tmp, in which an ssh agent or ControlMaster that starts later does not exist.
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { computeDigest } from '#protocol/digest';
import type { FleetPaths } from '#protocol/paths';
import { isWithin } from '../system/path-trace.ts';
import { buildSelfMounts, findRealPath, findRealPaths, isKernelPath, buildEmptyMount } from './paths.ts';
import { PrivateDirectory } from './private-directory.ts';
import {
  canHardLink,
  findMentionedNames,
  identifyInode,
  isExcluded,
  isOwnerOnlyDirectory,
  isShareable,
  listTopLevelNames,
  PRIVATE_PARENT_NAME,
  readLinkTarget,
  readStats,
} from './temporary-entries.ts';
import { tryCall, readOrEmpty } from '../system/try-call.ts';
import type { MountRequest } from './mount-helper.ts';

/** Limits on the entries that a command does not name. bubblewrap rereads the mount table for each mount. */
const MAX_RECENT_MOUNTS = 16;
const MAX_RECENT_LINKS = 100;
/** A younger directory is mounted by the mount helper, which tolerates its deletion but costs a start of Node. */
const TRANSIENT_DIRECTORY_AGE_MS = 60_000;

export interface TemporaryRequest {
  /** False for the daemon's short commands, which keep the shared directories. */
  isPrivate: boolean;
  paneName: string | undefined;
  /** The command's arguments, variables and directories. */
  texts: string[];
  /** False if a pane chose `texts`. */
  mayNameSockets: boolean;
  /** The bubblewrap options that follow these mounts, and the symbolic links that must not be replaced. */
  protections: string[];
  controlPatterns: string[];
}

export interface TemporaryMounts extends Required<Pick<MountRequest, 'optional' | 'narrowed'>> {
  /** Must precede the `protections`. */
  mounts: string[];
  /** Must follow them. */
  lateMounts: string[];
  directories: PrivateDirectory[];
}

/** Outermost first. A caller's TMPDIR does not count, since a pane chooses that of a pane that it spawns. */
export const listSharedTemporaryDirectories = (): string[] =>
  findRealPaths(['/tmp', process.env.TMPDIR])
    .filter((path) => !isKernelPath(path))
    .sort();

/** The daemons of one user share the parent directory. */
const getRootPrefix = (paths: FleetPaths): string => `${computeDigest(paths.state).slice(0, 8)}-`;

function isOwnParent(parent: string): boolean {
  const stats = readStats(parent);
  return stats !== undefined && stats.uid === process.getuid?.() && isOwnerOnlyDirectory(stats);
}

/** False if `parent` cannot be created, or belongs to another user. */
function prepareParent(parent: string): boolean {
  tryCall(() => fs.mkdirSync(parent, { mode: 0o700 }));
  return isOwnParent(parent);
}

function listRoots(paths: FleetPaths, parent: string): string[] {
  const names = isOwnParent(parent) ? readOrEmpty(() => fs.readdirSync(parent)) : [];
  return names.filter((name) => name.startsWith(getRootPrefix(paths))).map((name) => join(parent, name));
}

export function restorePrivateDirectories(paths: FleetPaths): PrivateDirectory[] {
  return listSharedTemporaryDirectories()
    .flatMap((directory) => listRoots(paths, join(directory, PRIVATE_PARENT_NAME)))
    .flatMap((root) => PrivateDirectory.restore(root) ?? []);
}

function buildLockOptions(root: string): string[] {
  const lockPath = `/dev/.fleet-${basename(root)}`;
  return ['--ro-bind', join(root, 'lock'), lockPath, '--lock-file', lockPath];
}

/**
 * Hides the private directories, except for the entries in them that the command names, such as its cwd. These are
 * selected by `plan.narrowed`, because their owner can replace one with a symbolic link, which bubblewrap would follow.
 */
function buildParentMounts(plan: TemporaryMounts, paths: FleetPaths, parent: string, texts: string[]): string[] {
  const shared = dirname(parent);
  const targets = [...findMentionedNames(shared, texts)].flatMap((name) => readLinkTarget(join(shared, name)) ?? []);
  const mounts = listRoots(paths, parent).flatMap((root) => {
    const directory = join(root, 'files');
    const mentioned = findMentionedNames(directory, [...texts, ...targets]);
    if (mentioned.size === 0 || !readStats(join(root, 'lock'))) return [];
    const names = readOrEmpty(() => fs.readdirSync(directory)).filter((name) => mentioned.has(name));
    plan.narrowed.push({ directory, shared: names.map((name) => join(directory, name)) });
    return [...buildSelfMounts('--bind', [directory]), ...buildLockOptions(root)];
  });
  return [...buildEmptyMount(parent), ...mounts];
}

function createPrivateDirectory(
  prefix: string,
  paneName: string | undefined,
  controlGlobs: string[],
): PrivateDirectory {
  const directory = new PrivateDirectory(fs.mkdtempSync(prefix), { paneName, controlGlobs, reserved: [], mounted: [] });
  fs.writeFileSync(join(directory.root, 'lock'), '');
  fs.mkdirSync(directory.path);
  fs.chmodSync(directory.path, 0o1777);
  return directory;
}

/** Without `directory`, as on a full disk, files are mounted too. Adds to `plan.optional`. */
function shareEntries(
  plan: TemporaryMounts,
  shared: string,
  directory: PrivateDirectory | undefined,
  { texts, protections, mayNameSockets, controlGlobs }: TemporaryRequest & { controlGlobs: string[] },
): string[] {
  const reserved = new Set(listTopLevelNames(shared, protections));
  const selfMounted = protections.filter((path, index) => path === protections[index + 1]);
  const mentioned = findMentionedNames(shared, [...texts, ...selfMounted]);
  const entries = readOrEmpty(() => fs.readdirSync(shared))
    .flatMap((name) => readOrEmpty(() => [{ name, stats: fs.lstatSync(`${shared}/${name}`) }]))
    .sort((left, right) => right.stats.mtimeMs - left.stats.mtimeMs);
  const remaining = { mounts: MAX_RECENT_MOUNTS, links: MAX_RECENT_LINKS };
  return entries.flatMap(({ name, stats }) => {
    const path = `${shared}/${name}`;
    const isNamed = mentioned.has(name) && (mayNameSockets || !stats.isSocket());
    const isShared = !isExcluded(name, controlGlobs) && isShareable(path, stats, isNamed);
    const isLinkable = directory !== undefined && canHardLink(stats) && !reserved.has(name);
    const inode = identifyInode(stats) ?? '';
    if (reserved.has(name)) directory?.reserved.set(name, inode);
    else if (!isShared) return [];
    // Another user's entry is named, or is the socket of a service.
    else if (!isNamed && stats.uid === process.getuid?.() && remaining[isLinkable ? 'links' : 'mounts']-- <= 0)
      return [];

    if (isLinkable) {
      directory.linkFile(name, stats);
      return [];
    }
    if (!reserved.has(name)) directory?.mounted.set(name, inode);
    if (stats.isSymbolicLink()) return ['--symlink', readLinkTarget(path) ?? path, path];
    // A protected file has its own mount, and the parent of the private directories too.
    if (reserved.has(name) && (!stats.isDirectory() || name === PRIVATE_PARENT_NAME)) return [];
    // bubblewrap fails if a directory is deleted while it mounts it, even with --bind-try.
    const mayBeTransient = stats.isDirectory() && Date.now() - stats.birthtimeMs < TRANSIENT_DIRECTORY_AGE_MS;
    if (directory && mayBeTransient && !isNamed && !reserved.has(name)) {
      const target = join(directory.path, name);
      tryCall(() => fs.mkdirSync(target));
      plan.optional.push({ source: path, target });
      return [];
    }
    return isShared ? ['--bind-try', path, path] : buildEmptyMount(path);
  });
}

export function planTemporaryMounts(paths: FleetPaths, request: TemporaryRequest): TemporaryMounts {
  const plan: TemporaryMounts = { mounts: [], lateMounts: [], directories: [], optional: [], narrowed: [] };
  const sharedDirectories = listSharedTemporaryDirectories();
  const texts = [...request.texts, ...sharedDirectories];
  // A ControlPath may lead through a symbolic link, and its directory need not exist.
  const controlPatterns = request.controlPatterns.map((pattern) =>
    join(findRealPath(dirname(pattern)) ?? dirname(pattern), basename(pattern)),
  );
  for (const shared of sharedDirectories) {
    const parent = join(shared, PRIVATE_PARENT_NAME);
    const hasParent = prepareParent(parent);
    const parentMounts = hasParent ? buildParentMounts(plan, paths, parent, [...texts, ...request.protections]) : [];
    // A later mount would cover a private directory, as that of a checkout that contains TMPDIR does.
    if (!request.isPrivate || request.protections.some((path) => path.startsWith('/') && isWithin(path, shared))) {
      (request.isPrivate ? plan.lateMounts : plan.mounts).push(...parentMounts);
      continue;
    }
    const required = [...sharedDirectories, paths.state, process.env.HOME ?? ''];
    const controlGlobs = listTopLevelNames(shared, controlPatterns).filter(
      (glob) => !listTopLevelNames(shared, required).includes(glob),
    );
    const prefix = join(parent, getRootPrefix(paths));
    const directory = hasParent
      ? tryCall(() => createPrivateDirectory(prefix, request.paneName, controlGlobs))
      : undefined;
    const protections = [...request.protections, parent];
    plan.mounts.push(
      ...(directory ? ['--bind', directory.path, shared, ...buildLockOptions(directory.root)] : ['--tmpfs', shared]),
      ...shareEntries(plan, shared, directory, { ...request, texts, protections, controlGlobs }),
      ...parentMounts,
    );
    directory?.saveRecord();
    if (directory) plan.directories.push(directory);
  }
  return plan;
}
