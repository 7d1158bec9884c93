import type { SignaturePurpose } from '#arbiter/ssh-signing';
import { computeKeyFingerprint } from '../../links/transport/ssh/public-key.ts';
import { parseHostKey } from './signatures.ts';
import { encodeStrings, encodeUint32, parseWireData, type WireReader } from './wire-format.ts';

// The ssh agent protocol: RFC 9987, and OpenSSH's PROTOCOL.agent and PROTOCOL.sshsig.

export const MESSAGE_TYPE = {
  failure: 5,
  success: 6,
  requestIdentities: 11,
  identitiesAnswer: 12,
  signRequest: 13,
  signResponse: 14,
  extension: 27,
};
const USERAUTH_REQUEST = 50;
const SSHSIG_MAGIC = 'SSHSIG';
/** The limit of OpenSSH's own agent. */
export const MAX_MESSAGE_BYTES: number = 256 * 1024;

export interface SessionBindRequest {
  type: 'session_bind';
  hostKey: Buffer;
  sessionId: Buffer;
  signature: Buffer;
  isForwarding: boolean;
}

export interface SignRequest {
  type: 'sign';
  publicKey: Buffer;
  data: Buffer;
  flags: number;
}

export type AgentRequest = { type: 'list' | 'unsupported' } | SessionBindRequest | SignRequest;

export interface Identity {
  publicKey: Buffer;
  comment: string;
}

/** Splits a stream into messages, without their length prefixes. Throws at a message over MAX_MESSAGE_BYTES. */
export async function* readMessages(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer, undefined> {
  let pending: Buffer[] = [];
  let pendingBytes = 0;
  let requiredBytes = 4;
  for await (const chunk of chunks) {
    pending.push(chunk);
    pendingBytes += chunk.length;
    while (pendingBytes >= requiredBytes) {
      const data = pending.length === 1 ? pending[0]! : Buffer.concat(pending);
      const length = data.readUInt32BE();
      if (length > MAX_MESSAGE_BYTES) throw new RangeError(`message length ${length} exceeds ${MAX_MESSAGE_BYTES}`);
      requiredBytes = 4 + length;
      pending = [data];
      if (pendingBytes < requiredBytes) break;
      pending = [data.subarray(requiredBytes)];
      pendingBytes -= requiredBytes;
      requiredBytes = 4;
      yield data.subarray(4, 4 + length);
    }
  }
}

function readRequest(reader: WireReader): AgentRequest {
  const type = reader.readByte();
  if (type === MESSAGE_TYPE.requestIdentities) return { type: 'list' };
  if (type === MESSAGE_TYPE.signRequest)
    return { type: 'sign', publicKey: reader.readString(), data: reader.readString(), flags: reader.readUint32() };
  if (type !== MESSAGE_TYPE.extension || reader.readText() !== 'session-bind@openssh.com')
    return { type: 'unsupported' };
  return {
    type: 'session_bind',
    hostKey: reader.readString(),
    sessionId: reader.readString(),
    signature: reader.readString(),
    isForwarding: reader.readByte() !== 0,
  };
}

/** A malformed message is `unsupported`, as are the requests that add, remove or lock keys. */
export function parseRequest(message: Buffer): AgentRequest {
  const request = parseWireData(message, (reader) => {
    const parsed = readRequest(reader);
    reader.requireEnd();
    return parsed;
  });
  return request ?? { type: 'unsupported' };
}

function readSshsig(reader: WireReader): SignaturePurpose | undefined {
  if (reader.readBytes(SSHSIG_MAGIC.length).toString('latin1') !== SSHSIG_MAGIC) return undefined;
  const namespace = reader.readText();
  // The reserved field, the hash algorithm and the hash.
  for (let index = 0; index < 3; index++) reader.readString();
  reader.requireEnd();
  return { type: 'sshsig', namespace };
}

/** The signed data of RFC 4252, section 7, or of OpenSSH's host-bound variant. */
function readLogin(reader: WireReader): SignaturePurpose | undefined {
  const sessionId = reader.readString().toString('hex');
  if (reader.readByte() !== USERAUTH_REQUEST) return undefined;
  const [_user, service, method] = [reader.readText(), reader.readText(), reader.readText()];
  if (service !== 'ssh-connection' || reader.readByte() !== 1) return undefined;
  // The signature algorithm and the user's key.
  for (let index = 0; index < 2; index++) reader.readString();
  const isHostBound = method === 'publickey-hostbound-v00@openssh.com';
  if (!isHostBound && method !== 'publickey') return undefined;
  const hostKey = isHostBound ? computeKeyFingerprint(parseHostKey(reader.readString()).publicKey) : undefined;
  reader.requireEnd();
  return { type: 'login', sessionId, hostKey };
}

/** No data is both: as the length of a session id, the SSHSIG magic exceeds MAX_MESSAGE_BYTES. */
export function parseSignaturePurpose(data: Buffer): SignaturePurpose {
  return parseWireData(data, readSshsig) ?? parseWireData(data, readLogin) ?? { type: 'unknown' };
}

/** Empty for any message but a well-formed list. */
export function parseIdentities(message: Buffer): Identity[] {
  const identities = parseWireData(message, (reader) => {
    const parsed: Identity[] = [];
    if (reader.readByte() !== MESSAGE_TYPE.identitiesAnswer) return parsed;
    for (let count = reader.readUint32(); count > 0; count--)
      parsed.push({ publicKey: reader.readString(), comment: reader.readString().toString() });
    return parsed;
  });
  return identities ?? [];
}

export function encodeIdentities(identities: Identity[]): Buffer {
  const entries = identities.map(({ publicKey, comment }) => encodeStrings(publicKey, comment));
  return Buffer.concat([Buffer.of(MESSAGE_TYPE.identitiesAnswer), encodeUint32(identities.length), ...entries]);
}
