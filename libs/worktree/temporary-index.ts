import { open, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { getErrno } from '#protocol/errors';
import { isPresent } from './commits.ts';
import { createStorageErrorHandler } from './errors.ts';
import { statWithin } from './files.ts';
import { FATAL_EXIT, type Git } from './git.ts';
import { joinWithNul, parsePaths, parseRawDiff, type RawPath, type TreeEntry, parseEntries } from './parse-output.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';

/** A private copy of a worktree's index. Files can be staged in it without locking or modifying the original. */
export class TemporaryIndex {
  private constructor(readonly git: Git) {}

  static async withCopy<T>(worktree: Git, callback: (index: TemporaryIndex) => Promise<T>): Promise<T> {
    const original = await worktree.getIndexPath();
    return withTemporaryDirectory('fleet-index-', async (directory) => {
      const copy = join(directory, 'index');
      await copyIndex(original, copy).catch(createStorageErrorHandler(`copy ${original}`));
      return callback(new TemporaryIndex(worktree.withEnv({ GIT_INDEX_FILE: copy })));
    });
  }

  /**
   * Returns the paths that are neither tracked nor ignored. Nested repositories are listed separately, because git
   * cannot store them.
   */
  async listUntracked(): Promise<{ files: RawPath[]; repositories: RawPath[] }> {
    const paths = parsePaths(await this.git.run(['ls-files', '-z', '--others', '--exclude-standard']));
    return {
      files: paths.filter((path) => !path.endsWith('/')),
      repositories: paths.filter((path) => path.endsWith('/')),
    };
  }

  /** Returns the tree of the staged files, or undefined during a merge conflict. */
  writeStagedTree(): Promise<string | undefined> {
    return this.git.queryText(['write-tree'], [FATAL_EXIT]);
  }

  /** Adds `entries` to the index, regardless of ignore rules. An entry with mode 000000 is removed. */
  async setEntries(entries: TreeEntry[]): Promise<void> {
    if (entries.length === 0) return;
    const input = joinWithNul(entries.map(({ mode, id, path }) => `${mode} ${id}\t${path}`));
    await this.git.run(['update-index', '-z', '--index-info'], { input });
  }

  /** Clears assume-unchanged and skip-worktree for the files that exist on disk, so that git reads them. */
  async clearIndexFlags(): Promise<void> {
    const listing = await this.git.run(['ls-files', '-z', '-v', '--stage']);
    const flagged = parseEntries(listing, /(?<=^|\0)[a-zS] (\d+) (\w+) 0\t([^\0]+)/g);
    await this.setEntries(flagged.filter(({ path }) => statWithin(this.git.cwd, path)));
  }

  /**
   * Returns the entries that may differ on disk. `git add --update` is avoided, because it runs git in each submodule
   * with that submodule's config.
   */
  async listStaleEntries(): Promise<TreeEntry[]> {
    return parseRawDiff(await this.git.run(['diff-files', '--raw', '-z', '--ignore-submodules=dirty']));
  }

  /** Returns the tree of the tracked files as they are on disk, plus the `untracked` files. */
  async writeWorkingTree(untracked: RawPath[]): Promise<string> {
    const stale = await this.listStaleEntries();
    await this.setEntries(stale.filter((entry) => !isPresent(entry)));
    const paths = new Set([...stale.filter(isPresent).map(({ path }) => path), ...untracked]);
    if (paths.size > 0) {
      // With --remove, a file that was deleted after it was listed is not an error.
      const input = joinWithNul([...paths]);
      await this.git.run(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], { input });
    }
    return this.git.readShortText(['write-tree']);
  }
}

/**
 * Git rereads the files that are as new as the index, because their size and mtime cannot reveal a second edit. So the
 * copy must not be newer than the original, and its content and mtime are read from one file descriptor.
 */
async function copyIndex(original: string, copy: string): Promise<void> {
  const file = await open(original).catch((error: unknown) => {
    if (getErrno(error) !== 'ENOENT') throw error;
  });
  if (!file) return;
  try {
    const seconds = Math.floor((await file.stat()).mtimeMs / 1000);
    await writeFile(copy, await file.readFile());
    await utimes(copy, seconds, seconds);
  } finally {
    await file.close();
  }
}
