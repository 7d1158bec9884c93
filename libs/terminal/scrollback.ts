import { promisify } from 'node:util';
import { constants, deflate, inflateSync } from 'node:zlib';
import { z } from 'zod';
import { ByteWriter } from './byte-writer.ts';
import { HISTORY_BLOCK_BYTES, MAX_HISTORY_BYTES, MAX_REWRAPPED_ROWS } from './limits.ts';
import { getWrappedLength, writeCells, writeLastRow } from './row-text.ts';
import type { Row } from './xterm.ts';

export interface ScrollbackBlock {
  id: number;
  bytes: Buffer;
}

export interface TextRow {
  text: string;
  /** Soft-wrapped from the row before. */
  continues: boolean;
}

/** An absolute row number that a resize updates, so that it stays on the same text. */
export interface Bookmark {
  row: number;
  /** The text before the bookmark in its row, if a resize has moved it to the middle of a row. */
  prefix: string;
}

const count = z.int().nonnegative();

export const savedScrollbackSchema = z.object({
  end: count,
  floor: count.default(0),
  squeezedOut: count.default(0),
  nextId: count,
  blocks: z.array(z.object({ id: count, rows: count, size: count })),
  open: z.string(),
});
type SavedScrollback = z.infer<typeof savedScrollbackSchema>;

interface Block {
  id: number;
  rows: number;
  /** The uncompressed size in bytes. */
  size: number;
  bytes: Buffer | undefined;
  deflated: boolean;
}

// Each stored row starts with one of these bytes. No cell can contain either.
export const STARTS_LINE = 0x0a;
const CONTINUES_LINE = 0x1f;
const STORED_ROW = /[\n\x1f][^\n\x1f]*/g;

/** About one block, so that few rows are inflated needlessly. */
const ROWS_PER_READ = 1000;

const deflateBlock = promisify(deflate);
/** `chunkSize` fits a whole block, so that it needs one round trip to the thread pool. */
const DEFLATE_OPTIONS = { level: constants.Z_BEST_SPEED, chunkSize: HISTORY_BLOCK_BYTES };

const GAP: TextRow = { text: '\x1b[2m[fleet: part of the history could not be read]\x1b[m', continues: false };

/** The rows that have scrolled off the main screen, as ANSI text. A row's number is the count of all rows before it. */
export class Scrollback {
  /** The number of the oldest retained row. */
  start = 0;
  end = 0;
  /** The row number at which the screen was last cleared. Earlier rows do not return to the screen when it grows. */
  floor = 0;
  /**
   * The rows since `floor` that were added only because the screen became narrower. A taller screen leaves that many in
   * the scrollback.
   */
  squeezedOut = 0;
  private readonly maxRows: number;
  private blocks: Block[] = [];
  private blockBytes = 0;
  private nextId = 0;
  private readonly open = new ByteWriter();
  private openRows = 0;

  constructor(maxRows: number) {
    this.maxRows = maxRows;
  }

  /** `wraps` is true if the line continues, in `next` if that row already exists. */
  push(row: Row, wraps: boolean, next: Row | undefined): void {
    this.open.writeByte(row.isWrapped ? CONTINUES_LINE : STARTS_LINE);
    if (wraps) writeCells(this.open, row, 0, getWrappedLength(row, next));
    else writeLastRow(this.open, row);
    this.openRows++;
    this.end++;
    if (this.open.length >= HISTORY_BLOCK_BYTES) this.closeOpenBlock();
  }

  /** Adds rows that are in the stored form already. */
  pushStored(rows: Buffer, count: number): void {
    this.open.writeBytes(rows);
    this.openRows += count;
    this.end += count;
    if (this.open.length >= HISTORY_BLOCK_BYTES) this.closeOpenBlock();
  }

  clear(): void {
    this.blocks = [];
    this.blockBytes = this.open.length = this.openRows = 0;
    this.start = this.end;
    this.setFloor();
  }

  setFloor(): void {
    this.floor = this.end;
    this.squeezedOut = 0;
  }

  /** Removes and returns the rows of the last `lines` lines, limited to the rows that may return to the screen. */
  popLines(lines: number): TextRow[] {
    const maxCount = Math.min(MAX_REWRAPPED_ROWS, this.end - this.floor);
    let rows = splitRows(this.open.bytes);
    let poppedCount = 0;
    for (let found = 0; found < lines && poppedCount < maxCount; poppedCount++) {
      if (poppedCount === rows.length) rows = [...this.reopenLastBlock(), ...rows];
      if (poppedCount === rows.length) break;
      if (!rows.at(-1 - poppedCount)!.continues) found++;
    }
    this.end -= poppedCount;
    this.openRows = rows.length - poppedCount;
    this.open.length = 0;
    for (const { text, continues } of rows.slice(0, this.openRows)) {
      this.open.writeByte(continues ? CONTINUES_LINE : STARTS_LINE);
      this.open.writeText(text);
    }
    return rows.slice(this.openRows);
  }

