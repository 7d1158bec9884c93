import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import type { Environment } from '#protocol/environment';
import { UptimeClock } from './uptime-clock.ts';

/** The start of the output shows what ran, and the end shows what failed. */
const HEAD_BYTES = 16 * 1024;
const TAIL_BYTES = 112 * 1024;
/** A process that left the process group may keep the output pipe open indefinitely. */
const DRAIN_TIMEOUT_MS = 500;

/** The pipe on file descriptor 3 closes when the daemon exits for any reason. The script then kills its group. */
const KILL_ON_DAEMON_EXIT_SCRIPT = '(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 2>&1 3<&-';

export interface CommandResult {
  /** Undefined if the command timed out. */
  exitCode: number | undefined;
  output: string;
  durationMs: number;
}

interface RunOptions {
  cwd: string;
  env: Environment;
  timeoutMs: number;
  signal: AbortSignal;
  /** Receives all output, whereas the result has only its start and end. */
  onOutput?: (chunk: Buffer) => void;
}

class TruncatedOutput {
  private head = Buffer.alloc(0);
  private tail = Buffer.alloc(0);
  private totalBytes = 0;

  add(chunk: Buffer): void {
    const headSpace = HEAD_BYTES - this.head.length;
    if (headSpace > 0) this.head = Buffer.concat([this.head, chunk.subarray(0, headSpace)]);
    this.tail = Buffer.concat([this.tail, chunk.subarray(headSpace)]).subarray(-TAIL_BYTES);
    this.totalBytes += chunk.length;
  }

  toString(): string {
    const omitted = this.totalBytes - this.head.length - this.tail.length;
    const separator = Buffer.from(omitted > 0 ? `\n[${omitted} bytes left out]\n` : '');
    return Buffer.concat([this.head, separator, this.tail]).toString();
  }
}

/** Runs a program without stdin or a terminal, and kills its process group when it exits. */
export async function runCommand(argv: string[], options: RunOptions): Promise<CommandResult> {
  const { cwd, env, timeoutMs, signal, onOutput } = options;
  signal.throwIfAborted();
  const child = spawn('/bin/sh', ['-c', KILL_ON_DAEMON_EXIT_SCRIPT, 'fleet-check', ...argv], {
    cwd,
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
  });
  const output = new TruncatedOutput();
  const drained = new Promise((resolve) =>
    child.stdout?.on('data', (chunk: Buffer) => output.add(chunk)).on('close', resolve),
  );
  if (onOutput) child.stdout?.on('data', onOutput);
  const killProcessGroup = (): void => {
    try {
      if (child.pid) process.kill(-child.pid, 'SIGKILL');
    } catch {
      // The process group no longer exists.
    }
  };
  let hasTimedOut = false;
  const clock = new UptimeClock(timeoutMs, () => {
    hasTimedOut = true;
    killProcessGroup();
  });
  signal.addEventListener('abort', killProcessGroup);
  try {
    const [code, exitSignal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals | null];
    clock.stop();
    const durationMs = Math.round(clock.elapsedMs);
    killProcessGroup();
    await Promise.race([drained, delay(DRAIN_TIMEOUT_MS, undefined, { ref: false })]);
    signal.throwIfAborted();
    return {
      exitCode: hasTimedOut ? undefined : (code ?? 128 + constants.signals[exitSignal ?? 'SIGKILL']),
      output: output.toString(),
      durationMs,
    };
  } finally {
    clock.stop();
    signal.removeEventListener('abort', killProcessGroup);
    for (const pipe of child.stdio) pipe?.destroy();
  }
}
