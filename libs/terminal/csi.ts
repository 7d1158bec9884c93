import { MAX_CSI_PARAMETERS, MAX_CSI_VALUE } from './limits.ts';
import type { Parameters } from './xterm.ts';

/** One control sequence. A parser reuses a single instance, which xterm's handlers also accept as their parameters. */
export class Csi implements Parameters {
  /** The sequence without its parameters, such as `m`, `?h` or `?$p`. */
  name = '';
  /** An omitted parameter is 0, so there is always at least one. */
  readonly params = new Int32Array(MAX_CSI_PARAMETERS);
  length = 0;
  /** True if the sequence has no parameter bytes. */
  hasNoParams = true;
  private subParams: number[][] | undefined;

  get values(): number[] {
    return Array.from(this.params.subarray(0, this.length));
  }

  get first(): number {
    return this.params[0]!;
  }

  get second(): number {
    return this.length > 1 ? this.params[1]! : 0;
  }

  get hasAnySubParams(): boolean {
    return this.subParams !== undefined;
  }

  hasSubParams(index: number): boolean {
    return this.getSubParams(index) !== undefined;
  }

  getSubParams(index: number): number[] | undefined {
    return this.subParams?.[index];
  }

  /** Parses the bytes after `ESC [`. Returns the end offset, or -1 if they are malformed or incomplete at `limit`. */
  parse(bytes: Buffer, from: number, limit: number): number {
    let offset = from;
    let name = '';
    if (offset < limit && bytes[offset]! >= 0x3c && bytes[offset]! <= 0x3f)
      name = String.fromCharCode(bytes[offset++]!);
    const parametersFrom = offset;
    let index = 0;
    let value = 0;
    let subs: number[] | undefined;
    this.subParams = undefined;
    for (; offset < limit; offset++) {
      const byte = bytes[offset]!;
      if (byte >= 0x30 && byte <= 0x39) {
        if (subs) subs.push(Math.min(Math.max(subs.pop()!, 0) * 10 + byte - 0x30, MAX_CSI_VALUE));
        else value = Math.min(value * 10 + byte - 0x30, MAX_CSI_VALUE);
      } else if (byte === 0x3b) {
        this.params[index++] = value;
        if (index === MAX_CSI_PARAMETERS) return -1;
        value = 0;
        subs = undefined;
      } else if (byte === 0x3a) {
        subs ??= (this.subParams ??= [])[index] = [];
        subs.push(-1);
      } else break;
    }
    this.params[index] = value;
    this.length = index + 1;
    this.hasNoParams = offset === parametersFrom;
    while (offset < limit && bytes[offset]! >= 0x20 && bytes[offset]! <= 0x2f)
      name += String.fromCharCode(bytes[offset++]!);
    if (offset >= limit || bytes[offset]! < 0x40 || bytes[offset]! > 0x7e) return -1;
    const final = String.fromCharCode(bytes[offset]!);
    this.name = name === '' ? final : name + final;
    return this.hasAnySubParams && this.name !== 'm' ? -1 : offset + 1;
  }
}
