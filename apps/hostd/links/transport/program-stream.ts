import { Duplex, type Readable, type Writable } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import { FleetError } from '#protocol/errors';
import { formatStderrTail } from './stderr-tail.ts';
import { EXIT_STATUS_TIMEOUT_MS, MAX_REASON_CHARS, MAX_REASON_LINES } from './limits.ts';

/** A running program, local or on an ssh channel. */
export interface Program {
  /** The subject of an error message, such as "the via command". */
  name: string;
  hint: string;
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Resolves with a description such as "exited with 1", or with undefined on success. */
  exited: Promise<string | undefined>;
  /** Returns a more specific error if `stderr` identifies the cause. */
  explain?(stderr: string): FleetError | undefined;
}

export function describeExit(code: number | null, signal?: string | null): string | undefined {
  if (code === 0) return undefined;
  return code === null ? `was ended by ${signal}` : `exited with ${code}`;
}

/** A program's stdin and stdout as one stream. If the program fails, the stream fails after its output is read. */
export class ProgramStream extends Duplex {
  protected stderrTail = '';
  private pendingError: FleetError | undefined;

  constructor(private readonly program: Program) {
    super();
    const { stdin, stdout, stderr } = program;
    // The exit status is more informative than a broken pipe, and the stream may fail before its owner adds a listener.
    for (const stream of [this, stdin, stdout, stderr]) stream.on('error', () => {});
    stderr.setEncoding('utf8').on('data', (text: string) => {
      this.stderrTail = (this.stderrTail + text).slice(-MAX_REASON_LINES * MAX_REASON_CHARS);
    });
    stdout.on('data', (chunk: Buffer) => this.receive(chunk));
    const stderrEnded = waitForEnd(stderr);
    void waitForEnd(stdout).then(async () => {
      const timeout = delay(EXIT_STATUS_TIMEOUT_MS, 'closed its output', { ref: false });
      const [failure] = await Promise.all([
        Promise.race([program.exited, timeout]),
        Promise.race([stderrEnded, timeout]),
      ]);
      this.closeWhenRead(this.explainEnd(failure));
    });
  }

  /** Creates an error from the program's name, `description` and the tail of its stderr. */
  createError(description: string): FleetError {
    const stderrTail = formatStderrTail(this.stderrTail);
    return new FleetError(
      'unreachable',
      `${this.program.name} ${description}${stderrTail && `: ${stderrTail}`}`,
      this.program.hint,
    );
  }

  override read(size?: number): unknown {
    const chunk: unknown = super.read(size);
    if (this.pendingError && this.readableLength === 0) this.destroy(this.pendingError);
    return chunk;
  }

  override _read(): void {
    this.program.stdout.resume();
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: () => void): void {
    this.program.stdin.write(chunk, () => done());
  }

  override _final(done: () => void): void {
    this.program.stdin.end();
    done();
  }

  protected receive(chunk: Buffer): void {
    if (!this.push(chunk)) this.program.stdout.pause();
  }

  protected explainEnd(failure: string | undefined): FleetError | undefined {
    return failure === undefined ? undefined : (this.program.explain?.(this.stderrTail) ?? this.createError(failure));
  }

  /** Destroying a stream discards buffered data, and the last frame may contain the cause of the failure. */
  private closeWhenRead(error: FleetError | undefined): void {
    if (error === undefined) {
      this.once('end', () => this.destroy()).push(null);
    } else if (this.readableLength === 0) {
      this.destroy(error);
    } else {
      this.pendingError = error;
    }
  }
}

function waitForEnd(stream: Readable): Promise<void> {
  return new Promise((resolve) => stream.once('end', resolve).once('close', resolve));
}
