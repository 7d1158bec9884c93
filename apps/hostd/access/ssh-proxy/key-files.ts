import { createPrivateKey } from 'node:crypto';
import ssh2 from 'ssh2';
import { readSmallFile } from '../../system/small-file.ts';
import { createSigningKey, type SigningKey } from './signatures.ts';
import { parseWireData } from './wire-format.ts';

/** An RSA key of 16,384 bits takes 13 KiB. */
const MAX_KEY_FILE_BYTES = 64 * 1024;
const PRIVATE_KEY_HEADER = /^(-+ ?BEGIN .*PRIVATE KEY|PuTTY-User-Key-File-)/m;
const OPENSSH_MAGIC = 'openssh-key-v1\0';

export interface KeyFile {
  path: string;
  /** Undefined for an encrypted PEM file without a .pub file. */
  publicKey: Buffer | undefined;
  /** Undefined for a key that needs a passphrase or a hardware token. */
  sign: SigningKey['sign'] | undefined;
}

function loadSigningKey(text: string): SigningKey | undefined {
  try {
    // Node reads PEM and PKCS #8, and ssh2 converts OpenSSH's own format.
    const parsed = text.includes('BEGIN OPENSSH') ? ssh2.utils.parseKey(text) : undefined;
    if (parsed instanceof Error) return undefined;
    return createSigningKey(createPrivateKey({ key: parsed?.getPrivatePEM() ?? text, passphrase: '' }));
  } catch {
    return undefined;
  }
}

/** OpenSSH's format stores the public key unencrypted (PROTOCOL.key). */
function readEmbeddedPublicKey(text: string): Buffer | undefined {
  const base64 = /BEGIN OPENSSH PRIVATE KEY-+([^-]*)/.exec(text)?.[1] ?? '';
  return parseWireData(Buffer.from(base64, 'base64'), (reader) => {
    if (reader.readBytes(OPENSSH_MAGIC.length).toString() !== OPENSSH_MAGIC) return undefined;
    // The cipher, the key derivation function and its options, then the number of keys.
    for (let index = 0; index < 3; index++) reader.readString();
    return reader.readUint32() > 0 ? reader.readString() : undefined;
  });
}

/** Undefined unless `path` is a readable file with a private key. */
export function readKeyFile(path: string): KeyFile | undefined {
  const text = readSmallFile(path, MAX_KEY_FILE_BYTES);
  if (!PRIVATE_KEY_HEADER.test(text)) return undefined;
  const signingKey = loadSigningKey(text);
  if (signingKey) return { path, ...signingKey };
  const base64 = readSmallFile(`${path}.pub`, MAX_KEY_FILE_BYTES).split(/\s+/)[1];
  const publicKey = readEmbeddedPublicKey(text) ?? (base64 ? Buffer.from(base64, 'base64') : undefined);
  return { path, publicKey, sign: undefined };
}
