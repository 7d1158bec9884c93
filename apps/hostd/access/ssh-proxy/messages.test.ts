import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseDirectives } from '../../system/ssh-config-files.ts';
import {
  encodeIdentities,
  MAX_MESSAGE_BYTES,
  parseIdentities,
  parseRequest,
  parseSignaturePurpose,
  readMessages,
} from './messages.ts';
import { verifySignature } from './signatures.ts';
import { encodeStrings, encodeUint32 } from './wire-format.ts';

const SEED = { seed: 14 };
const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array));
const extraBytes = bytes.filter(({ length }) => length > 0);
const concat = (...parts: Buffer[]) => Buffer.concat(parts);

const requests = fc.oneof(
  fc.record({ publicKey: bytes, data: bytes, flags: fc.nat() }).map((fields) => ({
    expected: { type: 'sign', ...fields },
    encoded: concat(Buffer.of(13), encodeStrings(fields.publicKey, fields.data), encodeUint32(fields.flags)),
  })),
  fc.record({ hostKey: bytes, sessionId: bytes, signature: bytes, isForwarding: fc.boolean() }).map((fields) => ({
    expected: { type: 'session_bind', ...fields },
    encoded: concat(
      Buffer.of(27),
      encodeStrings('session-bind@openssh.com', fields.hostKey, fields.sessionId, fields.signature),
      Buffer.of(Number(fields.isForwarding)),
    ),
  })),
);

const purposes = fc.oneof(
  fc.tuple(fc.string(), bytes).map(([namespace, hash]) => ({
    expected: { type: 'sshsig', namespace },
    encoded: concat(Buffer.from('SSHSIG'), encodeStrings(namespace, '', 'sha512', hash)),
  })),
  fc.tuple(bytes, fc.string(), bytes).map(([sessionId, user, publicKey]) => ({
    expected: { type: 'login', sessionId: sessionId.toString('hex'), hostKey: undefined },
    encoded: concat(
      encodeStrings(sessionId),
      Buffer.of(50),
      encodeStrings(user, 'ssh-connection', 'publickey'),
      Buffer.of(1),
      encodeStrings('ssh-ed25519', publicKey),
    ),
  })),
);

test.each([
  ['a request', requests, parseRequest, 'unsupported'],
  ['the data of a signature', purposes, parseSignaturePurpose, 'unknown'],
])('%s is parsed only if it is complete and has no trailing data', (_name, samples, parse, rejectedType) => {
  fc.assert(
    fc.property(samples, fc.nat(), extraBytes, ({ encoded, expected }, prefixLength, extra) => {
      expect(parse(encoded)).toEqual(expected);
      expect(parse(encoded.subarray(0, prefixLength % encoded.length)).type).toBe(rejectedType);
      expect(parse(concat(encoded, extra)).type).toBe(rejectedType);
    }),
    SEED,
  );
});

test('corrupted messages do not throw, and arbitrary signatures are invalid', () => {
  const keyTypes = fc.constantFrom('ssh-ed25519', 'ssh-rsa', 'ecdsa-sha2-nistp256', 'ssh-dss');
  fc.assert(
    fc.property(fc.oneof(requests, purposes), fc.nat(), keyTypes, bytes, ({ encoded }, index, keyType, randomBytes) => {
      randomBytes.copy(encoded, index % encoded.length);
      for (const parse of [parseRequest, parseSignaturePurpose, parseIdentities]) expect(parse(encoded)).toBeDefined();
      const blob = encodeStrings(keyType, randomBytes, randomBytes);
      expect(verifySignature(blob, encoded, blob)).toBe(false);
    }),
    SEED,
  );
});

test('a list of identities round-trips through encoding', () => {
  const identities = fc.array(fc.record({ publicKey: bytes, comment: fc.string({ unit: 'grapheme' }) }));
  fc.assert(
    fc.property(identities, (list) => {
      expect(parseIdentities(encodeIdentities(list))).toEqual(list);
    }),
    SEED,
  );
});

test('messages are the same wherever the stream is split', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(bytes), fc.integer({ min: 1, max: 60 }), async (messages, chunkSize) => {
      const stream = encodeStrings(...messages);
      const chunks = Array.from({ length: Math.ceil(stream.length / chunkSize) }, (_, index) =>
        stream.subarray(index * chunkSize, (index + 1) * chunkSize),
      );
      expect(await Readable.from(readMessages(Readable.from(chunks))).toArray()).toEqual(messages);
    }),
    SEED,
  );
  await expect(readMessages(Readable.from([encodeUint32(MAX_MESSAGE_BYTES + 1)])).next()).rejects.toThrow('exceeds');
});

test('the values of a config directive are read through quotes, separators and comments', () => {
  const values = fc.array(fc.stringMatching(/^[\w/~%][\w/~%. #=-]*$/), { minLength: 1, maxLength: 3 });
  const separators = fc.constantFrom(' ', '=', ' = ', '\t');
  fc.assert(
    fc.property(values, separators, fc.constantFrom('', ' # "x"', '\r'), (expected, separator, lineEnding) => {
      const line = expected.map((value) => (value.includes(' ') ? `"${value}"` : value)).join(' ');
      expect(parseDirectives(`# Include x\n  IdentityFile${separator}${line}${lineEnding}\n`)).toEqual([
        { keyword: 'identityfile', values: expected },
      ]);
    }),
    SEED,
  );
});
