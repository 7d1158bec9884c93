import { STATUS_SUPPORT, respondToColorQuery, respondToCsi, respondToDcs, type Colors } from './query-responses.ts';
import type { Csi } from './csi.ts';
import {
  MAX_ADDED_BYTES,
  MAX_LINK_LENGTH,
  MAX_OSC_BYTES,
  MAX_STATUS_SEQUENCE_BYTES,
  MAX_TITLE_LENGTH,
  MAX_TITLE_STACK,
} from './limits.ts';
import { changeMode } from './mode-changes.ts';
import { isCleanText, isClipboardWrite, isQuietNotification } from './osc.ts';
import { renderReset, renderSettings } from './render.ts';
import { replaceControlCharacters } from './row-text.ts';
import type { Forward, Osc, VtHandler } from './vt-parser.ts';
import { PlainTextFastPath } from './plain-text-fast-path.ts';
import { encodeLink } from './style.ts';
import type { Terminal } from './terminal.ts';
import type { CsiHandler } from './xterm.ts';

export type TerminalEvent =
  { type: 'osc'; code: number; text: string } | { type: 'title'; title: string } | { type: 'bell' } | { type: 'reset' };

/** Shared by all panes, because each uses it only within one synchronous call. */
const PLAIN_TEXT_FAST_PATH = new PlainTextFastPath();

const STATUS_OSC_CODE = 7501;
const EVENT_OSC_CODES = new Set([STATUS_OSC_CODE, 9, 99, 777, 133, 633]);

const RELATIVE_MOVES = new Map<string, CsiHandler>([
  ['A', 'cursorUp'],
  ['B', 'cursorDown'],
  ['C', 'cursorForward'],
  ['D', 'cursorBackward'],
  ['E', 'cursorNextLine'],
  ['F', 'cursorPrecedingLine'],
  ['G', 'cursorCharAbsolute'],
  ['`', 'cursorCharAbsolute'],
]);
const XTERM_HANDLERS = new Map<string, CsiHandler>([
  ['d', 'linePosAbsolute'],
  ['X', 'eraseChars'],
  ['@', 'insertChars'],
  ['P', 'deleteChars'],
  ['r', 'setScrollRegion'],
]);

/**
 * Executes each sequence and returns what is forwarded to viewers. This is the allow-list: an unrecognized sequence has
 * no effect on the pane, and so must have none on a viewer.
 */
export class Interpreter implements VtHandler {
  reply = '';
  events: TerminalEvent[] = [];
  /** Above MAX_ADDED_BYTES, the output for viewers is incomplete. */
  addedBytes = 0;
  colors: Colors = {};
  title = '';
  titleStack: string[] = [];
  private readonly terminal: Terminal;

  constructor(terminal: Terminal) {
    this.terminal = terminal;
  }

  ascii(bytes: Buffer, from: number): number {
    const end = this.terminal.grid.printAscii(bytes, from);
    this.terminal.lastPrinted = bytes[end - 1]!;
    return end;
  }

  /** Lines that will have scrolled off the screen by the end of this input go directly to the scrollback. */
  skipLines(bytes: Buffer, from: number): { skippedTo: number; readTo: number } | undefined {
    const { grid, scrollback } = this.terminal;
    if (!grid.isAtPlainBottom) return undefined;
    PLAIN_TEXT_FAST_PATH.read(bytes, from, grid.cols);
    const { count, lastPrinted, readTo } = PLAIN_TEXT_FAST_PATH;
    const visibleCount = grid.rows - 1;
    if (count <= visibleCount) return { skippedTo: from, readTo };
    grid.scrollUp(visibleCount);
    const skippedTo = from + PLAIN_TEXT_FAST_PATH.store(count - visibleCount, scrollback);
    grid.buffer.y = 0;
    this.terminal.lastPrinted = lastPrinted || this.terminal.lastPrinted;
    return { skippedTo, readTo };
  }

