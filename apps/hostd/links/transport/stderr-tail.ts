import { stripVTControlCharacters } from 'node:util';
import { MAX_REASON_CHARS, MAX_REASON_LINES } from './limits.ts';

/** The lines that each ssh in a chain of jump hosts prints after the real cause. */
const JUMP_HOST_NOISE = /^(Connection closed by UNKNOWN port 65535|kex_exchange_identification: Connection closed)/;

/** Joins the last MAX_REASON_LINES lines of `stderr` without control characters, truncated to MAX_REASON_CHARS. */
export function formatStderrTail(stderr: string): string {
  return stripVTControlCharacters(stderr)
    .split(/[\r\n]/)
    .map((line) => line.replaceAll(/\p{Cc}/gu, ' ').trim())
    .filter((line) => line !== '' && !JUMP_HOST_NOISE.test(line))
    .slice(-MAX_REASON_LINES)
    .join('; ')
    .slice(-MAX_REASON_CHARS);
}
