import { platform } from '../system/platform.ts';
import { listProcesses } from '../system/processes.ts';

export interface PaneProcessRoots {
  keeperPid: number;
  /** The `id` of a run is its process tag, and its `pid` leads its session. */
  runs: { id: number; pid: number }[];
}

/**
 * Whether a process of a pane or of a check holds the TCP connection from `clientPort` to `serverPort`. The daemon
 * itself is excluded, because it connects for the owner's `fleet forward`.
 */
export function isPaneConnection(
  { keeperPid, runs }: PaneProcessRoots,
  clientPort: number,
  serverPort: number,
): boolean {
  const processes = listProcesses();
  const [sessions, tags] = [new Set(runs.map(({ pid }) => pid)), new Set(runs.map(({ id }) => id))];
  const children = new Map<number, number[]>();
  const pids = new Set([keeperPid]);
  for (const { pid, parent, session } of processes) {
    children.set(parent, [...(children.get(parent) ?? []), pid]);
    if (sessions.has(session) || tags.has(platform.readProcessTag(pid) ?? -1)) pids.add(pid);
  }
  for (const pid of pids) for (const child of children.get(pid) ?? []) pids.add(child);
  pids.delete(process.pid);
  return platform.hasConnection([...pids], clientPort, serverPort);
}
