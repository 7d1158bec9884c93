/** Executes the control sequences that set terminal modes, and returns what is forwarded to viewers. */
import type { Csi } from './csi.ts';
import {
  CURSOR_BLINK,
  HOME,
  ORIGIN,
  WRAP,
  changeKeyboard,
  isSupported,
  getKeyboardFlags,
  encodeKeyboardFlags,
  encodeMode,
  setMode,
} from './modes.ts';
import type { Forward } from './vt-parser.ts';
import type { Terminal } from './terminal.ts';

/** Undefined for a sequence that sets no mode. */
export function changeMode(terminal: Terminal, csi: Csi): Forward | undefined {
  const { modes } = terminal;
  switch (csi.name) {
    case '?h':
    case '?l': {
      const on = csi.name === '?h';
      const forwards = csi.values.map((mode) => [mode, setPrivateMode(terminal, mode, on)] as const);
      if (forwards.every(([, forward]) => forward === true)) return true;
      return forwards.map(([mode, forward]) => (forward === true ? encodeMode(mode, on) : forward)).join('');
    }
    case 'h':
    case 'l':
      if (!csi.values.includes(4)) return '';
      modes.insert = csi.name === 'h';
      terminal.applyModes();
      return csi.length === 1 || `\x1b[4${csi.name}`;
    case 'g':
      if (csi.first === 0) terminal.setTabStop(false);
      if (csi.first === 3) modes.tabStops = [];
      return '';
    case ' q':
      if (csi.first > 6) return '';
      modes.cursorShape = csi.first;
      modes.private = modes.private.filter(({ mode }) => mode !== CURSOR_BLINK);
      return true;
    case '>m':
    case '>n':
      if (csi.first !== 4 && !(csi.hasNoParams && csi.name === '>m')) return '';
      modes.modifyOtherKeys = csi.name === '>m' ? Math.min(csi.second, 2) : 0;
      return `\x1b[>4;${modes.modifyOtherKeys}m`;
    case '>u':
    case '<u':
    case '=u':
      changeKeyboard(terminal.perScreen, csi.name, csi.first, csi.second);
      return encodeKeyboardFlags(getKeyboardFlags(terminal.perScreen));
    default:
      return undefined;
  }
}

function setPrivateMode(terminal: Terminal, mode: number, on: boolean): Forward {
  if (mode === 47 || mode === 1047 || mode === 1049) return switchScreen(terminal, mode, on);
  if (mode === 66) {
    terminal.modes.keypad = on;
    return on ? '\x1b=' : '\x1b>';
  }
  if (mode === 1048) {
    if (on) terminal.saveCursor();
    else terminal.restoreCursor();
    return on ? '\x1b7' : '\x1b8';
  }
  if (!isSupported(mode)) return '';
  setMode(terminal.modes, mode, on);
  if (mode === ORIGIN || mode === WRAP) terminal.applyModes();
  if (mode === ORIGIN) {
    const { buffer } = terminal.grid;
    buffer.x = 0;
    buffer.y = on ? buffer.scrollTop : 0;
  }
  return true;
}

function switchScreen(terminal: Terminal, mode: number, alternate: boolean): Forward {
  const { grid, modes } = terminal;
  if (alternate === grid.alternate) return '';
  if (mode === 1049 && alternate) terminal.saveCursor();
  grid.showAlternate(alternate);
  modes.alternate.savedCursor = HOME;
  if (mode === 1049 && !alternate) terminal.restoreCursor();
  if (getKeyboardFlags(modes.main) === 0 && getKeyboardFlags(modes.alternate) === 0) return true;
  // The keyboard flags of a viewer's alternate screen are cleared, for the next program that the user runs there.
  const before = alternate ? '' : encodeKeyboardFlags(0);
  return before + encodeMode(mode, alternate) + encodeKeyboardFlags(getKeyboardFlags(terminal.perScreen));
}
