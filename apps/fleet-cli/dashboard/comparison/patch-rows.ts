import { attachComments, parsePatch, type PatchLine, type PatchLocation } from '#client/patch';
import type { Comment } from '#protocol/methods/review';
import type { StyleToken } from '../terminal/theme.ts';

/** One line of a patch, or one comment. */
export interface PatchRow {
  sign: string;
  text: string;
  styleToken: StyleToken;
  /** A removed line has its location in the old file. */
  location?: PatchLocation;
  comment?: Comment;
}

const ROW_STYLES: Record<PatchLine['kind'], Pick<PatchRow, 'sign' | 'styleToken'>> = {
  file: { sign: '■', styleToken: 'strong' },
  hunk: { sign: ' ', styleToken: 'busy' },
  note: { sign: ' ', styleToken: 'faint' },
  added: { sign: '+', styleToken: 'added' },
  removed: { sign: '-', styleToken: 'removed' },
  context: { sign: ' ', styleToken: 'plain' },
};
const BLANK_ROW: PatchRow = { sign: ' ', text: '', styleToken: 'plain' };

export function parsePatchRows(patch: string): PatchRow[] {
  return parsePatch(patch).flatMap(({ kind, text, location }, index) => {
    const row = { ...ROW_STYLES[kind], text, location };
    return kind === 'file' && index > 0 ? [BLANK_ROW, row] : [row];
  });
}

/** Puts each comment below its line. A comment whose line is not in `rows` comes first, with its location. */
export function insertComments(rows: PatchRow[], comments: Comment[]): PatchRow[] {
  const createRow = (comment: Comment, prefix = ''): PatchRow => {
    const { author, state, text } = comment;
    const styleToken = state === 'pending' ? 'warning' : 'faint';
    return { sign: '┃', text: `${prefix}${author}, ${state}: ${text}`, styleToken, comment };
  };
  const { detached, attached } = attachComments(rows, comments);
  return [
    ...detached.map((comment) => createRow(comment, `${comment.file}:${comment.line}, `)),
    ...rows.flatMap((row) => [row, ...(attached.get(row) ?? []).map((comment) => createRow(comment))]),
  ];
}
