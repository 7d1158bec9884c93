import { createHash } from 'node:crypto';

/** Returns the SHA-256 of the concatenated `parts`, in hex. */
export function computeDigest(...parts: (string | Buffer)[]): string {
  return parts.reduce((hash, part) => hash.update(part), createHash('sha256')).digest('hex');
}
