import { createHash } from 'node:crypto';
import { FleetError } from '#protocol/errors';
import type { Origin } from '#protocol/methods';
import { findCommonGitDir } from '#worktree/directory-status';
import { findAttemptPaneView, type HostLookup } from '../fans/attempt-host.ts';
import { isUnfinished } from '../fans/fan-store.ts';
import type { FanStore } from '../fans/fan-store.ts';
import type { HostRegistry } from '../links/replication/host-registry.ts';
import type { BoardState } from './board-state.ts';

const computeHash = (text: string): string => createHash('sha256').update(text).digest('base64url').slice(0, 16);

/** Ignores case and whitespace differences in `text`. */
export function computeTaskFingerprint(repository: string, text: string): string {
  return computeHash(`${repository}\0${text.normalize().trim().replace(/\s+/g, ' ').toLowerCase()}`);
}

export function createDuplicateError(original: string): FleetError {
  const message = `${original} has the same text, and is still active`;
  return new FleetError('duplicate', message, 'Add --force to run it anyway. `fleet status` shows the original.');
}

type DuplicateDetectorDependencies = HostLookup & {
  registry: HostRegistry;
  fans: FanStore;
};

/** Rejects a task or fan whose prompt is already active in the same repository. */
export class DuplicateDetector {
  private readonly startingFans = new Set<{ fingerprint: string; signal: AbortSignal; result: Promise<unknown> }>();

  constructor(
    private readonly state: BoardState,
    private readonly dependencies: DuplicateDetectorDependencies,
  ) {}

  /** Identifies one repository on this host. The key is empty outside a repository. */
  computeRepositoryKey(gitDir: string | undefined): string {
    return gitDir === undefined ? '' : computeHash(`${this.state.shards.own.hostId}\0${gitDir}`);
  }

  async resolveRepositoryKey({ cwd, env }: Origin): Promise<string> {
    return this.computeRepositoryKey(await findCommonGitDir(cwd, env).catch(() => undefined));
  }

  /** Returns a description of each running or queued job, by fingerprint. */
  listActiveJobs(): Map<string, string> {
    const { dependencies } = this;
    const { shards } = this.state;
    const active = new Map([...this.startingFans].map(({ fingerprint }) => [fingerprint, 'a fan that is starting']));
    const fansWithLivePanes = new Set(dependencies.registry.listPanes().map(({ pane }) => pane.alive && pane.fan));
    for (const fan of dependencies.fans.all().toReversed()) {
      // Repeating the command resumes a fan whose start was interrupted, so that is not a duplicate.
      if (!fansWithLivePanes.has(fan.name) || fan.home || isUnfinished(fan)) continue;
      if (!fan.attempts.some((attempt) => findAttemptPaneView(dependencies, fan, attempt)?.alive)) continue;
      const repository = this.computeRepositoryKey(fan.repository.gitDir);
      active.set(computeTaskFingerprint(repository, fan.prompt), `fan ${fan.name}`);
    }
    for (const shard of shards.all.toReversed()) {
      for (const { id, end, fingerprint } of [...shard.task.values()].reverse()) {
        if (!end) active.set(fingerprint, `task ${shard === shards.own ? id : `${shard.name}:${id}`}`);
      }
    }
    return active;
  }

  /**
   * Runs `start` unless the same job is active. Of two concurrent calls, one is rejected. A start whose `signal` was
   * aborted may still be rolled back, so its result is awaited before it counts as active.
   */
  async startFanUnlessDuplicate<Started>(
    { prompt, force, signal }: { prompt: string; force?: boolean; signal: AbortSignal },
    origin: Origin,
    start: () => Promise<Started>,
  ): Promise<Started> {
    const fingerprint = computeTaskFingerprint(await this.resolveRepositoryKey(origin), prompt);
    const interrupted = [...this.startingFans].filter(
      (each) => each.fingerprint === fingerprint && each.signal.aborted,
    );
    await Promise.allSettled(interrupted.map(({ result }) => result));
    const original = force ? undefined : this.listActiveJobs().get(fingerprint);
    if (original) throw createDuplicateError(original);
    const result: Promise<Started> = start().finally(() => this.startingFans.delete(starting));
    const starting = { fingerprint, signal, result };
    this.startingFans.add(starting);
    return result;
  }
}
