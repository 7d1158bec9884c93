import { existsSync, type FSWatcher, mkdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { readCheckout } from '#worktree/checkout';
import { Git } from '#worktree/git';
import { publishRefs, withDiscardedObjects } from '#worktree/object-store';
import { getFanRefs } from '#worktree/refs';
import type { Repository } from '#worktree/repository';
import { containsStash, getStashBranch, pushStash, readStash, SHARED_STASH, type StashEntry } from '#worktree/stash';
import { TemporaryIndex } from '#worktree/temporary-index';
import { withPreviewedChanges } from '../fans/attempt-snapshot.ts';
import type { Dependencies } from '../fans/dependencies.ts';
import { type Fan, type FanAttempt, getAttemptPaneName, listLocalFanAttempts } from '../fans/fan-store.ts';
import { DebouncedWriter } from '../storage/debounced-writer.ts';

/**
 * Monitors one repository's shared stash, which an attempt can reach by bypassing the `git` wrapper. Git does not
 * record who popped an entry, so the monitor searches the worktrees for the entry's changes.
 */
export class StashMonitor {
  /** Runs one check at a time. */
  readonly checks: DebouncedWriter;
  private readonly watchers: FSWatcher[];

  constructor(
    private readonly dependencies: Dependencies<'log' | 'alerts' | 'panes'>,
    private readonly repo: Repository,
    private readonly listFans: () => Fan[],
    public entries: StashEntry[] | undefined,
    private readonly onEntries: () => void,
  ) {
    this.checks = new DebouncedWriter(
      () => (existsSync(repo.gitDir) ? this.checkStash() : Promise.resolve()),
      () => dependencies.log.warn('the stash could not be read'),
    );
    mkdirSync(join(repo.gitDir, 'logs/refs'), { recursive: true });
    const directories = ['logs/refs', 'refs', 'reftable'].map((name) => join(repo.gitDir, name)).filter(existsSync);
    const onEvent = (_event: string, name: string | null): void => {
      if (/^(stash|tables\.list)/.test(name ?? 'stash')) this.checks.scheduleSave(0);
    };
    this.watchers = directories.map((directory) => watch(directory, onEvent).on('error', () => {}));
  }

  close(): Promise<void> {
    for (const watcher of this.watchers) watcher.close();
    return this.checks.close();
  }

  private async checkStash(): Promise<void> {
    const store = Git.inStore(this.repo, process.env as Environment);
    const currentEntries = await readStash(store, SHARED_STASH);
    const removedEntries = (this.entries ?? []).filter(
      ({ commit }) => !currentEntries.some((entry) => entry.commit === commit),
    );
    for (const entry of removedEntries.toReversed()) {
      if (await this.handleRemovedEntry(store, entry)) currentEntries.unshift(entry);
    }
    this.entries = currentEntries;
    this.onEntries();
  }

  /** Returns true if the entry was pushed back onto the stash. */
  private async handleRemovedEntry(store: Git, entry: StashEntry): Promise<boolean> {
    const { dependencies } = this;
    const fans = this.listFans().filter(({ cleanedAt }) => !cleanedAt);
    const attempts = listLocalFanAttempts(fans);
    const [newest] = fans.slice(-1);
    if (!newest || (await store.resolveRef(`${entry.commit}^{commit}`)) === undefined) return false;
    const publication = { gitDir: this.repo.gitDir, commits: [entry.commit], reachable: [newest.base.commit] };
    await publishRefs(store, publication, () =>
      store.updateRefs([`update ${getFanRefs(newest.name).root}/stashes/${entry.commit} ${entry.commit}`]),
    );

    const branch = await getStashBranch(store, entry);
    const owner = attempts.find(({ attempt }) => attempt.branch === branch);
    const others = attempts.filter((candidate) => candidate !== owner);
    const [isAppliedByOwner, ...hasPopped] = await Promise.all([
      (owner ? this.isInWorktree(owner, entry) : this.isInCheckout(fans, entry)).catch(() => false),
      ...others.map((candidate) => this.hasPoppedEntry(candidate, entry).catch(() => false)),
    ]);
    if (isAppliedByOwner) return false;
    const poppingAttempts = others.filter((_, index) => hasPopped[index]);
    if (poppingAttempts.length > 0) await pushStash(store, SHARED_STASH, entry);

    const entryLabel = `${owner ? `${getAttemptPaneName(owner.fan, owner.attempt)}'s` : 'your'} stash entry "${entry.message}"`;
    for (const { fan, attempt } of poppingAttempts) {
      const message = `popped ${entryLabel}. It is back on the stash, and its changes are now in this attempt too`;
      const [name, kind] = [getAttemptPaneName(fan, attempt), 'stash' as const];
      const pane = dependencies.panes.findByName(name);
      if (pane) pane.apply({ type: 'alert', kind, message });
      else dependencies.alerts.raise({ key: `stash ${entry.commit} ${name}`, kind, message: `${name} ${message}` });
    }
    if (poppingAttempts.length === 0 && !owner && !newest.home) {
      const remedy = `If you did not drop it, \`git stash store ${entry.commit.slice(0, 12)}\` brings it back`;
      const message = `${entryLabel} was dropped while ${newest.name} was running. ${remedy}`;
      dependencies.alerts.raise({ key: `stash ${entry.commit}`, kind: 'stash', message });
    }
    return poppingAttempts.length > 0;
  }

  private isInWorktree({ fan, attempt }: FanAttempt, entry: StashEntry): Promise<boolean> {
    return withPreviewedChanges(fan, attempt, process.env as Environment, ({ snapshot }, store) =>
      containsStash(store, snapshot, entry),
    );
  }

  private hasPoppedEntry({ fan, attempt }: FanAttempt, entry: StashEntry): Promise<boolean> {
    return withPreviewedChanges(fan, attempt, process.env as Environment, async ({ snapshot }, store) => {
      return (await containsStash(store, snapshot, entry)) && !(await containsStash(store, fan.base.commit, entry));
    });
  }

  private async isInCheckout(fans: Fan[], entry: StashEntry): Promise<boolean> {
    const checkouts = new Map(fans.filter(({ home }) => !home).map(({ repository }) => [repository.root, repository]));
    for (const checkout of checkouts.values()) {
      const env = process.env as Environment;
      const containsEntry = await withDiscardedObjects(checkout.gitDir, env, async (variables) => {
        const git = Git.inCheckout(checkout, env).withEnv(variables);
        return containsStash(git, await TemporaryIndex.withCopy(git, (index) => readCheckout(index, [])), entry);
      });
      if (containsEntry) return true;
    }
    return false;
  }
}