  character(codePoint: number): void {
    this.terminal.grid.print(codePoint);
    this.terminal.lastPrinted = codePoint;
  }

  control(code: number): Forward {
    const { terminal } = this;
    if (code === 0x0d) terminal.grid.buffer.x = 0;
    else if (code >= 0x0a && code <= 0x0c) terminal.grid.handlers.lineFeed();
    else if (code === 0x08) terminal.grid.handlers.backspace();
    else if (code === 0x09 && terminal.modes.tabStops) return this.moveToTabStop(1);
    else if (code === 0x09) terminal.moveToTabStop(1);
    else if (code === 0x0e || code === 0x0f) terminal.setCharsets({ shifted: code === 0x0e });
    else if (code === 0x07) this.emitEvent({ type: 'bell' });
    else return '';
    return true;
  }

  escape(name: string): Forward {
    const { terminal } = this;
    const { grid } = terminal;
    switch (name) {
      case '7':
        terminal.saveCursor();
        return true;
      case '8':
        terminal.restoreCursor();
        return true;
      case 'D':
      case 'E':
        if (name === 'E') grid.buffer.x = 0;
        grid.handlers.index();
        return true;
      case 'M':
        grid.handlers.reverseIndex();
        return true;
      case 'H':
        terminal.setTabStop(true);
        return '';
      case '=':
      case '>':
        terminal.modes.keypad = name === '=';
        return true;
      case '(0':
      case '(B':
        terminal.setCharsets({ g0: name === '(0' });
        return true;
      case ')0':
      case ')B':
        terminal.setCharsets({ g1: name === ')0' });
        return true;
      case 'c':
        // In many terminals, a forwarded RIS would erase the user's scrollback, title and palette.
        terminal.reset();
        this.emitEvent({ type: 'reset' });
        return this.expandForViewers(() => renderReset(terminal));
      default:
        return '';
    }
  }

  csi(csi: Csi): Forward {
    const { grid, scrollback } = this.terminal;
    switch (csi.name) {
      case 'm':
        grid.changeStyle(csi);
        return true;
      case 'H':
      case 'f':
        grid.handlers.cursorPosition(csi);
        return true;
      case 'K':
        grid.eraseInLine(csi);
        return true;
      case 'J':
        if (csi.first === 3) scrollback.clear();
        else grid.eraseInDisplay(csi);
        return true;
      default:
        return this.handleInfrequentCsi(csi);
    }
  }

  osc({ body, terminator, bytes }: Osc): Forward {
    const prefix = /^\d{1,4};/.exec(body)?.[0];
    if (!prefix) return '';
    const code = Number(prefix.slice(0, -1));
    const text = body.slice(prefix.length);
    if (code === 52) return isClipboardWrite(text) || '';
    if (code === 8) return this.setLink(text);
    if (bytes > (code === STATUS_OSC_CODE ? MAX_STATUS_SEQUENCE_BYTES : MAX_OSC_BYTES)) return '';
    if (code === 0 || code === 2) {
      this.setTitle(replaceControlCharacters(text).slice(0, MAX_TITLE_LENGTH));
    } else if (code === 4 || (code >= 10 && code <= 12)) {
      for (const response of respondToColorQuery(code, text, this.colors))
        this.reply += `\x1b]${response}${terminator}`;
    } else if (code === STATUS_OSC_CODE && text === '?') {
      this.reply += `\x1b]${STATUS_SUPPORT}${terminator}`;
    } else if (EVENT_OSC_CODES.has(code)) {
      this.emitEvent({ type: 'osc', code, text });
      return isQuietNotification(code, text) || '';
    }
    return '';
  }

  dcs(body: string): void {
    this.reply += respondToDcs(this.terminal, body);
  }

