import { isDeepStrictEqual } from 'node:util';
import { describeRetries } from '#arbiter/check-retries';
import { NO_USAGE } from '#arbiter/usage';
import { dirname } from 'node:path';
import PQueue from 'p-queue';
import type { Environment } from '#protocol/environment';
import { runSerialized } from '#protocol/keyed-mutex';
import { MAX_ATTEMPTS } from '#protocol/limits';
import type { PaneView } from '#protocol/views';
import { listChangedEntries, listTreeDirectories } from '#worktree/commits';
import { Git } from '#worktree/git';
import { decodePath } from '#worktree/parse-output';
import { withPreviewedChanges } from '../fans/attempt-snapshot.ts';
import type { Attempt, Fan, FanStore } from '../fans/fan-store.ts';
import { getWorktreePath } from '../fans/locate-fan.ts';
import type { Pane } from '../panes/pane.ts';
import { platform } from '../system/platform.ts';
import { assessAttempt, getConfiguredCheck } from './assess.ts';
import { findLatestCheck } from './check-settings.ts';
import type { AttemptRecordStore } from './attempt-record-store.ts';
import type { CheckQueue } from './check-queue.ts';
import type { CheckRetrier } from './check-retrier.ts';

const CHECKING = { name: 'checking', summary: 'being checked' };

/** An editor saves in several steps. */
const DEBOUNCE_MS = 300;
/** Limits the backoff for a worktree that changes constantly, such as one with a server that writes an ignored log. */
const MAX_DEBOUNCE_MS = 10_000;

/** A new daemon assesses every attempt that has a verdict, and each assessment runs about a dozen git commands. */
const assessmentQueue = new PQueue({ concurrency: MAX_ATTEMPTS });

const isIdle = ({ state }: PaneView): boolean => state === 'done' || state === 'error' || state === 'idle';
const isWorking = ({ state, prelude }: PaneView): boolean =>
  prelude === null && (state === 'working' || state === 'unknown');

/** For a program that reports no status, returns the last line that it printed. */
function getFinalMessage(pane: Pane): string | null {
  const { message } = pane.view;
  if (message !== 'exited with code 0') return message;
  return pane.driver.getLastOutputLine() ?? message;
}

interface MonitorDependencies {
  fans: FanStore;
  records: AttemptRecordStore;
  checks: CheckQueue;
  createRetrier: (pane: Pane, fan: Fan, attempt: Attempt) => CheckRetrier | undefined;
  getGitEnvironment: (fan: Fan) => Environment;
  getCheckEnvironment: (fan: Fan) => Promise<Environment>;
}

/** Monitors the pane of one local attempt: measures its working time, requests checks, and updates its verdict. */
export class AttemptMonitor {
  private workingSince: number | undefined;
  private idleSince: number | undefined;
  /** True from the end of a turn until its changes have been checked or need no check. */
  hasPendingCheck = false;
  /** Resolves once the pane has the verdict of the last scheduled assessment. */
  lastAssessment: Promise<void> = Promise.resolve();
  /** The `idleSince` of the turn for which a check was last requested. */
  private checkedIdleSince: number | undefined;
  private assessmentCount = 0;
  private debounceMs = DEBOUNCE_MS;
  private unwatch: (() => void) | undefined;
  private isClosed = false;
  private readonly retrier: CheckRetrier | undefined;

  constructor(
    private readonly dependencies: MonitorDependencies,
    private readonly pane: Pane,
    private readonly fan: Fan,
    private readonly attempt: Attempt,
    private readonly onSettled: () => void,
  ) {
    this.retrier = dependencies.createRetrier(pane, fan, attempt);
  }

  /** True while an assessment is in progress, which may request a check. */
  get isAssessing(): boolean {
    return this.assessmentCount > 0;
  }

  get workedMs(): number {
    const { workedMs = 0 } = this.dependencies.records.get(this.fan, this.attempt.name);
    return workedMs + Math.max(0, Date.now() - (this.workingSince ?? Infinity));
  }

  onPaneChange(): void {
    const { dependencies, pane, fan, attempt } = this;
    const hasExitedBeforeRetry = this.retrier?.onPaneChange(isIdle(pane.view));
    const { view, status } = pane;
    if (isWorking(view)) this.workingSince ??= status.wasReached ? Date.now() : view.since;
    else if (this.workingSince !== undefined) {
      dependencies.records.update(fan, attempt.name, { workedMs: this.workedMs });
      this.workingSince = undefined;
    }
    if (!isIdle(view)) {
      if (this.idleSince !== undefined) dependencies.checks.cancelAutomaticCheck(fan, attempt.name);
      this.idleSince = undefined;
      this.hasPendingCheck = false;
      return this.setVerdict(undefined);
    }
    const { lastWords, usage = NO_USAGE } = dependencies.records.get(fan, attempt.name);
    if (!isDeepStrictEqual(usage, view.usage)) dependencies.records.update(fan, attempt.name, { usage: view.usage });
    const isKilled = status.ending?.how === 'killed';
    const finalMessage = getFinalMessage(pane);
    if (finalMessage && finalMessage !== lastWords && !(isKilled && lastWords)) {
      dependencies.records.update(fan, attempt.name, { lastWords: finalMessage });
    }
    if (this.idleSince === view.since) {
      if (hasExitedBeforeRetry && !this.isAssessing) this.scheduleAssessment();
      return;
    }
    this.idleSince = view.since;
    this.hasPendingCheck = fan.check !== undefined && view.state !== 'idle' && !isKilled;
    if (this.hasPendingCheck && !status.verdict) this.setVerdict(CHECKING);
    this.scheduleAssessment();
  }

