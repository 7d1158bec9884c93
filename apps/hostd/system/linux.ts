import { type FSWatcher, readdirSync, readFileSync, watch, readlinkSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { findTcpSockets, readTcpSockets } from '#protocol/tcp-table';
import { bindLibcFunction, readSocketOption } from './libc.ts';
import type { Platform, ProcessActivity, ProcessInfo, TreeWatcher } from './platform-interface.ts';
import { tryCall, readOrEmpty } from './try-call.ts';

const SOL_SOCKET = 1;
const SO_PEERCRED = 17;
const PR_SET_CHILD_SUBREAPER = 36;
/**
 * A process that detaches loses its parent and its session, and may clear its environment, but it keeps its resource
 * limits. Linux has ignored this limit since 2.4.25, so it carries the process tag.
 */
const RLIMIT_LOCKS = 10;
/** Linux allows a user as few as 8192 inotify watches in total, and editors need theirs. */
const MAX_WATCHED_DIRECTORIES = 500;

const getrlimit = bindLibcFunction('int getrlimit(int resource, void *limits)');
const setrlimit = bindLibcFunction('int setrlimit(int resource, void *limits)');
const prctl = bindLibcFunction('int prctl(int option, ...)');
const mallocTrim = bindLibcFunction('int malloc_trim(size_t pad)');

/** Empty if the file does not exist, as when its process has exited. */
function readProcFile(path: string): string {
  return tryCall(() => readFileSync(`/proc/${path}`, 'utf8')) ?? '';
}

/** The name in /proc/PID/stat may contain brackets and spaces. `fields` are those after it. */
function readStat(pid: number): { name: string; fields: string[] } | undefined {
  const stat = readProcFile(`${pid}/stat`);
  const nameEnd = stat.lastIndexOf(')');
  if (nameEnd < 0) return undefined;
  return { name: stat.slice(stat.indexOf('(') + 1, nameEnd), fields: stat.slice(nameEnd + 2).split(' ') };
}

function readProcess(pid: number): ProcessInfo | undefined {
  const stat = readStat(pid);
  if (!stat) return undefined;
  const [state, parent, , session] = stat.fields;
  return { pid, parent: Number(parent), session: Number(session), name: stat.name, isZombie: state === 'Z' };
}

/** Returns the link targets in /proc/PID/fd, such as `socket:[INODE]`. */
function listOpenFiles(pid: number): string[] {
  const directory = `/proc/${pid}/fd`;
  return readOrEmpty(() => readdirSync(directory)).flatMap(
    (fd) => tryCall(() => readlinkSync(`${directory}/${fd}`)) ?? [],
  );
}

const listProcessIds = (): number[] => readdirSync('/proc').map(Number).filter(Boolean);

function readProcessTag(pid: number): number | undefined {
  const tag = /^Max file locks +(\d+)/m.exec(readProcFile(`${pid}/limits`))?.[1];
  return tag === undefined ? undefined : Number(tag);
}

/** The tag of each process at the last call of `listProcessActivity`, by pid and start time. */
let processTags = new Map<string, number | undefined>();

/** A child that starts and exits between two samples adds its page faults to `cminflt` of its parent. See proc(5). */
function listProcessActivity(): ProcessActivity[] {
  const previousTags = processTags;
  processTags = new Map();
  return listProcessIds().flatMap((pid) => {
    const stat = tryCall(() => statSync(`/proc/${pid}`).uid) === process.getuid?.() && readStat(pid);
    if (!stat) return [];
    const { name, fields } = stat;
    const [parent = 0, group, foregroundGroup, childFaults = 0] = [1, 2, 5, 8].map((index) => Number(fields[index]));
    const key = `${pid} ${fields[19]}`;
    const tag = previousTags.has(key) ? previousTags.get(key) : readProcessTag(pid);
    processTags.set(key, tag);
    return {
      pid,
      parent,
      name,
      tag,
      childFaults,
      isJobLeader: foregroundGroup !== -1 && group === pid,
      isForeground: foregroundGroup === group,
      readScheduling: () =>
        `${fields[11]} ${fields[12]} ${readProcFile(`${pid}/status`)
          .match(/(?<=ctxt_switches:\t)\d+/g)
          ?.join()}`,
      readWorkingDirectory: () => tryCall(() => readlinkSync(`/proc/${pid}/cwd`)),
    };
  });
}

function listListeningPorts(pids: number[]): number[] {
  const openFiles = new Set(pids.flatMap(listOpenFiles));
  return readTcpSockets().flatMap(({ isListening, inode, local }) =>
    isListening && openFiles.has(`socket:[${inode}]`) ? local.port : [],
  );
}

function hasConnection(pids: number[], clientPort: number, serverPort: number): boolean {
  const openFiles = new Set(pids.flatMap(listOpenFiles));
  const sockets = findTcpSockets(({ local, remote }) => local.port === clientPort && remote.port === serverPort);
  return sockets.some(({ inode }) => openFiles.has(`socket:[${inode}]`));
}

function runWithProcessTag<Result>(tag: number, start: () => Result): Result {
  const ownLimits = new BigUint64Array(2);
  if (getrlimit(RLIMIT_LOCKS, ownLimits) !== 0) return start();
  setrlimit(RLIMIT_LOCKS, ownLimits.with(0, BigInt(tag)));
  try {
    return start();
  } finally {
    setrlimit(RLIMIT_LOCKS, ownLimits);
  }
}

/** inotify is not recursive, so each directory has its own watch. */
function watchTree(root: string, onChange: () => void): TreeWatcher {
  const watchers = new Map<string, FSWatcher>();
  return {
    add(directories) {
      const previousCount = watchers.size;
      for (const directory of directories) {
        if (watchers.has(directory) || watchers.size === MAX_WATCHED_DIRECTORIES) continue;
        // Fails if the directory was deleted or is outside a sparse checkout, or the user has no inotify watch left.
        tryCall(() => watchers.set(directory, watch(join(root, directory), onChange).on('error', onChange)));
      }
      return watchers.size > previousCount;
    },
    close() {
      for (const watcher of watchers.values()) watcher.close();
    },
  };
}

export const linux: Platform = {
  hasNamespaces: true,
  waitid: { noWaitFlag: 0x1000000, pidIndex: 4 },
  copyCommand: ['cp', '-a', '--reflink=auto'],
  listProcessIds,
  readProcess,
  listProcessActivity,
  readForegroundGroup: (pid) => Number(readStat(pid)?.fields[5]) || undefined,
  listOpenFiles,
  readSocketPeer(fd) {
    const [pid, uid] = readSocketOption(fd, SOL_SOCKET, SO_PEERCRED) ?? [];
    return { pid, uid };
  },
  listListeningPorts,
  hasConnection,
  runWithProcessTag,
  readProcessTag,
  hasPaneVariables: () => false,
  becomeSubreaper: () => void prctl(PR_SET_CHILD_SUBREAPER, 'unsigned long', 1),
  trimHeap: () => void mallocTrim(0),
  watchTree,
};
