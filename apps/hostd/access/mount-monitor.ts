import { type FSWatcher, lstatSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Environment } from '#protocol/environment';
import type { FleetPaths } from '#protocol/paths';
import type { Pane } from '../panes/pane.ts';
import type { NewAlert } from '../storage/host-alerts.ts';
import { tracePath } from '../system/path-trace.ts';
import { listChildPids } from '../system/processes.ts';
import { mountInNamespace, readMountPoints } from '../confinement/extra-mounts.ts';
import { prepareFleetFiles } from '../confinement/fleet-files.ts';
import { listReplaceableLinks } from '../confinement/protected-paths.ts';
import { listStartUpPaths, findStartUpFiles } from '../confinement/start-up-files.ts';
import { identifyInode } from '../confinement/temporary-entries.ts';
import { tryWatch } from '../system/try-call.ts';

/** Lets an editor's save, or `rm -r DIR && ln -s ... DIR`, finish before the paths are checked. */
const DEBOUNCE_MS = 250;

/** Differs once another file is at `path`. Undefined if none is. */
function identifyFile(path: string): string | undefined {
  const { realPath, exists, links } = tracePath(path);
  if (!exists) return undefined;
  const allStats = [realPath, ...links].map((entry) => lstatSync(entry, { throwIfNoEntry: false }));
  return allStats.map(identifyInode).join();
}

/**
 * A mount belongs to one inode. Linux drops it from every pane when that file or directory is deleted or replaced from
 * outside, and a path that does not exist cannot have one. This class makes the missing mounts in running panes, and
 * reports start-up files that appear.
 */
export class MountMonitor {
  /** ~/.ssh is hidden as a whole. */
  private readonly startUpPaths = listStartUpPaths(process.env as Environment).filter(
    (path) => !path.includes('/.ssh/'),
  );
  private readonly settingsDirectory: string;
  private identities = new Map<string, string | undefined>();
  private watchers: FSWatcher[] = [];
  private timer: NodeJS.Timeout | undefined;
  /** Whether a confined command has run since the paths were last checked. */
  private hadConfinedCommand = false;

  constructor(
    private readonly paths: FleetPaths,
    private readonly listPanes: () => Pane[],
    private readonly raiseAlert: (alert: NewAlert) => void,
  ) {
    this.settingsDirectory = dirname(paths.config);
  }

  /** To be called before a confined command starts. */
  startWatching(): void {
    if (!this.hadConfinedCommand) this.recordPaths();
    this.hadConfinedCommand = true;
  }

  async repairMounts(): Promise<void> {
    const panes = this.listConfinedPanes();
    if (panes.length === 0) return;
    const files = prepareFleetFiles(this.paths);
    this.startWatching();
    for (const { spec, run } of panes) {
      const { state, data, config } = this.paths;
      const readOnly = [...findStartUpFiles({}, spec.spawnedBy ? undefined : spec.cwd), ...files.readOnly];
      const links = listReplaceableLinks([...this.startUpPaths, state, data, config], readOnly, files);
      // bubblewrap's child is the pane's init process. Its mounts are complete once the program runs.
      const [pid] = run?.programPid ? listChildPids(run.pid) : [];
      if (!run || pid === undefined) continue;
      try {
        const mounted = readMountPoints(pid);
        const missing = [...readOnly, ...links].filter((path) => !mounted.has(path));
        const hidden = mounted.has(files.hidden) ? undefined : { directory: files.hidden, shared: files.shared };
        if (missing.length > 0 || hidden) await mountInNamespace(pid, { readOnly: missing, hidden });
      } catch {
        if (listChildPids(run.pid).length === 0) continue;
        const message = `${spec.name} can reach a protected path that was replaced; \`fleet kill\` and \`fleet resume\` it`;
        this.raiseAlert({ key: `unprotected ${run.id}`, kind: 'confinement', message });
      }
    }
  }

  private listConfinedPanes(): Pane[] {
    return this.listPanes().filter(({ isAlive, spec }) => isAlive && spec.confined);
  }

  private recordPaths(): void {
    const paths = [...this.startUpPaths, this.settingsDirectory, this.paths.config, this.paths.data];
    this.identities = new Map(paths.map((path) => [path, identifyFile(path)]));
    this.stopWatchers();
    for (const directory of new Set(paths.map((path) => tracePath(dirname(path)).realPath)))
      this.watchers.push(...tryWatch(directory, (event) => event === 'rename' && this.scheduleCheck()));
  }

  private stopWatchers(): void {
    for (const watcher of this.watchers.splice(0)) watcher.close();
  }

  private scheduleCheck(): void {
    if (this.timer) return;
    this.timer = setTimeout(() => void this.checkPaths(), DEBOUNCE_MS).unref();
  }

  private async checkPaths(): Promise<void> {
    this.timer = undefined;
    const before = this.identities;
    this.recordPaths();
    const changed = [...this.identities].filter(([path, identity]) => identity !== before.get(path));
    for (const [path, identity] of changed) {
      const isNew = path === this.settingsDirectory || (this.startUpPaths.includes(path) && !before.get(path));
      if (!identity || !isNew) continue;
      const message = `${path} was created after a confined pane had started. If you did not create it, read it: it can run programs as you`;
      this.raiseAlert({ key: `created ${path} ${identity}`, kind: 'confinement', message });
    }
    if (changed.length === 0) return;
    if (this.listConfinedPanes().length === 0) {
      this.hadConfinedCommand = false;
      return this.stopWatchers();
    }
    const repair = this.repairMounts();
    // The repair has created fleet's own directories again, which is no cause for an alert.
    this.identities.set(this.settingsDirectory, identifyFile(this.settingsDirectory));
    await repair;
  }
}
