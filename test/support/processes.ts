import { readdirSync, readFileSync } from 'node:fs';
import { expect } from 'vitest';
import type { TestHost } from './test-host.ts';

/** Returns an empty string if the process does not exist. */
export function readProcFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

export const isRunning = (pid: number) => /^State:\s+[^ZX\s]/m.test(readProcFile(pid, 'status'));

export const listPids = () => readdirSync('/proc').map(Number).filter(Boolean);

export const listChildPids = (parent: number) =>
  listPids().filter((pid) => readProcFile(pid, 'status').includes(`\nPPid:\t${parent}\n`));

/** Returns `pid` and the pids of all its descendants. */
export const listProcessTree = (pid: number): number[] => [pid, ...listChildPids(pid).flatMap(listProcessTree)];

export const expectProcessesToExit = (...pids: number[]) => expect.poll(() => pids.filter(isRunning)).toEqual([]);

/** Stops all processes before it kills them, so that none can react to the exit of another. */
export async function killSimultaneously(...pids: number[]): Promise<void> {
  for (const signal of ['SIGSTOP', 'SIGKILL']) {
    for (const pid of pids) {
      try {
        process.kill(pid, signal);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
      }
    }
  }
  await expectProcessesToExit(...pids);
}

export async function runWhileStopped<Result>(pid: number, action: () => Result | Promise<Result>): Promise<Result> {
  process.kill(pid, 'SIGSTOP');
  try {
    return await action();
  } finally {
    process.kill(pid, 'SIGCONT');
  }
}

/** Kills the daemon. The keeper then starts a new one. */
export async function crashDaemon(host: TestHost): Promise<void> {
  // After an earlier crash the daemon may not be running yet. `whoami` waits for it, and `daemon status` does not.
  await host.runOrThrow('whoami');
  await killSimultaneously((await host.getDaemonStatus()).pid);
}

/** Kills the keeper and the daemon. The panes lose their PTYs. */
export async function crashKeeper(host: TestHost): Promise<void> {
  const { pid, keeper_pid } = await host.getDaemonStatus();
  await killSimultaneously(keeper_pid, pid);
}

/** Kills the keeper and all its descendants, as a power failure would. */
export async function simulateReboot(host: TestHost): Promise<void> {
  await killSimultaneously(...listProcessTree((await host.getDaemonStatus()).keeper_pid));
}
