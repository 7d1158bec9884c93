export interface Span {
  start: number;
  end: number;
}

/** The body under a header such as `if (ready)` or `def test_sum():`. */
export interface Block extends Span {
  header: string;
  parent: Block | undefined;
}

export interface Syntax {
  /** Matches every comment and every string literal. The first group captures comments only. */
  tokens: RegExp;
  nesting: 'braces' | 'indentation';
}

const OPENING_BRACKETS: Record<string, string> = { ')': '(', ']': '[', '}': '{' };
/** Limits the scan distance in a minified file, which is a single line. */
const MAX_STATEMENT_LENGTH = 4000;

const replaceWithSpaces = (text: string): string => text.replace(/[^\n]/g, ' ');
export const containsOffset = ({ start, end }: Span, offset: number): boolean => start <= offset && offset < end;

/** Returns the index of the last item of the sorted `starts` that is at most `offset`, or -1. */
export function findLastIndexAtMost(starts: readonly number[], offset: number): number {
  let [low, high] = [0, starts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((starts[middle] ?? 0) <= offset) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/**
 * A minimal parse of a source file: it separates code from comments and strings, and finds the blocks. The syntax need
 * not be valid.
 */
export class SourceFile {
  /** The content with comments replaced by spaces. Offsets are equal in the content, `text` and `code`. */
  readonly text: string;
  /** Like `text`, with the contents of string literals also replaced by spaces. */
  readonly code: string;
  private readonly matchingBrackets = new Map<number, number>();
  private readonly lineStarts = [0];
  private readonly blocks: Block[] = [];
  private readonly blockStarts: number[];

  constructor(content: string, { tokens, nesting }: Syntax) {
    const maskTokens = (maskString: (string: string) => string): string =>
      content.replace(tokens, (token, comment?: string) =>
        comment === undefined ? maskString(token) : replaceWithSpaces(token),
      );
    this.text = maskTokens((string) => string);
    this.code = maskTokens((string) => (string.length < 2 ? string : `"${' '.repeat(string.length - 2)}"`));
    for (const { index } of content.matchAll(/\n/g)) this.lineStarts.push(index + 1);
    this.pairBrackets();
    if (nesting === 'braces') this.nestByBraces();
    else this.nestByIndentation();
    this.blockStarts = this.blocks.map(({ start }) => start);
  }

  /** Returns the matches that start in code. A match may extend into a string literal. */
  findMatches(pattern: RegExp): RegExpExecArray[] {
    return [...this.text.matchAll(pattern)].filter(({ index }) => this.code[index] === this.text[index]);
  }

  getLineNumber(offset: number): number {
    return findLastIndexAtMost(this.lineStarts, offset) + 1;
  }

  findMatchingBracket(bracket: number): number | undefined {
    return this.matchingBrackets.get(bracket);
  }

  /** Returns the blocks that contain `offset`, innermost first. */
  getBlocksAt(offset: number): Block[] {
    const found: Block[] = [];
    for (let block = this.blocks[findLastIndexAtMost(this.blockStarts, offset)]; block; block = block.parent) {
      if (containsOffset(block, offset)) found.push(block);
    }
    return found;
  }

  /** Returns the first block after `offset`, skipping parentheses and square brackets that open after `offset`. */
  findBlockAfter(offset: number): Block | undefined {
    for (let next = offset; next < Math.min(this.code.length, offset + MAX_STATEMENT_LENGTH); next++) {
      const block = this.blocks[findLastIndexAtMost(this.blockStarts, next)];
      if (block?.start === next) return block;
      if (this.code[next] === ';') return undefined;
      if ('(['.includes(this.code[next] ?? '')) next = this.matchingBrackets.get(next) ?? next;
    }
    return undefined;
  }

  /** Returns the start of the line at `offset`. Lines that are joined by brackets count as one. */
  findLineStart(offset: number, stops = '\n'): number {
    let start = offset;
    while (start > Math.max(0, offset - MAX_STATEMENT_LENGTH) && !stops.includes(this.code[start - 1] ?? '')) {
      start = Math.min(start - 1, this.matchingBrackets.get(start - 1) ?? start);
    }
    return start;
  }

  findStatementEnd(offset: number): number {
    let end = offset;
    for (; end < Math.min(this.code.length, offset + MAX_STATEMENT_LENGTH); end++) {
      const character = this.code[end] ?? '';
      if (';)]}'.includes(character)) break;
      const isContinued = (): boolean =>
        /(\\|&&|\|\||\.)\s*$/.test(this.code.slice(Math.max(offset, end - 4), end)) ||
        /^\s*(\.[a-z]|&&|\|\|)/.test(this.code.slice(end, end + 80));
      if (character === '\n' && !isContinued()) break;
      end = Math.max(end, this.matchingBrackets.get(end) ?? end);
    }
    return end;
  }

  /** Returns the comma-separated items inside the bracket that opens at offset `open`. */
  splitItems(open: number): string[] {
    const close = this.matchingBrackets.get(open) ?? open;
    const items: string[] = [];
    for (let start = open + 1, offset = start; offset <= close; offset++) {
      if (offset === close || this.code[offset] === ',') {
        items.push(this.text.slice(start, offset).trim());
        start = offset + 1;
      } else offset = Math.max(offset, this.matchingBrackets.get(offset) ?? offset);
    }
    return items.filter(Boolean);
  }

  private pairBrackets(): void {
    const open: number[] = [];
    for (const { 0: bracket, index } of this.code.matchAll(/[()[\]{}]/g)) {
      const last = open.at(-1) ?? -1;
      if (!OPENING_BRACKETS[bracket]) open.push(index);
      else if (this.code[last] === OPENING_BRACKETS[bracket])
        this.matchingBrackets.set(last, index).set(index, open.pop() ?? last);
    }
  }

  private nestByBraces(): void {
    let parent: Block | undefined;
    for (const { index } of this.code.matchAll(/\{/g)) {
      while (parent && !containsOffset(parent, index)) parent = parent.parent;
      // The opening brace may be on its own line.
      let headerEnd = index;
      while (/\s/.test(this.code[headerEnd - 1] ?? '')) headerEnd--;
      const header = this.text.slice(this.findLineStart(headerEnd, '\n{}'), headerEnd).trim();
      this.blocks.push(
        (parent = { start: index, end: (this.matchingBrackets.get(index) ?? index) + 1, header, parent }),
      );
    }
  }

  private nestByIndentation(): void {
    const open: { block: Block; depth: number }[] = [];
    let last: { depth: number; start: number; end: number } | undefined;
    for (let start = 0; start < this.code.length;) {
      let end = start;
      for (; end < this.code.length && (this.code[end] !== '\n' || this.code[end - 1] === '\\'); end++) {
        if (this.code[end] !== '{' || this.code[end + 1] !== '\n')
          end = Math.max(end, this.matchingBrackets.get(end) ?? end);
      }
      const depth = this.code.slice(start, end).search(/\S/);
      if (depth >= 0) {
        while (depth <= (open.at(-1)?.depth ?? -1)) open.pop();
        if (last && depth > last.depth) {
          const header = this.text.slice(last.start, last.end).trim();
          const block = { start: last.end, end, header, parent: open.at(-1)?.block };
          open.push({ block, depth: last.depth });
          this.blocks.push(block);
        }
        for (const { block } of open) block.end = end;
        last = { depth, start, end };
      }
      start = end + 1;
    }
  }
}
