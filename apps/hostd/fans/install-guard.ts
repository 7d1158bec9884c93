import { accessSync, constants, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { sanitizeLine } from '#protocol/text';
import { findRealPath, findRealPaths } from '../confinement/paths.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import { isWithin } from '../system/path-trace.ts';
import type { Service } from '../system/service.ts';
import type { Dependencies } from './dependencies.ts';
import {
  backupSchema,
  type Distribution,
  listDistributions,
  readBackup,
  removeEditableInstall,
  restoreBackup,
} from './installed-distributions.ts';
import { getModulesDirectory, listNpmPackages, npmPackageSchema, replaceNpmLink } from './npm-links.ts';
import { listSiteDirectories } from './python-installs.ts';

const installSchema = z.object({ source: z.string().optional(), backup: backupSchema.optional() });
const storedSchema = z.object({
  /** By site directory, then by distribution name. */
  sites: z.record(z.string(), z.record(z.string(), installSchema)),
  /** By global prefix, then by package name. */
  npmPrefixes: z.record(z.string(), z.record(z.string(), npmPackageSchema)).default({}),
});

interface InstallGuardDependencies extends Dependencies<
  'paths' | 'log' | 'corruptFiles' | 'alerts' | 'panes' | 'registry'
> {
  /** Holds the trees that `verify` creates and deletes. */
  checksDirectory: string;
}

function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

const isInAny = (directories: string[], path: string | undefined): boolean =>
  path !== undefined && [...directories, ...findRealPaths(directories)].some((each) => isWithin(each, path));

/**
 * Records the installs of the user's Python environments and global npm prefixes, and reverts one that an attempt has
 * pointed at its worktree. That happens with `npm link`, and if a Python installer bypasses the overlay, as uv does
 * when it is given the environment's path.
 */
export class InstallGuard implements Service {
  private readonly document: PersistentDocument<z.infer<typeof storedSchema>>;
  private sites: z.infer<typeof storedSchema>['sites'] = {};
  private npmPrefixes: z.infer<typeof storedSchema>['npmPrefixes'] = {};
  /** The idle period in which each pane was last checked. */
  private readonly checkedIdleKeys = new WeakMap<object, string>();

  constructor(private readonly dependencies: InstallGuardDependencies) {
    this.document = new PersistentDocument({
      path: join(dependencies.paths.state, 'python-installs.json'),
      schema: storedSchema,
      corruptFiles: dependencies.corruptFiles,
      serialize: () => ({ sites: this.sites, npmPrefixes: this.npmPrefixes }),
      onSaveFailure: () => dependencies.log.error('Python installs not saved'),
    });
  }

  start(): void {
    const stored = this.document.load();
    this.sites = stored?.sites ?? {};
    this.npmPrefixes = stored?.npmPrefixes ?? {};
    this.dependencies.registry.events.on('change', this.onPaneChange);
  }

  async close(): Promise<void> {
    this.dependencies.registry.events.off('change', this.onPaneChange);
    await this.document.flush();
  }

  /** Call before a pane starts that can install into `prefixes`. */
  async recordInstalls(prefixes: string[]): Promise<void> {
    const { paths, panes, checksDirectory, log } = this.dependencies;
    const fleetDirectories = [paths.worktrees, checksDirectory];
    const listings = prefixes.map(async (prefix) =>
      (await listSiteDirectories(prefix)).map((site) => join(prefix, site)),
    );
    const sites = findRealPaths((await Promise.all(listings)).flat());
    const before = JSON.stringify([this.sites, this.npmPrefixes]);
    // An installer first uninstalls, so a distribution that is missing now may be one that an attempt is replacing.
    const mayBeInstalling = panes.all().some(({ isAlive, spec }) => isAlive && spec.writable !== undefined);
    this.sites = Object.fromEntries(Object.entries(this.sites).filter(([site]) => existsSync(site)));
    for (const site of sites.filter((each) => isWritable(each) && !isInAny(fleetDirectories, each))) {
      const previous = this.sites[site] ?? {};
      try {
        const installs = listDistributions(site).flatMap((distribution): [string, z.infer<typeof installSchema>][] => {
          const { name, source } = distribution;
          if (!isInAny(fleetDirectories, source)) return [[name, { source, backup: readBackup(distribution) }]];
          return Object.entries(previous).filter(([each]) => each === name);
        });
        this.sites[site] = { ...(mayBeInstalling && previous), ...Object.fromEntries(installs) };
      } catch {
        log.warn('a Python environment could not be read');
      }
    }
    // With a version manager, PATH may have only shims.
    this.recordNpmPackages([...prefixes, dirname(dirname(process.execPath))]);
    if (JSON.stringify([this.sites, this.npmPrefixes]) !== before) await this.document.saveNow().catch(() => {});
  }

  /** Reverts each editable install that imports from `worktree` or from a check's tree. `paneName` is for the alert. */
  revertInstalls(worktree: string, paneName: string): void {
    const { alerts, checksDirectory, log } = this.dependencies;
    for (const site of Object.keys(this.sites).filter((each) => findRealPath(each) === each && isWritable(each))) {
      try {
        for (const distribution of listDistributions(site)) {
          const { name, source } = distribution;
          if (!isInAny([worktree, checksDirectory], source)) continue;
          const tree = this.describeTree(source, paneName);
          const outcome = this.revertInstall(site, distribution);
          const message = sanitizeLine(`an editable install pointed your ${name} at ${tree}. ${outcome}`);
          alerts.raise({ key: `install ${site} ${name} ${Date.now()}`, kind: 'install', message });
        }
      } catch {
        log.warn('a Python environment could not be read');
      }
    }
    this.revertNpmLinks(worktree, paneName);
  }

  private recordNpmPackages(prefixes: string[]): void {
    const { paths, checksDirectory } = this.dependencies;
    const fleetDirectories = [paths.worktrees, checksDirectory];
    this.npmPrefixes = Object.fromEntries(Object.entries(this.npmPrefixes).filter(([prefix]) => existsSync(prefix)));
    for (const prefix of new Set(findRealPaths(prefixes))) {
      if (!isWritable(getModulesDirectory(prefix)) || isInAny(fleetDirectories, prefix)) continue;
      const previous = Object.entries(this.npmPrefixes[prefix] ?? {});
      const packages = [...listNpmPackages(prefix)].flatMap(([name, { source, ...install }]): typeof previous =>
        isInAny(fleetDirectories, source) ? previous.filter(([each]) => each === name) : [[name, install]],
      );
      this.npmPrefixes[prefix] = Object.fromEntries(packages);
    }
  }

  private revertNpmLinks(worktree: string, paneName: string): void {
    const { alerts, checksDirectory } = this.dependencies;
    for (const [prefix, recorded] of Object.entries(this.npmPrefixes)) {
      for (const [name, current] of listNpmPackages(prefix)) {
        if (!isInAny([worktree, checksDirectory], current.source)) continue;
        const previous = Object.hasOwn(recorded, name) ? recorded[name] : undefined;
        let outcome = previous?.link ? 'fleet restored your link' : 'fleet removed the link';
        if (previous && !previous.link) outcome += `. It had replaced your install: run \`npm install -g ${name}\``;
        try {
          replaceNpmLink(prefix, name, current, previous);
        } catch (error) {
          outcome = `Install it again: fleet could not revert that (${(error as Error).message})`;
        }
        const tree = this.describeTree(current.source, paneName);
        const message = sanitizeLine(`npm linked the global package ${name} in ${prefix} to ${tree}. ${outcome}`);
        alerts.raise({ key: `install ${prefix} ${name} ${Date.now()}`, kind: 'install', message });
      }
    }
  }

  private describeTree(source: string | undefined, paneName: string): string {
    return isInAny([this.dependencies.checksDirectory], source) ? "a check's directory" : `the worktree of ${paneName}`;
  }

  /** Returns the sentence that tells the user the result. */
  private revertInstall(site: string, distribution: Distribution): string {
    const previous = Object.entries(this.sites[site] ?? {}).find(([name]) => name === distribution.name)?.[1];
    try {
      removeEditableInstall(distribution);
      if (previous?.backup) restoreBackup(site, previous.backup);
    } catch (error) {
      return `Install it again: fleet could not restore ${site} (${(error as Error).message})`;
    }
    if (previous?.backup) return `fleet restored your install of ${previous.source} in ${site}`;
    if (previous) return `Install it again: fleet removed it from ${site}, and has no copy of your earlier install`;
    return `fleet removed it from ${site}, which did not have it before`;
  }

  /** A state that was inferred from the screen does not show that no installer is running. */
  private readonly onPaneChange = (id?: string): void => {
    const pane = id === undefined ? undefined : this.dependencies.panes.get(id);
    if (pane?.spec.writable === undefined) return;
    const { state, source, episode } = pane.status.current;
    const isIdle = !pane.isAlive || (state !== 'working' && (source === 'report' || source === 'hook'));
    const idleKey = `${pane.isAlive} ${episode.since}`;
    if (!isIdle || this.checkedIdleKeys.get(pane) === idleKey) return;
    this.checkedIdleKeys.set(pane, idleKey);
    this.revertInstalls(pane.spec.writable, pane.spec.name);
  };
}
