import { readdirSync } from 'node:fs';
import { mkdir, open, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { runSerialized } from '#protocol/keyed-mutex';
import { streamDiff } from '#worktree/diff';
import { removeDirectories } from '#worktree/remove-directories';
import { createStandaloneCheckout } from '#worktree/standalone-checkout';
import type { Dependencies } from '../fans/dependencies.ts';
import { computeShortHash, type Fan } from '../fans/fan-store.ts';
import type { Pane } from '../panes/pane.ts';
import type { ReviewSpec } from '../storage/pane-spec.ts';
import type { Service } from '../system/service.ts';
import { readOrEmpty } from '../system/try-call.ts';
import { CommentStore } from './comment-store.ts';

interface ReviewRequest {
  attempts: ReviewSpec['attempts'];
  /** Identifies the agent and its instructions. */
  key: string;
  env: Environment;
  signal: AbortSignal;
}

const listDirectory = (directory: string): string[] =>
  readOrEmpty(() => readdirSync(directory)).map((name) => join(directory, name));

/** Writes the task, and each attempt's files and patch. */
async function writeCopies(fan: Fan, directory: string, { attempts, env, signal }: ReviewRequest): Promise<void> {
  await removeDirectories(directory);
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await writeFile(join(directory, 'task.md'), `${fan.prompt}\n`, { flag: 'wx' });
  for (const { name, base, commit } of attempts) {
    await createStandaloneCheckout(fan.repository, { commit, directory: join(directory, name), env });
    const patch = await open(join(directory, `${name}.patch`), 'wx');
    const options = { from: base, to: commit, forUser: true, env, signal };
    await streamDiff(fan.repository, options, (chunk) => patch.appendFile(chunk)).finally(() => patch.close());
  }
}

/** Owns the comments, and the copies of attempts that reviewers read. A reviewer's pane is removed with its fan. */
export class ReviewService implements Service {
  readonly comments: CommentStore;
  /** The working directory of every reviewer, so that an agent asks only once whether to trust it. */
  readonly root: string;

  constructor(private readonly dependencies: Dependencies<'paths' | 'log' | 'corruptFiles' | 'panes' | 'fans'>) {
    this.comments = new CommentStore(dependencies.paths.state, dependencies.corruptFiles);
    this.root = join(dependencies.paths.data, 'reviews');
  }

  start(): void {
    const { fans } = this.dependencies;
    fans.on('change', (name) => {
      if (!fans.listOpen().some((fan) => fan.name === name)) this.scheduleCleanup();
    });
    this.scheduleCleanup();
  }

  /** Waits for a cleanup or a start that is in progress. */
  close(): Promise<void> {
    return runSerialized(this.root, async () => {});
  }

  /** Returns the running reviewer of the same request, or else writes the copies and calls `startPane`. */
  startReviewer(fan: Fan, request: ReviewRequest, startPane: (review: ReviewSpec) => Promise<Pane>): Promise<Pane> {
    const { attempts, key } = request;
    const name = `${fan.name}-${computeShortHash(JSON.stringify([fan.id, attempts, key]))}`;
    const directory = join(this.root, name);
    return runSerialized(this.root, async () => {
      const { panes } = this.dependencies;
      const running = panes.all().find(({ spec, isAlive }) => isAlive && spec.review?.directory === directory);
      if (running) return running;
      await this.removeUnusedCopies();
      // A running reviewer can write to `root`, and could redirect the daemon's writes with a symbolic link.
      const stagingDirectory = join(`${this.root}.new`, 'copies');
      await writeCopies(fan, stagingDirectory, request);
      await mkdir(this.root, { recursive: true, mode: 0o700 });
      await removeDirectories(directory);
      await rename(stagingDirectory, directory);
      return startPane({ fanId: fan.id, directory, attempts });
    });
  }

  private scheduleCleanup(): void {
    const { panes, fans, log } = this.dependencies;
    runSerialized(this.root, async () => {
      const isClosed = (review: ReviewSpec): boolean => !fans.listOpen().some(({ id }) => id === review.fanId);
      for (const pane of panes.all()) if (pane.spec.review && isClosed(pane.spec.review)) await panes.remove(pane);
      await this.removeUnusedCopies();
      await this.comments.deleteOthers(fans.all());
    }).catch(() => log.error('old reviews not removed'));
  }

  private async removeUnusedCopies(): Promise<void> {
    const used = new Set(this.dependencies.panes.all().map(({ spec }) => spec.review?.directory));
    for (const directory of listDirectory(this.root)) if (!used.has(directory)) await removeDirectories(directory);
  }
}
