const SGR_CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };

export type TextStyle = keyof typeof SGR_CODES;

export function hasColor(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
}

export function createStyler(stream: NodeJS.WriteStream): (textStyle: TextStyle | undefined, text: string) => string {
  const isColored = hasColor(stream);
  return (textStyle, text) => (textStyle && text && isColored ? `\x1b[${SGR_CODES[textStyle]}m${text}\x1b[0m` : text);
}
