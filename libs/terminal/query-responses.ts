/** Responses to terminal queries. No response contains text that the program or a viewer wrote. */
import { z } from 'zod';
import type { Csi } from './csi.ts';
import { ORIGIN, isOn, isSupported, getKeyboardFlags } from './modes.ts';
import { encodeStyle } from './style.ts';
import type { Terminal } from './terminal.ts';

export const STATUS_SUPPORT = '7501;?:states=idle,working,done,blocked,error:kinds=permission,question,auth';

/** Viewers differ and change, so a pane always reports xterm's palette and this cell size. */
const CELL_PIXELS = { width: 8, height: 16 };
const BASE_COLORS = [
  0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5, 0x7f7f7f, 0xff0000, 0x00ff00,
  0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
];

/** The colors last reported by a viewer's terminal, as 0xRRGGBB. */
export const colorsSchema = z.object({ foreground: z.int().optional(), background: z.int().optional() });
export type Colors = z.infer<typeof colorsSchema>;

/** Returns '' if `csi` is not a query. No response is a query, so an echoed response cannot start a loop. */
export function respondToCsi(terminal: Terminal, csi: Csi): string {
  const { grid, modes } = terminal;
  const row = grid.buffer.y + 1 - (isOn(modes, ORIGIN) ? grid.buffer.scrollTop : 0);
  if (csi.name === '$p') return `\x1b[${csi.first};${encodeModeReport(csi.first === 4 ? modes.insert : undefined)}$y`;
  if (csi.name === '?$p') return `\x1b[?${csi.first};${encodeModeReport(getPrivateMode(terminal, csi.first))}$y`;
  if (csi.name === '?u') return csi.hasNoParams ? `\x1b[?${getKeyboardFlags(terminal.perScreen)}u` : '';
  switch (`${csi.name} ${csi.first}`) {
    case 'c 0':
      return '\x1b[?62;22c';
    case '>c 0':
      return '\x1b[>1;10;0c';
    case '>q 0':
      return '\x1bP>|fleet\x1b\\';
    case 'n 5':
      return '\x1b[0n';
    case 'n 6':
      return `\x1b[${row};${grid.column + 1}R`;
    case '?n 6':
      return `\x1b[?${row};${grid.column + 1}R`;
    case '?m 4':
      return `\x1b[>4;${modes.modifyOtherKeys}m`;
    case 't 14':
      return `\x1b[4;${grid.rows * CELL_PIXELS.height};${grid.cols * CELL_PIXELS.width}t`;
    case 't 16':
      return `\x1b[6;${CELL_PIXELS.height};${CELL_PIXELS.width}t`;
    case 't 18':
      return `\x1b[8;${grid.rows};${grid.cols}t`;
    default:
      return '';
  }
}

/** DECRQSS, and XTGETTCAP, for which no capability is known. */
export function respondToDcs(terminal: Terminal, body: string): string {
  if (body.startsWith('+q')) return '\x1bP0+r\x1b\\';
  if (!body.startsWith('$q')) return '';
  const name = body.slice(2);
  const value = getSettingValue(terminal, name);
  return value === undefined ? '\x1bP0$r\x1b\\' : `\x1bP1$r${value}${name}\x1b\\`;
}

/** Returns the OSC bodies that respond to the queries in an OSC 4, 10, 11 or 12. */
export function respondToColorQuery(code: number, text: string, colors: Colors): string[] {
  const { foreground = 0xe5e5e5, background = 0x000000 } = colors;
  /** Foreground, background and cursor colors, by OSC number. */
  const special: Record<number, number> = { 10: foreground, 11: background, 12: foreground };
  const fields = text.split(';');
  return fields.flatMap((field, fieldIndex) => {
    if (field !== '?') return [];
    if (code !== 4) {
      const color = special[code + fieldIndex];
      return color === undefined ? [] : [`${code + fieldIndex};${formatColor(color)}`];
    }
    const index =
      fieldIndex % 2 === 1 && /^\d+$/.test(fields[fieldIndex - 1]!) ? Number(fields[fieldIndex - 1]) : Infinity;
    return index < 256 ? [`4;${index};${formatColor(getPaletteColor(index))}`] : [];
  });
}

function encodeModeReport(on: boolean | undefined): number {
  return on === undefined ? 0 : on ? 1 : 2;
}

function getPrivateMode({ grid, modes }: Terminal, mode: number): boolean | undefined {
  if (mode === 47 || mode === 1047 || mode === 1049) return grid.alternate;
  if (mode === 66) return modes.keypad;
  return isSupported(mode) ? isOn(modes, mode) : undefined;
}

function getSettingValue({ grid, modes }: Terminal, name: string): string | undefined {
  if (name === 'm') return encodeStyle(grid.style).slice(2, -1);
  if (name === 'r') return `${grid.buffer.scrollTop + 1};${grid.buffer.scrollBottom + 1}`;
  if (name === ' q') return String(modes.cursorShape);
  return name === '"p' ? '62;1' : undefined;
}

function getPaletteColor(index: number): number {
  if (index < 16) return BASE_COLORS[index]!;
  if (index >= 232) return (8 + (index - 232) * 10) * 0x010101;
  const getChannelLevel = (weight: number): number => {
    const step = Math.floor((index - 16) / weight) % 6;
    return step === 0 ? 0 : 55 + step * 40;
  };
  return (getChannelLevel(36) << 16) | (getChannelLevel(6) << 8) | getChannelLevel(1);
}

function formatColor(color: number): string {
  const digits = color.toString(16).padStart(6, '0');
  return digits.replace(/(..)(..)(..)/, 'rgb:$1$1/$2$2/$3$3');
}
