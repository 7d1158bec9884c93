import { existsSync, type FSWatcher, renameSync, rmSync, watch } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { formatTruncatedList, sanitizeLine, shellQuote } from '#protocol/text';
import { isCheckoutOf } from '#worktree/admin-directory';
import { Git } from '#worktree/git';
import { getGuardDirectory, isOwnedRef } from '#worktree/guard';
import { publishRefs } from '#worktree/object-store';
import { getFanRefs } from '#worktree/refs';
import type { Repository } from '#worktree/repository';
import {
  findDamagedRefs,
  listChangedNames,
  listUserWorktrees,
  readSharedState,
  type RefDamage,
  type SharedState,
  sharedStateSchema,
} from '#worktree/shared-state';
import { type Fan, getAttemptPaneName, listLocalAttempts, listLocalFanAttempts } from '../fans/fan-store.ts';
import type { Pane } from '../panes/pane.ts';
import { DebouncedWriter } from '../storage/debounced-writer.ts';
import type { HostAlerts } from '../storage/host-alerts.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import type { Quarantine } from '../storage/stored-file.ts';
import { saveBackup } from './git-backups.ts';
import { mayBeWorking, PaneActivity } from './pane-activity.ts';

/** One git command touches several of the watched files. */
const DEBOUNCE_MS = 100;
/** How often the processes of working panes are sampled. A file event is also assumed to arrive within this time. */
const SAMPLE_INTERVAL_MS = 1000;
/** inotify watches are limited. A deletion in any further directory is detected through `packed-refs.lock`. */
const MAX_REF_DIRECTORIES = 50;
/** The branches that fleet creates and deletes for the attempts of any fan. */
const ATTEMPT_BRANCH = /^refs\/heads\/fleet(-[^/]+)?\//;
/** A longer command goes into a script, so that the alert's size limit never truncates it. */
const MAX_COMMAND_LENGTH = 1000;
/** The watched entries of the git directory. The last two reveal a commit on a branch with a slash in its name. */
const WATCHED_NAME = /^(config|hooks|packed-refs(\.lock)?|worktrees|COMMIT_EDITMSG|ORIG_HEAD)$/;

const formatCommand = (argv: string[]): string => argv.map(shellQuote).join(' ');

type ChangeKind = keyof SharedState;

const storedSchema = z.object({
  state: sharedStateSchema,
  /** The value that each open alert restores. `null` means that the entry was absent. */
  reported: z.array(z.object({ kind: sharedStateSchema.keyof(), name: z.string(), value: z.string().nullable() })),
});
type StoredState = z.infer<typeof storedSchema>;
type SharedStateChange = StoredState['reported'][number] & { damage?: RefDamage };

interface RepositoryMonitorDependencies {
  stateDirectory: string;
  /** True if the previous daemon monitored this repository and stored its state. */
  isResumed: boolean;
  alerts: Pick<HostAlerts, 'raise' | 'withdraw'>;
  corruptFiles: Quarantine;
  /** The fans of this repository that have had a running agent since monitoring began. */
  listFans: () => Fan[];
  listPanes: () => Pane[];
  /** Called at each sampling interval. */
  onInterval: () => void;
  /** Called when the last orphaned process of an attempt has exited. */
  onOrphansExited: (repository: Repository) => void;
  onFailure: () => void;
}

/**
 * Monitors the shared git state that an attempt can change only by bypassing the `git` wrapper, and raises an alert
 * with the command that restores it. Git does not record who made a change, so it is attributed to the user if no
 * attempt can have made it. If the user probably made it too, the command is only saved.
 */
export class RepositoryMonitor {
  /** Runs one check at a time. */
  readonly checks: DebouncedWriter;
  private readonly activity = new PaneActivity(() => listUserWorktrees(this.repo));
  private readonly timer = setInterval(() => this.onInterval(), SAMPLE_INTERVAL_MS).unref();
  /** Stays the same when the repository moves, so that earlier alerts can be withdrawn. */
  private readonly alertPrefix: string;
  private lastCheckTime = 0;
  private hadOrphans = false;
  /** The time of the first file event that no check has handled. */
  private firstEventTime: number | undefined;
  private document: PersistentDocument<StoredState>;
  private stored: StoredState | undefined;
  private watchers: FSWatcher[] = [];
  /** While the daemon was down, any attempt may have been working. */
  private isAfterRestart: boolean;

