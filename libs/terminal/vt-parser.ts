import { z } from 'zod';
import { ByteWriter } from './byte-writer.ts';
import { Csi } from './csi.ts';
import { MAX_CSI_BYTES, MAX_STRING_BYTES, MIN_SKIPPED_BYTES } from './limits.ts';

/** What viewers receive for a sequence: `true` for the original bytes, or a replacement string. */
export type Forward = true | string;

export interface Osc {
  /** Between `ESC ]` and the terminator. */
  body: string;
  terminator: string;
  /** The length of the whole sequence. */
  bytes: number;
}

export interface VtHandler {
  /** Consumes one or more printable ASCII bytes, and returns the offset after them. */
  ascii(bytes: Buffer, from: number): number;
  /** At the start of a line, may consume complete lines, which viewers receive unchanged. It scanned up to `readTo`. */
  skipLines(bytes: Buffer, from: number): { skippedTo: number; readTo: number } | undefined;
  character(codePoint: number): void;
  control(code: number): Forward;
  escape(name: string): Forward;
  csi(csi: Csi): Forward;
  osc(osc: Osc): Forward;
  dcs(body: string): void;
}

export const savedParserSchema = z.object({
  state: z.enum(['ground', 'character', 'escape', 'csi', 'string', 'string-end']),
  /** The bytes of the unfinished character or sequence. */
  held: z.base64(),
  length: z.int().nonnegative(),
});
type SavedParserState = z.infer<typeof savedParserSchema>;

const BEL = 0x07;
const LF = 0x0a;
const CAN = 0x18;
const SUB = 0x1a;
const ESC = 0x1b;
const DEL = 0x7f;
const CSI = 0x5b;
const OSC = 0x5d;
const DCS = 0x50;
const BACKSLASH = 0x5c;
/** OSC, DCS, and the three that are skipped: SOS, PM and APC. */
const STRING_OPENERS = [OSC, DCS, 0x58, 0x5e, 0x5f];
const ST = '\x1b\\';
const EMPTY_BUFFER = Buffer.alloc(0);
const REPLACEMENT = 0xfffd;
/** By encoded size: anything lower is an overlong form. */
const LOWEST_CODE_POINT = [0, 0, 0x80, 0x800, 0x10000];

/**
 * Splits output into text and sequences, and filters it for viewers. They receive only complete characters and the
 * complete sequences that the handler forwards, so their terminal cannot parse the stream differently.
 */
export class VtParser {
  private readonly handler: VtHandler;
  private readonly csi = new Csi();
  private state: SavedParserState['state'] = 'ground';
  /** The unfinished character or sequence, without the control bytes that interrupted it. */
  private pending = new ByteWriter();
  /** The length of the unfinished sequence. It keeps counting after `pending` has reached its limit. */
  private length = 0;

  private input: Buffer = EMPTY_BUFFER;
  /** Created at the first change to the input. It then covers the input up to `copied`. */
  private edited: ByteWriter | undefined;
  private copied = 0;
  /** The offset in the input at which the unfinished sequence starts or continues. */
  private sequenceFrom = 0;
  /** Whether the whole unfinished sequence is contiguous in the input. */
  private isContiguous = false;
  /** Prevents scanning any part of the input twice for the plain-text fast path. */
  private skipsFrom = 0;

  constructor(handler: VtHandler) {
    this.handler = handler;
  }

  /** Returns the output for viewers: `chunk` itself if nothing changed. */
  parse(chunk: Buffer): Buffer {
    let bytes = chunk;
    if (this.state === 'character') {
      bytes = Buffer.concat([this.pending.bytes, chunk]);
      this.resetState();
    }
    this.input = bytes;
    this.copied = this.sequenceFrom = this.skipsFrom = 0;
    this.isContiguous = false;
    for (let offset = 0; offset < bytes.length;) {
      offset = this.state === 'ground' ? this.parseGround(bytes, offset) : this.continueSequence(bytes, offset);
    }
    if (this.state !== 'ground') this.replaceRange(this.sequenceFrom, bytes.length, '');
    const { edited } = this;
    edited?.writeBytes(bytes, this.copied);
    this.edited = undefined;
    this.input = EMPTY_BUFFER;
    return edited?.bytes ?? bytes;
  }

  save(): SavedParserState {
    return { state: this.state, held: this.pending.bytes.toString('base64'), length: this.length };
  }

  restore({ state, held, length }: SavedParserState): void {
    this.state = state;
    this.pending.writeBytes(Buffer.from(held, 'base64'));
    this.length = length;
  }

  /** Runs to the end of the input, or to a sequence that needs the slower byte-by-byte states. */
  private parseGround(bytes: Buffer, from: number): number {
    const { handler, csi } = this;
    let offset = from;
    while (offset < bytes.length) {
      const byte = bytes[offset]!;
      if (byte >= 0x20 && byte < DEL) {
        offset = handler.ascii(bytes, offset);
      } else if (byte > DEL) {
        offset = this.parseCharacter(bytes, offset);
      } else if (byte !== ESC) {
        this.forward(offset, ++offset, handler.control(byte));
        const skip =
          byte === LF &&
          offset > this.skipsFrom &&
          bytes.length - offset > MIN_SKIPPED_BYTES &&
          handler.skipLines(bytes, offset);
        if (!skip) continue;
        offset = skip.skippedTo;
        this.skipsFrom = skip.readTo;
      } else {
        const limit = Math.min(bytes.length, offset + MAX_CSI_BYTES);
        const end = offset + 1 < limit && bytes[offset + 1] === CSI ? csi.parse(bytes, offset + 2, limit) : -1;
        if (end < 0) {
          this.beginSequence(offset, true);
          return offset + 1;
        }
        this.forward(offset, end, handler.csi(csi));
        offset = end;
      }
    }
    return offset;
  }

