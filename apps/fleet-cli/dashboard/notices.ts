import { FleetError } from '#protocol/errors';
import { createGap, createSpan, indentLines, type Line, renderParagraph } from './terminal/line.ts';

/** A success message is shown for this time, plus SUCCESS_PER_CHARACTER_MS per character. */
const SUCCESS_BASE_MS = 3000;
const SUCCESS_PER_CHARACTER_MS = 40;
/** A faster operation shows no progress indicator. */
const PROGRESS_DELAY_MS = 150;
const MAX_SUCCESS_ROWS = 2;
const MAX_REASON_ROWS = 4;
const MAX_HINT_ROWS = 2;

/** The success, error and progress messages for the user's actions. */
export class Notices {
  private failure: { reason: string; hint: string } | undefined;
  private success: { text: string; expiresAt: number } | undefined;
  private readonly operations = new Set<{ label: string; visibleAt: number }>();

  showSuccess(text: string): void {
    this.success = { text, expiresAt: Date.now() + SUCCESS_BASE_MS + text.length * SUCCESS_PER_CHARACTER_MS };
  }

  /** The error is shown until the next key press. */
  showError(error: unknown, prefix?: string): void {
    const { message, hint } = FleetError.from(error);
    this.failure = { reason: prefix ? `${prefix}: ${message}` : message, hint };
    this.success = undefined;
  }

  async trackProgress<Value>(label: string, operation: Promise<Value>): Promise<Value> {
    const entry = { label, visibleAt: Date.now() + PROGRESS_DELAY_MS };
    this.operations.add(entry);
    return operation.finally(() => this.operations.delete(entry));
  }

  onKey(): void {
    this.failure = undefined;
  }

  render(cols: number, redrawAt: (time: number) => void): Line[] {
    const { failure, success } = this;
    const now = Date.now();
    for (const time of [success?.expiresAt ?? 0, ...[...this.operations].map(({ visibleAt }) => visibleAt)])
      redrawAt(time);
    if (failure) {
      const reason = renderParagraph(failure.reason, 'bad', cols - 5).slice(0, MAX_REASON_ROWS);
      const hint = renderParagraph(failure.hint, 'plain', cols - 5).slice(0, MAX_HINT_ROWS);
      return [...reason, ...hint].map((line, y) => [
        createSpan(y === 0 ? ' ✗ ' : '   ', 'alarm'),
        createGap(1),
        ...line,
      ]);
    }
    const labels = [...this.operations].filter(({ visibleAt }) => visibleAt <= now).map(({ label }) => `${label}…`);
    if (labels.length > 0) return indentLines([[createSpan(`↻ ${labels.join('  ')}`, 'busy')]]);
    return success && now < success.expiresAt
      ? indentLines(renderParagraph(`✓ ${success.text}`, 'good', cols - 2).slice(0, MAX_SUCCESS_ROWS))
      : [];
  }
}
