import { ByteWriter } from './byte-writer.ts';
import { type Scrollback, STARTS_LINE } from './scrollback.ts';

const LF = 0x0a;
const CR = 0x0d;
const ESC = 0x1b;
const BRACKET = 0x5b;
const ZERO = 0x30;
const NINE = 0x39;
const SEMICOLON = 0x3b;
const SGR = 0x6d;
/** Enough for two true colors, and below the parser's limit for one sequence. */
const MAX_STYLE_BYTES = 48;
const MAX_STYLE_PARAMETERS = 16;
/** Small enough that scrollback blocks stay near their target size. */
const ROWS_PER_PUSH = 64;

/**
 * A run of lines that need no emulation: printable ASCII that fits one row, with styles that are reset before its CR
 * LF. Such a line is already in the scrollback's row format.
 */
export class PlainTextFastPath {
  count = 0;
  /** The last character of any of them, or 0. */
  lastPrinted = 0;
  /** The offset at which scanning stopped. No run that starts before it extends further. */
  readTo = 0;
  private readonly rows = new ByteWriter();
  private readonly rowEnds: number[] = [];

  read(bytes: Buffer, from: number, cols: number): void {
    this.rows.reserve(bytes.length - from + 1);
    const { rowEnds } = this;
    const out = this.rows.buffer;
    const end = bytes.length;
    let offset = from;
    let length = 0;
    let count = 0;
    let lastPrinted = 0;
    lines: for (;;) {
      let remainingColumns = cols;
      let isPlain = true;
      let last = lastPrinted;
      out[length++] = STARTS_LINE;
      for (;;) {
        const textFrom = offset;
        for (; offset < end; offset++) {
          const byte = bytes[offset]!;
          if (byte < 0x20 || byte > 0x7e) break;
          out[length++] = byte;
        }
        if (offset > textFrom) last = bytes[offset - 1]!;
        remainingColumns -= offset - textFrom;
        if (remainingColumns < 0 || offset + 1 >= end) break lines;
        if (bytes[offset] === CR) break;
        const styleEnd = findSgrEnd(bytes, offset);
        if (styleEnd < 0) break lines;
        isPlain = styleEnd - offset === 3 || (styleEnd - offset === 4 && bytes[offset + 2] === ZERO);
        while (offset < styleEnd) out[length++] = bytes[offset++]!;
      }
      if (!isPlain || bytes[offset + 1] !== LF) break;
      offset += 2;
      lastPrinted = last;
      rowEnds[count++] = length;
    }
    this.count = count;
    this.lastPrinted = lastPrinted;
    this.readTo = offset;
  }

  /** Adds the first `count` lines to the scrollback. Returns their length in the input. */
  store(count: number, scrollback: Scrollback): number {
    let from = 0;
    for (let row = 0; row < count; row += ROWS_PER_PUSH) {
      const rows = Math.min(ROWS_PER_PUSH, count - row);
      const to = this.rowEnds[row + rows - 1]!;
      scrollback.pushStored(this.rows.buffer.subarray(from, to), rows);
      from = to;
    }
    // A stored row has a one-byte prefix, where the input had a two-byte line end.
    return from + count;
  }
}

/** Returns the end offset of the SGR sequence at `from`, or -1 if there is no complete one. */
function findSgrEnd(bytes: Buffer, from: number): number {
  if (bytes[from] !== ESC || bytes[from + 1] !== BRACKET) return -1;
  const limit = Math.min(bytes.length, from + MAX_STYLE_BYTES);
  for (let offset = from + 2, parameters = 1; offset < limit; offset++) {
    const byte = bytes[offset]!;
    if (byte >= ZERO && byte <= NINE) continue;
    if (byte === SGR) return offset + 1;
    if (byte !== SEMICOLON || ++parameters > MAX_STYLE_PARAMETERS) break;
  }
  return -1;
}
