/**
 * The only module that declares the internals of @xterm/headless, whose version is pinned. Its public API parses on a
 * timer, does not report a sequence's offset in the stream, and loses rows as they scroll, so fleet calls its handlers
 * directly.
 */
import { Unicode11Addon } from '@xterm/addon-unicode11';
import { Terminal } from '@xterm/headless';

/** A cell is three words: content, foreground and background. */
export const CELL_WORDS = 3;
export const CODE_POINT = 0x1fffff;
export const COMBINED = 0x200000;
export const HAS_TEXT = CODE_POINT | COMBINED;
export const WIDTH_SHIFT = 22;
/** The content of an erased cell, and the width bits of a narrow character. The right half of a wide one is 0. */
export const NARROW = 1 << WIDTH_SHIFT;

export const COLOR = 0x3ffffff;
export const COLOR_KIND = 0x3000000;
export const COLOR_16 = 0x1000000;
export const COLOR_256 = 0x2000000;
/** In the foreground word. */
export const UNDERLINED = 0x10000000;
export const UNDERLINE_SHAPE_SHIFT = 26;
/** In the background word: the cell has an underline or a link. */
export const DECORATED = 0x10000000;
/** Attribute bits, each with the SGR code that sets it. */
export const FOREGROUND_ATTRIBUTES = [
  { bit: 0x8000000, code: 1 },
  { bit: 0x20000000, code: 5 },
  { bit: 0x4000000, code: 7 },
  { bit: 0x40000000, code: 8 },
  { bit: 0x80000000, code: 9 },
];
export const BACKGROUND_ATTRIBUTES = [
  { bit: 0x8000000, code: 2 },
  { bit: 0x4000000, code: 3 },
  { bit: 0x40000000, code: 53 },
];

export interface Decoration {
  _ext: number;
  /**
   * xterm stores a key here, to a table that never shrinks. It only tests it for truthiness, so fleet stores the link
   * itself.
   */
  _urlId: string | 0;
  clone(): Decoration;
}

export interface CellAttributes {
  fg: number;
  bg: number;
  extended: Decoration;
  updateExtended(): void;
}

export interface Row {
  /** This row continues the one above. */
  isWrapped: boolean;
  /** Added by fleet: the color with which the row was erased, until something writes to it. */
  erasedIn?: number;
  readonly length: number;
  readonly _data: Uint32Array;
  readonly _extendedAttrs: Record<number, Decoration | undefined>;
  getWidth(x: number): number;
  getString(x: number): string;
  getTrimmedLength(): number;
  addCodepointToCell(x: number, codePoint: number, width: number): void;
  translateToString(trimRight: boolean, from?: number, to?: number): string;
}

/** The main or the alternate screen. `x` equals the width while a wrap is pending. */
export interface ScreenBuffer {
  x: number;
  y: number;
  scrollTop: number;
  scrollBottom: number;
  readonly lines: { get(y: number): Row; set(y: number, row: Row): void; recycle(): Row };
}

export interface Parameters {
  readonly params: Int32Array;
  readonly length: number;
  readonly hasAnySubParams: boolean;
  hasSubParams(index: number): boolean;
  getSubParams(index: number): number[] | undefined;
}

export type CsiHandler =
  | 'charAttributes'
  | 'cursorBackward'
  | 'cursorCharAbsolute'
  | 'cursorDown'
  | 'cursorForward'
  | 'cursorNextLine'
  | 'cursorPosition'
  | 'cursorPrecedingLine'
  | 'cursorUp'
  | 'deleteChars'
  | 'eraseChars'
  | 'eraseInDisplay'
  | 'eraseInLine'
  | 'insertChars'
  | 'linePosAbsolute'
  | 'setScrollRegion';

export interface Handlers extends Record<CsiHandler, (parameters: Parameters) => void> {
  print(codePoints: Uint32Array, start: number, end: number): void;
  lineFeed(): void;
  backspace(): void;
  index(): void;
  reverseIndex(): void;
  selectCharset(designation: string): void;
  getAttrData(): CellAttributes;
}

interface ScreenBuffers {
  readonly active: ScreenBuffer;
  readonly normal: ScreenBuffer;
  readonly alt: { clear(): void };
  activateAltBuffer(): void;
  activateNormalBuffer(): void;
}

interface Core {
  _inputHandler: Handlers;
  _bufferService: { buffers: ScreenBuffers; scroll(erased: CellAttributes, wrapped?: boolean): void };
  coreService: { modes: Xterm['ansiModes']; decPrivateModes: Xterm['privateModes'] };
  unicodeService: { wcwidth(codePoint: number): number };
}

export interface Xterm {
  readonly handlers: Handlers;
  readonly buffers: ScreenBuffers;
  readonly ansiModes: { insertMode: boolean };
  readonly privateModes: { origin: boolean; wraparound: boolean };
  getCharWidth(codePoint: number): number;
  dispose(): void;
}

/** `scroll` replaces xterm's own, which runs when the cursor passes the bottom of the scroll region. */
export function openXterm(cols: number, rows: number, scroll: (wrapped: boolean) => void): Xterm {
  const terminal = new Terminal({ cols, rows, scrollback: 0, allowProposedApi: true, logLevel: 'off' });
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = '11';
  const core = (terminal as unknown as { _core: Core })._core;
  core._bufferService.scroll = (_erased, wrapped = false) => scroll(wrapped);
  // Otherwise each screen switch would reallocate every row.
  core._bufferService.buffers.alt.clear = () => {};
  return {
    handlers: core._inputHandler,
    buffers: core._bufferService.buffers,
    ansiModes: core.coreService.modes,
    privateModes: core.coreService.decPrivateModes,
    getCharWidth: (codePoint) => core.unicodeService.wcwidth(codePoint),
    dispose: () => terminal.dispose(),
  };
}

export function getCells(row: Row): Uint32Array {
  return row._data;
}

export function getDecoration(row: Row, x: number): Decoration | undefined {
  return row._extendedAttrs[x];
}

/** The underline's shape and color, in one word. */
export function getUnderline(decoration: Decoration | undefined): number {
  return decoration?._ext ?? 0;
}

/** The body of an OSC 8, or ''. */
export function getLink(decoration: Decoration | undefined): string {
  return decoration?._urlId || '';
}

export function decorateCells(row: Row, from: number, to: number, attributes: CellAttributes): void {
  for (let x = from; x < to; x++) row._extendedAttrs[x] = attributes.extended;
}

export function setDecoration(attributes: CellAttributes, underline: number, link: string): void {
  // Cells share the current attributes' decoration, so it is never changed in place.
  attributes.extended = attributes.extended.clone();
  attributes.extended._ext = underline;
  attributes.extended._urlId = link || 0;
  attributes.updateExtended();
}
