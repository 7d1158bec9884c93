import { z } from 'zod';
import { ByteWriter } from './byte-writer.ts';
import {
  BACKGROUND_ATTRIBUTES,
  COLOR,
  COLOR_16,
  COLOR_256,
  COLOR_KIND,
  FOREGROUND_ATTRIBUTES,
  UNDERLINE_SHAPE_SHIFT,
  UNDERLINED,
} from './xterm.ts';

/** Colors and attributes, packed as in the emulator's cells. */
export const styleSchema = z.object({ fg: z.int32(), bg: z.int32(), underline: z.int32() });
export type Style = z.infer<typeof styleSchema>;

export const PLAIN: Style = { fg: 0, bg: 0, underline: 0 };

const ESC = 0x1b;
const ZERO = 0x30;
const SEMICOLON = 0x3b;
/** Every attribute and two true colors. */
const LONGEST_SGR = 80;

/** Writes the SGR that sets this style, regardless of the previous one. */
export function writeStyle(out: ByteWriter, fg: number, bg: number, underline: number): void {
  // Hot path: colored output calls this once per word, so the bytes are written without bounds checks.
  out.reserve(LONGEST_SGR);
  out.buffer[out.length++] = ESC;
  out.buffer[out.length++] = 0x5b;
  out.buffer[out.length++] = ZERO;
  if (fg & ~COLOR) {
    for (const { bit, code } of FOREGROUND_ATTRIBUTES) if (fg & bit) writeParameter(out, code);
    const shape = (underline >> UNDERLINE_SHAPE_SHIFT) & 7;
    if (fg & UNDERLINED) out.writeAscii(shape > 1 ? `;4:${shape}` : ';4');
  }
  if (bg & ~COLOR) {
    for (const { bit, code } of BACKGROUND_ATTRIBUTES) if (bg & bit) writeParameter(out, code);
  }
  if (fg & COLOR_KIND) writeColor(out, 30, fg);
  if (bg & COLOR_KIND) writeColor(out, 40, bg);
  // xterm stores "default underline color" as all ones. With colons, a terminal that lacks SGR 58 skips all of it.
  if (underline & COLOR_KIND && (underline & COLOR) !== COLOR) {
    const indexed = (underline & COLOR_KIND) === COLOR_256;
    out.writeAscii(indexed ? `;58:5:${underline & 0xff}` : `;58:2::${splitChannels(underline).join(':')}`);
  }
  out.writeByte(0x6d);
}

export function encodeStyle({ fg, bg, underline }: Style): string {
  const out = new ByteWriter();
  writeStyle(out, fg, bg, underline);
  return out.bytes.toString();
}

export function encodeLink(link: string): string {
  return `\x1b]8;${link || ';'}\x1b\\`;
}

function writeColor(out: ByteWriter, base: number, color: number): void {
  const kind = color & COLOR_KIND;
  const index = color & 0xff;
  if (kind === COLOR_16) return writeParameter(out, index < 8 ? base + index : base + 60 + (index - 8));
  writeParameter(out, base + 8);
  if (kind === COLOR_256) {
    writeParameter(out, 5);
    writeParameter(out, index);
  } else {
    writeParameter(out, 2);
    for (const channel of splitChannels(color)) writeParameter(out, channel);
  }
}

function splitChannels(color: number): number[] {
  return [(color >> 16) & 0xff, (color >> 8) & 0xff, color & 0xff];
}

function writeParameter(out: ByteWriter, value: number): void {
  const { buffer } = out;
  let { length } = out;
  buffer[length++] = SEMICOLON;
  if (value >= 100) buffer[length++] = ZERO + ((value / 100) | 0);
  if (value >= 10) buffer[length++] = ZERO + (((value / 10) | 0) % 10);
  buffer[length++] = ZERO + (value % 10);
  out.length = length;
}