  readRows(rowNumber: number, until: number = this.end): TextRow[] {
    const parts: TextRow[][] = [];
    let first = this.start;
    for (const block of this.blocks) {
      if (first + block.rows > rowNumber && first < until)
        parts.push(readBlock(block)?.slice(Math.max(0, rowNumber - first), until - first) ?? [GAP]);
      first += block.rows;
    }
    if (rowNumber < this.end && first < until)
      parts.push(splitRows(this.open.bytes).slice(Math.max(0, rowNumber - first), until - first));
    return parts.flat();
  }

  /** Returns the row of the first line that starts about `length` or more characters after `rowNumber`, or `end`. */
  findLineStartAfter(rowNumber: number, length: number): number {
    for (let from = Math.max(rowNumber, this.start), remaining = length; from < this.end; from += ROWS_PER_READ) {
      for (const [index, { text, continues }] of this.readRows(from, from + ROWS_PER_READ).entries()) {
        if (remaining <= 0 && !continues) return from + index;
        remaining -= text.length + 2;
      }
    }
    return this.end;
  }

  save(): SavedScrollback {
    return {
      end: this.end,
      floor: this.floor,
      squeezedOut: this.squeezedOut,
      nextId: this.nextId,
      blocks: this.blocks.map(({ id, rows, size }) => ({ id, rows, size })),
      open: this.open.bytes.toString(),
    };
  }

  /** Compresses lazily and in the thread pool, because during a burst most blocks are evicted before they are saved. */
  async saveBlocks(): Promise<ScrollbackBlock[]> {
    const blocks = [...this.blocks];
    for (const block of blocks) {
      if (block.deflated || !block.bytes) continue;
      block.bytes = copyUnpooled(await deflateBlock(block.bytes, DEFLATE_OPTIONS));
      block.deflated = true;
    }
    return blocks.flatMap(({ id, bytes }) => (bytes ? [{ id, bytes }] : []));
  }

  restore(saved: SavedScrollback, blocks: ScrollbackBlock[]): void {
    const stored = new Map(blocks.map(({ id, bytes }) => [id, bytes]));
    this.blocks = saved.blocks.map((block) => ({ ...block, bytes: stored.get(block.id), deflated: true }));
    this.blockBytes = this.blocks.reduce((sum, block) => sum + block.size, 0);
    this.nextId = saved.nextId;
    this.open.writeText(saved.open);
    this.openRows = splitRows(this.open.bytes).length;
    this.end = saved.end;
    this.floor = saved.floor;
    this.squeezedOut = saved.squeezedOut;
    this.start = this.blocks.reduce((rowNumber, block) => rowNumber - block.rows, saved.end - this.openRows);
  }

  private reopenLastBlock(): TextRow[] {
    const last = this.blocks.at(-1);
    const rows = last && readBlock(last);
    if (!rows) return [];
    this.blocks.pop();
    this.blockBytes -= last.size;
    return rows;
  }

  private closeOpenBlock(): void {
    const bytes = copyUnpooled(this.open.bytes);
    this.blocks.push({ id: this.nextId++, rows: this.openRows, size: bytes.length, bytes, deflated: false });
    this.blockBytes += bytes.length;
    this.open.length = this.openRows = 0;
    for (let oldest = this.blocks[0]; oldest; oldest = this.blocks[0]) {
      if (this.end - this.start - oldest.rows < this.maxRows && this.blockBytes <= MAX_HISTORY_BYTES) break;
      this.blocks.shift();
      this.start += oldest.rows;
      this.blockBytes -= oldest.size;
    }
  }
}

function readBlock({ bytes, deflated, size, rows }: Block): TextRow[] | undefined {
  if (!bytes) return undefined;
  try {
    const blockRows = splitRows(deflated ? inflateSync(bytes, { maxOutputLength: size }) : bytes);
    return blockRows.length === rows ? blockRows : undefined;
  } catch {
    return undefined;
  }
}

function splitRows(bytes: Buffer): TextRow[] {
  const rows = bytes.toString().match(STORED_ROW) ?? [];
  return rows.map((row) => ({ text: row.slice(1), continues: row.charCodeAt(0) === CONTINUES_LINE }));
}

/** A slice would keep its whole parent allocation alive. */
function copyUnpooled(bytes: Buffer): Buffer {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  bytes.copy(copy);
  return copy;
}
