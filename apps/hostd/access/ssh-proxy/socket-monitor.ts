import { type FSWatcher, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import PQueue from 'p-queue';
import { matchesGlob } from '#arbiter/glob';
import { listChildPids } from '../../system/processes.ts';
import { expandGlob } from '../../system/ssh-config-files.ts';
import { mountInNamespace, readMountPoints } from '../../confinement/extra-mounts.ts';
import { findRealPath, findRealPaths } from '../../confinement/paths.ts';
import type { SshProxyAccess } from '../../confinement/ssh-access.ts';
import { listSharedTemporaryDirectories } from '../../confinement/temporary-mounts.ts';
import { tryCall, tryWatch } from '../../system/try-call.ts';

/** ssh binds a temporary path, and then links the socket to its ControlPath. */
const BIND_DELAY_MS = 50;

export interface RunningPane {
  /** The pid of the pane's bubblewrap process. */
  pid: number;
  onFailure(): void;
}

/** A pane has its own copy of each temporary directory, without these sockets. */
function selectExposedPatterns(controlPatterns: string[]): string[] {
  const temporaryDirectories = listSharedTemporaryDirectories();
  return controlPatterns.filter((pattern) => !temporaryDirectories.includes(findRealPath(dirname(pattern)) ?? ''));
}

/**
 * A directory such as the home directory cannot be hidden as a whole. This class hides, in running panes, the
 * ControlMaster sockets that are created there later.
 */
export class SshSocketMonitor {
  private watchers: FSWatcher[] = [];
  private readonly runs = new PQueue({ concurrency: 1 });
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly proxy: SshProxyAccess,
    private readonly listPanes: () => RunningPane[],
  ) {}

  /** Call again to follow a changed ssh config. */
  startWatching(): void {
    const previous = this.watchers;
    this.watchers = [...new Set(selectExposedPatterns(this.proxy.findFiles().controlPatterns))].flatMap((pattern) => {
      const onEvent = (_event: string, name: string | null): void => {
        if (matchesGlob(basename(pattern), name ?? '')) this.scheduleHiding();
      };
      return expandGlob(dirname(pattern)).flatMap((directory) => tryWatch(directory, onEvent));
    });
    for (const watcher of previous) watcher.close();
  }

  /** Also hides the key files that the ssh configs have named since a pane started. */
  scheduleHiding(): void {
    if (this.timer) return;
    this.timer = setTimeout(() => {
      // One run at a time, and at most one more that waits.
      void this.runs.add(() => {
        this.timer = undefined;
        return this.hideNewPaths();
      });
    }, BIND_DELAY_MS).unref();
  }

  private async hideNewPaths(): Promise<void> {
    const panes = this.listPanes();
    const socketDirectory = findRealPath(this.proxy.socketDirectory);
    if (panes.length === 0 || !socketDirectory) return;
    const { controlPatterns, keys } = this.proxy.findFiles();
    const masters = findRealPaths(selectExposedPatterns(controlPatterns).flatMap(expandGlob)).filter((path) =>
      tryCall(() => statSync(path))?.isSocket(),
    );
    const paths = [...masters, ...keys.map(({ path }) => path)];
    for (const pane of panes) {
      const [initPid] = listChildPids(pane.pid);
      const mounted = initPid ? tryCall(() => readMountPoints(initPid)) : undefined;
      // Only a pane that uses the proxy has its directory.
      if (!initPid || !mounted?.has(socketDirectory)) continue;
      const covered = paths.filter((path) => !mounted.has(path));
      if (covered.length === 0) continue;
      await mountInNamespace(initPid, { readOnly: [], covered }).catch(() => {
        if (listChildPids(pane.pid).length > 0) pane.onFailure();
      });
    }
  }
}
