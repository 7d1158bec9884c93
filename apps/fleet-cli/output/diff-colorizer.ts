import { StringDecoder } from 'node:string_decoder';
import { replaceInvisible } from '#protocol/text';
import type { DiffColors } from '#worktree/pager';

const RESET = '\x1b[m';
const STAT_BAR = /(?<= \| +\d+ )(\+*)(-*)$/;
const SLOT_BY_SIGN: Record<string, keyof DiffColors> = { '+': 'new', '-': 'old', '@': 'frag' };
/** Long enough to classify a line. A longer line is written in fragments. */
const MAX_BUFFERED_LENGTH = 4096;

const formatCodePoint = (character: string): string =>
  `<U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}>`;

/** Replaces control characters with visible text, such as `^[` or `<U+202E>`. */
function escapeControls(text: string): string {
  return replaceInvisible(text, formatCodePoint).replace(/[^\P{Cc}\t]/gu, (control) => {
    const code = control.charCodeAt(0);
    return code < 0x80 ? `^${String.fromCharCode(code ^ 0x40)}` : '\ufffd';
  });
}

/**
 * Colors and escapes a plain patch or stat for a terminal. git's own colors are not used, because they are
 * indistinguishable from sequences that an agent wrote into a file to hide a line.
 */
export class DiffColorizer {
  private readonly decoder = new StringDecoder('utf8');
  private partialLine = '';
  private isInHeader = false;
  /** The color of a line whose first fragment has already been written. */
  private partialLineColor: string | undefined;

  constructor(
    private readonly colors: DiffColors | undefined,
    private readonly options: { stat: boolean },
  ) {}

  colorize(chunk: Buffer): string {
    const lines = (this.partialLine + this.decoder.write(chunk)).split('\n');
    this.partialLine = lines.pop() ?? '';
    const output = lines.map((line) => `${this.colorizeFragment(line, true)}\n`).join('');
    if (this.partialLine.length < MAX_BUFFERED_LENGTH) return output;
    const fragment = this.colorizeFragment(this.partialLine, false);
    this.partialLine = '';
    return output + fragment;
  }

  private colorizeFragment(fragment: string, endsLine: boolean): string {
    const text = escapeControls(fragment);
    const { colors } = this;
    if (!colors) return text;
    const applyColor = (color: string, part: string): string => (color && part ? color + part + RESET : part);
    if (this.options.stat) {
      return text.replace(
        STAT_BAR,
        (_, added: string, removed: string) => applyColor(colors.new, added) + applyColor(colors.old, removed),
      );
    }
    const color = this.partialLineColor ?? this.getLineColor(text, colors);
    this.partialLineColor = endsLine ? undefined : color;
    return applyColor(color, text);
  }

  private getLineColor(line: string, colors: DiffColors): string {
    this.isInHeader = line.startsWith('diff --git ') || (this.isInHeader && !line.startsWith('@@'));
    const slot = this.isInHeader ? 'meta' : SLOT_BY_SIGN[line.charAt(0)];
    return slot ? colors[slot] : '';
  }
}
