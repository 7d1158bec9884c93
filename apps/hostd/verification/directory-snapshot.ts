import { execFile } from 'node:child_process';
import { lstat, readdir, stat, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { removeDirectories } from '#worktree/remove-directories';
import { isDirectory } from '#worktree/admin-directory';
import { copyTree } from '../system/platform.ts';

/** Above this count, copying the complete directory is faster than replacing single paths. */
const MAX_REPLACED_PATHS = 200;

const execFileAsync = promisify(execFile);

/** Restores a directory in place to a captured state, in time proportional to what has changed. */
export class DirectorySnapshot {
  private readonly backupPath: string;
  /** Newer than every file of the captured or restored state. */
  readonly stampPath: string;

  constructor(private readonly directory: string) {
    this.backupPath = `${directory}.pristine`;
    this.stampPath = `${directory}.stamp`;
  }

  async capture(): Promise<void> {
    await copyTree(this.directory, this.backupPath);
    await this.writeStamp();
  }

  async restore(): Promise<void> {
    const stale = await this.findChangedPaths().catch(() => ['']);
    if (stale.length === 0) return;
    // A single path cannot be replaced if its parent directory is read-only.
    await this.replacePaths(stale.length > MAX_REPLACED_PATHS ? [''] : stale).catch(() => this.replacePaths(['']));
    await this.writeStamp();
  }

  private async replacePaths(paths: string[]): Promise<void> {
    await removeDirectories(...paths.map((path) => join(this.directory, path)));
    for (const path of paths) {
      const original = join(this.backupPath, path);
      if (await lstat(original).then(Boolean, () => false)) await copyTree(original, join(this.directory, path));
    }
  }

  /** Returns the outermost paths that were added, removed or modified. Uses ctime, which no program can set back. */
  private async findChangedPaths(): Promise<string[]> {
    const { stdout } = await execFileAsync('find', [this.directory, '-cnewer', this.stampPath, '-print0'], {
      maxBuffer: Infinity,
    });
    const changed = new Set<string>();
    const isCovered = (path: string): boolean =>
      changed.has(path) || (dirname(path) !== '.' && isCovered(dirname(path)));
    if (stdout.includes('\ufffd') || !isDirectory(this.directory)) return [''];
    // `find` prints a directory before its contents.
    for (const found of stdout.split('\0').slice(0, -1)) {
      const path = relative(this.directory, found);
      if (changed.size > MAX_REPLACED_PATHS) break;
      if (isCovered(path)) continue;
      const [currentPath, originalPath] = [join(this.directory, path), join(this.backupPath, path)];
      const [current, original] = await Promise.all([lstat(currentPath), lstat(originalPath)]);
      if (!current.isDirectory() || current.mode !== original.mode) changed.add(path);
      else {
        const [names, oldNames] = [new Set(await readdir(currentPath)), new Set(await readdir(originalPath))];
        for (const name of [...names, ...oldNames])
          if (names.has(name) !== oldNames.has(name)) changed.add(join(path, name));
      }
    }
    return changed.has('') ? [''] : [...changed];
  }

  /** Returns once the file system's clock has advanced, so that any later change is newer than the stamp. */
  private async writeStamp(): Promise<void> {
    const touchFile = async (path: string): Promise<bigint> => {
      await writeFile(path, 'x');
      return (await stat(path, { bigint: true })).mtimeNs;
    };
    const stampTime = await touchFile(this.stampPath);
    while ((await touchFile(`${this.stampPath}.later`)) <= stampTime) await delay(1);
  }
}
