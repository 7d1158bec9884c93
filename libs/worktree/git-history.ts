import { existsSync } from 'node:fs';
import { readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FATAL_EXIT, Git, FALSE_EXIT } from './git.ts';

const BRANCH = 'refs/heads/main';
/** By default, git unpacks a small import with one more process, into four files for each commit. */
const SETTINGS = { 'fastimport.unpackLimit': '0', 'core.logAllRefUpdates': 'false' };

export interface Revision {
  message: string;
  /** The commit time, in milliseconds since the epoch. */
  at: number;
  files: Record<string, Buffer>;
}

const encodeDataCommand = (bytes: Buffer): Buffer[] => [
  Buffer.from(`data ${bytes.length}\n`),
  bytes,
  Buffer.from('\n'),
];

/** The versions of each file are consecutive, because fast-import stores a blob as a delta from the previous one. */
function buildImportStream(revisions: Revision[], hasParent: boolean): Buffer {
  const blobs = revisions.flatMap(({ files }) => Object.entries(files)).sort(([a], [b]) => a.localeCompare(b));
  const marks = new Map(blobs.map(([, bytes], index) => [bytes, `:${index + 1}`]));
  const commits = revisions.flatMap(({ message, at, files }, index) => [
    Buffer.from(`commit ${BRANCH}\ncommitter fleet <fleet@localhost> ${Math.floor(at / 1000)} +0000\n`),
    ...encodeDataCommand(Buffer.from(message)),
    Buffer.from(index === 0 && hasParent ? `from ${BRANCH}^0\n` : ''),
    ...Object.entries(files).map(([name, bytes]) => Buffer.from(`M 644 ${marks.get(bytes)} ${name}\n`)),
  ]);
  const contents = [...marks].flatMap(([bytes, mark]) => [
    Buffer.from(`blob\nmark ${mark}\n`),
    ...encodeDataCommand(bytes),
  ]);
  return Buffer.concat([...contents, ...commits]);
}

/** The git history of a directory that only fleet writes to. The user's git config is ignored. */
export class GitHistory {
  private readonly git: Git;
  private readonly gitDir: string;
  /** True while the branch is known to have a commit, which saves one git command. */
  private hasTip = false;

  constructor(
    directory: string,
    env: Environment,
    private readonly limits: { commits: number; packs: number },
  ) {
    this.gitDir = join(directory, '.git');
    const variables = { GIT_DIR: this.gitDir, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
    this.git = Git.inDirectory(directory, env).withEnv(variables).withConfig(SETTINGS);
  }

  get exists(): boolean {
    return existsSync(join(this.gitDir, 'HEAD'));
  }

  /** Creates one commit for each revision. The caller writes the files in the working directory. */
  async recordRevisions(revisions: Revision[]): Promise<void> {
    const { git } = this;
    const isNew = !this.exists;
    // `repairRepository` handles only the lock file of the `files` ref format.
    if (isNew)
      await git
        .withEnv({ GIT_DEFAULT_REF_FORMAT: 'files' })
        .run(['init', '--quiet', '--initial-branch=main', '--shared=0600']);
    const hasParent = !isNew && (this.hasTip || (await git.resolveRef(BRANCH)) !== undefined);
    this.hasTip = false;
    await git.run(['fast-import', '--quiet'], { input: buildImportStream(revisions, hasParent) });
    this.hasTip = true;
    // The user's own `git status` may hold the index lock. The next commit then updates the index.
    await git.queryText(['read-tree', BRANCH], [FATAL_EXIT]);
    if ((await this.countPacks()) >= this.limits.packs) await this.trimHistory();
  }

  /**
   * Yields the content of `file` in each commit, newest first, starting with the last commit in or before the second of
   * `time` (ms).
   */
  async *readVersions(file: string, time?: number): AsyncGenerator<string> {
    if (!this.exists) return;
    const rangeFlags = time === undefined ? ['--max-count=1'] : [`--min-age=${Math.floor(time / 1000)}`];
    const commits = await this.git.queryText(['rev-list', ...rangeFlags, BRANCH, '--'], [FATAL_EXIT]);
    for (const commit of commits ? commits.split('\n') : []) {
      yield await this.git.readText(['cat-file', 'blob', `${commit}:${file}`]);
    }
  }

  /**
   * Call after a failure. Removes a stale lock file, and renames a corrupt repository so that the next commit starts a
   * new one.
   */
  async repairRepository(): Promise<void> {
    await rm(join(this.gitDir, `${BRANCH}.lock`), { force: true });
    // The exit code of `git fsck` is a bit mask, with one bit for each kind of corruption.
    const corruptionExitCodes = [...Array.from({ length: 63 }, (_, index) => FALSE_EXIT + index), FATAL_EXIT];
    if (!this.exists || (await this.git.queryText(['fsck', '--connectivity-only'], corruptionExitCodes)) !== undefined)
      return;
    await rm(`${this.gitDir}.damaged`, { recursive: true, force: true });
    await rename(this.gitDir, `${this.gitDir}.damaged`);
  }

  private async countPacks(): Promise<number> {
    return (await readdir(join(this.gitDir, 'objects/pack'))).filter((name) => name.endsWith('.pack')).length;
  }

  /** Truncates the history like a shallow clone, so that the remaining commits keep their ids. */
  private async trimHistory(): Promise<void> {
    const { git, limits } = this;
    const oldest = await git.readText(['rev-list', `--skip=${limits.commits - 1}`, '--max-count=1', BRANCH, '--']);
    if (oldest) {
      await writeFile(join(this.gitDir, 'shallow.new'), `${oldest}\n`, { mode: 0o600 });
      await rename(join(this.gitDir, 'shallow.new'), join(this.gitDir, 'shallow'));
    }
    await git.run(['repack', '-a', '-d', '-q', '-n', '--window=4', '--threads=1']);
    // Also removes the incomplete packs of failed imports.
    await git.run(['prune']);
  }
}
