import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { innerPathSchema } from '#protocol/methods/fans';
import type { Comment } from '#protocol/methods/review';
import { formatCount, sanitizeLine, sanitizeLines, truncateToBytes } from '#protocol/text';
import { followLocations } from '#worktree/follow-lines';
import { Git } from '#worktree/git';
import type { ChangesVersion } from '#worktree/last-review';
import { readCommittedFile } from '#worktree/repository';
import type { Fan } from '../fans/fan-store.ts';
import { computeItemId } from '../storage/item-id.ts';
import type { CommentStore, StoredComment } from './comment-store.ts';

/** About two screens of text. */
const MAX_COMMENT_BYTES = 8 * 1024;
/** Limits the file that a reviewer can make the daemon write. */
const MAX_COMMENTS_PER_FAN = 1000;
/** A minified file has very long lines. */
const MAX_CODE_BYTES = 200;
const MAX_FILE_BYTES = 16 * 1024 * 1024;

type CommentDraft = Omit<StoredComment, 'id' | 'file' | 'code' | 'sentAt'> & {
  /** The possible paths of the file, relative to the repository root. The first that exists is used. */
  paths: [string, ...string[]];
};

export type LocatedComment = Omit<Comment, 'attempt'>;

const selectCommit = ({ base, commit }: ChangesVersion, side: Comment['side']): string =>
  side === 'old' ? base : commit;

export function parseCommentText(input: string): string {
  const bytes = Buffer.byteLength(input);
  if (bytes > MAX_COMMENT_BYTES) {
    const message = `the comment is ${bytes} bytes long, and the limit is ${MAX_COMMENT_BYTES}`;
    throw new FleetError('too_large', message, 'Shorten it, or split it into several comments.');
  }
  const text = sanitizeLines(input.replaceAll('\r\n', '\n').trim());
  if (text === '') throw new FleetError('usage', 'the comment is empty', 'Describe what the agent should change.');
  return text;
}

async function readCommentedLine(
  { repository }: Fan,
  { paths, version, side, line }: CommentDraft,
  env: Environment,
): Promise<{ file: string; code: string }> {
  const commit = selectCommit(version, side);
  for (const file of paths.map((path) => posix.normalize(path))) {
    if (!innerPathSchema.safeParse(file).success) continue;
    const content = await readCommittedFile(repository, { commit, path: file, maxBytes: MAX_FILE_BYTES, env });
    if (content === undefined) continue;
    const lines = content.toString().replace(/\n$/, '').split('\n');
    const code = lines[line - 1];
    if (code !== undefined) return { file, code: sanitizeLine(truncateToBytes(code.trim(), MAX_CODE_BYTES)) };
    const message = `${file} has ${formatCount(lines.length, 'line')}, so there is no line ${line}`;
    throw new FleetError('not_found', message, 'Use the line number in the file, not that in the patch.');
  }
  const message = `${side === 'old' ? 'the base' : 'the attempt'} has no file ${paths[0]}`;
  throw new FleetError(
    'not_found',
    message,
    'Give its path from the root of the repository. Add --old for a removed line.',
  );
}

/** Returns the stored comment. Adding an unsent comment again does not duplicate it. */
export async function addComment(
  store: CommentStore,
  fan: Fan,
  draft: CommentDraft,
  env: Environment,
): Promise<StoredComment> {
  const { paths: _paths, ...fields } = draft;
  let comment: StoredComment = { ...fields, ...(await readCommentedLine(fan, draft, env)), id: '' };
  const keys = ['attempt', 'side', 'file', 'line', 'code', 'text', 'reviewer', 'sentAt'] as const;
  await store.update(fan, (comments) => {
    const duplicate = comments.find((each) => keys.every((key) => each[key] === comment[key]));
    if (!duplicate && comments.length >= MAX_COMMENTS_PER_FAN)
      throw new FleetError(
        'limit',
        `${fan.name} has ${comments.length} comments`,
        'Remove some with `fleet comment rm`.',
      );
    comment = duplicate ?? comment;
    while (!duplicate && (comment.id === '' || comments.some(({ id }) => id === comment.id)))
      comment.id = computeItemId(randomUUID());
    return duplicate ? comments : [...comments, comment];
  });
  return comment;
}

/** `location` is undefined if the comment's line has changed. */
export function describeComment(
  stored: StoredComment,
  location: Pick<Comment, 'file' | 'line'> | undefined,
): LocatedComment {
  const { id, side, code, text, reviewer, sentAt } = stored;
  const { file, line } = location ?? stored;
  const unsentState = location ? 'pending' : 'outdated';
  const state = sentAt === undefined ? unsentState : 'sent';
  return { id, file, line, side, is_line_changed: !location, code, text, author: reviewer ?? 'user', state };
}

/** Returns `comments`, which are of one attempt, with their locations in `version`, sorted by location. */
export async function locateComments(
  { repository }: Fan,
  comments: StoredComment[],
  version: ChangesVersion,
  env: Environment,
): Promise<LocatedComment[]> {
  const git = Git.inStore(repository, env);
  const getRange = ({ version: original, side }: StoredComment): string =>
    `${selectCommit(original, side)} ${selectCommit(version, side)}`;
  const located: LocatedComment[] = [];
  for (const range of new Set(comments.map(getRange))) {
    const [from = '', to = ''] = range.split(' ');
    const group = comments.filter((comment) => getRange(comment) === range);
    const locations = await followLocations(git, { from, to }, group);
    located.push(...group.map((comment, index) => describeComment(comment, locations[index])));
  }
  return located.sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
}

export function formatCommentsPrompt(comments: LocatedComment[]): string {
  const entries = comments.map(({ file, line, side, is_line_changed, code, text, author }, index) => {
    const remarks = [
      side === 'old' && 'a line of the base',
      is_line_changed && 'the line has changed since',
      author !== 'user' && `found by ${author}`,
    ].filter(Boolean);
    const heading = `${index + 1}. ${file}:${line}${remarks.length > 0 ? ` (${remarks.join(', ')})` : ''}`;
    return `${sanitizeLine(heading)}\n   > ${code}\n${text.replace(/^/gm, '   ')}`;
  });
  return ['Review comments on your changes. Address each one, or explain why no change is needed.', ...entries].join(
    '\n\n',
  );
}
