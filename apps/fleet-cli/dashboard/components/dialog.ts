import {
  createGap,
  createSpan,
  fitLine,
  getLineWidth,
  type Line,
  renderParagraph,
  sliceLine,
  withAttributes,
} from '../terminal/line.ts';
import { renderHintRow, renderKeyHint } from './key-hints.ts';
import type { DialogSpec } from './page.ts';
import { ScrollState } from './scroll-state.ts';
import { TextField } from './text-field.ts';

const MAX_BOX_COLS = 84;
/** Two borders, each with one column of padding. */
const FRAME_COLS = 4;
const MAX_FIELD_ROWS = 4;

/** Centers a box on `frame`. The content behind it is dimmed and loses its click handlers. */
function overlayBox(frame: Line[], title: string, content: Line[], width: number): Line[] {
  const renderBorder = (text: string): Line => [createSpan(text, 'faint')];
  const heading = sliceLine([createSpan(title, 'strong')], 0, width - 2);
  const box = [
    [...renderBorder('╭─ '), ...heading, ...renderBorder(` ${'─'.repeat(width - 1 - getLineWidth(heading))}╮`)],
    ...content.map((line) => [...renderBorder('│ '), ...fitLine(line, width), ...renderBorder(' │')]),
    renderBorder(`╰${'─'.repeat(width + 2)}╯`),
  ];
  const cols = getLineWidth(frame[0] ?? []);
  const left = Math.floor((cols - width - FRAME_COLS) / 2);
  const top = Math.max(0, Math.floor((frame.length - box.length) / 2));
  return frame.map((line, y) => {
    const faded = line.map(({ text }) => createSpan(text, 'rule'));
    const row = box[y - top];
    if (!row) return faded;
    return [
      ...sliceLine(faded, 0, left - 1),
      createGap(1),
      ...row,
      createGap(1),
      ...sliceLine(faded, left + getLineWidth(row) + 1, cols),
    ];
  });
}

/** A modal dialog: it receives all keys until it is closed. */
export class Dialog {
  private readonly fields: TextField[];
  private focusIndex = 0;
  private readonly scrollState = new ScrollState();

  constructor(
    private readonly spec: DialogSpec,
    private readonly onClose: (values: string[] | undefined) => void,
  ) {
    this.fields = (spec.fields ?? []).map(({ value, isSecret }) => new TextField(value, { isSecret }));
  }

  insert(text: string): void {
    this.fields[this.focusIndex]?.insert(text);
  }

  onWheel(direction: number): void {
    this.scrollState.onWheel(direction);
  }

  press(key: string): void {
    const { fields } = this;
    const scroll = this.scrollState.getBindings().find(({ keys }) => keys.includes(key));
    if (key === 'escape' || key === 'ctrl-c') this.onClose(undefined);
    else if (scroll && (fields.length === 0 || (fields.length === 1 && /^(page-)?(up|down)$/.test(key)))) scroll.run();
    else if (!this.spec.confirmLabel) {
      if (key === 'q' || key === 'enter') this.onClose(undefined);
    } else if (fields.length === 0) {
      if (key === 'y' || key === 'n') this.onClose(key === 'y' ? [] : undefined);
    } else if (key === 'enter') this.submit();
    else if (key === 'tab' || key === 'down') this.focusIndex = (this.focusIndex + 1) % fields.length;
    else if (key === 'shift-tab' || key === 'up')
      this.focusIndex = (this.focusIndex + fields.length - 1) % fields.length;
    else fields[this.focusIndex]!.press(key);
  }

  drawOver(frame: Line[], cols: number): Line[] {
    const { title, text } = this.spec;
    const width = Math.min(cols - 2, MAX_BOX_COLS) - FRAME_COLS;
    const fields = this.drawFields(width);
    const below = [...fields, ...(fields.length > 0 ? [[]] : []), this.renderHints()];
    const textLines = text ? renderParagraph(text, 'plain', width) : [];
    // Subtracts the two borders and the line below the text.
    const textRows = Math.max(1, frame.length - below.length - 3);
    const top = this.scrollState.updateLayout(textLines.length, textRows);
    const more = this.scrollState.renderOverflow('warning');
    const content = [...(text ? [...textLines.slice(top, top + textRows), more] : []), ...below];
    return overlayBox(frame, title, content, width);
  }

  private renderHints(): Line {
    const { confirmLabel } = this.spec;
    if (!confirmLabel) return renderKeyHint(this, 'escape', 'close');
    if (this.fields.length === 0)
      return renderHintRow([renderKeyHint(this, 'y', confirmLabel), renderKeyHint(this, 'n', 'cancel')]);
    const next = this.fields.length > 1 && renderKeyHint(this, 'tab', 'next field');
    return renderHintRow([renderKeyHint(this, 'enter', confirmLabel), next, renderKeyHint(this, 'escape', 'cancel')]);
  }

  private drawFields(width: number): Line[] {
    const specs = this.spec.fields ?? [];
    const labelWidth = Math.max(...specs.map(({ label }) => label.length)) + 2;
    return specs.flatMap(({ label, placeholder }, index) => {
      const field = this.fields[index]!;
      const hasCursor = index === this.focusIndex;
      const rows = field.text
        ? field.draw(width - labelWidth, hasCursor ? MAX_FIELD_ROWS : 1, hasCursor)
        : [[createSpan(placeholder ?? ' ', 'faint', { hasCursor })]];
      return rows.map((row, y) => {
        const heading = createSpan((y === 0 ? label : '').padEnd(labelWidth), hasCursor ? 'key' : 'strong');
        return withAttributes(fitLine([heading, ...row], width), { onClick: () => (this.focusIndex = index) });
      });
    });
  }

  /** Focuses the first empty required field instead of closing, if there is one. */
  private submit(): void {
    const values = this.fields.map(({ text, isSecret }) => (isSecret ? text : text.trim()));
    const missingIndex = values.findIndex((value, index) => !value && !this.spec.fields?.[index]?.isOptional);
    if (missingIndex < 0) this.onClose(values);
    else this.focusIndex = missingIndex;
  }
}
