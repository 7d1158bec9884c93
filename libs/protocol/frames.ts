import { Packr } from 'msgpackr/pack';
import { Unpackr } from 'msgpackr/unpack';
import { type ErrorBody, FleetError } from './errors.ts';
import { addLengthPrefix, createProtocolError, isBytes } from './framing.ts';
import { MAX_CHUNK_BYTES, MAX_FRAME_BYTES } from './limits.ts';

export interface Hello {
  /** The range of protocol versions that the sender supports. */
  min: number;
  max: number;
  /** The sender's release, for error messages. */
  version: string;
}

export type Frame =
  | ['hello', Hello]
  /** Sent by `fleet-hostd link` before the bytes that it relays: the environment of its login session. */
  | ['bridge', unknown]
  /** Sent by the web gateway before the bytes that it relays: the paired browser that they come from. */
  | ['device', id: string]
  | ['call', id: number, request: unknown]
  | ['data', id: number, chunk: Uint8Array, endsMessage: boolean]
  | ['credit', id: number, bytes: number]
  | ['cancel', id: number]
  /** The heartbeat, sent by both ends of a link. */
  | ['beat']
  /** A ping follows each chunk of bulk data on a link, and gets an immediate pong. */
  | ['ping']
  | ['pong']
  | ['bye', ErrorBody];

const packr = new Packr({ useRecords: false });
const unpackr = new Unpackr({ useRecords: false, structuredClone: false });

export function pack(value: unknown): Uint8Array {
  return packr.pack(value);
}

export function unpack(bytes: Uint8Array): unknown {
  try {
    return unpackr.unpack(bytes);
  } catch {
    throw createProtocolError('a frame that is not msgpack');
  }
}

export function encodeFrame(value: Frame): Uint8Array {
  const body = pack(value);
  if (body.length > MAX_FRAME_BYTES) {
    throw new FleetError(
      'too_large',
      `the request has ${body.length} bytes, and the limit is ${MAX_FRAME_BYTES}`,
      'Put the long text in a file, and pass its name.',
    );
  }
  return addLengthPrefix(body);
}

const isPositiveInteger = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) > 0;
const getField = (value: unknown, key: string): unknown => (value as Record<string, unknown> | undefined)?.[key];

export function isErrorBody(value: unknown): value is ErrorBody {
  return ['code', 'message', 'hint'].every((key) => typeof getField(value, key) === 'string');
}

// Validated by hand because every command loads this file, and a schema library would increase its run time by a third.
function isFrame(value: unknown): value is Frame {
  if (!Array.isArray(value)) return false;
  const [type, first, second, third] = value as unknown[];
  switch (type) {
    case 'hello':
      return (
        isPositiveInteger(getField(first, 'min')) &&
        isPositiveInteger(getField(first, 'max')) &&
        typeof getField(first, 'version') === 'string'
      );
    case 'bridge':
    case 'beat':
    case 'ping':
    case 'pong':
      return true;
    case 'device':
      return typeof first === 'string';
    case 'call':
    case 'cancel':
      return isPositiveInteger(first);
    case 'data': {
      const isChunk = isBytes(second) && second.length > 0 && second.length <= MAX_CHUNK_BYTES;
      return isPositiveInteger(first) && isChunk && typeof third === 'boolean';
    }
    case 'credit':
      return isPositiveInteger(first) && isPositiveInteger(second);
    case 'bye':
      return isErrorBody(first);
    default:
      return false;
  }
}

export function decodeFrame(body: Uint8Array): Frame {
  const value = unpack(body);
  if (!isFrame(value)) throw createProtocolError('an ill-formed frame');
  return value;
}
