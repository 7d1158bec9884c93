import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { readGitLink } from '#worktree/admin-directory';
import type { Repository } from '#worktree/repository';
import type { StashEntry } from '#worktree/stash';
import type { Dependencies } from '../fans/dependencies.ts';
import { type Fan, listLocalAttempts } from '../fans/fan-store.ts';
import { locateFan } from '../fans/locate-fan.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import type { Service } from '../system/service.ts';
import { removeExpiredBackups } from './git-backups.ts';
import { RepositoryMonitor } from './repository-monitor.ts';
import { StashMonitor } from './stash-monitor.ts';

const SAVE_DELAY_MS = 100;
const entriesSchema = z.array(z.object({ commit: z.string(), message: z.string() }));
const storedSchema = z.object({
  watches: z.array(z.object({ fans: z.array(z.string()), entries: entriesSchema.optional() })),
});

type SharedStateDependencies = Dependencies<
  'paths' | 'log' | 'corruptFiles' | 'alerts' | 'panes' | 'fans' | 'registry'
>;

interface Monitors {
  /** The fans that have had a running agent since monitoring began. */
  fanNames: Set<string>;
  stash: StashMonitor;
  repository: RepositoryMonitor;
}

const checkNow = ({ stash, repository }: Monitors): Promise<unknown> =>
  Promise.allSettled([stash.checks.saveNow(), repository.checks.saveNow()]);

/** Runs the monitors of each repository with a running attempt, and resumes them after a daemon restart. */
export class SharedStateMonitors implements Service {
  private readonly byGitDir = new Map<string, Monitors>();
  private readonly document: PersistentDocument<z.infer<typeof storedSchema>>;

  constructor(private readonly dependencies: SharedStateDependencies) {
    this.document = new PersistentDocument({
      path: join(dependencies.paths.state, 'stashes.json'),
      schema: storedSchema,
      corruptFiles: dependencies.corruptFiles,
      serialize: () => ({
        watches: [...this.byGitDir.values()].map(({ fanNames, stash }) => ({
          fans: [...fanNames],
          entries: stash.entries,
        })),
      }),
      onSaveFailure: () => dependencies.log.error('stashes not saved'),
    });
  }

  start(): void {
    this.dependencies.registry.events.on('change', this.onPaneChange);
    this.dependencies.fans.on('change', this.onFanChange);
    void this.pruneBackups();
    for (const stored of this.document.load()?.watches ?? []) {
      for (const fan of this.findFans(stored.fans)) {
        this.ensureMonitors(fan, stored.entries);
        void this.stopIfIdle(fan);
      }
    }
  }

  /** Resolves once the stash and the shared state have been read, which must happen before the agent starts. */
  async monitorFan(fan: Fan): Promise<void> {
    const isMonitored = this.byGitDir.get(fan.repository.gitDir)?.fanNames.has(fan.name);
    const monitors = this.ensureMonitors(fan);
    if (!monitors) return;
    // Each further attempt adds a worktree to the shared state, and does not affect the stash.
    if (isMonitored && monitors.stash.entries) await Promise.allSettled([monitors.repository.checks.saveNow()]);
    else await checkNow(monitors);
  }

  private readonly onPaneChange = (id?: string): void => {
    const pane = id === undefined ? undefined : this.dependencies.panes.get(id);
    const fan = this.dependencies.fans.find(pane?.spec.fan);
    if (!pane || !fan) return;
    if (!pane.isAlive) void this.stopIfIdle(fan);
    else if (!this.byGitDir.get(fan.repository.gitDir)?.fanNames.has(fan.name)) void this.monitorFan(fan);
  };

  /** Moves the monitors of a repository whose new path has been found. */
  private readonly onFanChange = (name: string): void => {
    const repository = this.dependencies.fans.find(name)?.repository;
    if (!repository || this.byGitDir.has(repository.gitDir) || !existsSync(repository.gitDir)) return;
    const [oldGitDir, previous] =
      [...this.byGitDir].find(([gitDir, { fanNames }]) => fanNames.has(name) && !existsSync(gitDir)) ?? [];
    if (oldGitDir === undefined || !previous) return;
    try {
      const stash = this.startStashMonitor(repository, previous.fanNames, previous.stash.entries);
      this.byGitDir.set(repository.gitDir, { ...previous, stash }).delete(oldGitDir);
      void previous.stash.close();
      previous.repository.relocate(repository);
    } catch {
      this.dependencies.log.warn('a moved repository cannot be watched');
    }
  };

