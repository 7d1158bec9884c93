/** A terminal's state as plain data, exact to the cell. */
import { MAX_COLS, MAX_ROWS } from '#protocol/limits';
import { z } from 'zod';
import { ByteWriter } from './byte-writer.ts';
import type { Grid } from './grid.ts';
import { Interpreter } from './interpreter.ts';
import { MIN_COLS } from './limits.ts';
import { modesSchema } from './modes.ts';
import { writeLastRow } from './row-text.ts';
import { VtParser } from './vt-parser.ts';
import { styleSchema } from './style.ts';
import type { Terminal } from './terminal.ts';
import type { ScreenBuffer } from './xterm.ts';

const count = z.int().nonnegative();
const rowsSchema = z.array(z.object({ text: z.string(), continues: z.boolean() }));
type Rows = z.infer<typeof rowsSchema>;

export const snapshotSchema = z.object({
  cols: z.int().min(MIN_COLS).max(MAX_COLS),
  rows: z.int().min(1).max(MAX_ROWS),
  main: rowsSchema,
  alternate: rowsSchema.nullable(),
  cursor: z.object({ x: count, y: count, scrollTop: count, scrollBottom: count }),
  style: styleSchema,
  link: z.string(),
  lastPrinted: count.max(0x10ffff),
  modes: modesSchema,
});
export type Snapshot = z.infer<typeof snapshotSchema>;

/** `width` clips the rows. */
export function takeSnapshot({ grid, modes, lastPrinted }: Terminal, width: number = grid.cols): Snapshot {
  const { x, y, scrollTop, scrollBottom } = grid.buffer;
  return {
    cols: grid.cols,
    rows: grid.rows,
    main: readRows(grid, grid.main, width),
    alternate: grid.alternate ? readRows(grid, grid.buffer, width) : null,
    cursor: { x, y, scrollTop, scrollBottom },
    style: grid.style,
    link: grid.link,
    lastPrinted,
    modes: structuredClone(modes),
  };
}

/** The terminal must be new, and of the snapshot's size. */
export function restoreSnapshot(terminal: Terminal, snapshot: Snapshot): void {
  drawRows(terminal, snapshot.main);
  restoreAllButMain(terminal, snapshot);
}

/** For a terminal whose main screen is drawn, and whose modes are still the initial ones. */
export function restoreAllButMain(terminal: Terminal, snapshot: Snapshot): void {
  const { grid } = terminal;
  if (snapshot.alternate) {
    grid.showAlternate(true);
    drawRows(terminal, snapshot.alternate);
  }
  const { x, y, scrollTop, scrollBottom } = snapshot.cursor;
  grid.buffer.x = Math.min(x, grid.cols);
  grid.buffer.y = Math.min(y, grid.rows - 1);
  grid.buffer.scrollBottom = Math.min(scrollBottom, grid.rows - 1);
  grid.buffer.scrollTop = Math.min(scrollTop, grid.buffer.scrollBottom);
  grid.style = snapshot.style;
  grid.link = snapshot.link;
  terminal.lastPrinted = snapshot.lastPrinted;
  terminal.modes = structuredClone(snapshot.modes);
  terminal.applyModes();
}

/** Draws fleet's own text with a separate parser, so that the program's unfinished sequence is preserved. */
export function drawText(terminal: Terminal, text: string | Buffer): void {
  new VtParser(new Interpreter(terminal)).parse(Buffer.from(text));
}

export function drawRows(terminal: Terminal, rows: Rows): void {
  const { buffer } = terminal.grid;
  rows.slice(0, terminal.grid.rows).forEach(({ text, continues }, y) => {
    buffer.x = 0;
    buffer.y = y;
    if (text) drawText(terminal, text);
    buffer.lines.get(y).isWrapped = continues;
  });
}

function readRows(grid: Grid, buffer: ScreenBuffer, width: number): Rows {
  const out = new ByteWriter();
  return grid.getRows(buffer).map((row) => {
    out.length = 0;
    writeLastRow(out, row, width, 'exact');
    return { text: out.bytes.toString(), continues: row.isWrapped };
  });
}
