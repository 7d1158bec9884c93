import { randomBytes, randomInt } from 'node:crypto';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { getNextAcquisitionStep, type HostLockRequest } from '#arbiter/board/lock-acquisition';
import { describeBlockingLock, findBlockingLocks, getLockId } from '#arbiter/board/locks';
import { formatResource, parseResource, splitResource } from '#arbiter/board/resources';
import { formatAddress } from '#protocol/address';
import { MAX_SHORT_TEXT_LENGTH } from '#protocol/board-limits';
import type { Lock, LockRequest } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import type { FleetPaths } from '#protocol/paths';
import { formatTruncatedList } from '#protocol/text';
import type { Pane } from '../panes/pane.ts';
import type { Panes } from '../panes/panes.ts';
import type { WaitContext } from '../panes/start-condition.ts';
import { platform } from '../system/platform.ts';
import type { BoardState } from './board-state.ts';
import { LivenessFifos } from './liveness-fifo.ts';
import type { NameResolver } from './name-resolver.ts';

/** Poll interval. No event reports the exit of a process that is neither a child nor a client of the daemon. */
const ORPHAN_CHECK_MS = 250;
/** Maximum random delay before a retry. Prevents livelock between two sessions that lock the same hosts. */
const MAX_BACK_OFF_MS = 50;

export type LockSession = Pick<LockRequest, 'hold' | 'by' | 'within' | 'program' | 'waits'> & {
  wants: HostLockRequest[];
};

const createRequestId = (): string => randomBytes(12).toString('hex');

export const getRunSessionId = ({ spec, run }: Pane): string => `run-${spec.id}-${run?.pid}`;

const REJECTION_ERRORS = {
  taken: ['locked', 'Add --wait to queue for it. `fleet lock ls` lists the locks.'],
  deadlock: ['deadlock', 'Acquire the locks together, as in `fleet lock A B -- COMMAND`.'],
  limit: ['limit', 'Lock a directory instead of its files. `fleet lock ls` lists the locks.'],
  broken: ['locked', 'Request the lock again.'],
} as const;

/** Tracks the lock requests of local processes. A request is deleted only after its process has exited. */
export class LockClients {
  readonly livenessFifos: LivenessFifos;
  /** The number of open calls for each command's session. */
  private readonly attachedCounts = new Map<string, number>();
  /** The command sessions that have no open call. */
  private readonly orphans = new Set<string>();

  constructor(
    private readonly state: BoardState,
    private readonly names: NameResolver,
    private readonly dependencies: { paths: Pick<FleetPaths, 'socket'>; panes: Pick<Panes, 'get'> },
  ) {
    // Next to the socket, because confined panes can access that directory.
    this.livenessFifos = new LivenessFifos(join(dirname(dependencies.paths.socket), 'holds'));
    for (const sessionId of this.livenessFifos.listSessionIds()) this.orphans.add(sessionId);
  }

  groupResourcesByHost(
    texts: readonly string[],
    { cwd, host, from }: { cwd?: string; host?: string; from?: string },
  ): HostLockRequest[] {
    const { names } = this;
    const { shards } = this.state;
    const hostRequests = new Map<string, HostLockRequest>();
    for (const text of new Set(texts)) {
      if (text.length > MAX_SHORT_TEXT_LENGTH) {
        throw new FleetError(
          'too_large',
          `a resource name exceeds ${MAX_SHORT_TEXT_LENGTH} characters`,
          'Use a shorter name.',
        );
      }
      const { host: hostName = host, name } = splitResource(text, (each) => names.findHostId(each) !== undefined);
      parseResource(name);
      const on = hostName === undefined ? shards.own.hostId : names.requireHostId(hostName, from);
      names.assertDirectlyLinked(on);
      const others = hostRequests.get(on)?.names ?? [];
      hostRequests.set(on, { on, names: [...others, name], cwd: on === shards.own.hostId ? cwd : undefined });
    }
    return [...hostRequests.values()].sort((a, b) => a.on.localeCompare(b.on));
  }

  listRequests(sessionId: string): LockRequest[] {
    return [...this.state.shards.own.wish.values()].filter((lockRequest) => lockRequest.hold === sessionId);
  }

  findLock(lockRequest: LockRequest): Lock | undefined {
    return this.getLockTable(lockRequest)?.get(getLockId(this.state.shards.own.hostId, lockRequest));
  }

