import { EventEmitter, once } from 'node:events';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { CheckConfig } from '#protocol/methods/checks';
import { retryOnDisconnect } from '#protocol/retry';
import { removeDirectories } from '#worktree/remove-directories';
import { type HostLookup, requireAttemptLink } from '../fans/attempt-host.ts';
import type { Dependencies } from '../fans/dependencies.ts';
import {
  type Attempt,
  createCleanedError,
  type Fan,
  type FanStore,
  getAttemptPaneName,
  listLocalAttempts,
} from '../fans/fan-store.ts';
import type { Link } from '../links/link.ts';
import type { Pane } from '../panes/pane.ts';
import { readLoginOrigin } from '../system/login-environment.ts';
import type { Service } from '../system/service.ts';
import { AttemptMonitor } from './attempt-monitor.ts';
import { AttemptRecordReplicas } from './attempt-record-replicas.ts';
import { AttemptRecordStore } from './attempt-record-store.ts';
import type { CheckRequest } from './check-attempts.ts';
import { getChecksDirectory } from './check-batch.ts';
import { CheckQueue } from './check-queue.ts';
import { CheckRetrier } from './check-retrier.ts';
import { type CheckDependencies, listTemporaryDirectories } from './check-workspace.ts';

type VerificationDependencies = HostLookup &
  Omit<CheckDependencies, 'records' | 'removeInBackground'> &
  Dependencies<'log' | 'corruptFiles' | 'alerts' | 'panes' | 'settings'>;

export interface AttemptCheckState {
  checking: boolean;
  workedMs?: number;
}

/** The counterpart of `AttemptHost` for checks. It is bound to the attempts of one fan on one host. */
interface CheckHost {
  /** Runs `check` on that host. `env` applies only to the local host; a remote one uses its login environment. */
  runCheck(
    fan: Fan,
    check: CheckConfig,
    request: Omit<CheckRequest, 'attempts'>,
    options: { env: Environment; signal: AbortSignal },
  ): Promise<void>;
  /** Returns the states by attempt name. With `waitSignal`, first waits for the running checks. */
  loadCheckStates(fan: Fan, waitSignal?: AbortSignal): Promise<Map<string, AttemptCheckState>>;
}

/** Owns checks and verdicts. An attempt is checked on its own host, and its origin host replicates the results. */
export class VerificationService implements Service {
  readonly fans: FanStore;
  readonly records: AttemptRecordStore;
  readonly checks: CheckQueue;
  private readonly replicas: AttemptRecordReplicas;
  private readonly monitors = new Map<string, AttemptMonitor>();
  private readonly environments = new Map<string, Environment>();
  private readonly events = new EventEmitter<{ settled: [] }>().setMaxListeners(0);
  private pendingRemovals: Promise<void> = Promise.resolve();
  private isClosed = false;

  constructor(private readonly dependencies: VerificationDependencies) {
    const records = new AttemptRecordStore(dependencies);
    const removeInBackground = (directory: string): void => this.removeInBackground(directory);
    this.fans = dependencies.fans;
    this.records = records;
    this.checks = new CheckQueue({ ...dependencies, records, removeInBackground }, () => this.pendingRemovals);
    this.replicas = new AttemptRecordReplicas({ ...dependencies, records });
  }

