// The patterns use ranges, because a \p class would make each command load Unicode tables.

/**
 * Characters that reorder or hide text: bidirectional controls, line separators, zero-width characters and tags.
 * Emoji and many scripts need joiners, so these match only after ASCII. The capture group is an emoji flag, which is
 * spelled with tags and has to stay.
 */
const INVISIBLE =
  /(\u{1f3f4}[\u{e0061}-\u{e007a}]{5}\u{e007f})|(?<![^\0-\x7f])[\u200c\u200d]+|[\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb\u{e0000}-\u{e007f}]/gu;

/** Replaces each character that would reorder or hide text on a terminal with the result of `format`. */
export function replaceInvisible(text: string, format: (character: string) => string): string {
  return text.replace(INVISIBLE, (match, flag: string | undefined) => flag ?? Array.from(match, format).join(''));
}

/** Converts untrusted text to one line without terminal control characters. */
export function sanitizeLine(text: string): string {
  const format = (character: string): string => (/\s/.test(character) ? ' ' : '\ufffd');
  return replaceInvisible(text.replace(/[\0-\x1f\x7f-\x9f]/g, format), format);
}

/** Replaces the control characters in untrusted text, except newlines and tabs. */
export function sanitizeLines(text: string): string {
  return replaceInvisible(text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f]/g, '\ufffd'), () => '\ufffd');
}

/** `JSON.stringify`, with escapes also for C1 controls and invisible characters. It parses to the same value. */
export function formatJson(document: unknown): string {
  const escape = (character: string): string =>
    character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return replaceInvisible(JSON.stringify(document).replace(/[\x7f-\x9f]/g, escape), escape);
}

/** Truncates at a character boundary. */
export function truncateToBytes(text: string, maxBytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(maxBytes)).read);
}

/** Lists the first `count` names, and the number of the others. */
export function formatTruncatedList(names: readonly string[], count = 5): string {
  return names.slice(0, count).join(', ') + (names.length > count ? ` and ${names.length - count} more` : '');
}

export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Quotes `word` for a POSIX shell. */
export function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
