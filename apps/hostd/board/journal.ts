import { appendFileSync, existsSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import type { z } from 'zod';
import { VERSION } from '#protocol/version';
import { DebouncedWriter } from '../storage/debounced-writer.ts';
import { type Quarantine, FORMAT, createStorageError } from '../storage/stored-file.ts';
import { tryParseJson } from '../system/small-file.ts';

/** The file is compacted when it exceeds twice its compacted size plus this many bytes. */
const SLACK_BYTES = 1024 * 1024;

const toJsonLine = (value: unknown): string => `${JSON.stringify(value)}\n`;

/** An append-only log with one JSON change per line, so the cost of a change is independent of the stored size. */
export class Journal<Change> {
  private bytes = 0;
  private compactedBytes = 0;
  private isFlushed = true;
  private readonly flusher: DebouncedWriter;

  /** `getSnapshot` returns the changes that rebuild the current state from empty. */
  constructor(
    private readonly path: string,
    private readonly getSnapshot: () => Change[],
    onFailure: () => void,
  ) {
    this.flusher = new DebouncedWriter(() => this.flush(), onFailure);
  }

  /**
   * Returns the valid changes. A last line torn by a crash was never applied and is ignored; any other invalid line
   * quarantines the file.
   */
  read(schema: z.ZodType<Change>, corruptFiles: Quarantine): Change[] {
    if (!existsSync(this.path)) return [];
    const text = new TextDecoder().decode(readFileSync(this.path));
    const [header = '', ...lines] = text.split('\n').filter((line) => line.trim() !== '');
    const { format } = (tryParseJson(header) ?? {}) as { format?: unknown };
    if (typeof format === 'number' && format > FORMAT) {
      throw new Error(`${this.path} has format ${format}, which is too new for fleet ${VERSION}: upgrade fleet`);
    }
    const changes = lines.map((line) => schema.safeParse(tryParseJson(line)).data);
    const isTorn = !text.endsWith('\n');
    if (format !== FORMAT || changes.slice(0, isTorn ? -1 : undefined).includes(undefined))
      corruptFiles.quarantine(this.path);
    // For a torn file `bytes` stays 0, so the next append compacts it.
    else if (!isTorn) this.bytes = Buffer.byteLength(text);
    return changes.filter((change) => change !== undefined);
  }

  /** On return, the change survives a daemon crash. On error, nothing was stored. */
  append(change: Change): void {
    const line = toJsonLine(change);
    if (this.bytes === 0 || this.bytes > 2 * this.compactedBytes + SLACK_BYTES) this.compact();
    else this.recreateIfMissing();
    try {
      appendFileSync(this.path, line);
    } catch (error) {
      if (existsSync(this.path)) truncateSync(this.path, this.bytes);
      throw createStorageError(this.path, error);
    }
    this.bytes += Buffer.byteLength(line);
    this.isFlushed = false;
  }

  /** Resolves once all appended changes are synced to disk and survive a power loss. */
  async sync(): Promise<void> {
    if (!this.isFlushed) await this.flusher.saveNow();
  }

  recreateIfMissing(): void {
    if (!existsSync(this.path) && (this.bytes > 0 || this.getSnapshot().length > 0)) this.compact();
  }

  private compact(): void {
    const text = [{ format: FORMAT }, ...this.getSnapshot()].map(toJsonLine).join('');
    const tempPath = `${this.path}.new`;
    try {
      writeFileSync(tempPath, text, { mode: 0o600, flush: true });
      renameSync(tempPath, this.path);
    } catch (error) {
      rmSync(tempPath, { force: true });
      throw createStorageError(this.path, error);
    }
    this.bytes = this.compactedBytes = Buffer.byteLength(text);
  }

  private async flush(): Promise<void> {
    const { bytes } = this;
    this.recreateIfMissing();
    const file = await open(this.path, 'r+');
    await file.datasync().finally(() => file.close());
    if (this.bytes === bytes) this.isFlushed = true;
  }
}
