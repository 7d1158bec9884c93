import type { Logger } from 'pino';
import { BOARD_LISTS, type BoardDocument } from '#protocol/board-document';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { sanitizeLine, truncateToBytes } from '#protocol/text';
import { GitHistory, type Revision } from '#worktree/git-history';
import { DebouncedWriter } from '../storage/debounced-writer.ts';
import { tryParseJson } from '../system/small-file.ts';

/** Commits are batched, because each batch spawns two processes. */
const COMMIT_MS = 3000;
/** A batch of this size is committed immediately. */
const BATCH_BYTES = 4 * 1024 * 1024;
/** While this many bytes are pending, further changes are merged into one commit. */
const MAX_PENDING_BYTES = 8 * BATCH_BYTES;
/** Each batch creates a pack. At `packs` packs, they are repacked into one that holds the last `commits` commits. */
const LIMITS = { commits: 2000, packs: 24 };
const MAX_SUBJECT_LENGTH = 100;
const MAX_BODY_LINES = 50;
/** After this many consecutive git failures, pending revisions are discarded. The status files are still written. */
const MAX_FAILURES = 3;

type PendingRevision = Omit<Revision, 'message'> & { changes: string[] };

function formatCommitMessage(changes: string[]): string {
  const [first = '', ...rest] = changes.slice(0, MAX_BODY_LINES).map(sanitizeLine);
  const suffix = changes.length > 1 ? ` (and ${changes.length - 1} more)` : '';
  const maxLength = MAX_SUBJECT_LENGTH - suffix.length;
  const isTruncated = first.length > maxLength;
  const subject = `${isTruncated ? `${truncateToBytes(first, maxLength - 1)}…` : first}${suffix}\n`;
  return isTruncated || rest.length > 0
    ? `${subject}\n${[first, ...rest].map((line) => `- ${line}\n`).join('')}`
    : subject;
}

function parseBoard(text: string): BoardDocument | undefined {
  const board = tryParseJson(text) as BoardDocument | undefined;
  return [...BOARD_LISTS, 'locks' as const, 'hosts' as const].every((list) => Array.isArray(board?.[list]))
    ? board
    : undefined;
}

/** The git history of the status files, with one commit for each significant change. */
export class BoardHistory {
  readonly saver: DebouncedWriter;
  private readonly history: GitHistory;
  private readonly pending: PendingRevision[] = [];
  private failureCount = 0;

  constructor(directory: string, log: Logger) {
    this.history = new GitHistory(directory, process.env as Environment, LIMITS);
    this.saver = new DebouncedWriter(
      () => this.commitPending(),
      () => log.error('board history commit failed'),
    );
  }

  get hasRevisions(): boolean {
    return this.pending.length > 0 || this.history.exists;
  }

  private get pendingBytes(): number {
    return this.pending.flatMap(({ files }) => Object.values(files)).reduce((sum, { length }) => sum + length, 0);
  }

  addRevision(changes: string[], files: Revision['files']): void {
    const merged = this.pendingBytes < MAX_PENDING_BYTES ? undefined : this.pending.pop();
    this.pending.push({
      changes: [...(merged?.changes.slice(0, MAX_BODY_LINES) ?? []), ...changes],
      files,
      at: Date.now(),
    });
    this.saver.scheduleSave(this.pendingBytes < BATCH_BYTES ? COMMIT_MS : 0);
  }

  async readLatest(): Promise<BoardDocument | undefined> {
    const last = await this.history
      .readVersions('status.json')
      .next()
      .catch(() => undefined);
    return last?.done === false ? parseBoard(last.value) : undefined;
  }

  async readAt(time: number): Promise<BoardDocument> {
    for await (const text of this.history.readVersions('status.json', time)) {
      const board = parseBoard(text);
      if (board && Date.parse(board.last_updated) <= time) return board;
    }
    const message = `the board's history does not go back to ${new Date(time).toISOString()}`;
    throw new FleetError(
      'not_found',
      message,
      'Run `git log` in the directory of `fleet status --path` to list the revisions.',
    );
  }

  private async commitPending(): Promise<void> {
    const batch = this.pending.splice(0);
    if (batch.length === 0) return;
    try {
      await this.history.recordRevisions(
        batch.map(({ changes, ...revision }) => ({ ...revision, message: formatCommitMessage(changes) })),
      );
      this.failureCount = 0;
    } catch (error) {
      if (++this.failureCount >= MAX_FAILURES) return;
      this.pending.unshift(...batch);
      await this.history.repairRepository();
      throw error;
    }
  }
}
