import { type ChildProcess, spawn } from 'node:child_process';
import { chmodSync, existsSync, fstatSync, ftruncateSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { resolvePaths, PROGRAMS } from '#protocol/paths';
import { closeInheritedDescriptors } from '../system/descriptors.ts';
import { FileLock } from '../system/file-lock.ts';
import { platform } from '../system/platform.ts';
import { releaseMemoryWhenIdle } from '../system/release-memory.ts';
import { libc } from '../system/libc.ts';
import { Keeper } from './keeper.ts';
import { KEEPER_CHANNEL_FD, createMessageReader, type ToKeeperMessage } from './messages.ts';

/** A daemon that fails sooner than this counts as a failed start, and the backoff doubles. */
const HEALTHY_AFTER_MS = 5000;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;
/** How often a keeper without a daemon checks the daemon command file and retries its lock. */
const POLL_INTERVAL_MS = 100;
/** A daemon that fails for days must not fill the disk. */
const MAX_CRASH_LOG_BYTES = 1024 * 1024;

const P_ALL = 0;
const P_PID = 1;
const WNOHANG = 1;
const WEXITED = 4;
const { noWaitFlag: WNOWAIT, pidIndex: SI_PID } = platform.waitid;

const waitid = libc.func('int waitid(int type, int id, void *info, int options)');

const { state } = resolvePaths(process.env);
const lock = new FileLock(join(state, 'keeper.lock'));
/**
 * An upgrade may remove the installation that a keeper starts its daemons from, and then no daemon runs to send the new
 * command. So a second keeper that finds the lock held writes its own daemon command to this file.
 */
const commandFile = join(state, 'offer');
let command = [process.execPath, PROGRAMS.hostd, 'daemon'];
if (!lock.acquire({ wait: false })) {
  writeDaemonCommand();
  process.exit(0);
}
chmodSync(state, 0o700);
process.title = 'fleet-hostd keeper';

const keeper = new Keeper(reapChildren);
let daemon: ChildProcess | undefined;
let backoffMs = 0;
let isStopping = false;

function logError(error: unknown): void {
  process.stderr.write(`${(error as Error).stack}\n`);
}

function writeDaemonCommand(): void {
  try {
    writeFileSync(commandFile, JSON.stringify(command), { mode: 0o600 });
  } catch {
    // The disk is full. The waiting client reports that no daemon responded.
  }
}

function consumeDaemonCommand(): string[] | undefined {
  try {
    const text = readFileSync(commandFile, 'utf8');
    rmSync(commandFile);
    return JSON.parse(text) as string[];
  } catch {
    // The file is missing or incomplete. The waiting client causes it to be written again.
    return undefined;
  }
}

/** The pid of a child that has exited, 0 if all are running, and undefined if there is no such child. */
function waitForChild(type: number, pid: number, options: number): number | undefined {
  const info = new Int32Array(32);
  return waitid(type, pid, info, WEXITED | WNOHANG | options) === 0 ? info[SI_PID] : undefined;
}

/**
 * Stops at a child that node-pty or Node waits for, because reaping it would consume its exit code. Call again after
 * that child has been reaped.
 */
function reapChildren(): void {
  const isAwaited = (pid: number): boolean => pid === daemon?.pid || keeper.isRunningProgram(pid);
  for (let pid = waitForChild(P_ALL, 0, WNOWAIT); pid && !isAwaited(pid); pid = waitForChild(P_ALL, 0, WNOWAIT)) {
    waitForChild(P_PID, pid, 0);
  }
}

function handleMessage(message: ToKeeperMessage, bytes: Buffer): void {
  try {
    if (message.type === 'stop') isStopping = true;
    else if (message.type === 'relock') lock.acquire({ wait: false });
    else if (message.type === 'successor') command = message.command;
    else keeper.handleMessage(message, bytes);
  } catch (error) {
    // Caught here, so that the following messages are still read.
    logError(error);
  }
}

/**
 * Another keeper can hold the lock only if the state directory was deleted. The panes then wait for that keeper to
 * stop.
 */
function startDaemonAt(dueAt: number): void {
  const pollTimer = setTimeout(startDaemonAt, POLL_INTERVAL_MS, dueAt);
  const nextCommand = backoffMs > 0 ? consumeDaemonCommand() : undefined;
  if (!nextCommand && performance.now() < dueAt) return;
  if (!lock.acquire({ wait: false })) return keeper.isEmpty ? process.exit(0) : undefined;
  command = nextCommand ?? command;
  startDaemon();
  clearTimeout(pollTimer);
}

function onDaemonExit(failedEarly: boolean): void {
  keeper.disconnect();
  if (isStopping) process.exit(0);
  if (failedEarly && keeper.isEmpty) process.exit(1);
  backoffMs = failedEarly ? Math.min(2 * backoffMs || FIRST_BACKOFF_MS, MAX_BACKOFF_MS) : 0;
  // Discard a command file that was written before this failure: it may be months old.
  consumeDaemonCommand();
  startDaemonAt(performance.now() + backoffMs);
  if (fstatSync(process.stderr.fd).size > MAX_CRASH_LOG_BYTES) ftruncateSync(process.stderr.fd);
}

function startDaemon(): void {
  const [program = '', ...args] = command;
  const startedAt = performance.now();
  // An upgrade of Node may have deleted `program`.
  daemon = spawn(existsSync(program) ? program : 'node', args, { stdio: ['ignore', 'ignore', 'inherit', 'pipe'] });
  daemon.on('error', logError);
  daemon.on('exit', reapChildren);
  // Not 'exit': the daemon's last messages are still unread at that event.
  daemon.on('close', (code, signal) => {
    const wasStopped = code === 0 || signal === 'SIGKILL' || signal === 'SIGTERM';
    onDaemonExit(!wasStopped && performance.now() - startedAt < HEALTHY_AFTER_MS);
  });
  // Absent when the system is out of descriptors.
  const channel = (daemon.stdio as ChildProcess['stdio'] | undefined)?.[KEEPER_CHANNEL_FD] as Duplex | undefined;
  if (!channel) return;
  channel.on('error', () => keeper.disconnect());
  channel.on('data', createMessageReader(handleMessage));
  keeper.connect(channel);
}

closeInheritedDescriptors();
// A process that detaches from a pane then remains a descendant of the keeper, and cannot be identified as the owner.
platform.becomeSubreaper();
releaseMemoryWhenIdle();
process.on('SIGHUP', () => {});
process.on('SIGCHLD', reapChildren);
// Every pane dies with this process, so an error for one pane, or a full disk for the log, must not terminate it.
process.stderr.on('error', () => {});
process.on('uncaughtException', logError);
startDaemon();
