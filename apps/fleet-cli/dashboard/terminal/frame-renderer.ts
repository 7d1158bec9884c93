import { isNarrow } from '../../output/narrow.ts';
import type { Line, Span } from './line.ts';
import type { Theme } from './theme.ts';

interface Segment {
  column: number;
  output: string;
  hasCursor: boolean | undefined;
}

function getSgr({ styleToken, sgr, isSelected }: Span, theme: Theme): string {
  if (isSelected && theme.selection === undefined) return styleToken === 'strong' ? '1;7' : '7';
  const spanSgr = sgr !== undefined && theme.hasColor ? sgr : theme[styleToken];
  return [spanSgr, isSelected && theme.selection].filter(Boolean).join(';');
}

function toSegments(line: Line, theme: Theme): Segment[] {
  let end = 1;
  return line.flatMap((span) => {
    const { text, width, hasCursor } = span;
    const column = end;
    end += width;
    const sgr = getSgr(span, theme);
    // Terminals disagree on the width of emoji. Positioning the cursor afterwards limits a mismatch to this span.
    const cells = isNarrow(text) ? text : `\x1b[${width}X${text}\x1b[${end}G`;
    return width > 0 ? { column, output: `\x1b[0${sgr && `;${sgr}`}m${cells}`, hasCursor } : [];
  });
}

/** Returns the output that rewrites row `y` from its first changed segment to its last. */
function diffRow(y: number, segments: Segment[], previous: Segment[] = []): string {
  const previousByColumn = new Map(previous.map(({ column, output }) => [column, output]));
  const isNew = ({ column, output }: Segment): boolean => previousByColumn.get(column) !== output;
  const changed = segments.slice(segments.findIndex(isNew), segments.findLastIndex(isNew) + 1);
  return changed.length > 0
    ? `\x1b[${y + 1};${changed[0]!.column}H${changed.map(({ output }) => output).join('')}`
    : '';
}

/** Computes the terminal output that turns the previous frame into the next. Frames must fill the screen. */
export class FrameRenderer {
  private rows: Segment[][] = [];
  private cursor: string | undefined;

  /** Returns an empty string if nothing has changed. */
  render(frame: Line[], theme: Theme): string {
    const rows = frame.map((line) => toSegments(line, theme));
    const updates = rows.map((segments, y) => diffRow(y, segments, this.rows[y])).join('');
    const y = rows.findIndex((segments) => segments.some(({ hasCursor }) => hasCursor));
    const column = rows[y]?.find(({ hasCursor }) => hasCursor)?.column;
    const cursor = column ? `\x1b[${y + 1};${column}H\x1b[?25h` : '';
    const isSame = updates === '' && cursor === this.cursor;
    [this.rows, this.cursor] = [rows, cursor];
    return isSame ? '' : `\x1b[?2026h\x1b[?25l${updates}\x1b[m${cursor}\x1b[?2026l`;
  }

  /** Call when the screen no longer shows the last frame. */
  invalidate(): void {
    this.rows = [];
  }
}
