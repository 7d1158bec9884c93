import { tryCall } from '../../system/try-call.ts';
/** Reads the data types of RFC 4251, section 5. Each method throws a RangeError at the end of the data. */
export class WireReader {
  offset = 0;

  constructor(private readonly data: Buffer) {}

  readBytes(length: number): Buffer {
    if (length > this.data.length - this.offset)
      throw new RangeError(`${length} bytes at offset ${this.offset} exceed the length ${this.data.length}`);
    return this.data.subarray(this.offset, (this.offset += length));
  }

  readByte(): number {
    return this.readBytes(1).readUInt8();
  }

  readUint32(): number {
    return this.readBytes(4).readUInt32BE();
  }

  readString(): Buffer {
    return this.readBytes(this.readUint32());
  }

  readText(): string {
    return this.readString().toString('latin1');
  }

  requireEnd(): void {
    if (this.offset < this.data.length) throw new RangeError(`unexpected data at offset ${this.offset}`);
  }
}

/** The result of `parse`, or undefined if it rejects `data` by throwing. */
export function parseWireData<Value>(data: Buffer, parse: (reader: WireReader) => Value): Value | undefined {
  return tryCall(() => parse(new WireReader(data)));
}

export function encodeUint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Each value after its length. */
export function encodeStrings(...values: (Buffer | string)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [encodeUint32(Buffer.byteLength(value)), Buffer.from(value)]));
}