  constructor(
    private repo: Repository,
    private readonly dependencies: RepositoryMonitorDependencies,
  ) {
    this.alertPrefix = `repository ${repo.gitDir}`;
    this.document = this.createDocument();
    if (dependencies.isResumed) this.stored = this.document.load();
    this.isAfterRestart = this.stored !== undefined;
    this.checks = new DebouncedWriter(
      () => (existsSync(this.repo.gitDir) ? this.checkSharedState() : Promise.resolve()),
      dependencies.onFailure,
    );
  }

  private get path(): string {
    return join(this.dependencies.stateDirectory, `repository-${computeDigest(this.repo.gitDir).slice(0, 16)}.json`);
  }

  private createDocument(): PersistentDocument<StoredState> {
    return new PersistentDocument({
      path: this.path,
      schema: storedSchema,
      corruptFiles: this.dependencies.corruptFiles,
      serialize: () => this.stored as StoredState,
      onSaveFailure: this.dependencies.onFailure,
    });
  }

  /** Continues with the known state at a new path, so that changes made since the move are reported. */
  relocate(repo: Repository): void {
    const oldPath = this.path;
    this.repo = repo;
    void this.document.close();
    this.document = this.createDocument();
    if (existsSync(oldPath)) renameSync(oldPath, this.path);
    // The closed document may have had a save pending.
    if (this.stored) this.document.scheduleSave(0);
    this.checks.scheduleSave(0);
  }

