import { getFirstVisibleRow, type RenderOptions } from './render.ts';
import type { Bookmark, Screen, Size } from './screen.ts';

interface FrameOptions {
  withHistory: boolean;
  /** The approximate number of scrollback bytes to include, oldest first. */
  historyBytes?: number;
  notice?: string;
  isLast: boolean;
}

/** Tracks what one viewer's terminal has received, so that each scrollback row enters its scrollback exactly once. */
export class ViewerScreenState {
  size: Size;
  /** True if the last frame contained only a part of the scrollback. */
  hasPendingHistory = false;
  /**
   * The rows before this are in the terminal's scrollback. It is beyond the pane's scrollback after a resize has moved
   * rows back to the screen.
   */
  private readonly scrollbackEnd: Bookmark;
  private readonly cursor: Bookmark = { row: 0, prefix: '' };
  /** As of the last output. `joinsScrollback`: the terminal's top row is the one that follows its scrollback. */
  private shown = { cursorRow: 0, historyEnd: 0, alternate: false, joinsScrollback: false };
  private wasResized = false;

  constructor(
    private readonly screen: Screen,
    size: Size,
    historyFrom: number,
  ) {
    this.size = size;
    this.scrollbackEnd = { row: Math.min(historyFrom, screen.historyEnd + screen.size.rows), prefix: '' };
    screen.bookmarks.add(this.scrollbackEnd).add(this.cursor);
    screen.viewerCount++;
  }

  get historyEnd(): number {
    return this.scrollbackEnd.row;
  }

  get hasSizeOfScreen(): boolean {
    const { cols, rows } = this.screen.size;
    return this.size.cols === cols && this.size.rows === rows;
  }

  /** The terminal itself has moved rows to or from its scrollback. The next frame compensates for that. */
  onTerminalResized(size: Size): void {
    this.size = size;
    this.wasResized = true;
  }

  /** Called when the screen has been resized and the terminal has received all earlier output. */
  onScreenResized(): void {
    this.cursor.row = this.screen.historyEnd + this.screen.cursorRow;
    this.shown.historyEnd = this.screen.historyEnd;
  }

  /** Records that the screen's last output is forwarded unchanged. Returns false if that would duplicate rows. */
  acceptRawOutput(): boolean {
    const { screen, shown } = this;
    if (!shown.joinsScrollback && screen.historyEnd !== shown.historyEnd) return false;
    if (shown.joinsScrollback) this.scrollbackEnd.row = screen.historyEnd;
    this.recordShown(shown.joinsScrollback);
    return true;
  }

  render({ withHistory, historyBytes, notice, isLast }: FrameOptions): Buffer {
    const { screen, size, scrollbackEnd } = this;
    const realign = this.wasResized ? this.computeRealignment() : undefined;
    // At another width, the rest of a line could not be joined to its start later.
    const completeTo = isLast || size.cols === screen.size.cols ? screen.historyEnd : screen.topLineStart;
    const isLimited = withHistory && historyBytes !== undefined && historyBytes < Infinity;
    const historyTo = isLimited
      ? Math.min(completeTo, screen.findLineStartAfter(scrollbackEnd.row, historyBytes))
      : completeTo;
    this.hasPendingHistory = historyTo < completeTo;
    const historyFrom = withHistory ? scrollbackEnd.row : undefined;
    const bytes = screen.render({ size, historyFrom, historyTo, notice, realign });
    if (withHistory) scrollbackEnd.row = Math.max(scrollbackEnd.row, historyTo);
    this.wasResized = false;
    this.recordShown(scrollbackEnd.row === this.topRow);
    return bytes;
  }

  dispose(): void {
    for (const bookmark of [this.scrollbackEnd, this.cursor]) this.screen.bookmarks.delete(bookmark);
    this.screen.viewerCount--;
  }

  private get topRow(): number {
    return this.screen.historyEnd + getFirstVisibleRow(this.screen.cursorRow, this.size);
  }

  private recordShown(joinsScrollback: boolean): void {
    const { historyEnd, cursorRow, onAlternateScreen: alternate } = this.screen;
    this.cursor.row = historyEnd + cursorRow;
    // A resize changes `prefix`, which this class does not use.
    this.cursor.prefix = this.scrollbackEnd.prefix = '';
    this.shown = { cursorRow: this.cursor.row - this.topRow, historyEnd, alternate, joinsScrollback };
  }

  /** A terminal keeps its cursor on its text through a resize, so rows are counted from there. */
  private computeRealignment(): RenderOptions['realign'] {
    const { shown, cursor, size } = this;
    if (!shown.joinsScrollback) return { cursorRow: shown.cursorRow, fromAlternate: shown.alternate };
    const cursorRow = Math.max(0, Math.min(cursor.row - this.topRow, size.rows - 1));
    this.scrollbackEnd.row = cursor.row - cursorRow;
    return { cursorRow, fromAlternate: shown.alternate };
  }
}
