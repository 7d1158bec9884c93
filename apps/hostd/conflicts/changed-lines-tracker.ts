import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Environment } from '#protocol/environment';
import type { ChangedLines } from '#protocol/methods/cleanup';
import { getRepositoryId, readChangedLines } from '#worktree/changed-lines';
import { listTreeDirectories } from '#worktree/commits';
import { Git } from '#worktree/git';
import { mergePreferringOurs } from '#worktree/tree-edits';
import { withPreviewedChanges } from '../fans/attempt-snapshot.ts';
import type { Dependencies } from '../fans/dependencies.ts';
import { getWorktreePath } from '../fans/locate-fan.ts';
import type { TreeWatcher } from '../system/platform-interface.ts';
import { platform } from '../system/platform.ts';

/** Agents write files in bursts. */
const DEBOUNCE_MS = 1000;
/** The pause after reading worktrees, as a multiple of the elapsed time. Limits CPU use to 20% of a core. */
const THROTTLE_FACTOR = 4;

interface TrackedAttempt {
  /** Watches only directories with tracked files, which excludes node_modules. */
  watcher?: TreeWatcher;
  status: string;
  /** The two commits that `changedLines` was computed from. */
  range?: string;
  changedLines?: ChangedLines;
}

/** Tracks the lines that each running local attempt has changed. Active only between `acquire` and its release. */
export class ChangedLinesTracker extends EventEmitter<{ change: [paneId: string] }> {
  private readonly byPane = new Map<string, TrackedAttempt>();
  private readonly pendingPaneIds = new Set<string>();
  private referenceCount = 0;
  private isBusy = false;
  private throttleMs = 0;

  constructor(private readonly dependencies: Dependencies<'panes' | 'fans' | 'log'>) {
    super();
  }

  getChangedLines(paneId: string): ChangedLines | undefined {
    return this.byPane.get(paneId)?.changedLines;
  }

  /** Starts tracking, and returns the function that releases this reference. */
  acquire(): () => void {
    const adjustReferenceCount = (delta: number): void => {
      this.referenceCount += delta;
      for (const { spec } of this.dependencies.panes.all()) this.onPaneChange(spec.id);
    };
    adjustReferenceCount(1);
    return () => adjustReferenceCount(-1);
  }

  onPaneChange(id: string): void {
    const pane = this.dependencies.panes.get(id);
    const tracked = this.byPane.get(id);
    if (this.referenceCount > 0 && pane?.isAlive && pane.spec.fan) {
      const status = `${pane.view.state} ${pane.view.tool}`;
      if (status === tracked?.status) return;
      this.byPane.set(id, Object.assign(tracked ?? {}, { status }));
      this.scheduleRead(id);
    } else if (tracked) {
      tracked.watcher?.close();
      this.byPane.delete(id);
      this.pendingPaneIds.delete(id);
    }
  }

  private scheduleRead(id?: string): void {
    if (id !== undefined) this.pendingPaneIds.add(id);
    if (this.isBusy || this.pendingPaneIds.size === 0) return;
    this.isBusy = true;
    setTimeout(() => void this.readPending(), Math.max(DEBOUNCE_MS, this.throttleMs)).unref();
  }

  private async readPending(): Promise<void> {
    const startedAt = performance.now();
    for (const id of Array.from(this.pendingPaneIds)) {
      if (this.pendingPaneIds.delete(id))
        await this.readAttempt(id).catch(() => this.dependencies.log.warn({ pane: id }, 'worktree not read'));
    }
    this.throttleMs = THROTTLE_FACTOR * (performance.now() - startedAt);
    this.isBusy = false;
    this.scheduleRead();
  }

  private async readAttempt(id: string): Promise<void> {
    const [pane, tracked] = [this.dependencies.panes.get(id), this.byPane.get(id)];
    if (!pane || !tracked) return;
    const { fan, attempt } = this.dependencies.fans.attempt(pane.spec.name);
    const env = process.env as Environment;
    const watchDirectories = async (store: Git, commit: string): Promise<boolean> => {
      const directories = await listTreeDirectories(store, commit);
      if (this.byPane.get(id) !== tracked) return false;
      tracked.watcher ??= platform.watchTree(getWorktreePath(fan, attempt), () => this.scheduleRead(id));
      return tracked.watcher.add(directories);
    };
    if (!tracked.range) await watchDirectories(Git.inStore(fan.repository, env), fan.base.commit);
    await withPreviewedChanges(fan, attempt, env, async ({ base, commit }, store) => {
      const range = `${base}..${commit}`;
      if (range === tracked.range) return;
      // A file may have been written to a new directory before it was watched.
      if (await watchDirectories(store, commit)) this.pendingPaneIds.add(id);
      // Inherited work would always overlap with the attempt that it came from.
      const inherited =
        fan.inherited &&
        (await mergePreferringOurs(store, { base: fan.base.commit, ours: base, theirs: fan.inherited.commit }));
      const changedLines = {
        repository: tracked.changedLines?.repository ?? (await getRepositoryId(store, fan.base.head)),
        fan: fan.id,
        files: await readChangedLines(store, inherited?.tree ?? base, commit),
      };
      const isNew = !isDeepStrictEqual(changedLines, tracked.changedLines);
      Object.assign(tracked, { range, changedLines });
      if (isNew) this.emit('change', id);
    });
  }
}