  /** Resolves with the labels of the held resources. Resumes from the requests stored by an earlier call or daemon. */
  async acquire({ wants: hostRequests, ...session }: LockSession, { signal, onWait }: WaitContext): Promise<string[]> {
    const { store, replicas } = this.state;
    for (const { on } of hostRequests)
      void replicas
        .findLink(on)
        ?.connect()
        .catch(() => {});
    for (;;) {
      signal.throwIfAborted();
      const lockRequests = this.listRequests(session.hold);
      const step = getNextAcquisitionStep({ hostRequests, waits: session.waits, lockRequests }, (lockRequest) =>
        this.findLock(lockRequest),
      );
      if (step.type === 'held') {
        await store.journal.sync();
        return lockRequests.flatMap((lockRequest) => this.formatHeldResources(lockRequest));
      }
      if (step.type === 'rejected') {
        const [code, hint] = REJECTION_ERRORS[step.rejection.cause];
        throw new FleetError(code, step.rejection.message, hint);
      }
      const isUnreachable = step.type === 'wait' && !this.getLockTable(step.request);
      if (step.type === 'request') {
        const put = step.hostRequests.map((hostRequest) => ({
          ...session,
          ...hostRequest,
          waits: step.waits,
          type: 'wish' as const,
          id: createRequestId(),
        }));
        if (step.withdrawsExisting) {
          store.commit({ drop: lockRequests });
          await delay(randomInt(MAX_BACK_OFF_MS), undefined, { signal });
        }
        store.commit({ put });
      } else if (isUnreachable && !session.waits) await this.names.connectToPeer(step.request.on, signal);
      else if (isUnreachable && lockRequests.length > 1) {
        // Releases the locks on other hosts while waiting for this host to reconnect.
        store.commit({ drop: lockRequests, put: [{ ...step.request, waits: true, id: createRequestId() }] });
      } else {
        const reason = this.getWaitReason(step.request);
        if (reason) onWait(reason);
        await this.state.waitForChange(signal);
      }
    }
  }

  /** Exempts the session from liveness polling while its call is open. Returns the detach function. */
  attach(sessionId: string): () => void {
    this.attachedCounts.set(sessionId, (this.attachedCounts.get(sessionId) ?? 0) + 1);
    this.orphans.delete(sessionId);
    return () => {
      const remainingCount = (this.attachedCounts.get(sessionId) ?? 1) - 1;
      if (remainingCount > 0) return void this.attachedCounts.set(sessionId, remainingCount);
      this.attachedCounts.delete(sessionId);
      this.orphans.add(sessionId);
      this.state.scheduleReconcile(0);
    };
  }

  release(sessionId: string): void {
    this.state.store.commit({ drop: this.listRequests(sessionId) });
    this.livenessFifos.remove(sessionId);
  }

  /** Releases the locks of processes that have exited. */
  reconcile(): void {
    const { shards } = this.state;
    const paneIdsBySession = new Map(
      [...shards.own.wish.values()].map(({ hold: sessionId, by }) => [sessionId, by.pane?.id]),
    );
    for (const sessionId of new Set([...paneIdsBySession.keys(), ...this.orphans])) {
      const pane = this.dependencies.panes.get(paneIdsBySession.get(sessionId) ?? '');
      const run = pane && getRunSessionId(pane) === sessionId ? pane.run : undefined;
      if (this.attachedCounts.has(sessionId) || (run && pane?.isAlive)) continue;
      // A program can outlive its PTY when the keeper dies.
      const isStillRunning = run
        ? platform.readProcessTag(run.pid) === run.id
        : this.livenessFifos.hasWriter(sessionId);
      if (isStillRunning) this.state.scheduleReconcile(ORPHAN_CHECK_MS);
      else {
        this.release(sessionId);
        this.orphans.delete(sessionId);
      }
    }
  }

  /** Returns undefined while the host is disconnected. */
  private getLockTable({ on }: LockRequest): ReadonlyMap<string, Lock> | undefined {
    return this.state.connectedShards.find(({ hostId }) => hostId === on)?.lock;
  }

  private formatHeldResources(lockRequest: LockRequest): string[] {
    const host = lockRequest.on === this.state.shards.own.hostId ? undefined : this.names.getHostName(lockRequest.on);
    return this.findLock(lockRequest)?.resources.map((resource) => formatAddress(host, formatResource(resource))) ?? [];
  }

  private getWaitReason(lockRequest: LockRequest): string | undefined {
    const table = this.getLockTable(lockRequest);
    if (!table)
      return `waiting for ${formatTruncatedList(lockRequest.names)} on ${this.names.getHostName(lockRequest.on)}, which is unreachable`;
    const lock = this.findLock(lockRequest);
    const [blocker] = lock ? findBlockingLocks(lock, [...table.values()]) : [];
    return lock && blocker && `waiting for a lock: ${describeBlockingLock(this.state.shards, lock, blocker)}`;
  }
}
