import { readdirSync } from 'node:fs';
import { listChildPids, readProcFile } from '../support/processes.ts';
import type { TestHost } from '../support/test-host.ts';

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** CPU time of all threads of `pid`, with nanosecond resolution. */
export const readCpuMs = (pid: number) =>
  sum(
    readdirSync(`/proc/${pid}/task`).map(
      (task) => Number.parseInt(readProcFile(pid, `task/${task}/schedstat`)) / 1e6 || 0,
    ),
  );

const readSmapsMib = (pid: number, field: string) =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(readProcFile(pid, 'smaps_rollup'))?.[1] ?? 0) / 1024;

/** Proportional set size: a shared page is divided among the processes that map it. */
export const readPssMib = (pid: number) => readSmapsMib(pid, 'Pss');

/** Resident set size. Unlike PSS, it does not depend on other processes on the machine. */
export const readRssMib = (pid: number) => readSmapsMib(pid, 'Rss');

export const countDescriptors = (pid: number) => readdirSync(`/proc/${pid}/fd`).length;

/** Returns the pids of the keeper, the daemon, and the wrapper processes between the keeper and each pane's program. */
export async function listFleetPids(host: TestHost): Promise<number[]> {
  const { pid, keeper_pid } = await host.getDaemonStatus();
  const programs = new Set((await host.listPanes()).map((pane) => pane.pid));
  const own = [keeper_pid];
  for (const parent of own) own.push(...listChildPids(parent).filter((child) => !programs.has(child)));
  return [...new Set([pid, ...own])];
}
