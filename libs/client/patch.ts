import type { Comment } from '#protocol/methods/review';

export type PatchLocation = Pick<Comment, 'file' | 'line' | 'side'>;

export interface PatchLine {
  /** `file` starts a file, and `note` is a line such as `new file mode` or `No newline at end of file`. */
  kind: 'file' | 'hunk' | 'note' | 'added' | 'removed' | 'context';
  text: string;
  /** A removed line has its location in the old file. */
  location?: PatchLocation;
  /** For `context`: its number in the old file. */
  oldLine?: number;
}

const C_ESCAPES: Record<string, string> = { a: '\x07', b: '\b', t: '\t', n: '\n', v: '\v', f: '\f', r: '\r' };

/** Parses the name in a `---` or `+++` line. Git quotes an unusual name, and appends a tab to one that has a space. */
function parseHeaderPath(line: string): string {
  const name = line.slice('+++ '.length).replace(/\t$/, '');
  const decodeEscape = (_: string, code: string): string =>
    code.length === 3 ? String.fromCharCode(parseInt(code, 8)) : (C_ESCAPES[code] ?? code);
  return (name.startsWith('"') ? name.slice(1, -1).replace(/\\([0-7]{3}|.)/g, decodeEscape) : name).slice('b/'.length);
}

/** Parses the output of `git diff`. */
export function parsePatch(patch: string): PatchLine[] {
  let isInHeader = false;
  const next = { old: { file: '', line: 0 }, new: { file: '', line: 0 } };
  const consumeLocation = (side: 'old' | 'new'): PatchLocation => ({
    file: next[side].file,
    line: next[side].line++,
    side,
  });
  return patch.split('\n').flatMap((line): PatchLine | [] => {
    if (line.startsWith('diff --git ')) {
      isInHeader = true;
      const paths = line.slice('diff --git '.length);
      return { kind: 'file', text: /^a\/(.*) b\/\1$/.exec(paths)?.[1] ?? paths };
    }
    const [, oldStart, newStart] = /^@@ -(\d+)\S* \+(\d+)/.exec(line) ?? [];
    if (oldStart !== undefined) {
      [isInHeader, next.old.line, next.new.line] = [false, Number(oldStart), Number(newStart)];
      return { kind: 'hunk', text: line };
    }
    if (isInHeader) {
      if (/^(---|\+\+\+) /.test(line)) next[line.startsWith('-') ? 'old' : 'new'].file = parseHeaderPath(line);
      return /^(index |--- |\+\+\+ |$)/.test(line) ? [] : { kind: 'note', text: line };
    }
    if (line === '') return [];
    const [sign, text] = [line.charAt(0), line.slice(1)];
    if (sign === '\\') return { kind: 'note', text: text.trim() };
    if (sign === '-') return { kind: 'removed', text, location: consumeLocation('old') };
    if (sign === '+') return { kind: 'added', text, location: consumeLocation('new') };
    return { kind: 'context', text, location: consumeLocation('new'), oldLine: next.old.line++ };
  });
}

/** Assigns each comment to its line in `lines`. `detached` has the comments whose line is not among them. */
export function attachComments<Line extends { location?: PatchLocation }>(
  lines: Line[],
  comments: Comment[],
): { detached: Comment[]; attached: Map<Line, Comment[]> } {
  const getKey = ({ side, file, line }: PatchLocation): string => `${side} ${line} ${file}`;
  const linesByKey = new Map<string, Line>();
  if (comments.length > 0) for (const line of lines) if (line.location) linesByKey.set(getKey(line.location), line);
  const [detached, attached] = [[] as Comment[], new Map<Line, Comment[]>()];
  for (const comment of comments) {
    const line = comment.is_line_changed ? undefined : linesByKey.get(getKey(comment));
    if (line) attached.set(line, [...(attached.get(line) ?? []), comment]);
    else detached.push(comment);
  }
  return { detached, attached };
}
