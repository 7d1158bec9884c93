import { spawnSync } from 'node:child_process';
import { watch } from 'node:fs';
import { dirname, normalize } from 'node:path';
import { bindLibcFunction, readSocketOption } from './libc.ts';
import type { Platform, ProcessInfo, TreeWatcher } from './platform-interface.ts';
import { tryCall } from './try-call.ts';

// Constants and offsets are from XNU's bsd/sys/proc_info.h, proc.h, sysctl.h, un.h and ucred.h.
const PROC_ALL_PIDS = 1;
/** `struct proc_bsdshortinfo`. Unlike the long form it is readable for root's processes, such as `login` and `sshd`. */
const SHORT_INFO = { flavor: 13, size: 64, parentOffset: 4, statusOffset: 12, nameOffset: 16, nameEnd: 32 };
/** `struct proc_bsdinfo`. */
const LONG_INFO = { flavor: 3, size: 136, foregroundGroupOffset: 112 };
/** PROC_PIDLISTFDS gives an array of `struct proc_fdinfo`. */
const DESCRIPTOR_INFO = { flavor: 1, size: 8, typeOffset: 4 };
const PROX_FDTYPE_VNODE = 1;
/** PROC_PIDFDVNODEPATHINFO gives a `struct vnode_fdinfowithpath`. */
const VNODE_PATH_INFO = { flavor: 2, size: 1200, pathOffset: 176 };
/** A non-zero `arg` of proc_pidinfo makes it find zombies too. */
const INCLUDE_ZOMBIES = 1;
const SZOMB = 5;
const CTL_KERN = 1;
const KERN_ARGMAX = 8;
const KERN_PROCARGS2 = 49;
const SOL_LOCAL = 0;
const LOCAL_PEERCRED = 1;
const LOCAL_PEERPID = 2;

/** The calls into macOS, which tests on Linux replace. */
export interface DarwinCalls {
  /** Returns the bytes written, or without a buffer the bytes needed, with a margin for new processes. */
  procListPids(type: number, typeInfo: number, buffer: Int32Array | null, size: number): number;
  /** Returns the bytes written, and 0 on failure. For a list without a buffer, as `procListPids`. */
  procPidInfo(pid: number, flavor: number, arg: number, buffer: Buffer | null, size: number): number;
  /** Returns the bytes written, and 0 on failure. */
  procPidFdInfo(pid: number, fd: number, flavor: number, buffer: Buffer, size: number): number;
  getsid(pid: number): number;
  sysctl(name: Int32Array, count: number, buffer: Buffer, size: BigUint64Array, value: null, valueSize: 0): number;
  readSocketOption: typeof readSocketOption;
  /** Returns the standard output of lsof. */
  runLsof(args: string[]): string;
}

export const DARWIN_CALLS: DarwinCalls = {
  procListPids: bindLibcFunction('int proc_listpids(uint32_t type, uint32_t info, void *buffer, int size)'),
  procPidInfo: bindLibcFunction('int proc_pidinfo(int pid, int flavor, uint64_t arg, void *buffer, int size)'),
  procPidFdInfo: bindLibcFunction('int proc_pidfdinfo(int pid, int fd, int flavor, void *buffer, int size)'),
  getsid: bindLibcFunction('int getsid(int pid)'),
  sysctl: bindLibcFunction('int sysctl(void *name, uint32_t count, void *old, void *size, void *value, size_t length)'),
  readSocketOption,
  runLsof: (args) => spawnSync('/usr/sbin/lsof', args, { encoding: 'latin1' }).stdout,
};

/**
 * libuv rebuilds its FSEvents stream for each watch that opens or closes, blocks the event loop on each close, and
 * fails with EMFILE at about 4,096 paths. So a tree has one recursive watch, whose events are filtered here.
 */
function watchTree(root: string, onChange: () => void): TreeWatcher {
  const watched = new Set<string>();
  // Fails if `root` was deleted.
  const watcher = tryCall(() =>
    watch(root, { recursive: true }, (_event, path) => {
      if (path === null || watched.has(dirname(path))) onChange();
    }).on('error', onChange),
  );
  return {
    add(directories) {
      const previousCount = watched.size;
      for (const directory of directories) watched.add(normalize(directory));
      return watched.size > previousCount;
    },
    close: () => watcher?.close(),
  };
}

