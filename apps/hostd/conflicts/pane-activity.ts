import type { Pane } from '../panes/pane.ts';
import { isWithin } from '../system/path-trace.ts';
import type { ProcessActivity } from '../system/platform-interface.ts';
import { platform } from '../system/platform.ts';

/** An agent's last command may end just before it reports the end of its turn, and the check may run later still. */
const GRACE_PERIOD_MS = 5000;
/** A difference between two samples that are further apart does not show when a command ran. */
const MAX_SAMPLE_GAP_MS = 3000;
const SHELL_NAME = /^-?((ba|da|z|k|mk|c|tc)?sh|fish|nu)$/;

interface PaneRecord {
  /** Changes when a process starts or exits. */
  processes: string;
  /** Changes when any of the processes is scheduled. */
  scheduling: string;
  hasOrphan: boolean;
  /** The time of the last sample that showed a started or exited process. */
  commandTime: number;
  /** The same, for a sample that included an orphaned process or followed one that did. */
  orphanCommandTime: number;
  /** The time of the last sample that showed any use of the CPU. */
  runTime: number;
}

/** False only if the pane has exited, or its agent has reported that it is not working. */
export function mayBeWorking({ isAlive, status: { current } }: Pane): boolean {
  if (Date.now() - current.episode.since < GRACE_PERIOD_MS) return true;
  return isAlive && (current.state === 'working' || (current.source !== 'report' && current.source !== 'hook'));
}

function groupProcesses(processes: ProcessActivity[], key: 'parent' | 'tag'): Map<unknown, ProcessActivity[]> {
  const groups = new Map<unknown, ProcessActivity[]>();
  for (const each of processes) if (!groups.get(each[key])?.push(each)) groups.set(each[key], [each]);
  return groups;
}

function findParents(
  sample: Map<number, ProcessActivity> | undefined,
  matches: (child: ProcessActivity) => boolean,
): Set<number> {
  return new Set([...(sample?.values() ?? [])].filter(matches).map(({ parent }) => parent));
}

/**
 * Records when the processes of attempts ran, and when the user's other processes did. Where the platform has no such
 * data, a pane's status decides.
 */
export class PaneActivity {
  private readonly records = new WeakMap<Pane, PaneRecord>();
  /** The processes outside the panes at the last sample, by pid. Undefined if the platform provides none. */
  private userProcesses: Map<number, ProcessActivity> | undefined;
  private sampleTime = 0;
  private userCommandTime = -Infinity;
  private promptCommandTime = -Infinity;

  /** `listWorktrees` returns the paths of the user's own worktrees. */
  constructor(private readonly listWorktrees: () => string[]) {}

  recordSample(panes: Pane[]): void {
    // The daemon and the keeper start and reap processes all the time.
    const processes = platform
      .listProcessActivity()
      ?.filter(({ pid, name }) => pid !== process.pid && !name.startsWith('fleet-hostd'));
    if (!processes) return;
    const [byParent, byTag] = [groupProcesses(processes, 'parent'), groupProcesses(processes, 'tag')];
    const byPid = new Map(processes.map((each) => [each.pid, each]));
    const userProcesses = new Map(byPid);
    for (const pane of panes) {
      const leader = pane.isAlive && pane.run ? byPid.get(pane.run.pid) : undefined;
      const members = new Set(leader && [leader]);
      for (const { pid } of members) for (const child of byParent.get(pid) ?? []) members.add(child);
      const orphans = ((pane.run && byTag.get(pane.run.id)) ?? []).filter((each) => !members.has(each));
      this.recordPane(pane, [...members, ...orphans], orphans.length > 0);
      for (const { pid } of [...members, ...orphans]) userProcesses.delete(pid);
    }
    this.recordUser(userProcesses);
  }

  /** Whether the last sample showed a process of `pane` that is no descendant of its program, or has outlived it. */
  hasOrphan(pane: Pane): boolean {
    return this.records.get(pane)?.hasOrphan ?? false;
  }

  /** Whether a command such as git may have run in `pane` at or after `time`, also in the background. */
  mayHaveRunCommand(pane: Pane, time: number): boolean {
    const record = this.records.get(pane);
    return record ? record.commandTime >= time : mayBeWorking(pane);
  }

  /** Whether `pane` may have written a file at or after `time`, for which its agent needs no new process. */
  mayHaveWrittenFile(pane: Pane, time: number): boolean {
    const { runTime = time, orphanCommandTime = -Infinity } = this.records.get(pane) ?? {};
    return (mayBeWorking(pane) && runTime >= time) || orphanCommandTime >= time;
  }

  /** Whether any program outside the attempts, such as an editor, may have run a command at or after `time`. */
  mayUserHaveRunCommand(time: number): boolean {
    return !this.userProcesses || this.userCommandTime >= time;
  }

  /** Whether the user ran a command at a shell prompt in one of their worktrees, at or after `time`. */
  hasUserTypedCommand(time: number): boolean {
    return this.promptCommandTime >= time;
  }

  private recordPane(pane: Pane, members: ProcessActivity[], hasOrphan: boolean): void {
    const processes = members.map(({ pid, childFaults }) => `${pid} ${childFaults}`).join();
    const scheduling = members.map(({ readScheduling }) => readScheduling()).join();
    const previous = this.records.get(pane);
    const hasNoCommand = previous?.processes === processes && !members.some(({ name }) => name === 'git');
    const hasOrphanCommand = !hasNoCommand && (hasOrphan || previous?.hasOrphan);
    this.records.set(pane, {
      processes,
      scheduling,
      hasOrphan,
      commandTime: hasNoCommand ? previous.commandTime : Date.now(),
      orphanCommandTime: hasOrphanCommand ? Date.now() : (previous?.orphanCommandTime ?? -Infinity),
      runTime: hasNoCommand && previous.scheduling === scheduling ? previous.runTime : Date.now(),
    });
  }

  private recordUser(processes: Map<number, ProcessActivity>): void {
    const [previous, now] = [this.userProcesses, Date.now()];
    const gitParents = findParents(processes, ({ name }) => name === 'git');
    // A shell that was waiting for another program has only seen that program exit. A fork has the shell's name.
    const busyParents = findParents(
      previous,
      ({ name, isForeground }) => isForeground && name !== 'git' && !SHELL_NAME.test(name),
    );
    for (const { pid, name, childFaults, readWorkingDirectory } of processes.values()) {
      const before = previous?.get(pid);
      if (childFaults === (before?.childFaults ?? 0) && !gitParents.has(pid)) continue;
      this.userCommandTime = now;
      if (!before?.isJobLeader || !SHELL_NAME.test(name) || busyParents.has(pid)) continue;
      if (now - this.sampleTime > MAX_SAMPLE_GAP_MS) continue;
      const directory = readWorkingDirectory();
      if (directory && this.listWorktrees().some((path) => isWithin(path, directory))) this.promptCommandTime = now;
    }
    [this.userProcesses, this.sampleTime] = [processes, now];
  }
}
