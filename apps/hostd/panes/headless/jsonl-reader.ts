/** Enough for a record that contains an image, or a large tool result. */
const MAX_LINE_BYTES = 16 * 1024 * 1024;
const EXCERPT_LENGTH = 80;
const LF = 0x0a;
const BLANK_LINE = /^[ \t\r]*$/;

/** `failure` completes a sentence whose subject is the program. */
export type JsonlLine = { record: object } | { failure: string };

/**
 * Splits a byte stream into JSON objects. Only LF ends a line, so U+2028 and U+2029 are data. A trailing CR, a BOM and
 * blank lines are ignored. After a failure, the reader must not be used again.
 */
export class JsonlReader {
  private chunks: Buffer[] = [];
  private byteCount = 0;

  constructor(private readonly maxLineBytes = MAX_LINE_BYTES) {}

  /** The bytes after the last LF. A new reader that reads them first continues where this one is. */
  get incompleteLine(): Buffer {
    return Buffer.concat(this.chunks);
  }

  read(chunk: Buffer): JsonlLine[] {
    const lines: JsonlLine[] = [];
    for (let start = 0; start < chunk.length;) {
      const lineEnd = chunk.indexOf(LF, start);
      const end = lineEnd < 0 ? chunk.length : lineEnd;
      this.chunks.push(chunk.subarray(start, end));
      this.byteCount += end - start;
      start = end + 1;
      const isOversized = this.byteCount > this.maxLineBytes;
      if (lineEnd < 0 && !isOversized) break;
      const line = isOversized
        ? { failure: `wrote a line of more than ${this.maxLineBytes} bytes` }
        : parseLine(this.incompleteLine);
      this.chunks = [];
      this.byteCount = 0;
      if (line) lines.push(line);
      if (line && 'failure' in line) break;
    }
    return lines;
  }
}

function parseLine(bytes: Buffer): JsonlLine | undefined {
  const text = bytes.toString().replace(/^\ufeff|\r$/g, '');
  if (BLANK_LINE.test(text)) return undefined;
  try {
    const record: unknown = JSON.parse(text);
    if (typeof record === 'object' && record !== null && !Array.isArray(record)) return { record };
  } catch {
    // Reported below.
  }
  return { failure: `wrote a line that is not a JSON object: ${JSON.stringify(text.slice(0, EXCERPT_LENGTH))}` };
}