  /** A guard refers to the repository by path, so it needs an update as soon as `git worktree repair` reveals a move. */
  private locateMovedFans(fans: Fan[]): void {
    for (const fan of fans.filter(({ repository }) => !existsSync(repository.gitDir))) {
      if (!listLocalAttempts(fan).some(({ worktree }) => existsSync(readGitLink(worktree) ?? ''))) continue;
      locateFan(this.dependencies.fans, fan.name, { env: process.env as Environment }).catch(() =>
        this.dependencies.log.warn('a moved repository could not be located'),
      );
    }
  }

  async close(): Promise<void> {
    this.dependencies.fans.off('change', this.onFanChange);
    this.dependencies.registry.events.off('change', this.onPaneChange);
    await Promise.all(
      [...this.byGitDir.values()].flatMap(({ stash, repository }) => [stash.close(), repository.close()]),
    );
    await this.document.flush();
  }

  private findFans(names: Iterable<string>): Fan[] {
    return [...names].flatMap((name) => this.dependencies.fans.find(name) ?? []);
  }

  private ensureMonitors({ name, repository }: Fan, knownEntries?: StashEntry[]): Monitors | undefined {
    if (!existsSync(repository.gitDir)) return undefined;
    try {
      const monitors = this.byGitDir.get(repository.gitDir) ?? this.startMonitors(repository, knownEntries);
      this.byGitDir.set(repository.gitDir, monitors);
      monitors.fanNames.add(name);
      return monitors;
    } catch {
      this.dependencies.log.warn('the stash cannot be watched');
      return undefined;
    }
  }

  private startStashMonitor(repo: Repository, fanNames: Set<string>, knownEntries?: StashEntry[]): StashMonitor {
    const scheduleSave = (): void => this.document.scheduleSave(SAVE_DELAY_MS);
    return new StashMonitor(this.dependencies, repo, () => this.findFans(fanNames), knownEntries, scheduleSave);
  }

  private startMonitors(repo: Repository, knownEntries?: StashEntry[]): Monitors {
    const { paths, alerts, corruptFiles, panes, log } = this.dependencies;
    const fanNames = new Set<string>();
    const stash = this.startStashMonitor(repo, fanNames, knownEntries);
    const repository = new RepositoryMonitor(repo, {
      stateDirectory: paths.state,
      isResumed: knownEntries !== undefined,
      alerts,
      corruptFiles,
      listFans: () => this.findFans(fanNames),
      onInterval: () => this.locateMovedFans(this.findFans(fanNames)),
      onOrphansExited: (current) => void this.stopIfIdle({ repository: current }),
      listPanes: () => panes.all(),
      onFailure: () => log.warn('the shared git state could not be read'),
    });
    return { fanNames, stash, repository };
  }

  private async stopIfIdle({ repository: { gitDir } }: { repository: Repository }): Promise<void> {
    const monitors = this.byGitDir.get(gitDir);
    if (!monitors) return;
    await checkNow(monitors);
    const isFanActive = (name: string): boolean =>
      this.dependencies.fans.startingNames.has(name) ||
      this.dependencies.panes.all().some((pane) => pane.isAlive && pane.spec.fan === name);
    if (this.byGitDir.get(gitDir) !== monitors || [...monitors.fanNames].some(isFanActive)) return;
    if (monitors.repository.hasOrphans()) return;
    this.byGitDir.delete(gitDir);
    this.document.scheduleSave(SAVE_DELAY_MS);
    await Promise.all([monitors.stash.close(), monitors.repository.end()]);
    await this.pruneBackups();
  }

  private async pruneBackups(): Promise<void> {
    const { paths, alerts, log } = this.dependencies;
    const messages = alerts.listViews().map(({ message }) => message ?? '');
    await removeExpiredBackups(paths.state, messages).catch(() => log.warn('expired git backups were not removed'));
  }
}