  private handleInfrequentCsi(csi: Csi): Forward {
    const { grid } = this.terminal;
    const handler = XTERM_HANDLERS.get(csi.name);
    if (handler) {
      grid.editRow(handler, csi);
      return true;
    }
    const move = RELATIVE_MOVES.get(csi.name);
    if (move) {
      grid.moveCursor(move, csi);
      return true;
    }
    const forward = this.handleEditCsi(csi) ?? changeMode(this.terminal, csi);
    if (forward === undefined) this.reply += respondToCsi(this.terminal, csi);
    return forward ?? '';
  }

  private handleEditCsi(csi: Csi): Forward | undefined {
    const { terminal } = this;
    const { grid } = terminal;
    const { buffer } = grid;
    const count = csi.first || 1;
    switch (csi.name) {
      case 'S':
        grid.scrollUp(count);
        return true;
      case 'T':
        // With more parameters it starts mouse highlighting.
        if (csi.length > 1) return '';
        grid.shiftRows(buffer.scrollTop, count);
        return true;
      case 'L':
      case 'M':
        if (buffer.y < buffer.scrollTop || buffer.y > buffer.scrollBottom) return '';
        grid.shiftRows(buffer.y, csi.name === 'L' ? count : -count);
        buffer.x = 0;
        return true;
      case 'I':
        return this.moveToTabStop(count);
      case 'Z':
        return this.moveToTabStop(-count);
      case 'b':
        return this.repeatLastCharacter(count);
      case 's':
      case 'u':
        return csi.hasNoParams ? this.escape(csi.name === 's' ? '7' : '8') : '';
      case '!p':
        // Terminals differ in what this resets, so viewers receive the resulting settings.
        terminal.softReset();
        return this.expandForViewers(() => renderSettings(terminal));
      case 't':
        return this.changeTitleStack(csi);
      default:
        return undefined;
    }
  }

  /** A viewer keeps its own tab stops, which could not be restored on detach, so it receives the target column. */
  private moveToTabStop(count: number): Forward {
    const { buffer } = this.terminal.grid;
    const before = buffer.x;
    this.terminal.moveToTabStop(count);
    return buffer.x === before ? '' : `\x1b[${buffer.x + 1}G`;
  }

  /**
   * REP. Stops at the margin, as in tmux. Viewers receive the text, because a frame may have been sent since the last
   * character.
   */
  private repeatLastCharacter(count: number): Forward {
    const { grid, lastPrinted } = this.terminal;
    const width = grid.getCharWidth(lastPrinted);
    const times = width === 0 ? 0 : Math.min(count, Math.floor((grid.cols - grid.buffer.x) / width));
    for (let done = 0; done < times; done++) grid.print(lastPrinted);
    return this.expandForViewers(() => String.fromCodePoint(lastPrinted).repeat(times));
  }

  /** For a short sequence that viewers receive as a longer one. */
  private expandForViewers(text: () => string): Forward {
    const forward = this.addedBytes > MAX_ADDED_BYTES ? '' : text();
    this.addedBytes += forward.length;
    return forward;
  }

  private setLink(text: string): Forward {
    const acceptable = text.length <= MAX_LINK_LENGTH && isCleanText(text);
    const opens = acceptable && /^[^;]*;./.test(text);
    this.terminal.grid.link = opens ? text : '';
    return opens || text === ';' || encodeLink('');
  }

  private changeTitleStack({ first, second }: Csi): Forward | undefined {
    if (first !== 22 && first !== 23) return undefined;
    const iconOnly = second === 1;
    if (iconOnly) return '';
    if (first === 22) this.titleStack = [...this.titleStack, this.title].slice(-MAX_TITLE_STACK);
    else if (this.titleStack.length > 0) this.setTitle(this.titleStack.pop()!);
    return '';
  }

  private setTitle(title: string): void {
    this.title = title;
    this.emitEvent({ type: 'title', title });
  }

  private emitEvent(event: TerminalEvent): void {
    const repeats = (event.type === 'bell' || event.type === 'reset') && this.events.at(-1)?.type === event.type;
    if (!repeats) this.events.push(event);
  }
}
