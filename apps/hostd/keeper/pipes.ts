import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { constants } from 'node:os';
import { createPipe } from '../system/descriptors.ts';
import { platform } from '../system/platform.ts';
import { EventLog, type RunOwner } from './event-log.ts';
import { PROTOCOL_INPUT_FD, PROTOCOL_OUTPUT_FD, type RunEvent, type SpawnRequest } from './messages.ts';

/** How long a process that outlives the program may continue to write, and how long an exit may follow a closed pipe. */
const LINGER_MS = 200;
/** A program with this much unread input is treated as having closed it. */
const MAX_UNREAD_BYTES = 16 * 1024 * 1024;

/**
 * One program without a terminal. Its protocol uses socket pairs, which no process can open through /proc. Its stdout
 * and stderr are one ordinary pipe, because a script cannot open /dev/stderr if that is a socket.
 */
export class Pipes {
  readonly run: number;
  readonly pid: number;
  note: unknown;
  size: { cols: number; rows: number };
  readonly log: EventLog;
  phase: 'running' | 'draining' | 'exited' = 'running';

  private readonly input: Socket;
  private readonly readers: Socket[];
  private repliedThrough = 0;

  constructor(
    request: SpawnRequest,
    private readonly owner: RunOwner,
  ) {
    const { run, note, cols, rows } = request;
    const { readFd, writeFd } = createPipe();
    const stderr = new Socket({ fd: readFd, writable: false });
    let child: ChildProcess;
    try {
      child = spawnProgram(request, writeFd);
    } finally {
      // If no process has started, this also ends `stderr`.
      closeSync(writeFd);
      stderr.on('error', () => {}).resume();
    }
    this.run = run;
    this.pid = child.pid!;
    this.note = note;
    this.size = { cols, rows };
    this.log = new EventLog(run);
    this.input = child.stdio.at(PROTOCOL_INPUT_FD) as Socket;
    const stdout = child.stdio.at(PROTOCOL_OUTPUT_FD) as Socket;
    this.readers = [stdout, stderr];
    // Node closes this end when the program closes the other.
    this.input.on('error', () => {}).on('close', () => this.onPipeClosed('stdin'));
    stdout.on('error', () => {}).on('close', () => this.onPipeClosed('stdout'));
    stdout.on('data', (bytes: Buffer) => this.recordEvent({ type: 'output' }, bytes));
    stderr.on('data', (bytes: Buffer) => this.recordEvent({ type: 'stderr' }, bytes));
    child.on('exit', (code, signal) => void this.onExit(code ?? 0, signal ? constants.signals[signal] : 0));
  }

  /** Gives a daemon's command its position among the program's events. */
  recordCommand(bytes: Buffer): void {
    if (this.phase === 'running') this.recordEvent({ type: 'command' }, Buffer.from(bytes));
  }

  writeReply(seq: number, bytes: Buffer): void {
    if (seq <= this.repliedThrough) return;
    this.repliedThrough = seq;
    if (this.input.writableLength > MAX_UNREAD_BYTES) this.input.destroy();
    if (this.input.writable) this.input.write(bytes);
  }

  /** The program has no window. The event orders the resize of the daemon's screen among the others. */
  resize(cols: number, rows: number): void {
    if (this.phase !== 'running') return;
    this.size = { cols, rows };
    this.recordEvent({ type: 'resized', cols, rows });
  }

  applyBackpressure(): void {
    const shouldPause = this.phase === 'running' && this.log.isFull(this.owner.hasDaemon());
    for (const reader of this.readers) {
      if (shouldPause) reader.pause();
      else reader.resume();
    }
  }

  private recordEvent(event: RunEvent, bytes?: Buffer): void {
    this.log.append(event, bytes);
    this.owner.onEvent(this.run);
  }

  private onPipeClosed(pipe: 'stdin' | 'stdout'): void {
    setTimeout(() => this.phase === 'running' && this.recordEvent({ type: 'pipe_closed', pipe }), LINGER_MS);
  }

  private async onExit(code: number, signal: number): Promise<void> {
    this.phase = 'draining';
    this.owner.onReaped();
    this.applyBackpressure();
    const closePipes = (): void => [this.input, ...this.readers].forEach((socket) => socket.destroy());
    // The event loop reads the pipes between a timer and an immediate, so a late timer discards no output.
    const linger = setTimeout(() => setImmediate(closePipes), LINGER_MS);
    await Promise.allSettled(this.readers.map((reader) => finished(reader, { writable: false })));
    clearTimeout(linger);
    closePipes();
    this.phase = 'exited';
    this.recordEvent({ type: 'exit', code, signal });
  }
}

function spawnProgram({ run, command: [file = '', ...args], env, cwd }: SpawnRequest, stderrFd: number): ChildProcess {
  const child = platform.runWithProcessTag(run, () =>
    spawn(file, args, {
      cwd,
      env: { ...env, PWD: cwd },
      detached: true,
      stdio: ['ignore', stderrFd, stderrFd, 'ignore', 'pipe', 'pipe'],
    }),
  );
  child.on('error', () => {});
  if (child.pid === undefined) throw new Error(`${file} could not be started in ${cwd}`);
  return child;
}
