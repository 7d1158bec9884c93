import { common, createLowlight } from 'lowlight';
import { attachComments, type PatchLine } from '#client/patch';
import type { Comment } from '#protocol/methods/review';
import { sanitizeLines } from '#protocol/text';

/** Lines are highlighted in blocks, so that the time does not depend on the size of the patch. */
const BLOCK_LINE_COUNT = 200;
/** A longer block, such as minified code, is not highlighted. */
const MAX_BLOCK_LENGTH = 40_000;

const lowlight = createLowlight(common);
type SyntaxNode = ReturnType<typeof lowlight.highlight>['children'][number];

export interface Token {
  text: string;
  className?: string;
}

/** A number is an index in the patch's lines. A `pair` has no line on a side that is shorter than the other. */
export type DiffRow =
  | { type: 'line'; index: number }
  | { type: 'pair'; oldIndex?: number; newIndex?: number }
  | { type: 'comment'; comment: Comment };

/** With `isSplit`, each removed line is beside the line that replaces it. A comment follows its line. */
export function layOutRows(lines: PatchLine[], comments: Comment[], isSplit: boolean): DiffRow[] {
  const { detached, attached } = attachComments(lines, comments);
  const rows = detached.map((comment): DiffRow => ({ type: 'comment', comment }));
  const addRow = (row: DiffRow, ...indexes: (number | undefined)[]): void => {
    rows.push(row);
    for (const index of indexes)
      if (index !== undefined)
        for (const comment of attached.get(lines[index]!) ?? []) rows.push({ type: 'comment', comment });
  };
  for (let index = 0; index < lines.length;) {
    const { kind, location } = lines[index]!;
    if (!isSplit || !location) addRow({ type: 'line', index }, index++);
    else if (kind === 'context') addRow({ type: 'pair', oldIndex: index, newIndex: index }, index++);
    else {
      const [removed, added]: [number[], number[]] = [[], []];
      while (lines[index]?.kind === 'removed') removed.push(index++);
      while (lines[index]?.kind === 'added') added.push(index++);
      for (let offset = 0; offset < Math.max(removed.length, added.length); offset++)
        addRow({ type: 'pair', oldIndex: removed[offset], newIndex: added[offset] }, removed[offset], added[offset]);
    }
  }
  return rows;
}

/** Returns the tokens of each line of `code`. */
function tokenizeCode(code: string, file: string): Token[][] {
  const language = file.slice(Math.max(file.lastIndexOf('.'), file.lastIndexOf('/')) + 1);
  const tokenLines: Token[][] = [[]];
  const visitNode = (node: SyntaxNode, className?: string): void => {
    if (node.type === 'element')
      for (const child of node.children) visitNode(child, (node.properties.className as string[])[0]);
    if (node.type !== 'text') return;
    for (const [index, text] of node.value.split('\n').entries()) {
      if (index > 0) tokenLines.push([]);
      tokenLines.at(-1)!.push({ text, className });
    }
  };
  if (code.length > MAX_BLOCK_LENGTH || !lowlight.registered(language)) visitNode({ type: 'text', value: code });
  else for (const node of lowlight.highlight(language, code).children) visitNode(node);
  return tokenLines;
}

/** Returns a function that gives the sanitized tokens of the line of code at an index. */
export function createHighlighter(lines: PatchLine[]): (index: number) => Token[] {
  const cache = new Map<PatchLine, Token[]>();
  return (index) => {
    const line = lines[index]!;
    if (!cache.has(line)) {
      let [start, end] = [index, index + 1];
      while (start % BLOCK_LINE_COUNT > 0 && lines[start - 1]?.location) start--;
      while (end % BLOCK_LINE_COUNT > 0 && lines[end]?.location) end++;
      const otherKind = line.kind === 'removed' ? 'added' : 'removed';
      const block = lines.slice(start, end).filter(({ kind }) => kind !== otherKind);
      const code = sanitizeLines(block.map(({ text }) => text.replace(/\r$/, '')).join('\n'));
      tokenizeCode(code, line.location!.file).forEach((tokens, offset) => cache.set(block[offset]!, tokens));
    }
    return cache.get(line)!;
  };
}
