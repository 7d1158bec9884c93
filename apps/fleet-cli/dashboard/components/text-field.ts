import { FleetError } from '#protocol/errors';
import { MAX_PROMPT_BYTES } from '#protocol/limits';
import { sanitizeLine } from '#protocol/text';
import { createSpan, type Line } from '../terminal/line.ts';
import { splitGraphemes, wrapToWidth } from '../terminal/width.ts';

/** Maximum characters rendered on each side of the cursor. No dialog shows more. */
const MAX_RENDERED_LENGTH = 1000;

const getLastGrapheme = (text: string): string => [...splitGraphemes(text.slice(-64))].at(-1) ?? '';
const getFirstGrapheme = (text: string): string => [...splitGraphemes(text.slice(0, 64))][0] ?? '';

/** An editable text field with readline key bindings. */
export class TextField {
  readonly isSecret: boolean;
  private after = '';

  constructor(
    private before = '',
    { isSecret = false } = {},
  ) {
    this.isSecret = isSecret;
  }

  get text(): string {
    return this.before + this.after;
  }

  insert(text: string): void {
    if (Buffer.byteLength(this.text + text) > MAX_PROMPT_BYTES) {
      const message = `that is over the limit of ${MAX_PROMPT_BYTES} bytes`;
      throw new FleetError('too_large', message, 'Put the text in a file, and name the file.');
    }
    this.before += text;
  }

  press(key: string): void {
    const { before, after, text } = this;
    const [last, next] = [getLastGrapheme(before), getFirstGrapheme(after)];
    const moveTo = (offset: number): void =>
      void ([this.before, this.after] = [text.slice(0, offset), text.slice(offset)]);
    if (key === 'left' || key === 'ctrl-b') moveTo(before.length - last.length);
    else if (key === 'right' || key === 'ctrl-f') moveTo(before.length + next.length);
    else if (key === 'home' || key === 'ctrl-a') moveTo(0);
    else if (key === 'end' || key === 'ctrl-e') moveTo(text.length);
    else if (key === 'backspace') this.before = before.slice(0, before.length - last.length);
    else if (key === 'delete' || key === 'ctrl-d') this.after = after.slice(next.length);
    else if (key === 'ctrl-w') this.before = before.slice(0, before.trimEnd().lastIndexOf(' ') + 1);
    else if (key === 'ctrl-u') this.before = '';
    else if (key === 'ctrl-k') this.after = '';
    else if (key === 'ctrl-j') this.insert('\n');
    else if (/^.$/u.test(key)) this.insert(key);
  }

  /** Returns at most `maxRows` rows, including the cursor's row. */
  draw(width: number, maxRows: number, hasCursor: boolean): Line[] {
    const toDisplayText = (text: string): string =>
      sanitizeLine(this.isSecret ? text.replace(/[^]/gu, '•') : text.replaceAll('\n', '↵'));
    const before = toDisplayText(this.before.slice(-MAX_RENDERED_LENGTH));
    let toCursor = before.length;
    let cursorRow = 0;
    const rows = wrapToWidth(`${before}${toDisplayText(this.after.slice(0, MAX_RENDERED_LENGTH))} `, width).map(
      (row, y) => {
        const offset = toCursor;
        toCursor -= row.length;
        if (offset < 0 || offset >= row.length) return [createSpan(row)];
        cursorRow = y;
        return [createSpan(row.slice(0, offset)), createSpan(row.slice(offset), 'plain', { hasCursor })];
      },
    );
    const top = Math.max(0, cursorRow - maxRows + 1);
    return rows.slice(top, top + maxRows);
  }
}
