import { createHash } from 'node:crypto';

/** Returns the fingerprint that `ssh-keygen -l` prints for `key`, which is in SSH wire format. */
export function computeKeyFingerprint(key: Buffer): string {
  return `SHA256:${createHash('sha256').update(key).digest('base64').replace(/=+$/, '')}`;
}

/** The wire format starts with the length-prefixed key type. */
export function parseKeyType(key: Buffer): string {
  return key.toString('latin1', 4, 4 + key.readUInt32BE(0));
}
