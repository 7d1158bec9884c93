import { FleetError } from '#protocol/errors';
import { MAX_COLS, MAX_ROWS } from '#protocol/limits';
import { sanitizeLine } from '#protocol/text';
import { clearProgress } from '../output/progress.ts';

export interface Size {
  cols: number;
  rows: number;
}

export const isInteractive = (): boolean => process.stdin.isTTY && process.stdout.isTTY;
export const canPrompt = (): boolean => Boolean(process.stdin.isTTY && process.stderr.isTTY);
export const isYes = (answer: string): boolean => /^y(es)?$/i.test(answer);

/** A terminal whose size was never set reports 0x0. */
export function getTerminalSize(): Size {
  const { columns, rows } = process.stdout;
  return { cols: Math.min(Math.max(columns || 80, 2), MAX_COLS), rows: Math.min(rows || 24, MAX_ROWS) };
}

export async function promptForLine(question: string): Promise<string> {
  clearProgress();
  const prompt = (await import('node:readline')).createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    prompt.on('SIGINT', () => {
      prompt.close();
      process.kill(process.pid, 'SIGINT');
    });
    prompt.on('close', () => setImmediate(resolve, ''));
    prompt.question(question, (answer) => {
      resolve(answer.trim());
      prompt.close();
    });
  });
}

/** Throws unless `yes` is set or the user confirms. `question` is a complete sentence, such as "Remove it?". */
export async function requireConfirmation(question: string, { yes }: { yes?: boolean }): Promise<void> {
  if (yes) return;
  if (!canPrompt()) {
    throw new FleetError('needs_confirmation', `there is no terminal to ask: ${question}`, 'Add --yes to confirm.');
  }
  if (isYes(await promptForLine(`${sanitizeLine(question)} [y/N] `))) return;
  throw new FleetError('needs_confirmation', 'it was not confirmed', 'Nothing was changed.');
}
