import { createHash } from 'node:crypto';
import { constants, createReadStream, existsSync, readdirSync, readFileSync } from 'node:fs';
import { chmod, copyFile, mkdir, readlink, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { isPresent } from './commits.ts';
import { forEachFile, removeEmptyDirectories, statWithin } from './files.ts';
import type { Git } from './git.ts';
import { listParentPaths, joinWithNul, toDiskPath, type RawPath, type TreeEntry } from './parse-output.ts';

const rawPathSchema = z.custom<RawPath>((value) => typeof value === 'string');
const planSchema = z.object({
  attempt: z.string(),
  snapshot: z.string(),
  /** The checkout's tree after all steps are applied. */
  tree: z.string(),
  conflicts: z.array(z.string()),
  /** Digests of each file on disk, before and after the step. Null means that the file does not exist. */
  steps: z.array(z.object({ path: rawPathSchema, before: z.string().nullable(), after: z.string().nullable() })),
});
export type TransactionPlan = z.infer<typeof planSchema>;
type Step = TransactionPlan['steps'][number];

/** Created in the same directory as the file that it replaces. */
const TEMP_FILE_NAME = '.fleet-keep-draft';
/** Up to this size, a synchronous read is faster than a stream. */
const MAX_SYNC_READ_BYTES = 64 * 1024;
const EXECUTABLE_BITS = 0o111;

async function computeFileDigest(root: string, path: RawPath): Promise<string | null> {
  const stat = statWithin(root, path);
  if (stat?.isSymbolicLink()) return `link ${await readlink(toDiskPath(root, path), 'latin1')}`;
  if (!stat?.isFile()) return null;
  const hash = createHash('sha256');
  if (stat.size <= MAX_SYNC_READ_BYTES) hash.update(readFileSync(toDiskPath(root, path)));
  else await pipeline(createReadStream(toDiskPath(root, path)), hash);
  return `${stat.mode & 0o100} ${hash.digest('hex')}`;
}

/** Returns the untracked paths on disk, such as ignored files, that writing the `added` files would destroy. */
export function findBlockingPaths(root: string, added: RawPath[], removed: RawPath[]): RawPath[] {
  const inodes = new Set(removed.map((path) => statWithin(root, path)?.ino));
  const findBlockersAt = (path: RawPath): RawPath[] => {
    const stat = statWithin(root, path);
    // Compares inodes, because on macOS a file whose name changes only in case exists under both names.
    if (!stat?.isDirectory()) return stat && !inodes.has(stat.ino) ? [path] : [];
    return readdirSync(toDiskPath(root, path), 'latin1').flatMap((name) =>
      findBlockersAt(`${path}/${name}` as RawPath),
    );
  };
  const notDirectories = [...new Set(added.flatMap(listParentPaths))].filter(
    (path) => !statWithin(root, path)?.isDirectory(),
  );
  return [...added, ...notDirectories].flatMap(findBlockersAt);
}

/**
 * Writes files into the user's checkout so that a crash loses nothing. All files are staged in another directory, the
 * plan is stored, and then each file is installed with one rename. A later transaction can resume the stored plan.
 */
export class CheckoutTransaction {
  private readonly stagingDirectory: string;
  private readonly planFile: string;

  /** `directory` holds the plan and the staged files, and must not be shared with another checkout. */
  constructor(
    private readonly root: string,
    private readonly directory: string,
  ) {
    this.stagingDirectory = join(directory, 'ready');
    this.planFile = join(directory, 'plan.json');
  }

  readLastPlan(): (TransactionPlan & { isUnfinished: boolean }) | undefined {
    if (!existsSync(this.planFile)) return undefined;
    const plan = planSchema.parse(JSON.parse(readFileSync(this.planFile, 'utf8')));
    return { ...plan, isUnfinished: existsSync(join(this.directory, 'unfinished')) };
  }

  /** Returns the paths of the plan whose content on disk equals the planned result. */
  async listAppliedPaths({ steps }: TransactionPlan): Promise<RawPath[]> {
    const digests = await forEachFile(steps, ({ path }) => computeFileDigest(this.root, path));
    return steps.filter(({ after }, index) => digests[index] === after).map(({ path }) => path);
  }

  /**
   * Writes `entries` to the staging directory. This runs the user's filters, which may fail, before the checkout is
   * modified.
   */
  async stageFiles(git: Git, tree: string, entries: TreeEntry[]): Promise<Step[]> {
    await rm(this.planFile, { force: true });
    await rm(this.directory, { recursive: true, force: true });
    await mkdir(this.stagingDirectory, { recursive: true, mode: 0o700 });
    const writer = git.withWorkTree(this.stagingDirectory).withEnv({ GIT_INDEX_FILE: join(this.directory, 'index') });
    await writer.run(['read-tree', tree]);
    const input = joinWithNul(entries.filter(isPresent).map(({ path }) => path));
    await writer.run(['checkout-index', '--force', '-z', '--stdin'], { input });
    await rm(join(this.directory, 'index'));
    return forEachFile(entries, async ({ path }) => ({
      path,
      before: await computeFileDigest(this.root, path),
      after: await computeFileDigest(this.stagingDirectory, path),
    }));
  }

  async storePlan(plan: TransactionPlan): Promise<void> {
    await writeFile(join(this.directory, 'unfinished'), '');
    await writeFile(`${this.planFile}.new`, JSON.stringify(plan), { flush: true });
    await rename(`${this.planFile}.new`, this.planFile);
  }

  /** Applies the steps. Returns the files that were skipped because they changed after the plan was created. */
  async applyPlan({ steps }: TransactionPlan): Promise<RawPath[]> {
    const changed: RawPath[] = [];
    const applySteps = async (selected: Step[], applyStep: (path: RawPath) => Promise<void>): Promise<void> => {
      for (const { path, before, after } of selected) {
        const currentDigest = await computeFileDigest(this.root, path);
        if (currentDigest === after) continue;
        if (currentDigest === before || currentDigest === null) await applyStep(path);
        else changed.push(path);
      }
    };
    const removals = steps.filter(({ after }) => after === null);
    await applySteps(removals, (path) => rm(toDiskPath(this.root, path)));
    const removedPaths = removals.map(({ path }) => path);
    await removeEmptyDirectories(this.root, removedPaths);
    const writes = steps.filter(({ after }) => after !== null);
    await applySteps(writes, (path) => this.installFile(path));
    await rm(join(this.directory, 'unfinished'));
    await rm(this.stagingDirectory, { recursive: true });
    return changed;
  }

  private async installFile(path: RawPath): Promise<void> {
    // Creates one level at a time, so that a symlink in place of a directory causes an error and is not followed.
    for (const directory of listParentPaths(path)) {
      if (!statWithin(this.root, directory)?.isDirectory()) await mkdir(toDiskPath(this.root, directory));
    }
    const [source, target] = [toDiskPath(this.stagingDirectory, path), toDiskPath(this.root, path)];
    const tempPath = toDiskPath(this.root, path.replace(/[^/]+$/, TEMP_FILE_NAME) as RawPath);
    const [newStats, oldStats] = [statWithin(this.stagingDirectory, path), statWithin(this.root, path)];
    await rm(tempPath, { force: true });
    if (newStats?.isSymbolicLink()) await symlink(await readlink(source, 'buffer'), tempPath);
    else await copyFile(source, tempPath, constants.COPYFILE_FICLONE);
    if (newStats?.isFile() && oldStats?.isFile()) {
      // Git stores only the executable bit, so the other permission bits come from the old file.
      const executableBits = newStats.mode & EXECUTABLE_BITS ? (oldStats.mode & 0o444) >> 2 : 0;
      await chmod(tempPath, (oldStats.mode & 0o666) | executableBits);
    }
    if (oldStats?.isDirectory() && findBlockingPaths(this.root, [path], []).length === 0)
      await rm(target, { recursive: true });
    await rename(tempPath, target);
  }
}
