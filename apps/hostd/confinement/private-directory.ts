import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { bindLibcFunction } from '../system/libc.ts';
import { tryParseJson } from '../system/small-file.ts';
import {
  canHardLink,
  hasRandomSuffix,
  identifyInode,
  isExcluded,
  isOwnerOnlyDirectory,
  isShareable,
  PRIVATE_PARENT_NAME,
  readLinkTarget,
  readStats,
} from './temporary-entries.ts';
import { tryCall, readOrEmpty } from '../system/try-call.ts';

/** Each mount makes a nested bubblewrap, such as that of an agent's sandbox, start more slowly. */
const MAX_MOUNTS = 128;
/** A burst of changes causes one write of the record. */
const SAVE_DELAY_MS = 100;
const F_TLOCK = 2;
const lockf = bindLibcFunction('int lockf(int fd, int command, long length)');

const inodesByNameSchema = z.array(z.tuple([z.string(), z.string()]));
/** What the next daemon cannot derive from the two directories. */
const recordSchema = z.object({
  /** Absent for a check. */
  paneName: z.string().optional(),
  controlGlobs: z.array(z.string()),
  /** Entries that contain a protected path. They are never mounted again, since that would lack the protection. */
  reserved: inodesByNameSchema,
  /** The other mount points. */
  mounted: inodesByNameSchema,
  linked: inodesByNameSchema.optional(),
  published: z.array(z.string()).optional(),
});

/** Never recursive, so that it follows no symbolic link and removes no content. */
const removeEntry = (path: string): void => (readStats(path)?.isDirectory() ? fs.rmdirSync : fs.unlinkSync)(path);

/**
 * The directory that one confined command has in place of a shared temporary directory. A file is shared in either
 * direction as a hard link, a directory of the user as a mount, and a directory of the command as a symbolic link. Only
 * top-level entries are accessed, and no symbolic link is followed, so the command cannot redirect a write. If the
 * command, the user or a full disk makes a step fail, the entry stays where it is.
 */
export class PrivateDirectory {
  readonly sharedPath: string;
  readonly path: string;
  readonly paneName: string | undefined;
  readonly reserved: Map<string, string>;
  readonly mounted: Map<string, string>;
  /** Set once the command's program has exited. Its background processes may still run. */
  hasExited = false;
  private readonly controlGlobs: string[];
  /** The inode that each hard link had when both directories last agreed. */
  private readonly linked: Map<string, string>;
  /** The entries that the command created. It can remove only these from the shared directory. */
  private readonly published: Set<string>;
  private readonly pendingMounts = new Set<string>();
  private saveTimer: NodeJS.Timeout | undefined;

  constructor(
    readonly root: string,
    record: z.infer<typeof recordSchema>,
  ) {
    this.sharedPath = dirname(dirname(root));
    this.path = join(root, 'files');
    this.paneName = record.paneName;
    this.controlGlobs = record.controlGlobs;
    this.reserved = new Map(record.reserved);
    this.mounted = new Map(record.mounted);
    this.linked = new Map(record.linked);
    this.published = new Set(record.published);
  }

  /** Opens a directory of an earlier daemon. */
  static restore(root: string): PrivateDirectory | undefined {
    const text = tryCall(() => fs.readFileSync(join(root, 'record.json'), 'utf8')) ?? '';
    const record = recordSchema.safeParse(tryParseJson(text)).data;
    return record && new PrivateDirectory(root, record);
  }

  get hasPendingMounts(): boolean {
    return this.pendingMounts.size > 0;
  }

  saveRecord(): void {
    clearTimeout(this.saveTimer);
    this.saveTimer = undefined;
    const { paneName, controlGlobs, reserved, mounted, linked, published } = this;
    const record = {
      paneName,
      controlGlobs,
      reserved: [...reserved],
      mounted: [...mounted],
      linked: [...linked],
      published: [...published],
    };
    tryCall(() => {
      fs.writeFileSync(join(this.root, 'record.new'), JSON.stringify(record));
      fs.renameSync(join(this.root, 'record.new'), join(this.root, 'record.json'));
    });
  }

  /** Gives the command the shared file `name`. */
  linkFile(name: string, stats: fs.Stats): void {
    tryCall(() => {
      fs.linkSync(join(this.sharedPath, name), join(this.path, name));
      this.recordLink(name, stats);
    });
  }

  synchronizeAll(): void {
    for (const name of new Set([...this.listNames(), ...this.published])) this.synchronizeEntry(name);
  }

  /** Also applies what has happened in the shared directory while no daemon ran. */
  synchronizeAfterRestart(): void {
    this.synchronizeAll();
    const createdAt = readStats(join(this.root, 'lock'))?.mtimeMs ?? Infinity;
    for (const name of readOrEmpty(() => fs.readdirSync(this.sharedPath)))
      if ((readStats(join(this.sharedPath, name))?.birthtimeMs ?? 0) > createdAt) this.synchronizeEntry(name);
  }

