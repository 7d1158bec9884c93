import { constants, type FSWatcher, watch } from 'node:fs';
import { open } from 'node:fs/promises';
import { tryParseJson } from '../system/small-file.ts';

const READ_BYTES = 256 * 1024;
/** A longer line holds an image or a huge tool output, and is skipped. */
const MAX_LINE_BYTES = 8 * 1024 * 1024;
const NEWLINE = 0x0a;

export interface TranscriptRecord {
  record: unknown;
  /** The start of its line. */
  offset: number;
}

/** Reads a JSON Lines file as it grows. `onRecords` also receives the offset after the last complete line. */
export class TranscriptTail {
  private watcher: FSWatcher | undefined;
  private partial: Buffer[] = [];
  private partialBytes = 0;
  private reading: Promise<void> | undefined;
  private isBehind = false;
  private isClosed = false;

  constructor(
    readonly path: string,
    private offset: number,
    private readonly onRecords: (records: TranscriptRecord[], offset: number) => void,
  ) {
    void this.readNewRecords();
  }

  /** Resolves once the file has been read to its current end. */
  readNewRecords(): Promise<void> {
    this.isBehind = true;
    return (this.reading ??= this.readWhileBehind());
  }

  close(): void {
    this.isClosed = true;
    this.watcher?.close();
  }

  private async readWhileBehind(): Promise<void> {
    do {
      this.isBehind = false;
      // The file may not exist yet, or the system may be out of file watches. The pane's next output triggers a retry.
      await this.readToEnd().catch(() => {});
    } while (this.isBehind && !this.isClosed);
    this.reading = undefined;
  }

  private async readToEnd(): Promise<void> {
    // The path may come from the agent, and opening a FIFO would block a thread indefinitely.
    const file = await open(this.path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      const stats = await file.stat();
      if (!stats.isFile() || this.isClosed) return;
      if (stats.size < this.offset + this.partialBytes) [this.offset, this.partial, this.partialBytes] = [0, [], 0];
      while (!this.isClosed && this.offset + this.partialBytes < stats.size) {
        const buffer = Buffer.allocUnsafe(Math.min(READ_BYTES, stats.size - this.offset - this.partialBytes));
        const { bytesRead } = await file.read({ buffer, position: this.offset + this.partialBytes });
        if (bytesRead === 0 || this.isClosed) return;
        this.consumeChunk(buffer.subarray(0, bytesRead));
      }
      if (this.watcher || this.isClosed) return;
      this.watcher = watch(this.path, () => void this.readNewRecords()).on('error', () => {});
      this.isBehind = true;
    } finally {
      await file.close();
    }
  }

  private consumeChunk(chunk: Buffer): void {
    const records: TranscriptRecord[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const line =
        this.partialBytes > MAX_LINE_BYTES ? '' : Buffer.concat([...this.partial, chunk.subarray(start, end)]);
      const record = tryParseJson(line.toString());
      if (record !== undefined) records.push({ record, offset: this.offset });
      this.offset += this.partialBytes + end + 1 - start;
      [this.partial, this.partialBytes, start] = [[], 0, end + 1];
    }
    this.partialBytes += chunk.length - start;
    if (this.partialBytes <= MAX_LINE_BYTES) this.partial.push(chunk.subarray(start));
    if (start > 0) this.onRecords(records, this.offset);
  }
}
