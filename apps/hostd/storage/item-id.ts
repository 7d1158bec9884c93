import { createHash } from 'node:crypto';

/** No ambiguous characters, and no vowels, so that an id cannot spell a pane's name. */
const ALPHABET = '23456789bcdfghjkmnpqrstvwxz';
const LENGTH = 5;

/** Short enough to type, and the same for the same `subject` on every host and after every restart. */
export function computeItemId(subject: string): string {
  const digest = createHash('sha256').update(subject).digest();
  return Array.from(digest.subarray(0, LENGTH), (byte) => ALPHABET[byte % ALPHABET.length]).join('');
}