export function createDarwinPlatform(calls: DarwinCalls): Platform {
  let argumentsBuffer: Buffer | undefined;

  function readProcessInfo(pid: number, { flavor, size }: { flavor: number; size: number }): Buffer | undefined {
    const buffer = Buffer.alloc(size);
    return calls.procPidInfo(pid, flavor, INCLUDE_ZOMBIES, buffer, size) === size ? buffer : undefined;
  }

  function readProcess(pid: number): ProcessInfo | undefined {
    const info = readProcessInfo(pid, SHORT_INFO);
    if (!info) return undefined;
    return {
      pid,
      parent: info.readUInt32LE(SHORT_INFO.parentOffset),
      session: calls.getsid(pid),
      name: info.toString('latin1', SHORT_INFO.nameOffset, SHORT_INFO.nameEnd).replace(/\0.*/s, ''),
      isZombie: info.readUInt32LE(SHORT_INFO.statusOffset) === SZOMB,
    };
  }

  function listProcessIds(): number[] {
    const pids = new Int32Array(calls.procListPids(PROC_ALL_PIDS, 0, null, 0) / Int32Array.BYTES_PER_ELEMENT);
    calls.procListPids(PROC_ALL_PIDS, 0, pids, pids.byteLength);
    return [...pids].filter(Boolean);
  }

  function listOpenFiles(pid: number): string[] {
    const descriptors = Buffer.alloc(calls.procPidInfo(pid, DESCRIPTOR_INFO.flavor, 0, null, 0));
    if (descriptors.length === 0) return [];
    const byteCount = calls.procPidInfo(pid, DESCRIPTOR_INFO.flavor, 0, descriptors, descriptors.length);
    const { flavor, size, pathOffset } = VNODE_PATH_INFO;
    const info = Buffer.alloc(size);
    const paths: string[] = [];
    for (let offset = 0; offset < byteCount; offset += DESCRIPTOR_INFO.size) {
      if (descriptors.readUInt32LE(offset + DESCRIPTOR_INFO.typeOffset) !== PROX_FDTYPE_VNODE) continue;
      if (calls.procPidFdInfo(pid, descriptors.readInt32LE(offset), flavor, info, size) === size)
        paths.push(info.toString('utf8', pathOffset).replace(/\0.*/s, ''));
    }
    return paths;
  }

  function readSysctl(name: number[], buffer: Buffer): Buffer | undefined {
    const size = BigUint64Array.of(BigInt(buffer.length));
    const result = calls.sysctl(Int32Array.from(name), name.length, buffer, size, null, 0);
    return result === 0 ? buffer.subarray(0, Number(size[0])) : undefined;
  }

  /** KERN_PROCARGS2 returns `argc`, then the executable, arguments and variables as NUL-terminated strings. */
  function hasPaneVariables(pid: number, socket: string): boolean {
    argumentsBuffer ??= Buffer.alloc(readSysctl([CTL_KERN, KERN_ARGMAX], Buffer.alloc(4))?.readInt32LE() ?? 0);
    const strings = readSysctl([CTL_KERN, KERN_PROCARGS2, pid], argumentsBuffer);
    return strings !== undefined && strings.includes(`\0FLEET_SOCKET=${socket}\0`) && strings.includes('\0FLEET_PANE=');
  }

  return {
    hasNamespaces: false,
    waitid: { noWaitFlag: 0x20, pidIndex: 3 },
    // libuv ignores COPYFILE_FICLONE on macOS, and a GNU cp on PATH has no -c. This one copies where it cannot clone.
    copyCommand: ['/bin/cp', '-Rpc'],
    listProcessIds,
    readProcess,
    listProcessActivity: () => undefined,
    readForegroundGroup: (pid) => readProcessInfo(pid, LONG_INFO)?.readInt32LE(LONG_INFO.foregroundGroupOffset),
    listOpenFiles,
    readSocketPeer: (fd) => ({
      pid: calls.readSocketOption(fd, SOL_LOCAL, LOCAL_PEERPID)?.[0],
      uid: calls.readSocketOption(fd, SOL_LOCAL, LOCAL_PEERCRED)?.[1],
    }),
    listListeningPorts(pids) {
      const output = calls.runLsof(['-nP', '-a', '-iTCP', '-sTCP:LISTEN', '-Fn', '-p', pids.join()]);
      return [...output.matchAll(/^n.*:(\d+)$/gm)].map(([, port]) => Number(port));
    },
    hasConnection(pids, clientPort, serverPort) {
      const output = calls.runLsof(['-nP', '-a', `-iTCP:${serverPort}`, '-Fn', '-p', pids.join()]);
      return new RegExp(`^n.*:${clientPort}->.*:${serverPort}$`, 'm').test(output);
    },
    runWithProcessTag: (_tag, start) => start(),
    readProcessTag: () => undefined,
    hasPaneVariables,
    becomeSubreaper() {},
    trimHeap() {},
    watchTree,
  };
}