  private parseCharacter(bytes: Buffer, from: number): number {
    const lead = bytes[from]!;
    const size = lead < 0xc2 || lead > 0xf4 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    let code = lead & (0x7f >> size);
    let end = from + 1;
    for (; end < from + size; end++) {
      if (end === bytes.length) {
        this.state = 'character';
        this.sequenceFrom = from;
        this.pending.writeBytes(bytes, from);
        return end;
      }
      if ((bytes[end]! & 0xc0) !== 0x80) break;
      code = (code << 6) | (bytes[end]! & 0x3f);
    }
    const isComplete = size > 1 && end === from + size;
    if (!isComplete || code < LOWEST_CODE_POINT[size]! || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
      this.handler.character(REPLACEMENT);
      this.replaceRange(from, end, '\ufffd');
    } else if (code < 0xa0) {
      // Some terminals execute C1 controls and others print them.
      this.replaceRange(from, end, '');
    } else {
      this.handler.character(code);
    }
    return end;
  }

  private beginSequence(from: number, isContiguous: boolean): void {
    this.state = 'escape';
    this.sequenceFrom = from;
    this.isContiguous = isContiguous;
    this.pending.writeByte(ESC);
    this.length = 1;
  }

  private continueSequence(bytes: Buffer, offset: number): number {
    const byte = bytes[offset]!;
    if (this.state === 'string-end') return this.continueAfterStringEscape(byte, offset);
    if (byte === CAN || byte === SUB) return this.completeSequence(offset + 1, '');
    if (this.state === 'string') return this.continueString(bytes, offset);
    if (byte === ESC || byte > DEL) return this.completeSequence(offset, '');
    if (byte < 0x20 || byte === DEL) {
      // A control character inside a sequence takes effect immediately, and the sequence continues.
      this.replaceRange(this.sequenceFrom, offset, '');
      this.forward(offset, offset + 1, this.handler.control(byte));
      this.sequenceFrom = offset + 1;
      this.isContiguous = false;
      return offset + 1;
    }
    const fits = ++this.length <= MAX_CSI_BYTES;
    if (fits) this.pending.writeByte(byte);
    if (this.state === 'csi') {
      if (byte < 0x40) return offset + 1;
      const valid = fits && this.csi.parse(this.pending.buffer, 2, this.pending.length) > 0;
      return this.completeSequence(offset + 1, valid ? this.handler.csi(this.csi) : '');
    }
    if (this.length === 2 && byte === CSI) this.state = 'csi';
    else if (this.length === 2 && STRING_OPENERS.includes(byte)) this.state = 'string';
    else if (byte >= 0x30)
      return this.completeSequence(offset + 1, fits ? this.handler.escape(this.getPendingText(1)) : '');
    return offset + 1;
  }

  private continueString(bytes: Buffer, from: number): number {
    let offset = from;
    while (offset < bytes.length && bytes[offset]! >= 0x20) offset++;
    if (offset > from) {
      this.pending.writeBytes(bytes, from, from + Math.max(0, Math.min(offset - from, MAX_STRING_BYTES - this.length)));
      this.length += offset - from;
      return offset;
    }
    this.length++;
    if (bytes[offset] === BEL && this.pending.buffer[1] === OSC) return this.endString(offset + 1, '\x07');
    if (bytes[offset] === ESC) this.state = 'string-end';
    else this.isContiguous = false;
    return offset + 1;
  }

  private continueAfterStringEscape(byte: number, offset: number): number {
    if (byte === BACKSLASH) {
      this.length++;
      return this.endString(offset + 1, ST);
    }
    // An ESC that is not part of ST ends the string, and starts a new sequence.
    this.isContiguous = false;
    this.endString(offset, ST);
    this.beginSequence(offset, false);
    return offset;
  }

  private endString(end: number, terminator: string): number {
    const opener = this.length <= MAX_STRING_BYTES ? this.pending.buffer[1] : undefined;
    if (opener === DCS) this.handler.dcs(this.getPendingText(2));
    if (opener !== OSC) return this.completeSequence(end, '');
    const forward = this.handler.osc({ body: this.getPendingText(2), terminator, bytes: this.length });
    this.pending.writeAscii(terminator);
    return this.completeSequence(end, forward);
  }

  private completeSequence(end: number, forward: Forward): number {
    this.forward(this.sequenceFrom, end, forward === true && !this.isContiguous ? this.getPendingText(0) : forward);
    this.resetState();
    return end;
  }

  private resetState(): void {
    if (this.pending.length > MAX_CSI_BYTES) this.pending = new ByteWriter();
    this.pending.length = this.length = 0;
    this.state = 'ground';
  }

  private getPendingText(from: number): string {
    return this.pending.buffer.toString('utf8', from, this.pending.length);
  }

  private forward(from: number, to: number, forward: Forward): void {
    if (forward !== true) this.replaceRange(from, to, forward);
  }

  private replaceRange(from: number, to: number, text: string): void {
    this.edited ??= new ByteWriter();
    if (from > this.copied) this.edited.writeBytes(this.input, this.copied, from);
    if (text) this.edited.writeText(text);
    this.copied = to;
  }
}
