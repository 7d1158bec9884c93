import { type FSWatcher } from 'node:fs';
import PQueue from 'p-queue';
import type { FleetPaths } from '#protocol/paths';
import type { Pane } from '../panes/pane.ts';
import { listChildPids } from '../system/processes.ts';
import { mountInNamespace } from '../confinement/extra-mounts.ts';
import type { PrivateDirectory } from '../confinement/private-directory.ts';
import { restorePrivateDirectories } from '../confinement/temporary-mounts.ts';
import { tryWatch } from '../system/try-call.ts';

/** A mount takes one process for each pane, which a directory that exists only briefly should not cause. */
const MOUNT_DELAY_MS = 250;
/** bubblewrap's init process exits just after the program, unless there are background processes. */
const DISPOSAL_INTERVAL_MS = 2000;

interface Subscription {
  watchers: FSWatcher[];
  /** The run that the pane had before the one that gets the directory. */
  previousRunId?: number;
  paneState?: string;
}

/** Keeps the private temporary directories of panes and checks in step with the shared ones, and disposes of them. */
export class TemporaryMonitor {
  private readonly directories = new Map<PrivateDirectory, Subscription>();
  private readonly mountRuns = new PQueue({ concurrency: 1 });
  private mountTimer: NodeJS.Timeout | undefined;
  private disposalTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly paths: FleetPaths,
    private readonly listPanes: () => Pane[],
  ) {}

  /** Takes over the directories of the previous daemon. */
  start(): void {
    const roots = new Set([...this.directories.keys()].map(({ root }) => root));
    for (const directory of restorePrivateDirectories(this.paths)) {
      if (roots.has(directory.root)) continue;
      this.directories.set(directory, { watchers: this.watchEntries(directory) });
      directory.hasExited = !this.findPane(directory)?.isAlive;
      directory.synchronizeAfterRestart();
      if (directory.hasPendingMounts) this.scheduleMounts();
    }
    this.disposeUnused();
  }

  private watchEntries(directory: PrivateDirectory): FSWatcher[] {
    const changedNames = new Set<string>();
    const synchronizeChanged = (): void => {
      if (this.directories.has(directory)) for (const name of changedNames) directory.synchronizeEntry(name);
      changedNames.clear();
      if (directory.hasPendingMounts) this.scheduleMounts();
    };
    // libuv reads inotify events until none is left, so a slow listener on a busy directory would block the event loop.
    const onEvent = (event: string, name: string | null): void => {
      if (event !== 'rename' || !name) return;
      if (changedNames.size === 0) setImmediate(synchronizeChanged);
      changedNames.add(name);
    };
    // Without a watch, the pane's files are published when its state changes.
    return [directory.sharedPath, directory.path].flatMap((path) => tryWatch(path, onEvent));
  }

  /** To be called before the command starts. */
  add(directory: PrivateDirectory): void {
    const previousRunId = this.findPane(directory)?.run?.id;
    this.directories.set(directory, { watchers: this.watchEntries(directory), previousRunId });
  }

  /** Synchronous, so that the pane's files are in the shared directory before a client sees its new state. */
  onPaneChange(pane: Pane): void {
    for (const [directory, subscription] of this.directories) {
      if (directory.hasExited || directory.paneName !== pane.spec.name || pane.run?.id === subscription.previousRunId)
        continue;
      if (!pane.isAlive) this.release(directory);
      else if (subscription.paneState !== pane.view.state) directory.synchronizeAll();
      subscription.paneState = pane.view.state;
      if (directory.hasPendingMounts) this.scheduleMounts();
    }
  }

  /** To be called when the program that has `directory` has exited. */
  release(directory: PrivateDirectory): void {
    directory.hasExited = true;
    directory.synchronizeAll();
    this.disposeUnused();
  }

  disposeUnused(): void {
    clearTimeout(this.disposalTimer);
    for (const [directory, { watchers }] of this.directories) {
      if (!directory.hasExited || directory.isInUse()) continue;
      for (const watcher of watchers) watcher.close();
      this.directories.delete(directory);
      directory.dispose();
    }
    if ([...this.directories.keys()].some(({ hasExited }) => hasExited))
      this.disposalTimer = setTimeout(() => this.disposeUnused(), DISPOSAL_INTERVAL_MS).unref();
  }

  private findPane({ paneName }: PrivateDirectory): Pane | undefined {
    return this.listPanes().find(({ spec }) => spec.name === paneName);
  }

  private scheduleMounts(): void {
    // One run at a time, and at most one more that waits.
    if (this.mountTimer) return;
    this.mountTimer = setTimeout(() => void this.mountRuns.add(() => this.mountPending()), MOUNT_DELAY_MS).unref();
  }

  private async mountPending(): Promise<void> {
    this.mountTimer = undefined;
    for (const directory of this.directories.keys()) {
      const run = directory.hasPendingMounts && !directory.hasExited ? this.findPane(directory)?.run : undefined;
      // bubblewrap's child is the pane's init process. Its mounts are complete once the program runs.
      const [initPid] = run?.programPid ? listChildPids(run.pid) : [];
      const revealed = initPid ? directory.takePendingMounts() : [];
      // After a failure the entries stay hidden, which is safe.
      if (initPid && revealed.length > 0) await mountInNamespace(initPid, { readOnly: [], revealed }).catch(() => {});
    }
  }
}
