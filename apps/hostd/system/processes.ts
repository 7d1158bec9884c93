import { readFileSync } from 'node:fs';
import type { ProcessInfo } from './platform-interface.ts';
import { platform } from './platform.ts';
import { tryCall } from './try-call.ts';

/** Returns the foreground process group of the terminal of `pid`. */
export function getForegroundGroup(pid: number): number | undefined {
  const group = platform.readForegroundGroup(pid) ?? 0;
  return group > 1 ? group : undefined;
}

/** Excludes zombies. */
export function listProcesses(): ProcessInfo[] {
  const processes = platform.listProcessIds().flatMap((pid) => platform.readProcess(pid) ?? []);
  return processes.filter(({ isZombie }) => !isZombie);
}

/**
 * Returns the process and its readable ancestors, or an empty list if it has exited. An ancestor may be a zombie: a
 * multi-threaded process has that state while it still has children.
 */
export function readAncestry(pid: number): ProcessInfo[] {
  const ancestry: ProcessInfo[] = [];
  let info = platform.readProcess(pid);
  for (; info; info = info.parent > 0 ? platform.readProcess(info.parent) : undefined) ancestry.push(info);
  return ancestry[0]?.isZombie ? [] : ancestry;
}

/** On Linux, only those of the main thread. */
export function listChildPids(pid: number): number[] {
  try {
    return readFileSync(`/proc/${pid}/task/${pid}/children`, 'latin1').split(' ').filter(Boolean).map(Number);
  } catch {
    // The process has exited, or the kernel has no such file.
    return listProcesses().flatMap((info) => (info.parent === pid ? info.pid : []));
  }
}

/** Returns how many pid namespaces deep `pid` is, relative to this process. Undefined if it has exited. */
export function getNamespaceDepth(pid: number): number | undefined {
  if (!platform.hasNamespaces) return 0;
  const status = tryCall(() => readFileSync(`/proc/${pid}/status`, 'latin1'));
  return status === undefined ? undefined : (/^NSpid:\t(.*)/m.exec(status)?.[1] ?? '').split('\t').length - 1;
}
