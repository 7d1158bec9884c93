import type { FollowPosition } from '#protocol/methods/panes';
import { joinRows, type Bookmark, type Screen, type TextRow } from './screen.ts';

const EVICTION_NOTICE = '[fleet: some lines left the history before they could be shown]';

/**
 * Converts a screen to an incremental stream of plain text. It stores the previously visible rows and a bookmark at the
 * end of the scrollback. Reading from that bookmark returns the same lines, wherever they have scrolled, followed by
 * the new ones.
 */
export class TextStreamRenderer {
  private readonly screen: Screen;
  private readonly initialLineCount: number;
  private readonly bookmark: Bookmark = { row: 0, prefix: '' };
  private hasStarted = false;
  private seen: TextRow[] = [];
  private previousAlternateLines: string[] = [];
  /** The stream ends in the middle of a line. */
  private midLine = false;
  /** The unfinished line is the last one in `seen`, so it can be continued. */
  private onLastLine = true;
  private out = '';

  /** With `from`, continues at the position of another renderer of the same pane. */
  constructor(screen: Screen, lines: number, from?: FollowPosition) {
    this.screen = screen;
    this.initialLineCount = lines;
    screen.bookmarks.add(this.bookmark);
    if (from) this.resume(from);
  }

  get position(): FollowPosition {
    const lines = joinRows(this.seen);
    const { midLine, onLastLine } = this;
    return { row: this.bookmark.row, lines: lines.length, length: lines.at(-1)?.length ?? 0, midLine, onLastLine };
  }

  dispose(): void {
    this.screen.bookmarks.delete(this.bookmark);
  }

  /** Returns the text that is new since the previous call. The first call returns the last lines. */
  readNewText(): string {
    const { screen } = this;
    const alternate = screen.onAlternateScreen ? screen.getVisibleLines() : [];
    this.out = '';
    if (!this.hasStarted) {
      this.renderInitialLines();
    } else {
      this.renderMainScreen();
      for (const [y, line] of alternate.entries())
        if (line && line !== this.previousAlternateLines[y]) this.writeOnNewLine(line);
    }
    this.hasStarted = true;
    Object.assign(this.bookmark, { row: screen.historyEnd, prefix: '' });
    this.seen = screen.readRows(this.bookmark.row);
    this.previousAlternateLines = alternate;
    return this.out;
  }

  /** Assumes that the lines already emitted have not changed. */
  private resume({ row, lines, length, midLine, onLastLine }: FollowPosition): void {
    const seen = row < this.screen.historyStart ? [] : joinRows(this.screen.readRows(row)).slice(0, lines);
    this.seen = seen.map((text, at) => ({ text: at === lines - 1 ? text.slice(0, length) : text, continues: false }));
    this.bookmark.row = row;
    this.midLine = midLine;
    this.onLastLine = onLastLine;
    this.hasStarted = true;
  }

  private renderInitialLines(): void {
    const { screen, initialLineCount } = this;
    const lines = screen.getLastLines(initialLineCount);
    if (lines.length === 0) return;
    if (screen.onAlternateScreen) return lines.forEach((line) => this.writeOnNewLine(line));
    // `getLastLines` trims, so the trailing spaces and line ends come from the screen.
    const onScreen = joinRows(screen.readRows(screen.historyEnd - 1)).join('\n');
    this.write(lines.join('\n') + onScreen.slice(onScreen.trimEnd().length));
  }

  private renderMainScreen(): void {
    const { row: rowNumber, prefix } = this.bookmark;
    const evicted = Math.max(0, this.screen.historyStart - rowNumber);
    const seen = joinRows(this.seen.slice(evicted));
    if (seen.length === 0) this.writeOnNewLine(EVICTION_NOTICE);
    const lines = joinRows(this.screen.readRows(rowNumber));
    if (lines[0]?.startsWith(prefix)) lines[0] = lines[0].slice(prefix.length);
    const unfinished = seen.length - 1;
    for (const [index, line] of lines.entries()) {
      const before = seen[index];
      const last = index === lines.length - 1;
      if (index === unfinished && this.onLastLine && line.startsWith(before!)) {
        this.write(line.slice(before!.length) + (last ? '' : '\n'));
      } else if (before === undefined || (line.trim() !== '' && line.trimEnd() !== before.trimEnd())) {
        this.writeOnNewLine(line, last ? '' : '\n');
        this.onLastLine = last;
      }
    }
    // The screen was cleared, or redrawn with fewer lines.
    if (lines.length < seen.length && this.out === '') this.onLastLine = false;
  }

  private writeOnNewLine(line: string, end = '\n'): void {
    this.write((this.midLine ? '\n' : '') + line + end);
    this.onLastLine = false;
  }

  private write(text: string): void {
    this.out += text;
    if (text) this.midLine = !text.endsWith('\n');
  }
}
