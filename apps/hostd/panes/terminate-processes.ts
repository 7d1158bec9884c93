import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import { platform } from '../system/platform.ts';
import { listProcesses } from '../system/processes.ts';

/** Time for an agent to save its conversation and for a server to close its port. */
const GRACE_PERIOD_MS = 3000;
/** A process in uninterruptible sleep cannot be killed. */
const KILL_TIMEOUT_MS = 3000;
/** Only a parent is notified of a process's exit, so the others are polled. */
const FIRST_POLL_MS = 10;
const MAX_POLL_MS = 200;

export interface RunProcesses {
  tag: number;
  /** Undefined once the pane's own process has exited, because its pid may be reused. */
  leader: number | undefined;
  /** The leader is then bubblewrap, whose exit would hang up the program before its grace period ends. */
  isConfined?: boolean;
}

/** A snapshot of the host's processes, indexed by parent, session and tag. */
class ProcessTable {
  readonly pids = new Set<number>();
  private readonly pidsByKey = new Map<string, number[]>();

  constructor() {
    for (const { pid, parent, session } of listProcesses()) {
      // A process that outlived its keeper may have started this one, which then inherited its tag.
      if (pid === process.pid || pid === process.ppid) continue;
      this.pids.add(pid);
      for (const key of [`parent ${parent}`, `session ${session}`, `tag ${platform.readProcessTag(pid)}`]) {
        if (!this.pidsByKey.get(key)?.push(pid)) this.pidsByKey.set(key, [pid]);
      }
    }
  }

  findBy(kind: 'parent' | 'session' | 'tag', value: number | undefined): number[] {
    return this.pidsByKey.get(`${kind} ${value}`) ?? [];
  }
}

let pendingTable: Promise<ProcessTable> | undefined;

/**
 * Returns a snapshot taken after this call and shared by concurrent callers, so that killing 500 panes does not list
 * every process 500 times.
 */
function readNextProcessTable(): Promise<ProcessTable> {
  return (pendingTable ??= nextTurn().then(() => {
    pendingTable = undefined;
    return new ProcessTable();
  }));
}

/** Returns the processes in the run's session, those with its tag, those in `known`, and all their descendants. */
export function findRunProcesses(
  { tag, leader }: RunProcesses,
  known: ReadonlySet<number>,
  table = new ProcessTable(),
): Set<number> {
  const remaining = [...known].filter((pid) => table.pids.has(pid));
  const members = new Set([...remaining, ...table.findBy('session', leader), ...table.findBy('tag', tag)]);
  for (const member of members) for (const child of table.findBy('parent', member)) members.add(child);
  return members;
}

function signalAll(pids: Iterable<number>, ...signals: NodeJS.Signals[]): void {
  for (const pid of pids) {
    try {
      for (const signal of signals) process.kill(pid, signal);
    } catch {
      // The process has just exited, or belongs to another user after sudo.
    }
  }
}

/** Terminates all processes of a run: SIGTERM, then SIGHUP, then SIGKILL. Returns the pids that survived. */
export async function terminateProcesses(run: RunProcesses): Promise<number[]> {
  let members = findRunProcesses(run, new Set(), await readNextProcessTable());
  const startedAt = performance.now();
  const getGracefulTargets = (): number[] => [...members].filter((pid) => !run.isConfined || pid !== run.leader);
  signalAll(getGracefulTargets(), 'SIGTERM', 'SIGCONT');
  // An interactive shell ignores SIGTERM. A program that handles it gets a delay before SIGHUP.
  let hasHungUp = false;
  let forcedAt = Infinity;
  for (let pollMs = FIRST_POLL_MS; members.size > 0; pollMs = Math.min(2 * pollMs, MAX_POLL_MS)) {
    await delay(pollMs);
    members = findRunProcesses(run, members, await readNextProcessTable());
    const elapsed = performance.now() - startedAt;
    if (elapsed - forcedAt > KILL_TIMEOUT_MS) break;
    if (elapsed > GRACE_PERIOD_MS) {
      forcedAt = Math.min(forcedAt, elapsed);
      signalAll(members, 'SIGKILL');
    } else if (elapsed > GRACE_PERIOD_MS / 3 && !hasHungUp) {
      hasHungUp = true;
      signalAll(getGracefulTargets(), 'SIGHUP');
    }
  }
  return [...members];
}
