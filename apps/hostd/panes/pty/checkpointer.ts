import type { Logger } from 'pino';
import { FleetError } from '#protocol/errors';
import { getEventCost } from '../../keeper/messages.ts';
import type { Checkpoint, PaneFiles } from '../pane-files.ts';
import { DebouncedWriter } from '../../storage/debounced-writer.ts';
import { Screen, type Size } from '#terminal/screen';
import type { Settings } from '../../settings/schema.ts';
import type { KeeperClient } from './keeper-client.ts';

const DEFAULT_SIZE: Size = { cols: 120, rows: 40 };

/**
 * The output that a power failure can lose from a pane that is never idle. A daemon crash loses nothing, because the
 * keeper buffers unstored events.
 */
const MAX_UNSTORED_MS = 10_000;
/** A screen is saved after this long without output, for example while an agent shows a question. */
const IDLE_SAVE_DELAY_MS = 300;
/** Limits the save rate for a program that is idle frequently. */
const MIN_SAVE_INTERVAL_MS = 2000;
/** Above this, output is saved early, before the keeper's buffer limit would block the program. */
const MAX_UNSTORED_BYTES = 10 * 1024 * 1024;
/** The screen of a pane that has ended stays in memory this long after its last use. */
const UNLOAD_AFTER_MS = 30_000;

export interface CheckpointerDependencies {
  keeper: KeeperClient;
  log: Logger;
  settings(): Settings;
}

type PaneState = Omit<Checkpoint, 'screen'>;

/** Owns a pane's screen, saves it with the pane's state, and then lets the keeper discard the saved events. */
export class Checkpointer {
  readonly saver: DebouncedWriter;
  private loadedScreen: Screen | undefined;
  private unloadTimer: NodeJS.Timeout | undefined;
  private idleTimer: NodeJS.Timeout | undefined;
  private unstoredBytes = 0;
  private savedAt = -Infinity;

  constructor(
    paneId: string,
    private readonly pane: PaneState,
    private readonly files: PaneFiles,
    private readonly dependencies: CheckpointerDependencies,
    private readonly copyHeadlessState?: () => Checkpoint['headless'],
  ) {
    this.saver = new DebouncedWriter(
      () => this.save(),
      (error) => dependencies.log.error({ pane: paneId, code: FleetError.from(error).code }, 'pane not saved'),
    );
  }

  get screen(): Screen {
    this.loadedScreen ??= this.loadScreen();
    if (this.pane.status.ending) {
      this.unloadTimer = this.unloadTimer?.refresh() ?? setTimeout(() => void this.unload(), UNLOAD_AFTER_MS);
    }
    return this.loadedScreen;
  }

  recordEvent(bytes: Buffer): void {
    this.unstoredBytes += getEventCost(bytes);
    this.saver.scheduleSave(this.unstoredBytes > MAX_UNSTORED_BYTES ? 0 : MAX_UNSTORED_MS);
    this.idleTimer = this.idleTimer?.refresh() ?? setTimeout(() => this.onIdle(), IDLE_SAVE_DELAY_MS);
  }

  async dispose(): Promise<void> {
    await this.saver.close();
    clearTimeout(this.unloadTimer);
    clearTimeout(this.idleTimer);
    this.releaseEvents(this.pane.run);
  }

  private onIdle(): void {
    if (this.unstoredBytes > 0)
      this.saver.scheduleSave(Math.max(0, this.savedAt + MIN_SAVE_INTERVAL_MS - performance.now()));
  }

  private loadScreen(): Screen {
    const historyLines = this.dependencies.settings().history_lines;
    const saved = this.files.readCheckpoint()?.screen;
    if (!saved) return new Screen({ ...DEFAULT_SIZE, historyLines });
    const blocks = this.files.readBlocks(saved);
    this.files.markBlocksStored(blocks);
    return Screen.restore(saved, blocks, historyLines);
  }

  private async unload(): Promise<void> {
    await this.saver.flush();
    this.unloadTimer = undefined;
    if (!this.pane.status.ending || this.unstoredBytes > 0) return;
    this.loadedScreen?.dispose();
    this.loadedScreen = undefined;
  }

  private async save(): Promise<void> {
    this.savedAt = performance.now();
    const { status, queued } = this.pane;
    const run = this.pane.run && { ...this.pane.run };
    const { unstoredBytes } = this;
    const checkpoint = {
      run,
      status,
      queued: [...queued],
      screen: this.screen.save(),
      headless: this.copyHeadlessState?.(),
    };
    try {
      const blocks = await this.screen.saveBlocks();
      // No daemon replays a stored event, so the agent's input for that event must reach the keeper first.
      if (checkpoint.headless) await this.dependencies.keeper.flush();
      await this.files.writeCheckpoint(checkpoint, blocks);
    } catch (error) {
      // A full disk must not block the program. Output is lost only if this daemon also exits.
      if (unstoredBytes > MAX_UNSTORED_BYTES && !status.ending) this.releaseEvents(run, unstoredBytes);
      throw error;
    }
    this.releaseEvents(run, unstoredBytes);
  }

  private releaseEvents(run: Checkpoint['run'], bytes = 0): void {
    this.unstoredBytes -= bytes;
    if (run) this.dependencies.keeper.send({ type: 'stored', run: run.id, seq: run.seq });
  }
}