  /** `isNewResult` is true if an automatic check has just ended. */
  onCheckChange(isNewResult: boolean): void {
    // This includes a check that could not run, which would otherwise be retried forever.
    if (isNewResult && this.idleSince === this.checkedIdleSince) this.hasPendingCheck = false;
    if (this.dependencies.checks.isChecking(this.fan, this.attempt.name) && isIdle(this.pane.view))
      this.setVerdict(CHECKING);
    else this.scheduleAssessment(isNewResult);
  }

  /** Takes a new snapshot, and sets the pane's verdict for it. */
  scheduleAssessment(isNewResult = false): void {
    this.assessmentCount++;
    this.lastAssessment = runSerialized(`verdict ${this.pane.spec.id}`, () =>
      assessmentQueue.add(() => this.updateVerdict(isNewResult)),
    )
      .catch(() => {
        this.hasPendingCheck = false;
        this.setVerdict(undefined);
      })
      .finally(() => {
        this.assessmentCount--;
        if (this.isTurnEvaluated()) this.retrier?.publishResult();
        this.onSettled();
      });
  }

  close(): void {
    this.isClosed = true;
    this.unwatch?.();
  }

  /** True once no check or assessment of the last turn can follow. */
  private isTurnEvaluated(): boolean {
    const isBusy =
      this.isAssessing || this.hasPendingCheck || this.dependencies.checks.isChecking(this.fan, this.attempt.name);
    return !isBusy && !this.isClosed && this.idleSince === this.pane.view.since;
  }

  private async updateVerdict(isNewResult: boolean): Promise<void> {
    const { dependencies, pane, attempt, idleSince } = this;
    const { checks, records } = dependencies;
    const fan = dependencies.fans.get(this.fan.name);
    const isActive = (): boolean => !this.isClosed && dependencies.fans.find(fan.name)?.cleanedAt === undefined;
    const isCurrent = (): boolean => isActive() && idleSince !== undefined && this.idleSince === idleSince;
    if (!isActive()) this.hasPendingCheck = false;
    if (!isCurrent() || !(this.hasPendingCheck || records.get(fan, attempt.name).trial)) {
      if (!this.isClosed && pane.status.verdict?.name === CHECKING.name && !this.hasPendingCheck)
        this.setVerdict(undefined);
      return;
    }
    const env = dependencies.getGitEnvironment(fan);
    // Start watching before reading, so that no edit is missed.
    const git = Git.inStore(fan.repository, env);
    const tree = records.get(fan, attempt.name).trial?.tree ?? fan.base.commit;
    const [treeDirectories, entries] = await Promise.all([
      listTreeDirectories(git, tree),
      listChangedEntries(git, fan.base.commit, tree),
    ]);
    // A manual edit is most likely in a directory where the attempt has changed a file.
    const directories = ['.', ...entries.map(({ path }) => dirname(decodePath(path))), ...treeDirectories];
    if (!isCurrent()) return;
    this.unwatch?.();
    const watchedAt = Date.now();
    let timer: NodeJS.Timeout | undefined;
    const onDebounced = (): void => {
      const isChangingOften = Date.now() - watchedAt < this.debounceMs + MAX_DEBOUNCE_MS;
      this.debounceMs = isChangingOften ? Math.min(2 * this.debounceMs, MAX_DEBOUNCE_MS) : DEBOUNCE_MS;
      this.scheduleAssessment();
    };
    const onFileChange = (): void => void (timer ??= setTimeout(onDebounced, this.debounceMs));
    const watcher = platform.watchTree(getWorktreePath(fan, attempt), onFileChange);
    watcher.add(directories);
    this.unwatch = () => {
      clearTimeout(timer);
      watcher.close();
    };
    const assessment = await withPreviewedChanges(fan, attempt, env, async (changes, store) => {
      const result = await assessAttempt(records, fan, attempt, { changes, git: store });
      await this.retrier?.recordSuspectEdits(result, store, changes);
      return result;
    });
    const { verdict, reason, trial } = assessment;
    if (!isCurrent()) return;

    const check = getConfiguredCheck(fan);
    if (trial || verdict === 'unchanged') this.hasPendingCheck = false;
    if (this.hasPendingCheck && check && !checks.isChecking(fan, attempt.name)) {
      this.checkedIdleSince = idleSince;
      const { setup, copy } = findLatestCheck(records, fan) ?? {};
      checks.enqueueAutomaticCheck(fan, { ...check, setup, copy }, attempt, () =>
        dependencies.getCheckEnvironment(fan),
      );
    }
    if (checks.isChecking(fan, attempt.name)) return this.setVerdict(CHECKING);
    // No edit can make `unverified` overstate the result, so watching can stop.
    if (verdict === 'unverified') this.unwatch();
    const summary = `${verdict}: ${reason}`;
    this.setVerdict({ name: verdict, summary });
    if (await this.retrier?.retryIfFailed(assessment)) return;
    const message = [summary, describeRetries(pane.status, pane.view.usage)].filter(Boolean).join('; ');
    // The user has already seen the end of the turn, so only an alert reports the check result.
    if (isNewResult && trial && !pane.status.result) pane.apply({ type: 'alert', kind: 'verdict', message });
  }

  private setVerdict(verdict: { name: string; summary: string } | undefined): void {
    const { pane } = this;
    if (!verdict) this.unwatch?.();
    if (verdict?.summary === pane.status.verdict?.summary || this.isClosed) return;
    pane.apply({ type: 'verdict', verdict });
    if (pane.status.alerts.some(({ kind }) => kind === 'verdict')) pane.apply({ type: 'alert', kind: 'verdict' });
  }
}
