import { EventEmitter, once } from 'node:events';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { CheckConfig } from '#protocol/methods/checks';
import type { Dependencies } from '../fans/dependencies.ts';
import type { Attempt, Fan } from '../fans/fan-store.ts';
import { checkAttempts, type CheckRequest } from './check-attempts.ts';
import type { CheckDependencies } from './check-workspace.ts';

interface CheckJob extends CheckRequest {
  fan: Fan;
  isAutomatic: boolean;
  hasStarted: boolean;
  stop: AbortController;
}

interface CheckQueueEvents {
  /** A check of these attempts was queued or has ended. */
  changed: [fan: Fan, attempts: Attempt[], wasAutomatic: boolean];
}

const createJob = (fan: Fan, request: CheckRequest, isAutomatic: boolean): CheckJob => {
  return { ...request, fan, isAutomatic, hasStarted: false, stop: new AbortController() };
};
const includesAttempt = ({ attempts }: CheckRequest, name: string): boolean =>
  attempts.some((attempt) => attempt.name === name);

/** Queues the local checks, and runs one batch per fan at a time. */
export class CheckQueue extends EventEmitter<CheckQueueEvents> {
  private readonly jobs = new Set<CheckJob>();

  constructor(
    private readonly dependencies: CheckDependencies & Dependencies<'alerts'>,
    /** Resolves once the directories of earlier batches have been removed. */
    private readonly waitForRemovals: () => Promise<unknown>,
  ) {
    super();
    this.setMaxListeners(0);
  }

  isChecking(fan: Fan, attempt: string): boolean {
    return this.listJobs(fan).some((job) => includesAttempt(job, attempt));
  }

  /** Aborts the fan's automatic checks, because the user's check has priority. */
  runManualCheck(
    fan: Fan,
    check: CheckConfig,
    request: CheckRequest,
    { env, signal }: { env: Environment; signal: AbortSignal },
  ): Promise<void> {
    signal.throwIfAborted();
    for (const job of this.listJobs(fan)) if (job.isAutomatic) job.stop.abort();
    const job = createJob(fan, request, false);
    signal.addEventListener('abort', () => job.stop.abort(signal.reason));
    return this.runJob(job, check, async () => env);
  }

  /** Attempts that finish during a batch share the next one, and therefore the runs of the base. */
  enqueueAutomaticCheck(fan: Fan, check: CheckConfig, attempt: Attempt, env: () => Promise<Environment>): void {
    const waitingJob = this.listJobs(fan).find(
      ({ isAutomatic, hasStarted, stop }) => isAutomatic && !hasStarted && !stop.signal.aborted,
    );
    if (waitingJob) {
      if (!includesAttempt(waitingJob, attempt.name)) waitingJob.attempts.push(attempt);
      return;
    }
    const job = createJob(fan, { attempts: [attempt], fresh: false }, true);
    this.runJob(job, check, env).catch((error: unknown) => {
      if (job.stop.signal.aborted) return;
      const message = `the check of ${fan.name} could not be run: ${FleetError.from(error).message}`;
      this.dependencies.alerts.raise({ key: `check ${fan.id}`, kind: 'verdict', message });
    });
  }

  /** Aborts an automatic check of only this attempt, which is obsolete once the attempt works again. */
  cancelAutomaticCheck(fan: Fan, attempt: string): void {
    for (const job of this.listJobs(fan)) {
      if (job.isAutomatic && job.attempts.length === 1 && includesAttempt(job, attempt)) job.stop.abort();
    }
  }

  /** Aborts the checks of `fan`, or of all fans. Resolves once their processes have exited. */
  async stop(fan: Fan | undefined, reason: FleetError): Promise<void> {
    for (const job of this.listJobs(fan)) job.stop.abort(reason);
    while (this.listJobs(fan).length > 0) await once(this, 'changed');
  }

  private listJobs(fan: Fan | undefined): CheckJob[] {
    return [...this.jobs].filter((job) => !fan || job.fan.id === fan.id);
  }

  private async runJob(job: CheckJob, check: CheckConfig, getEnvironment: () => Promise<Environment>): Promise<void> {
    const { fan, stop } = job;
    this.jobs.add(job);
    this.emit('changed', fan, job.attempts, false);
    try {
      await runSerialized(`check ${fan.id}`, async () => {
        const [env] = await Promise.all([getEnvironment(), this.waitForRemovals()]);
        stop.signal.throwIfAborted();
        job.hasStarted = true;
        await checkAttempts({ dependencies: this.dependencies, fan, check, env, signal: stop.signal }, job);
      });
    } finally {
      this.jobs.delete(job);
      this.emit('changed', fan, job.attempts, job.isAutomatic && !stop.signal.aborted);
    }
  }
}
