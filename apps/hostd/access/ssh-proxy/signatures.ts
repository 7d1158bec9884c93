import { createPublicKey, type KeyObject, sign, verify } from 'node:crypto';
import { encodeStrings, parseWireData, WireReader } from './wire-format.ts';

// Keys and signatures in SSH's wire format: RFC 4253, 5656, 8332 and 8709, and OpenSSH's certificates.

const CURVES = [
  { name: 'nistp256', jwkName: 'P-256', hash: 'sha256', byteCount: 32 },
  { name: 'nistp384', jwkName: 'P-384', hash: 'sha384', byteCount: 48 },
  { name: 'nistp521', jwkName: 'P-521', hash: 'sha512', byteCount: 66 },
].map((curve) => ({ ...curve, keyType: `ecdsa-sha2-${curve.name}` }));

/** `flag` selects the algorithm in a signature request. */
const RSA_ALGORITHMS = [
  { name: 'rsa-sha2-256', hash: 'sha256', flag: 2 },
  { name: 'rsa-sha2-512', hash: 'sha512', flag: 4 },
  { name: 'ssh-rsa', hash: 'sha1', flag: 0 },
];

const CERTIFICATE_SUFFIX = '-cert-v01@openssh.com';
const HOST_CERTIFICATE = 2;

function trimLeadingZeros(integer: Buffer): Buffer {
  const start = integer.findIndex((byte) => byte !== 0);
  return integer.subarray(start < 0 ? integer.length : start);
}

function toMpint(unsigned: Buffer): Buffer {
  const digits = trimLeadingZeros(unsigned);
  return (digits[0] ?? 0) < 0x80 ? digits : Buffer.concat([Buffer.of(0), digits]);
}

function padInteger(integer: Buffer, byteCount: number): Buffer {
  const digits = trimLeadingZeros(integer);
  return Buffer.concat([Buffer.alloc(byteCount - digits.length), digits]);
}

function importPublicKey(members: Record<string, string | Buffer>): KeyObject {
  const entries = Object.entries(members).map(([name, value]) => [
    name,
    typeof value === 'string' ? value : value.toString('base64url'),
  ]);
  return createPublicKey({ format: 'jwk', key: Object.fromEntries(entries) as Record<string, string> });
}

/** False also for malformed input, and for a key type other than Ed25519, ECDSA and RSA. */
export function verifySignature(publicKey: Buffer, data: Buffer, signature: Buffer): boolean {
  const isValid = parseWireData(signature, (reader) => {
    const [algorithm, bytes] = [reader.readText(), reader.readString()];
    const fields = new WireReader(publicKey);
    const keyType = fields.readText();
    if (keyType === 'ssh-rsa') {
      const [e, n] = [trimLeadingZeros(fields.readString()), trimLeadingZeros(fields.readString())];
      const rsa = RSA_ALGORITHMS.find(({ name }) => name === algorithm);
      return rsa && verify(rsa.hash, data, importPublicKey({ kty: 'RSA', e, n }), padInteger(bytes, n.length));
    }
    if (algorithm !== keyType) return false;
    if (keyType === 'ssh-ed25519')
      return verify(null, data, importPublicKey({ kty: 'OKP', crv: 'Ed25519', x: fields.readString() }), bytes);

    const curve = CURVES.find((candidate) => candidate.keyType === keyType);
    if (fields.readText() !== curve?.name) return false;
    const point = fields.readString();
    const [x, y] = [point.subarray(1, 1 + curve.byteCount), point.subarray(1 + curve.byteCount)];
    const key = importPublicKey({ kty: 'EC', crv: curve.jwkName, x, y });
    const integers = new WireReader(bytes);
    const pair = [integers.readString(), integers.readString()].map((each) => padInteger(each, curve.byteCount));
    return verify(curve.hash, data, { key, dsaEncoding: 'ieee-p1363' }, Buffer.concat(pair));
  });
  return isValid === true;
}

export interface SigningKey {
  publicKey: Buffer;
  sign(data: Buffer, flags: number): Buffer;
}

/** Undefined for a key type other than Ed25519, ECDSA and RSA. */
export function createSigningKey(key: KeyObject): SigningKey | undefined {
  const jwk = createPublicKey(key).export({ format: 'jwk' });
  const decode = (member = ''): Buffer => Buffer.from(member, 'base64url');
  if (jwk.crv === 'Ed25519') {
    return {
      publicKey: encodeStrings('ssh-ed25519', decode(jwk.x)),
      sign: (data) => encodeStrings('ssh-ed25519', sign(null, data, key)),
    };
  }
  if (jwk.kty === 'RSA') {
    return {
      publicKey: encodeStrings('ssh-rsa', toMpint(decode(jwk.e)), toMpint(decode(jwk.n))),
      sign(data, flags) {
        const { name, hash } = RSA_ALGORITHMS.find(({ flag }) => (flags & flag) === flag)!;
        return encodeStrings(name, sign(hash, data, key));
      },
    };
  }
  const curve = CURVES.find(({ jwkName }) => jwkName === jwk.crv);
  if (!curve) return undefined;
  return {
    publicKey: encodeStrings(curve.keyType, curve.name, Buffer.concat([Buffer.of(4), decode(jwk.x), decode(jwk.y)])),
    sign(data) {
      const pair = sign(curve.hash, data, { key, dsaEncoding: 'ieee-p1363' });
      const integers = [pair.subarray(0, curve.byteCount), pair.subarray(curve.byteCount)].map(toMpint);
      return encodeStrings(curve.keyType, encodeStrings(...integers));
    },
  };
}

/**
 * Returns the plain key in `blob`. For a host certificate with a valid signature, also returns the key of the
 * `authority` that signed it. Throws if `blob` is malformed.
 */
export function parseHostKey(blob: Buffer): { publicKey: Buffer; authority?: Buffer } {
  const reader = new WireReader(blob);
  const certificateType = reader.readText();
  if (!certificateType.endsWith(CERTIFICATE_SUFFIX)) return { publicKey: blob };
  const keyType = certificateType.slice(0, -CERTIFICATE_SUFFIX.length);
  const readStrings = (count: number): Buffer[] => Array.from({ length: count }, () => reader.readString());

  const [_nonce, ...keyFields] = readStrings(keyType === 'ssh-ed25519' ? 2 : 3);
  // The serial number.
  reader.readBytes(8);
  const isHostCertificate = reader.readUint32() === HOST_CERTIFICATE;
  // The key id, principals, validity period, options, extensions and reserved field. ssh itself checks these.
  readStrings(2);
  reader.readBytes(16);
  readStrings(3);
  const authority = reader.readString();
  const signedData = blob.subarray(0, reader.offset);
  const isCertified = isHostCertificate && verifySignature(authority, signedData, reader.readString());
  return { publicKey: encodeStrings(keyType, ...keyFields), authority: isCertified ? authority : undefined };
}
