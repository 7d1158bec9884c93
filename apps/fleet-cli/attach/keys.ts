// Splits terminal input into keys for the pane and commands for fleet. Uses latin1 strings: one byte per character.

export type KeyEvent =
  | { type: 'keys'; bytes: Buffer; byUser: boolean }
  /** The key after the prefix. */
  | { type: 'command'; key: string }
  /** The terminal's response to COLOR_QUERY. */
  | { type: 'color'; color: 'foreground' | 'background'; rgb: number };

export const COLOR_QUERY = '\x1b]10;?\x1b\\\x1b]11;?\x1b\\';

/** Maximum interval between the bytes of one key. A single Escape is delayed by this time. */
const ESCAPE_TIMEOUT_MS = 5;
/** Timeout for the rest of an incomplete sequence, which a slow connection may have split. */
const SEQUENCE_TIMEOUT_MS = 1000;

export const PASTE_START = '\x1b[200~';
export const PASTE_END = '\x1b[201~';

/** Matches a color response, an escape sequence, Alt with a key, one UTF-8 character, or any other byte. */
const KEY_TOKEN =
  /\x1b\]1[01];[ -~]{0,64}(?:\x07|\x1b\\)|\x1b\[M[^]{3}|\x1b\[[0-?]{0,64}[ -/]?[@-~]|\x1bO[@-~]|\x1b[ -~]|[\xc2-\xf4][\x80-\xbf]{1,3}|[^]/y;
const INCOMPLETE_SEQUENCE =
  /(\x1b\](1([01](;[ -~]{0,64}\x1b?)?)?)?|\x1b(\[M[^]{0,2}|\[[0-?]{0,64}|O)?|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;
const COLOR_RESPONSE = /^\x1b\]1([01]);(?:rgba?:([\da-f]+)\/([\da-f]+)\/([\da-f]+))?/i;
const KITTY_KEY = /^\x1b\[(\d+)(?::(\d*))?(?::(\d+))?(?:;(\d*)(?::(\d))?)?(?:;[\d:]*)?u$/;
const MODIFIED_KEY = /^\x1b\[27;(\d+);(\d+)~$/;
/** Matches focus reports, mouse reports and key releases. */
const NOT_A_KEY_PRESS = /^\x1b\[([IO]|<[\d;]+[Mm]|M[^]{3}|[\d:]+;\d+:3(;[\d:]*)?[A-Za-z~])$/;

const SHIFT = 1;
const CTRL = 4;
/** Caps Lock and Num Lock. */
const LOCK_MODIFIERS = 64 | 128;
/** The kitty keyboard protocol reports modifier keys, such as Shift and Ctrl, with these key codes. */
const MODIFIER_KEYS = { first: 57441, last: 57454 };
const US_SHIFTED: Record<string, string> = { '/': '?', '6': '^', '-': '_' };

/** Returns the control byte for a `setting` such as `C-\`. */
export function parsePrefixKey(setting: string): string {
  return setting === 'C-Space' ? '\0' : String.fromCharCode(setting.charCodeAt(2) & 0x1f);
}

/** Returns the encoding of `key` in a terminal without extended keys, or undefined if `key` is not a key press. */
function toLegacyKey(key: string): string | undefined {
  if (NOT_A_KEY_PRESS.test(key)) return undefined;
  const [, otherModifiers, otherCode] = MODIFIED_KEY.exec(key) ?? [];
  const [, code = otherCode, shifted, usLayout, modifierField = otherModifiers] = KITTY_KEY.exec(key) ?? [];
  if (code === undefined) return key;
  if (Number(code) >= MODIFIER_KEYS.first && Number(code) <= MODIFIER_KEYS.last) return undefined;
  const modifiers = (Number(modifierField || 1) - 1) & ~LOCK_MODIFIERS;
  // On a non-Latin layout, use the code of the same physical key in the US layout.
  const codePoint = Number(Number(code) < 0x80 ? code : usLayout);
  if (modifiers & ~(SHIFT | CTRL) || !(codePoint < 0x80)) return key;
  const unshifted = String.fromCharCode(codePoint);
  const withShift = shifted ? String.fromCharCode(Number(shifted)) : (US_SHIFTED[unshifted] ?? unshifted.toUpperCase());
  const character = modifiers & SHIFT ? withShift : unshifted;
  if (!(modifiers & CTRL)) return character;
  const isControl = modifiers & SHIFT ? /[\\\]^_]/.test(character) : /[a-z\\\]^_ ]/.test(character);
  return isControl ? String.fromCharCode(character.charCodeAt(0) & 0x1f) : key;
}

/** Each color component has one to four hex digits. */
function parseColorEvents([, colorIndex, ...parts]: RegExpExecArray): KeyEvent[] {
  if (parts[0] === undefined) return [];
  const rgb = parseInt(parts.map((part) => part.repeat(2).slice(0, 2)).join(''), 16);
  return [{ type: 'color', color: colorIndex === '0' ? 'foreground' : 'background', rgb }];
}

export class KeyReader {
  private pendingText = '';
  private isPasting = false;
  private isAfterPrefix = false;
  /** Kitty codes of intercepted key presses. The matching releases are dropped too. */
  private readonly interceptedKeys = new Set<string>();

  constructor(private readonly prefix: string) {}

  /** Defined if the last chunk ended in an incomplete sequence. Call `flush` if no input arrives within this time. */
  get flushTimeoutMs(): number | undefined {
    if (this.pendingText === '' || this.isPasting) return undefined;
    // Escape, or Alt with a key.
    return this.pendingText.length <= 2 ? ESCAPE_TIMEOUT_MS : SEQUENCE_TIMEOUT_MS;
  }

  read(chunk: Buffer): KeyEvent[] {
    const text = this.pendingText + chunk.toString('latin1');
    this.pendingText = INCOMPLETE_SEQUENCE.exec(text.slice(-80))?.[0] ?? '';
    return this.parseEvents(text.slice(0, text.length - this.pendingText.length));
  }

  flush(): KeyEvent[] {
    const text = this.pendingText;
    this.pendingText = '';
    return this.parseEvents(text);
  }

  private parseEvents(text: string): KeyEvent[] {
    const events: KeyEvent[] = [];
    let keys = '';
    let byUser = false;
    const flushKeys = (): void => {
      if (keys) events.push({ type: 'keys', bytes: Buffer.from(keys, 'latin1'), byUser });
      [keys, byUser] = ['', false];
    };
    for (let offset = 0; offset < text.length;) {
      const token = this.readToken(text, offset);
      offset += token.length;
      const color = this.isPasting ? null : COLOR_RESPONSE.exec(token);
      if (color) {
        flushKeys();
        events.push(...parseColorEvents(color));
        continue;
      }
      const action = this.classifyToken(token);
      if (action === 'drop') continue;
      if (typeof action === 'object') {
        flushKeys();
        events.push({ type: 'command', key: action.command });
      } else {
        keys += token;
        byUser ||= action === 'press';
      }
    }
    flushKeys();
    return events;
  }

  /** Returns one key, or the text up to the end of a paste. */
  private readToken(text: string, offset: number): string {
    if (this.isPasting) {
      const end = text.indexOf(PASTE_END, offset);
      return text.slice(offset, end < 0 ? undefined : end + PASTE_END.length);
    }
    KEY_TOKEN.lastIndex = offset;
    return KEY_TOKEN.exec(text)?.[0] ?? '';
  }

  private classifyToken(token: string): 'press' | 'report' | 'drop' | { command: string } {
    if (this.isPasting || token === PASTE_START) {
      this.isPasting = !token.endsWith(PASTE_END);
      this.isAfterPrefix = false;
      return 'press';
    }
    const key = toLegacyKey(token);
    const kittyCode = KITTY_KEY.exec(token)?.[1] ?? '';
    if (key === undefined) return this.interceptedKeys.delete(kittyCode) ? 'drop' : 'report';
    const isForPane = (key === this.prefix) === this.isAfterPrefix;
    const isCommand = this.isAfterPrefix && !isForPane;
    this.isAfterPrefix = !this.isAfterPrefix && !isForPane;
    if (isForPane) this.interceptedKeys.delete(kittyCode);
    else if (kittyCode) this.interceptedKeys.add(kittyCode);
    return isForPane ? 'press' : isCommand ? { command: key } : 'drop';
  }
}
