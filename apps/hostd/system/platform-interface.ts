export interface ProcessInfo {
  pid: number;
  parent: number;
  session: number;
  /** The executable's base name or the process title, truncated by the kernel to 15 or 16 bytes. */
  name: string;
  isZombie: boolean;
}

export interface ProcessActivity extends Pick<ProcessInfo, 'pid' | 'parent' | 'name'> {
  tag: number | undefined;
  /** Increases whenever the process reaps a child. */
  childFaults: number;
  /** It has a terminal and leads a process group, as an interactive shell does. */
  isJobLeader: boolean;
  /** It is in the foreground process group of its terminal. */
  isForeground: boolean;
  /** Returns an opaque value that changes whenever the process is scheduled. */
  readScheduling: () => string;
  readWorkingDirectory: () => string | undefined;
}

export interface SocketPeer {
  pid: number | undefined;
  uid: number | undefined;
}

/** Reports changes in chosen directories of one tree, without their subdirectories. */
export interface TreeWatcher {
  /** `directories` are relative to the root, most important first. Returns whether any was not watched before. */
  add(directories: string[]): boolean;
  close(): void;
}

/** Every operation of the daemon and the keeper that differs between Linux and macOS. */
export interface Platform {
  readonly hasNamespaces: boolean;
  /** `WNOWAIT` of waitid(2), and the index of `si_pid` among the 32-bit words of `siginfo_t`. */
  readonly waitid: { noWaitFlag: number; pidIndex: number };
  /** Copies a tree with its modes, times and symbolic links, by cloning where the file system supports that. */
  readonly copyCommand: readonly [program: string, ...flags: string[]];

  listProcessIds(): number[];
  /** Undefined if the process does not exist or is hidden. */
  readProcess(pid: number): ProcessInfo | undefined;
  /** Covers the processes of this user. Undefined if the platform does not provide it. */
  listProcessActivity(): ProcessActivity[] | undefined;
  /** The foreground process group of the terminal of `pid`; less than 2 or undefined if there is none. */
  readForegroundGroup(pid: number): number | undefined;
  /** Includes the absolute path of each file that `pid` has open. Empty if the process does not exist or is hidden. */
  listOpenFiles(pid: number): string[];
  /** Who connected to the Unix socket `fd`. */
  readSocketPeer(fd: number): SocketPeer;
  /** The TCP ports on which any of `pids` listens, in any order and with duplicates. */
  listListeningPorts(pids: number[]): number[];
  /** Whether any of `pids` has the TCP socket that is connected from `clientPort` to `serverPort`. */
  hasConnection(pids: number[], clientPort: number, serverPort: number): boolean;

  /** Every process that `start` forks, and all its descendants, carry `tag` if the platform has process tags. */
  runWithProcessTag<Result>(tag: number, start: () => Result): Result;
  readProcessTag(pid: number): number | undefined;
  /** Replaces process tags where there are none: whether `pid` started with the variables of a pane of `socket`. */
  hasPaneVariables(pid: number, socket: string): boolean;
  /** Makes this process the parent of its orphaned descendants, if the platform supports that. */
  becomeSubreaper(): void;

  /** Returns freed heap pages to the kernel. */
  trimHeap(): void;
  watchTree(root: string, onChange: () => void): TreeWatcher;
}