  async start(): Promise<void> {
    const { paths, registry, panes } = this.dependencies;
    const checksDirectory = getChecksDirectory(paths);
    for (const directory of [...(await listTemporaryDirectories(checksDirectory)), checksDirectory])
      this.removeInBackground(directory);
    this.checks.on('changed', (fan, attempts, isNewResult) => {
      for (const attempt of attempts) this.findMonitor(fan, attempt)?.onCheckChange(isNewResult);
      this.events.emit('settled');
    });
    // Deferred, because a monitor changes its pane, which emits this event again.
    registry.events.on('change', (id) =>
      queueMicrotask(() => (id ? this.updateMonitor(id) : this.replicas.onChange())),
    );
    for (const { spec } of panes.all()) this.updateMonitor(spec.id);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const monitor of this.monitors.values()) monitor.close();
    const reason = new FleetError('disconnected', 'the daemon is shutting down', 'Run the command again.');
    await this.checks.stop(undefined, reason);
    await this.records.flush();
  }

  /** Removing a large tree can take longer than checking it, so only the next batch waits for it, and no verdict. */
  private removeInBackground(directory: string): void {
    const removed = removeDirectories(directory).catch(() => this.dependencies.log.error('old checks not removed'));
    this.pendingRemovals = Promise.all([this.pendingRemovals, removed]).then(() => {});
  }

  /** Makes the fan's automatic checks use the environment of its agents, until this daemon exits. */
  setEnvironment(fan: Fan, env: Environment): void {
    this.environments.set(fan.id, env);
  }

  /** Environments are never stored, so a new daemon uses the login environment, and runs the base again in it. */
  async getCheckEnvironment(fan: Fan): Promise<Environment> {
    return this.environments.get(fan.id) ?? (await readLoginOrigin(process.env as Environment)).env;
  }

  getGitEnvironment(fan: Fan): Environment {
    return this.environments.get(fan.id) ?? (process.env as Environment);
  }

  /** Returns undefined unless the fan has `--retries`. */
  createRetrier(pane: Pane, fan: Fan, attempt: Attempt): CheckRetrier | undefined {
    if (fan.retries === undefined) return undefined;
    const getCheckEnvironment = (): Promise<Environment> => this.getCheckEnvironment(fan);
    const dependencies = { ...this.dependencies, records: this.records, getCheckEnvironment };
    return new CheckRetrier(dependencies, pane, fan, attempt, fan.retries);
  }

  /** `attempts` must all be on the same host. */
  getCheckHost(attempts: [Attempt, ...Attempt[]]): CheckHost {
    return attempts[0].host ? this.createRemoteCheckHost(attempts) : this.createLocalCheckHost(attempts);
  }

  findMonitor(fan: Fan, attempt: Attempt): AttemptMonitor | undefined {
    return attempt.host
      ? undefined
      : this.monitors.get(this.dependencies.panes.findByName(getAttemptPaneName(fan, attempt))?.spec.id ?? '');
  }

  /** Returns the records of the fan's local attempts. With `waitSignal`, first waits until none is being checked. */
  async reportRecords(fan: Fan, waitSignal?: AbortSignal): Promise<Result<'check.records'>> {
    const attempts = listLocalAttempts(fan);
    const isBusy = (attempt: Attempt): boolean =>
      this.checks.isChecking(fan, attempt.name) || this.findMonitor(fan, attempt)?.isAssessing === true;
    while (waitSignal && attempts.some(isBusy)) await once(this.events, 'settled', { signal: waitSignal });
    for (const attempt of attempts) await this.findMonitor(fan, attempt)?.lastAssessment;
    return attempts.map((attempt) => {
      const { trial, lastWords, ...record } = this.records.get(fan, attempt.name);
      const workedMs = this.findMonitor(fan, attempt)?.workedMs ?? record.workedMs;
      const checking =
        this.checks.isChecking(fan, attempt.name) || this.findMonitor(fan, attempt)?.hasPendingCheck === true;
      return { trial, lastWords, suspectEdits: record.suspectEdits, name: attempt.name, workedMs, checking };
    });
  }

  /** Aborts the fan's checks, and removes their directories. */
  stopChecks(fan: Fan): Promise<void> {
    this.environments.delete(fan.id);
    return this.checks.stop(fan, createCleanedError(fan, 'not_running'));
  }

  async deleteRecords(fan: Fan): Promise<void> {
    await this.stopChecks(fan);
    await this.records.delete(fan);
  }

  private createLocalCheckHost(attempts: Attempt[]): CheckHost {
    return {
      runCheck: (fan, check, request, options) =>
        this.checks.runManualCheck(fan, check, { ...request, attempts }, options),
      loadCheckStates: async (fan, waitSignal) =>
        new Map((await this.reportRecords(fan, waitSignal)).map((report) => [report.name, report])),
    };
  }

  private createRemoteCheckHost(attempts: [Attempt, ...Attempt[]]): CheckHost {
    const { dependencies, records, replicas } = this;
    const names = attempts.map(({ name }) => name);
    return {
      async runCheck(fan, check, { fresh, onProgress }, { signal }) {
        const link = requireAttemptLink(dependencies, attempts[0]) as Link;
        const params = { fan: fan.name, fanId: fan.id, attempts: names, check, fresh };
        const run = (): Promise<unknown> => link.call('check.run', params, { onMessage: onProgress, signal });
        await retryOnDisconnect(run, () => !signal.aborted);
      },
      async loadCheckStates(fan, waitSignal) {
        // If the host does not respond, the replicated records stay unchanged.
        const checking = await replicas.fetchRecords(fan, attempts, waitSignal).catch((): string[] => []);
        return new Map(names.map((name) => [name, { ...records.get(fan, name), checking: checking.includes(name) }]));
      },
    };
  }

  private updateMonitor(paneId: string): void {
    const pane = this.dependencies.panes.get(paneId);
    if (!pane) {
      this.monitors.get(paneId)?.close();
      this.monitors.delete(paneId);
    }
    const fan = this.fans.find(pane?.spec.fan);
    const attempt = fan && listLocalAttempts(fan).find((each) => getAttemptPaneName(fan, each) === pane?.spec.name);
    if (!pane || !fan || !attempt || this.isClosed) return;
    const monitor =
      this.monitors.get(paneId) ?? new AttemptMonitor(this, pane, fan, attempt, () => this.events.emit('settled'));
    this.monitors.set(paneId, monitor);
    monitor.onPaneChange();
  }
}
