import { FleetError } from './errors.ts';
import { MAX_FRAME_BYTES } from './limits.ts';

/** The body length, as an unsigned big-endian integer. */
const HEADER_BYTES = 4;
const EMPTY_HEADER = new Uint8Array(HEADER_BYTES);

/** Undefined in a browser. Under Node all bytes are Buffers: msgpackr decodes binary fields to its input's type. */
const NodeBuffer = globalThis.Buffer as typeof Buffer | undefined;

export const isBytes = (value: unknown): value is Uint8Array => value instanceof (NodeBuffer ?? Uint8Array);

export function concatBytes(parts: readonly Uint8Array[]): Uint8Array {
  if (NodeBuffer) return NodeBuffer.concat(parts);
  const bytes = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    bytes.set(part, offset);
    offset += part.length;
  }
  return bytes;
}

export function createProtocolError(reason: string): FleetError {
  return new FleetError(
    'protocol',
    reason,
    'Check that both ends run fleet, and that nothing else writes to the link.',
  );
}

/** Concatenates `parts` into one body with a length prefix. */
export function addLengthPrefix(...parts: Uint8Array[]): Uint8Array {
  const bytes = concatBytes([EMPTY_HEADER, ...parts]);
  const length = bytes.length - HEADER_BYTES;
  for (let index = 0; index < HEADER_BYTES; index++) bytes[index] = length >>> (8 * (HEADER_BYTES - 1 - index));
  return bytes;
}

/** Splits a byte stream into the bodies of its length-prefixed frames. */
export class FrameSplitter {
  private buffered: Uint8Array[] = [];
  private bufferedBytes = 0;
  private bodyBytes: number | undefined;

  constructor(private readonly maxBodyBytes: number = MAX_FRAME_BYTES) {}

  get isMidFrame(): boolean {
    return this.bufferedBytes > 0 || this.bodyBytes !== undefined;
  }

  /** Throws at a header whose length exceeds `maxBodyBytes`, before any of that body is buffered. */
  *split<Bytes extends Uint8Array>(chunk: Bytes): Generator<Bytes> {
    let rest: Uint8Array = chunk;
    for (;;) {
      const missingBytes = (this.bodyBytes ?? HEADER_BYTES) - this.bufferedBytes;
      if (rest.length < missingBytes) break;
      const piece = this.consumeBuffered(rest.subarray(0, missingBytes));
      rest = rest.subarray(missingBytes);
      if (this.bodyBytes === undefined) {
        this.bodyBytes = this.validateLength(piece.reduce((length, byte) => length * 256 + byte, 0));
      } else {
        this.bodyBytes = undefined;
        yield piece as Bytes;
      }
    }
    if (rest.length > 0) this.buffered.push(rest);
    this.bufferedBytes += rest.length;
  }

  private consumeBuffered(tail: Uint8Array): Uint8Array {
    if (this.bufferedBytes === 0) return tail;
    const joined = concatBytes([...this.buffered, tail]);
    this.buffered = [];
    this.bufferedBytes = 0;
    return joined;
  }

  private validateLength(length: number): number {
    if (length === 0) throw createProtocolError('an empty frame');
    if (length > this.maxBodyBytes) {
      throw createProtocolError(`a frame of ${length} bytes is over the limit of ${this.maxBodyBytes}`);
    }
    return length;
  }
}
