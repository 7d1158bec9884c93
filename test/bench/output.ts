import { shellQuote } from '#protocol/text';
import { range } from './statistics.ts';
import { SIZE } from './tools.ts';

const generateWords = (n: number) =>
  range(9).map((index) => ((n + 1) * (index + 7) * 2654435761).toString(36).slice(0, 7));
const generateColoredWords = (n: number) =>
  generateWords(n).map((word, index) => `\x1b[38;5;${(n + index) % 256}m${word}`);

/** For each kind of output, a function that generates chunk number `n`. */
export const OUTPUT = {
  plain: (n: number) => `${generateWords(n).join(' ')}\n`,
  colored: (n: number) => `${generateColoredWords(n).join(' ')}\x1b[0m\n`,
  redraws: (n: number) => `\x1b[${(n % SIZE.rows) + 1};1H\x1b[3${n % 8}m${generateWords(n).join(' ')}\x1b[0m\x1b[K`,
};

export function generateTwentyMegabytes(generateChunk: (n: number) => string): string {
  let text = '';
  for (let n = 0; text.length < 20e6; n++) text += generateChunk(n);
  return text;
}

/**
 * Returns a script that prints `file` and then waits for the reply to a cursor position query, which proves that the
 * terminal has processed the output.
 */
export const buildPrintScript = (file: string) => `stty -echo; cat ${shellQuote(file)}; printf '\\033[6n'; read -rd R`;
