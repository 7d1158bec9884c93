import { createReadStream } from 'node:fs';
import { type FileHandle, lstat, mkdir, mkdtemp, open, readdir, readlink, rm, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { MAX_CHUNK_BYTES } from '#protocol/limits';
import type { TransferChunk } from '#protocol/methods/fans';
import type { FleetPaths } from '#protocol/paths';
import { getIncomingDirectory } from './paths.ts';

export type TransferEntry = Exclude<TransferChunk, Buffer | null>;

/** Leaves 64 bytes for the message envelope, so that each message fits in one protocol chunk. */
const CHUNK_BYTES = MAX_CHUNK_BYTES - 64;
const PERMISSION_BITS = 0o777;

/** Sends files over a stream. */
export class FileSender {
  constructor(
    private readonly send: (chunk: TransferChunk) => Promise<void>,
    readonly signal: AbortSignal,
    private readonly onBytes: (count: number) => void = () => {},
  ) {}

  beginEntry(entry: TransferEntry): Promise<void> {
    return this.send(entry);
  }

  async write(bytes: Buffer): Promise<void> {
    for (let offset = 0; offset < bytes.length; offset += CHUNK_BYTES) {
      this.signal.throwIfAborted();
      const chunk = bytes.subarray(offset, offset + CHUNK_BYTES);
      await this.send(chunk);
      this.onBytes(chunk.length);
    }
  }

  /** Sends a file, a symbolic link, or a directory recursively, except `.git`. */
  async sendPath(source: string, path: string): Promise<void> {
    const stats = await lstat(source);
    if (stats.isSymbolicLink()) await this.beginEntry({ path, link: await readlink(source) });
    else if (stats.isDirectory()) {
      for (const name of await readdir(source)) {
        if (name !== '.git') await this.sendPath(join(source, name), `${path}/${name}`);
      }
    } else if (stats.isFile()) {
      await this.beginEntry({ path, mode: stats.mode & PERMISSION_BITS });
      for await (const chunk of createReadStream(source, { highWaterMark: CHUNK_BYTES }))
        await this.write(chunk as Buffer);
    }
  }

  end(): Promise<void> {
    return this.send(null);
  }
}

export interface ReceiveOptions {
  accepts: (entry: TransferEntry) => boolean;
  maxBytes?: number;
}

/** Writes the files from a `FileSender` into a temporary directory. */
export class FileReceiver {
  readonly paths: string[] = [];
  private file: FileHandle | undefined;
  private byteCount = 0;
  private isFinished = false;
  private pendingWrite: Promise<void> = Promise.resolve();
  private resolveResult!: (failure?: FleetError) => void;
  private readonly result = new Promise<FleetError | undefined>((resolve) => (this.resolveResult = resolve));

  private constructor(
    readonly directory: string,
    private readonly options: ReceiveOptions,
  ) {}

  /** Deletes the temporary directory after `use` has settled. */
  static async open<T>(
    paths: FleetPaths,
    options: ReceiveOptions,
    use: (receiver: FileReceiver) => Promise<T>,
  ): Promise<T> {
    await mkdir(getIncomingDirectory(paths), { recursive: true, mode: 0o700 });
    const receiver = new FileReceiver(await mkdtemp(`${getIncomingDirectory(paths)}/`), options);
    try {
      return await use(receiver);
    } finally {
      receiver.finish();
      await receiver.pendingWrite;
      await receiver.file?.close();
      await rm(receiver.directory, { recursive: true, force: true });
    }
  }

  /** Never rejects, because that would close the link. `waitUntilComplete` reports the error. */
  receiveChunk(chunk: TransferChunk): Promise<void> {
    if (!this.isFinished)
      this.pendingWrite = this.writeChunk(chunk).catch((error: unknown) => this.finish(FleetError.from(error)));
    return this.pendingWrite;
  }

  /** Resolves once the last file is written. Rejects if the transfer failed. */
  async waitUntilComplete(): Promise<void> {
    const failure = await this.result;
    if (failure) throw failure;
  }

  /** Call when the sender's stream has ended. Fails the transfer unless it is complete. */
  endInput(): void {
    this.finish(new FleetError('disconnected', 'the transfer was interrupted', 'Run the command again.'));
  }

  private finish(failure?: FleetError): void {
    this.isFinished = true;
    this.resolveResult(failure);
  }

  private async writeChunk(chunk: TransferChunk): Promise<void> {
    if (Buffer.isBuffer(chunk)) {
      this.byteCount += chunk.length;
      const { maxBytes = Infinity } = this.options;
      if (this.byteCount <= maxBytes) return this.file?.appendFile(chunk);
      const hint = 'Ignore or remove the large files in the attempt; `fleet shell` opens its worktree.';
      throw new FleetError('too_large', `the transfer is over the limit of ${maxBytes} bytes`, hint);
    }
    await this.file?.close();
    this.file = undefined;
    if (chunk === null) return this.finish();
    if (!this.options.accepts(chunk)) {
      const hint = 'Install the same fleet version on both hosts.';
      throw new FleetError('protocol', 'the transfer contains an unexpected file', hint);
    }
    const path = join(this.directory, chunk.path);
    await mkdir(dirname(path), { recursive: true });
    if (chunk.link === undefined) this.file = await open(path, 'ax', ((chunk.mode ?? 0) & PERMISSION_BITS) | 0o600);
    else await symlink(chunk.link, path);
    this.paths.push(chunk.path);
  }
}