  /** The next daemon continues from the stored state. */
  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.checks.close();
    await this.document.close();
    for (const watcher of this.watchers) watcher.close();
  }

  /** Call when no attempt is running. Deletes the stored state, because later changes are the user's. */
  async end(): Promise<void> {
    rmSync(this.path, { force: true });
    await this.close();
  }

  /** Whether the last sample showed an orphaned process of an attempt. */
  hasOrphans(): boolean {
    return this.listPanes().some((pane) => this.activity.hasOrphan(pane));
  }

  private listPanes(): Pane[] {
    const fans = this.dependencies.listFans();
    return this.dependencies.listPanes().filter(({ spec }) => fans.some((fan) => fan.name === spec.fan));
  }

  private recordSample(): void {
    this.activity.recordSample(this.listPanes());
    this.hadOrphans ||= this.hasOrphans();
  }

  private onInterval(): void {
    if (this.hadOrphans || this.listPanes().some(mayBeWorking)) this.recordSample();
    if (this.hadOrphans && !this.hasOrphans()) {
      this.hadOrphans = false;
      this.dependencies.onOrphansExited(this.repo);
    }
    this.dependencies.onInterval();
  }

  /** Called for each check, because a directory may have been created or replaced. */
  private watchDirectories(): void {
    const previous = this.watchers;
    const refs = Object.keys(this.stored?.state.refs ?? {}).filter((ref) => !ATTEMPT_BRANCH.test(ref));
    const refDirectories = [...new Set(['refs/heads', 'refs/tags', ...refs.map(dirname)])];
    this.watchers = ['', 'hooks', 'worktrees', 'reftable', ...refDirectories.slice(0, MAX_REF_DIRECTORIES)]
      .filter((directory) => existsSync(join(this.repo.gitDir, directory)))
      .map((directory) =>
        watch(join(this.repo.gitDir, directory), (_event, name) => {
          if (directory === '' && !WATCHED_NAME.test(name ?? 'config')) return;
          this.firstEventTime ??= Date.now();
          this.checks.scheduleSave(DEBOUNCE_MS);
        }).on('error', () => {}),
      );
    for (const watcher of previous) watcher.close();
  }

  private async checkSharedState(): Promise<void> {
    this.watchDirectories();
    // If this check fails, the next one covers the same period.
    this.lastCheckTime = this.firstEventTime ?? this.lastCheckTime;
    this.firstEventTime = undefined;
    const [startTime, changeTime] = [Date.now(), this.lastCheckTime - SAMPLE_INTERVAL_MS];
    const { alerts } = this.dependencies;
    const store = Git.inStore(this.repo, process.env as Environment);
    const state = await readSharedState(store, this.repo.gitDir);
    const { state: before = state, reported: previouslyReported = [] } = this.stored ?? {};
    const reported = previouslyReported.filter(({ kind, name, value }) => (state[kind][name] ?? null) !== value);
    for (const change of previouslyReported) if (!reported.includes(change)) alerts.withdraw(this.getAlertKey(change));

    const suspects = this.findSuspects(changeTime);
    for (const change of await this.findChanges(store, before, state, suspects)) {
      if (previouslyReported.some(({ kind, name }) => kind === change.kind && name === change.name)) continue;
      // A confined attempt cannot write to the user's worktrees.
      const panes = suspects[change.kind].filter(({ spec }) => change.damage !== 'rewrite' || !spec.confined);
      const message = await this.describeChange(store, change, panes);
      if (message === undefined) continue;
      if (this.isProbablyByUser(change, changeTime)) {
        await saveBackup(this.dependencies.stateDirectory, Buffer.from(`${new Date().toISOString()} ${message}\n`));
        continue;
      }
      // The user may have seen an alert with the same key from an earlier monitor.
      alerts.withdraw(this.getAlertKey(change));
      alerts.raise({ key: this.getAlertKey(change), kind: 'repository', message });
      reported.push({ kind: change.kind, name: change.name, value: change.value });
    }
    this.isAfterRestart = false;
    this.lastCheckTime = startTime;
    const isChanged = JSON.stringify({ state, reported }) !== JSON.stringify(this.stored);
    this.stored = { state, reported };
    // The document reports and retries a failed save.
    if (isChanged) await this.document.saveNow().catch(() => {});
    if (Object.keys(state.refs).some((ref) => before === state || !(ref in before.refs))) this.watchDirectories();
  }

  /** A routine change needs less evidence, because an editor or a script may have made it for the user. */
  private isProbablyByUser({ kind, damage = 'other' }: SharedStateChange, time: number): boolean {
    if (damage !== 'other') return this.activity.mayUserHaveRunCommand(time);
    return kind !== 'worktrees' && this.activity.hasUserTypedCommand(time);
  }

  private getAlertKey({ kind, name }: SharedStateChange): string {
    return `${this.alertPrefix} ${kind} ${name}`;
  }

  /** Returns the panes that can have made each kind of change at or after `time`. */
  private findSuspects(time: number): Record<ChangeKind, Pane[]> {
    const panes = this.listPanes();
    this.recordSample();
    const writers = panes.filter((pane) => this.isAfterRestart || this.activity.mayHaveWrittenFile(pane, time));
    return {
      config: writers,
      hooks: writers.filter(({ spec }) => !spec.confined),
      refs: panes.filter((pane) => this.isAfterRestart || this.activity.mayHaveRunCommand(pane, time)),
      worktrees: panes,
    };
  }

  private async findChanges(
    store: Git,
    before: SharedState,
    after: SharedState,
    suspects: Record<ChangeKind, Pane[]>,
  ): Promise<SharedStateChange[]> {
    const { gitDir } = this.repo;
    const fans = this.dependencies.listFans();
    const isAttemptRef = (ref: string, value: string): boolean =>
      ATTEMPT_BRANCH.test(ref) ||
      fans.flatMap(listLocalAttempts).some(({ branch }) => isOwnedRef(gitDir, branch, ref, value));
    const bases = fans.map(({ base }) => base.head);
    const comparison = { gitDir, before: before.refs, after: after.refs, bases, isAttemptRef };
    const isNewRemote = (key: string): boolean => /^remote\..+\.(url|fetch)$/.test(key) && !(key in before.config);
    const damagedRefs = suspects.refs.length > 0 ? await findDamagedRefs(store, comparison) : undefined;
    const names: Record<ChangeKind, string[]> = {
      config: listChangedNames(before.config, after.config).filter((key) => !isNewRemote(key)),
      hooks: listChangedNames(before.hooks, after.hooks),
      refs: [...(damagedRefs?.keys() ?? [])],
      worktrees: Object.keys(before.worktrees).filter((guardId) => !(guardId in after.worktrees)),
    };
    return sharedStateSchema
      .keyof()
      .options.flatMap((kind) =>
        names[kind].map((name) => ({ kind, name, value: before[kind][name] ?? null, damage: damagedRefs?.get(name) })),
      );
  }

  /** Backs up the old value and returns the alert message, or undefined if the change needs no alert. */
  private async describeChange(store: Git, change: SharedStateChange, suspects: Pane[]): Promise<string | undefined> {
    const { gitDir } = this.repo;
    const { kind, name, value } = change;
    if (kind === 'worktrees') {
      const attempts = listLocalFanAttempts(this.dependencies.listFans());
      const lost = attempts.find(({ attempt }) => basename(getGuardDirectory(gitDir, attempt.branch)) === name);
      if (!lost || lost.fan.cleanedAt !== undefined) return undefined;
      const command = `fleet clean ${lost.fan.name} && fleet restore ${lost.fan.name}`;
      return `the worktree of ${getAttemptPaneName(lost.fan, lost.attempt)} was removed from git. \`${command}\` stops the fan and restores it`;
    }

    // A cache has no user, and fleet itself writes its config.
    if (kind !== 'refs' && this.repo.root === gitDir) return undefined;
    if (suspects[0]?.spec.fan === undefined) return undefined;
    if (kind === 'refs' && value !== null) {
      const { root, base } = getFanRefs(suspects[0].spec.fan);
      await publishRefs(store, { gitDir, commits: [value], reachable: [base] }, () =>
        store.updateRefs([`update ${root}/branches/${value} ${value}`]),
      );
    }
    const subject = { config: `the git config ${name}`, hooks: `the ${name} hook`, refs: name }[kind];
    const names = formatTruncatedList(suspects.map(({ spec }) => spec.name));
    const command = await this.formatRestoreCommand(change);
    return sanitizeLine(
      `${subject} of ${this.repo.root} was changed or removed, either by you or by ${names}. If it was not you, \`${command}\` restores it`,
    );
  }

  private async formatRestoreCommand(change: SharedStateChange): Promise<string> {
    const commands = await this.listRestoreCommands(change);
    const line = (await this.formatCheckoutCommand(change)) + commands.map(formatCommand).join(' && ');
    const isPrintable = line.length <= MAX_COMMAND_LENGTH && sanitizeLine(line) === line && !line.includes('`');
    return isPrintable
      ? line
      : `sh ${shellQuote(await saveBackup(this.dependencies.stateDirectory, Buffer.from(`${line}\n`)))}`;
  }

  /** After `git reset --hard` in the checkout, the files have to move back too. Git refuses if an edit would be lost. */
  private async formatCheckoutCommand({ name, value, damage }: SharedStateChange): Promise<string> {
    if (damage !== 'rewrite' || value === null || !isCheckoutOf(this.repo)) return '';
    const head = await Git.inCheckout(this.repo, process.env as Environment).queryText([
      'symbolic-ref',
      '--quiet',
      'HEAD',
    ]);
    const branch = name.replace('refs/heads/', '');
    return head === name ? `${formatCommand(['git', '-C', this.repo.root, 'checkout', '-B', branch, value])} || ` : '';
  }

  private async listRestoreCommands({ kind, name, value }: SharedStateChange): Promise<string[][]> {
    const { gitDir } = this.repo;
    if (kind === 'refs') return [['git', `--git-dir=${gitDir}`, 'update-ref', name, value ?? '']];
    if (kind === 'config') {
      const config = ['git', 'config', '--file', join(gitDir, 'config')];
      if (value === null) return [[...config, '--unset-all', name]];
      const values = value.split('\0').slice(0, -1);
      return values.map((each, index) => [...config, index === 0 ? '--replace-all' : '--add', name, each]);
    }
    const hook = join(gitDir, 'hooks', name);
    const removal = ['rm', '-f', hook];
    if (value === null) return [removal];
    const [, mode = '', content = ''] = /^(\w+) (.*)$/s.exec(value) ?? [];
    const preparation = [['mkdir', '-p', join(gitDir, 'hooks')], removal];
    if (mode === 'link') return [...preparation, ['ln', '-s', content, hook]];
    const backupPath = await saveBackup(this.dependencies.stateDirectory, Buffer.from(content, 'base64'));
    return [...preparation, ['install', '-m', mode, backupPath, hook]];
  }
}
