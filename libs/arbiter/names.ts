import { FleetError } from '#protocol/errors';
import { MAX_NAME_LENGTH } from '#protocol/limits';
import { truncateToBytes } from '#protocol/text';

/** Needs no escaping in an address, a file name, a git ref or a shell command. */
const NAME = /^[\p{L}\p{N}][\p{L}\p{N}_-]*$/u;
/** Allows dots: hosts often have DNS names, and panes are named after programs. Neither is used in a git ref. */
const DOTTED_NAME = /^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u;

const MAX_SLUG_WORDS = 5;
const MAX_SLUG_BYTES = 36;

export function isName(name: string): boolean {
  return NAME.test(name) && Buffer.byteLength(name) <= MAX_NAME_LENGTH;
}

export function isDottedName(name: string): boolean {
  return DOTTED_NAME.test(name) && Buffer.byteLength(name) <= MAX_NAME_LENGTH;
}

export function validateName(name: string, kind: 'pane' | 'fan' | 'host'): void {
  if (kind === 'fan' ? isName(name) : isDottedName(name)) return;
  const punctuation = kind === 'fan' ? '"-" and "_"' : '"-", "_" and "."';
  throw new FleetError(
    'usage',
    `"${name}" cannot be the name of a ${kind}`,
    `Use letters, digits, ${punctuation}, up to ${MAX_NAME_LENGTH} bytes, and begin with a letter or a digit.`,
  );
}

/** Builds a name from the first words of `text`. */
export function toSlug(text: string, fallback: string): string {
  const normalized = text.slice(0, 1000).normalize().toLowerCase().replace(/['’]/g, '');
  const words = normalized.match(/[\p{L}\p{N}]+/gu) ?? [];
  let slug = truncateToBytes(words[0] ?? fallback, MAX_SLUG_BYTES);
  for (const word of words.slice(1, MAX_SLUG_WORDS)) {
    if (Buffer.byteLength(`${slug}-${word}`) > MAX_SLUG_BYTES) break;
    slug += `-${word}`;
  }
  return slug;
}

/** `stem`, `stem-2`, `stem-3`… */
export function* generateNumberedNames(stem: string): Generator<string, never> {
  yield stem;
  for (let number = 2; ; number++) yield `${stem}-${number}`;
}

export function findFreeName(stem: string, isInUse: (name: string) => boolean): string {
  const names = generateNumberedNames(stem);
  for (;;) {
    const { value } = names.next();
    if (!isInUse(value)) return value;
  }
}
