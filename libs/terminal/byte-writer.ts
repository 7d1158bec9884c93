const INITIAL_BYTES = 256;

/** A growable buffer. Hot loops call `reserve`, then write to `buffer` and advance `length` directly. */
export class ByteWriter {
  buffer: Buffer = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  length = 0;

  get bytes(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  reserve(count: number): void {
    if (this.length + count <= this.buffer.length) return;
    const larger = Buffer.allocUnsafeSlow(Math.max(this.buffer.length * 2, this.length + count));
    this.buffer.copy(larger, 0, 0, this.length);
    this.buffer = larger;
  }

  writeByte(value: number): void {
    this.reserve(1);
    this.buffer[this.length++] = value;
  }

  /** For short strings this is faster than `writeText`, which calls native code. */
  writeAscii(text: string): void {
    this.reserve(text.length);
    for (let index = 0; index < text.length; index++) this.buffer[this.length++] = text.charCodeAt(index);
  }

  writeText(text: string): void {
    this.reserve(text.length * 3);
    this.length += this.buffer.write(text, this.length);
  }

  writeCodePoint(code: number): void {
    if (code < 0x80) return this.writeByte(code);
    const following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    this.writeByte(((0xff80 >> following) & 0xff) | (code >> (6 * following)));
    for (let shift = 6 * (following - 1); shift >= 0; shift -= 6) this.writeByte(0x80 | ((code >> shift) & 0x3f));
  }

  writeBytes(source: Buffer, start = 0, end = source.length): void {
    this.reserve(end - start);
    this.length += source.copy(this.buffer, this.length, start, end);
  }
}
