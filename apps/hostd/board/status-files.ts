import { existsSync, mkdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { describeBoardChanges } from '#arbiter/board/change-summary';
import type { BoardContent } from '#arbiter/board/document';
import { formatBoardMarkdown } from '#arbiter/board/markdown';
import type { BoardDocument } from '#protocol/board-document';
import { FleetError } from '#protocol/errors';
import type { FleetPaths } from '#protocol/paths';
import { DebouncedWriter } from '../storage/debounced-writer.ts';
import { watchDirectory } from '../storage/directory-watcher.ts';
import { BoardHistory } from './board-history.ts';
import type { BoardState } from './board-state.ts';

/** Coalesces the changes caused by one event into one write. */
const DEBOUNCE_MS = 20;
/** Limits a large board to about a tenth of the daemon's time, while still writing it within a second. */
const THROTTLE_FACTOR = 10;
const MAX_THROTTLE_MS = 700;
/** Lets `rm -r` of the directory or of an ancestor finish first. */
const REPAIR_DELAY_MS = 200;
/** After a restart, links have this long to reconnect before the files mark their hosts as stale. */
const RECONNECT_GRACE_MS = 700;

/** The baseline of a new history, so that an empty board creates no commit. */
const EMPTY_BOARD = { active_tasks: [], completed: [], blocked: [], next_steps: [], alerts: [], locks: [], hosts: [] };

function readFileStamp(path: string): string {
  const stat = statSync(path, { throwIfNoEntry: false });
  return `${stat?.ino} ${stat?.size} ${stat?.mtimeMs}`;
}

/** Keeps status.json, status.md and their history up to date. */
export class StatusFiles {
  readonly path: string;
  readonly history: BoardHistory;
  lastUpdated = new Date().toISOString();

  private readonly directory: string;
  private readonly saver: DebouncedWriter;
  /** The last revision in the history. Valid after `historyLoaded`. */
  private recorded: BoardContent = EMPTY_BOARD;
  private historyLoaded: Promise<void> = Promise.resolve();
  private stamp = '';
  private throttledUntil = 0;
  private isWatched = false;

  constructor(
    private readonly state: BoardState,
    private readonly dependencies: { paths: Pick<FleetPaths, 'board'>; log: Logger },
  ) {
    const { paths, log } = dependencies;
    this.directory = paths.board;
    this.path = join(this.directory, 'status.json');
    this.history = new BoardHistory(this.directory, log);
    this.saver = new DebouncedWriter(
      () => this.historyLoaded.then(() => this.update()),
      () => log.error('failed to write the status files'),
    );
  }

  start(): void {
    const { shards } = this.state;
    if (shards.all.length > 1) this.throttledUntil = performance.now() + RECONNECT_GRACE_MS;
    try {
      this.ensureDirectory();
      if (!existsSync(this.path)) this.write();
    } catch {
      this.dependencies.log.error('failed to write the status files');
    }
    this.historyLoaded = this.history.readLatest().then((last) => {
      this.recorded = last ?? { ...EMPTY_BOARD, hosts: this.state.content.hosts };
      if (last) this.lastUpdated = last.last_updated;
    });
    this.onChange();
  }

  onChange(): void {
    this.saver.scheduleSave(Math.max(DEBOUNCE_MS, this.throttledUntil - performance.now()));
  }

  /** Brings the files and their history up to date. */
  async flush(): Promise<void> {
    await this.saver.saveNow().catch((error: unknown) => {
      throw FleetError.from(error);
    });
    if (!this.history.hasRevisions) this.history.addRevision(['Begin the board'], this.write());
    await this.history.saver.flush();
  }

  async close(): Promise<void> {
    await this.saver.flush();
    await this.saver.close();
    await this.history.saver.flush();
  }

  private update(): void {
    const startedAt = performance.now();
    const { content } = this.state;
    const changes = describeBoardChanges(this.recorded, content);
    if (changes.length > 0) {
      this.lastUpdated = new Date().toISOString();
      this.history.addRevision(changes, this.write());
    } else if (this.readStamps() !== this.stamp) this.write();
    this.recorded = content;
    this.throttledUntil =
      performance.now() + Math.min(MAX_THROTTLE_MS, THROTTLE_FACTOR * (performance.now() - startedAt));
  }

  /** Does not fsync: the files are rewritten at the next start anyway. */
  private write(): Record<string, Buffer> {
    const document: BoardDocument = { last_updated: this.lastUpdated, ...this.state.content };
    const files = {
      'status.json': Buffer.from(`${JSON.stringify(document, null, 2)}\n`),
      'status.md': Buffer.from(formatBoardMarkdown(document)),
    };
    this.ensureDirectory();
    const stamps = Object.entries(files).map(([name, bytes]) => {
      const [tempPath, path] = [join(this.directory, '.draft'), join(this.directory, name)];
      rmSync(tempPath, { force: true });
      writeFileSync(tempPath, bytes, { mode: 0o600, flag: 'wx' });
      // Read before the rename, after which another process may modify the file.
      const stamp = readFileStamp(tempPath);
      renameSync(tempPath, path);
      return stamp;
    });
    this.stamp = stamps.join();
    return files;
  }

  /** Never creates ancestors: if they were deleted, the daemon is about to exit. */
  private ensureDirectory(): void {
    const isMissing = !existsSync(this.directory);
    if (isMissing) mkdirSync(this.directory, { mode: 0o700 });
    if (this.isWatched && !isMissing) return;
    this.isWatched = true;
    watchDirectory(
      this.directory,
      () => this.readStamps() === this.stamp,
      () => this.saver.scheduleSave(REPAIR_DELAY_MS),
    );
  }

  private readStamps(): string {
    return ['status.json', 'status.md'].map((name) => readFileStamp(join(this.directory, name))).join();
  }
}
