import { sanitizeLine } from '#protocol/text';
import { createStyler } from './style.ts';

/** A faster command shows no progress. */
const PROGRESS_DELAY_MS = 1000;
const FRAME_MS = 120;
const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const ERASE_LINE = '\r\x1b[K';
const ERASE_PREVIOUS_LINE = '\x1b[A\x1b[K';
/** Disables wrapping, because a second row would never be erased. */
const withoutAutoWrap = (text: string): string => `\x1b[?7l${text}\x1b[?7h`;

let indicator: { text: string; tableRows: string[]; timer: NodeJS.Timeout; eraseSequence: string } | undefined;

function drawIndicator(): void {
  const elapsedMs = process.uptime() * 1000;
  if (!indicator || elapsedMs < PROGRESS_DELAY_MS) return;
  // Checked late, so that a fast command does not initialize these streams.
  if (!process.stderr.isTTY || process.env.TERM === 'dumb') return clearProgress();
  // In raw mode the terminal belongs to an attach, a prompt or the dashboard.
  if (process.stdin.isRaw) return;
  const frame = FRAMES[Math.floor(elapsedMs / FRAME_MS) % FRAMES.length];
  const line = `${frame} ${sanitizeLine(indicator.text)} (${Math.floor(elapsedMs / 1000)}s)`;
  // Rows that scroll off the screen could not be erased.
  const rows = indicator.tableRows
    .slice(0, (process.stderr.rows || Infinity) - 1)
    .map((row) => `${sanitizeLine(row)}\r\n`);
  const text = rows.join('') + createStyler(process.stderr)('dim', line);
  process.stderr.write((indicator.eraseSequence || ERASE_LINE) + withoutAutoWrap(text));
  indicator.eraseSequence = ERASE_LINE + ERASE_PREVIOUS_LINE.repeat(rows.length);
}

/** Shows `tableRows` and the progress line `text` on a terminal. The next call replaces them; any output erases them. */
export function showProgress(text: string, tableRows: string[] = []): void {
  if (indicator) Object.assign(indicator, { text, tableRows });
  else indicator = { text, tableRows, timer: setInterval(drawIndicator, FRAME_MS).unref(), eraseSequence: '' };
}

/** Call before writing to the terminal other than through `print.ts` or `promptForLine`. */
export function clearProgress(): void {
  if (indicator?.eraseSequence) process.stderr.write(indicator.eraseSequence);
  clearInterval(indicator?.timer);
  indicator = undefined;
}

/**
 * Shows `text` during `operation` if no other progress is shown. Does nothing in a pane or if stdout is not a terminal.
 */
export async function withProgress<Value>(text: string, operation: Promise<Value>): Promise<Value> {
  if (indicator || process.env.FLEET_PANE || !process.stdout.isTTY || process.stdin.isRaw) return operation;
  showProgress(text);
  const ownIndicator = indicator;
  return operation.finally(() => indicator === ownIndicator && clearProgress());
}