  /** Applies a change of the entry `name` to the other directory. If both have changed, each keeps its own. */
  synchronizeEntry(name: string): void {
    if (isExcluded(name, this.controlGlobs) || this.reserved.has(name)) return;
    const [sharedPath, ownPath] = [join(this.sharedPath, name), join(this.path, name)];
    tryCall(() => {
      if (this.mounted.has(name)) {
        if (this.mounted.get(name) === identifyInode(readStats(sharedPath))) return;
        // Removing a mount point from outside its namespace detaches the mount.
        if (readStats(ownPath)) removeEntry(ownPath);
        this.mounted.delete(name);
        this.saveRecord();
      }
      const own = readStats(ownPath);
      if (!own?.isDirectory() && readLinkTarget(sharedPath) === ownPath) fs.unlinkSync(sharedPath);
      const shared = readStats(sharedPath);
      const [sharedInode, ownInode, lastInode] = [identifyInode(shared), identifyInode(own), this.linked.get(name)];
      if (sharedInode === ownInode) this.recordLink(name, own);
      else if (sharedInode === lastInode || (!shared && ownInode !== lastInode)) this.publishEntry(name, own, shared);
      else if (ownInode === lastInode || !own) this.revealEntry(name, shared, own);
    });
  }

  /** Returns the shared entries that the caller has to mount in the command's namespace. */
  takePendingMounts(): string[] {
    const paths: string[] = [];
    for (const name of this.pendingMounts) {
      const path = join(this.sharedPath, name);
      const stats = readStats(path);
      const inode = identifyInode(stats);
      if (!stats || !inode || !isShareable(path, stats, false) || readStats(join(this.path, name))) continue;
      // A protected directory that was renamed keeps its inode.
      if (this.mounted.size >= MAX_MOUNTS || [...this.reserved.values()].includes(inode)) continue;
      this.mounted.set(name, inode);
      paths.push(path);
    }
    this.pendingMounts.clear();
    if (paths.length > 0) this.saveRecord();
    return paths;
  }

  /** bubblewrap's init process holds a read lock until the last process of the command has exited. */
  isInUse(): boolean {
    const fd = tryCall(() => fs.openSync(join(this.root, 'lock'), 'r+'));
    if (fd === undefined) return false;
    const isLocked = lockf(fd, F_TLOCK, 0) !== 0;
    fs.closeSync(fd);
    return isLocked;
  }

  /** Moves the command's directories to the shared directory. An entry whose name is taken there remains in `path`. */
  dispose(): void {
    this.synchronizeAll();
    for (const name of this.listNames()) {
      const [sharedPath, ownPath] = [join(this.sharedPath, name), join(this.path, name)];
      const isLinked = this.linked.has(name) && this.linked.get(name) === identifyInode(readStats(ownPath));
      tryCall(() => {
        if (isLinked || this.reserved.has(name) || this.mounted.has(name)) return removeEntry(ownPath);
        if (readLinkTarget(sharedPath) !== ownPath) return;
        fs.unlinkSync(sharedPath);
        fs.renameSync(ownPath, sharedPath);
      });
    }
    clearTimeout(this.saveTimer);
    for (const name of ['record.json', 'lock', 'files', '']) tryCall(() => removeEntry(join(this.root, name)));
  }

  private listNames(): string[] {
    return readOrEmpty(() => fs.readdirSync(this.path));
  }

  private recordLink(name: string, stats: fs.Stats | undefined): void {
    const inode = identifyInode(stats);
    if (inode !== this.linked.get(name)) this.scheduleSave();
    if (inode) return void this.linked.set(name, inode);
    this.linked.delete(name);
    if (this.published.delete(name)) this.scheduleSave();
  }

  private scheduleSave(): void {
    this.saveTimer ??= setTimeout(() => this.saveRecord(), SAVE_DELAY_MS).unref();
  }

  private replaceWithLink(source: string, destination: string): void {
    const staged = join(this.root, PRIVATE_PARENT_NAME);
    fs.linkSync(source, staged);
    try {
      fs.renameSync(staged, destination);
    } finally {
      fs.rmSync(staged, { force: true });
    }
  }

  /** `shared` is absent, or is the file that the command had under this name. */
  private publishEntry(name: string, own: fs.Stats | undefined, shared: fs.Stats | undefined): void {
    const [sharedPath, ownPath] = [join(this.sharedPath, name), join(this.path, name)];
    if (own && !own.isDirectory()) {
      if (shared) this.replaceWithLink(ownPath, sharedPath);
      else fs.linkSync(ownPath, sharedPath);
      if (!shared) this.published.add(name);
      return this.recordLink(name, readStats(sharedPath));
    }
    if (shared) {
      if (!this.published.has(name)) return;
      fs.unlinkSync(sharedPath);
      this.recordLink(name, undefined);
    }
    if (!own) return;
    // Programs refuse a symbolic link as their per-user directory, such as /tmp/claude-UID.
    const isPerUser = isOwnerOnlyDirectory(own) && !hasRandomSuffix(name);
    // A link that the user has removed is not created again while the program runs.
    if (!this.hasExited && (isPerUser || this.published.has(name))) return;
    fs.symlinkSync(ownPath, sharedPath);
    this.published.add(name);
    this.scheduleSave();
  }

  /** `own` is absent, or is the file that the shared directory had under this name. */
  private revealEntry(name: string, shared: fs.Stats | undefined, own: fs.Stats | undefined): void {
    const [sharedPath, ownPath] = [join(this.sharedPath, name), join(this.path, name)];
    const isRevealed = shared !== undefined && isShareable(sharedPath, shared, false);
    if (isRevealed && canHardLink(shared)) {
      if (own) this.replaceWithLink(sharedPath, ownPath);
      else fs.linkSync(sharedPath, ownPath);
      this.published.delete(name);
      return this.recordLink(name, readStats(ownPath));
    }
    if (own) fs.unlinkSync(ownPath);
    this.recordLink(name, undefined);
    if (isRevealed && this.paneName !== undefined && !this.hasExited) this.pendingMounts.add(name);
  }
}
