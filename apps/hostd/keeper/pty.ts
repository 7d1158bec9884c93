import { closeSync, constants, openSync, readSync } from 'node:fs';
import type { SocketConstructorOpts } from 'node:net';
import { finished } from 'node:stream';
import { ReadStream } from 'node:tty';
import { platform } from '../system/platform.ts';
import { EventLog, type RunOwner } from './event-log.ts';
import type { RunEvent, SpawnRequest } from './messages.ts';
import { forkOnPty, resizePty } from './native-pty.ts';
import { OutputBatch } from './output-batch.ts';
import { PtyInput } from './pty-input.ts';

const KIB = 1024;
/** More than a kernel buffers for a PTY. Further output comes from a process that outlived the pane's program. */
const MAX_DRAIN_BYTES = 1024 * KIB;
/** How long such a process, for example `tee`, may continue to print. */
const LINGER_MS = 200;

/** Shared by all PTYs, because each read is copied out before the next. */
const READ_BUFFER = Buffer.allocUnsafeSlow(16 * KIB);

/** One program on a PTY. Buffers its output until a daemon has stored it. */
export class Pty {
  readonly run: number;
  readonly pid: number;
  note: unknown;
  size: { cols: number; rows: number };
  readonly log: EventLog;
  readonly input: PtyInput;
  phase: 'running' | 'draining' | 'exited' = 'running';

  private readonly master: number;
  /** Kept open until all output is read: on a hang-up, libuv reports EOF while output is still unread. */
  private readonly slave: number;
  /** Closes the master when it is destroyed. */
  private readonly reader: ReadStream;
  private readonly batch = new OutputBatch((bytes) => this.recordEvent({ type: 'output' }, bytes));
  private repliedThrough = 0;
  private isPaused = false;

  constructor(
    request: SpawnRequest,
    private readonly owner: RunOwner,
  ) {
    const { run, note, cols, rows } = request;
    const { fd, pid, slavePath } = platform.runWithProcessTag(run, () =>
      forkOnPty(request, (code, signal) => this.onExit({ type: 'exit', code, signal })),
    );
    this.run = run;
    this.pid = pid;
    this.note = note;
    this.size = { cols, rows };
    this.log = new EventLog(run);
    this.master = fd;
    this.slave = openSync(slavePath, constants.O_RDWR | constants.O_NOCTTY);
    this.input = new PtyInput(fd, (congested) => owner.onCongestion(run, congested));
    const onread = { buffer: READ_BUFFER, callback: (count: number): void => this.onRead(count) };
    this.reader = new ReadStream(fd, { onread } as SocketConstructorOpts);
    // EIO means that no process has the terminal open.
    this.reader.on('error', () => this.input.close()).on('end', () => this.input.close());
    this.reader.resume();
  }

  writeReply(seq: number, bytes: Buffer): void {
    if (seq <= this.repliedThrough) return;
    this.repliedThrough = seq;
    if (!this.input.isCongested) this.input.write(bytes);
  }

  resize(cols: number, rows: number): void {
    if (this.phase !== 'running' || this.reader.destroyed) return;
    this.batch.flush();
    resizePty(this.master, cols, rows);
    this.size = { cols, rows };
    this.recordEvent({ type: 'resized', cols, rows });
  }

  /** Pauses or resumes reading, depending on the buffered bytes. */
  applyBackpressure(): void {
    const shouldPause = this.log.isFull(this.owner.hasDaemon()) && this.phase === 'running';
    if (shouldPause === this.isPaused) return;
    this.isPaused = shouldPause;
    if (shouldPause) this.reader.pause();
    else this.reader.resume();
  }

  private onRead(count: number): void {
    this.batch.add(READ_BUFFER.subarray(0, count));
  }

  private recordEvent(event: RunEvent, bytes?: Buffer): void {
    this.log.append(event, bytes);
    this.owner.onEvent(this.run);
  }

  private onExit(exit: RunEvent): void {
    this.phase = 'draining';
    this.owner.onReaped();
    this.input.close();
    this.drain();
    closeSync(this.slave);
    this.applyBackpressure();
    const linger = setTimeout(() => this.reader.destroy(), LINGER_MS);
    finished(this.reader, { writable: false }, () => {
      clearTimeout(linger);
      this.reader.destroy();
      this.batch.flush();
      this.phase = 'exited';
      this.recordEvent(exit);
    });
  }

  private drain(): void {
    try {
      for (let total = 0; total < MAX_DRAIN_BYTES && !this.reader.destroyed;) {
        const count = readSync(this.master, READ_BUFFER);
        if (count === 0) return;
        total += count;
        this.onRead(count);
      }
    } catch {
      // EAGAIN or EIO: no more output.
    }
  }
}
