import { FleetError } from '#protocol/errors';
import { MAX_COLS, MAX_PROMPT_BYTES, MAX_ROWS } from '#protocol/limits';
import { clearProgress } from '../output/progress.ts';
import type { Size } from './terminal.ts';

/** Returns `argument`, or the text on stdin if `argument` is `-`. */
export async function readText(argument: string, maxBytes = MAX_PROMPT_BYTES): Promise<string> {
  if (argument !== '-') return argument;
  if (process.stdin.isTTY) clearProgress();
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    byteCount += chunk.length;
    if (byteCount > maxBytes) {
      const message = `stdin exceeds the limit of ${maxBytes} bytes`;
      throw new FleetError('too_large', message, 'Put the text in a file, and name the file in the prompt.');
    }
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks)).replace(/\r\n?/g, '\n').trim();
  } catch {
    throw new FleetError('usage', 'stdin is not UTF-8 text', 'Save it as UTF-8.');
  }
}

export function parseCount(text: string, flag: string, { min = 1, max = Number.MAX_SAFE_INTEGER } = {}): number {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  const range = max === Number.MAX_SAFE_INTEGER ? `of ${min} or more` : `from ${min} to ${max}`;
  throw new FleetError('usage', `${flag} cannot be "${text}"`, `Give a whole number ${range}.`);
}

export function parseChoice<Choice extends string>(text: string, choices: readonly Choice[], label: string): Choice {
  const choice = choices.find((known) => known === text);
  if (choice) return choice;
  throw new FleetError('usage', `"${text}" is not a ${label}`, `Use one of ${choices.join(', ')}.`);
}

export function parseSize(text: string): Size {
  const [, cols, rows] = (/^(\d+)x(\d+)$/.exec(text) ?? []).map(Number);
  if (cols && rows && cols >= 2 && cols <= MAX_COLS && rows <= MAX_ROWS) return { cols, rows };
  throw new FleetError(
    'usage',
    `"${text}" is not a size`,
    `Write COLSxROWS, such as 120x40, up to ${MAX_COLS}x${MAX_ROWS}.`,
  );
}
