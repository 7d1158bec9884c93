/** The modes that a program has set, and the sequences that set the same modes in a viewer. */
import { z } from 'zod';
import { MAX_KEYBOARD_STACK } from './limits.ts';
import { PLAIN, styleSchema } from './style.ts';

export const CURSOR_KEYS = 1;
export const ORIGIN = 6;
export const WRAP = 7;
export const CURSOR_BLINK = 12;
export const CURSOR_VISIBLE = 25;
export const BRACKETED_PASTE = 2004;
export const SYNCHRONIZED = 2026;
const REVERSE_VIDEO = 5;
const FOCUS = 1004;
const ALTERNATE_SCROLL = 1007;
const MOUSE_TRACKING = [9, 1000, 1002, 1003];
const MOUSE_ENCODINGS = [1005, 1006, 1015, 1016];

/** Modes that do not change how text is drawn, so that a frame can set them at any point. */
const PERSISTENT_MODES = [CURSOR_KEYS, REVERSE_VIDEO, FOCUS, BRACKETED_PASTE, ...MOUSE_TRACKING, ...MOUSE_ENCODINGS];
/** Their default is a user preference, so a frame does not set them until the program does. */
const USER_DEFAULT_MODES = [CURSOR_BLINK, ALTERNATE_SCROLL];
/** No other private mode reaches a viewer: many make a terminal send reports, or resize it. */
const SUPPORTED = new Set([...PERSISTENT_MODES, ...USER_DEFAULT_MODES, ORIGIN, WRAP, CURSOR_VISIBLE, SYNCHRONIZED]);

const count = z.int().nonnegative();
/** Whether G0 and G1 are the line-drawing set, and whether G1 is in use. */
const charsetsSchema = z.object({ g0: z.boolean(), g1: z.boolean(), shifted: z.boolean() });
const savedCursorSchema = z.object({
  x: count,
  y: count,
  style: styleSchema,
  charsets: charsetsSchema,
  origin: z.boolean(),
});
/** `keyboard` is the stack of kitty's keyboard flags; the last entry is active. */
const perScreenSchema = z.object({ savedCursor: savedCursorSchema, keyboard: z.array(count) });

export const modesSchema = z.object({
  /** Private modes in the order they were last set, which decides between mouse encodings. */
  private: z.array(z.object({ mode: count, on: z.boolean() })),
  insert: z.boolean(),
  keypad: z.boolean(),
  cursorShape: count,
  modifyOtherKeys: count,
  charsets: charsetsSchema,
  /** Null for a stop every eight columns. */
  tabStops: z.array(count).nullable(),
  main: perScreenSchema,
  alternate: perScreenSchema,
});
export type Modes = z.infer<typeof modesSchema>;
export type Charsets = z.infer<typeof charsetsSchema>;
export type SavedCursor = z.infer<typeof savedCursorSchema>;
export type PerScreen = z.infer<typeof perScreenSchema>;

export const ASCII: Charsets = { g0: false, g1: false, shifted: false };
export const HOME: SavedCursor = { x: 0, y: 0, style: PLAIN, charsets: ASCII, origin: false };

export function createInitialModes(): Modes {
  return {
    private: [],
    insert: false,
    keypad: false,
    cursorShape: 0,
    modifyOtherKeys: 0,
    charsets: ASCII,
    tabStops: null,
    main: { savedCursor: HOME, keyboard: [] },
    alternate: { savedCursor: HOME, keyboard: [] },
  };
}

export function isSupported(mode: number): boolean {
  return SUPPORTED.has(mode);
}

export function isOn(modes: Modes, mode: number): boolean {
  return modes.private.find((entry) => entry.mode === mode)?.on ?? (mode === WRAP || mode === CURSOR_VISIBLE);
}

export function setMode(modes: Modes, mode: number, on: boolean): void {
  const replaced = MOUSE_TRACKING.includes(mode) ? MOUSE_TRACKING : [mode];
  modes.private = [...modes.private.filter((entry) => !replaced.includes(entry.mode)), { mode, on }];
}

export function getKeyboardFlags({ keyboard }: PerScreen): number {
  return keyboard.at(-1) ?? 0;
}

/** Applies a push (`>u`), a pop (`<u`) or a change (`=u`) of kitty's keyboard protocol. */
export function changeKeyboard(screen: PerScreen, name: string, value: number, operation: number): void {
  const { keyboard } = screen;
  const flags = value & 0b11111;
  const current = getKeyboardFlags(screen);
  const changed = operation === 2 ? current | flags : operation === 3 ? current & ~flags : flags;
  if (name === '>u') screen.keyboard = [...keyboard, flags].slice(-MAX_KEYBOARD_STACK);
  else if (name === '<u') screen.keyboard = keyboard.slice(0, -(value || 1));
  else screen.keyboard = [...keyboard.slice(0, -1), changed];
}

/** Sets the flags absolutely, so that the viewer's own stack is not changed. */
export function encodeKeyboardFlags(flags: number): string {
  return `\x1b[=${flags};1u`;
}

export function encodeMode(mode: number, on: boolean): string {
  return `\x1b[?${mode}${on ? 'h' : 'l'}`;
}

export function encodeCharsets({ g0, g1, shifted }: Charsets): string {
  return `\x1b(${g0 ? '0' : 'B'}\x1b)${g1 ? '0' : 'B'}${shifted ? '\x0e' : '\x0f'}`;
}

export function encodePersistentModes(modes: Modes): string {
  // A mode that stays on is not disabled first: a key pressed in between would be encoded incorrectly.
  const off = PERSISTENT_MODES.filter((mode) => !isOn(modes, mode));
  const set = modes.private.filter(
    ({ mode, on }) => USER_DEFAULT_MODES.includes(mode) || (on && PERSISTENT_MODES.includes(mode)),
  );
  return (
    `\x1b[>4;${modes.modifyOtherKeys}m\x1b${modes.keypad ? '=' : '>'}\x1b[${modes.cursorShape} q` +
    off.map((mode) => encodeMode(mode, false)).join('') +
    set.map(({ mode, on }) => encodeMode(mode, on)).join('')
  );
}
