import { KeyReader, PASTE_END, PASTE_START } from '../../attach/keys.ts';

export type Input =
  /** A character, or a name such as `up`, `enter` or `ctrl-u`. */
  | { type: 'key'; key: string }
  | { type: 'paste'; text: string }
  /** Zero-based coordinates. */
  | { type: 'click'; x: number; y: number }
  | { type: 'wheel'; direction: 1 | -1 };

/** A report from the terminal. `theme-change` means that it switched between a light and a dark theme. */
type TerminalReport = { type: 'background'; rgb: number } | { type: 'theme-change' };

/** Matches a mouse report, another escape sequence, Alt with a key, or a character. */
const TOKEN = /\x1b\[<(\d+);(\d+);(\d+)([Mm])|\x1b[[O]([0-?]*[ -/]?[@-~])|\x1b[ -~]|[^]/uy;
const SEQUENCES: Record<string, string> = {
  A: 'up',
  B: 'down',
  C: 'right',
  D: 'left',
  H: 'home',
  F: 'end',
  Z: 'shift-tab',
  M: 'enter',
  '1~': 'home',
  '7~': 'home',
  '4~': 'end',
  '8~': 'end',
  '3~': 'delete',
  '5~': 'page-up',
  '6~': 'page-down',
};
const CONTROLS: Record<string, string> = {
  '\r': 'enter',
  '\t': 'tab',
  '\x1b': 'escape',
  '\x7f': 'backspace',
  '\b': 'backspace',
};
const WHEEL_UP = 64;
const WHEEL_DOWN = 65;

function parseToken([token, button, x, y, motion, sequence]: RegExpExecArray): Input | TerminalReport | undefined {
  if (sequence?.startsWith('?997;')) return { type: 'theme-change' };
  if (motion) {
    if (Number(button) === WHEEL_UP) return { type: 'wheel', direction: -1 };
    if (Number(button) === WHEEL_DOWN) return { type: 'wheel', direction: 1 };
    return button === '0' && motion === 'M' ? { type: 'click', x: Number(x) - 1, y: Number(y) - 1 } : undefined;
  }
  const withCtrl = token < ' ' ? `ctrl-${String.fromCharCode(token.charCodeAt(0) + 0x60)}` : token;
  const isEscaped = token.length > 1 && token.startsWith('\x1b');
  const key = isEscaped ? SEQUENCES[sequence ?? ''] : (CONTROLS[token] ?? withCtrl);
  return key === undefined ? undefined : { type: 'key', key };
}

/**
 * Parses terminal input into named keys and mouse events. A paste is one event, so its text never triggers key
 * bindings.
 */
export class InputReader {
  /** With an empty prefix, `KeyReader` only reassembles split sequences and characters. */
  private readonly reader = new KeyReader('');
  private pasteBuffer: string | undefined;

  get flushTimeoutMs(): number | undefined {
    return this.reader.flushTimeoutMs;
  }

  /** Call without `chunk` when `flushTimeoutMs` has elapsed. */
  read(chunk?: Buffer): (Input | TerminalReport)[] {
    return (chunk ? this.reader.read(chunk) : this.reader.flush()).flatMap((event): (Input | TerminalReport)[] => {
      if (event.type === 'keys') return [...this.parseInputs(event.bytes.toString())];
      return event.type === 'color' && event.color === 'background' ? [{ type: 'background', rgb: event.rgb }] : [];
    });
  }

  private *parseInputs(text: string): Generator<Input | TerminalReport> {
    for (let offset = 0; offset < text.length;) {
      if (this.pasteBuffer !== undefined) {
        const end = text.indexOf(PASTE_END, offset);
        this.pasteBuffer += text.slice(offset, end < 0 ? undefined : end);
        if (end < 0) return;
        yield { type: 'paste', text: this.pasteBuffer.replace(/\r\n?/g, '\n') };
        this.pasteBuffer = undefined;
        offset = end + PASTE_END.length;
        continue;
      }
      TOKEN.lastIndex = offset;
      const match = TOKEN.exec(text)!;
      offset += match[0].length;
      if (match[0] === PASTE_START) this.pasteBuffer = '';
      const input = parseToken(match);
      if (input) yield input;
    }
  }
}
