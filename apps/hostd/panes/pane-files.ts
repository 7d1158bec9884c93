import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { inflateSync } from 'node:zlib';
import { z } from 'zod';
import { paneStatusSchema } from '#arbiter/pane-status';
import type { FleetPaths } from '#protocol/paths';
import { headlessStateSchema } from '../storage/headless-state.ts';
import { type PaneSpec, paneSpecSchema } from '../storage/pane-spec.ts';
import { type ScrollbackBlock, savedScreenSchema } from '#terminal/screen';
import {
  type Quarantine,
  readStored,
  createStorageError,
  writeAtomically,
  writeStored,
} from '../storage/stored-file.ts';

const queuedPromptSchema = z.object({
  text: z.string(),
  /** Set if `text` was escaped. It is typed instead if it continues text of `send --no-enter`. */
  unescapedText: z.string().optional(),
  enter: z.boolean(),
  /** The id of the pane that sent it. */
  from: z.string().optional(),
  /** The id of that pane's host, if it is another. */
  fromHost: z.string().optional(),
  /** Stored before each input step, so that the next daemon can finish the delivery. */
  progress: z
    .object({
      step: z.enum(['paste', 'enter']),
      /** The id of the run, the serial of the status, and the time before the first key. */
      run: z.int(),
      serial: z.int(),
      at: z.int(),
      /** The prompt box already held text of `send --no-enter`. */
      isAppended: z.boolean(),
    })
    .optional(),
});

/** Status and screen share a file, so that both always correspond to the same event of the same run. */
const checkpointSchema = z.object({
  run: z
    .object({ id: z.int(), pid: z.int(), programPid: z.int().optional(), seq: z.int(), killed: z.boolean() })
    .optional(),
  status: paneStatusSchema,
  queued: z.array(queuedPromptSchema),
  screen: savedScreenSchema,
  headless: headlessStateSchema.optional(),
});

export type Checkpoint = z.infer<typeof checkpointSchema>;

/** Not in the pane's directory, which is hidden from a confined agent. */
export const getImageDirectory = (paths: FleetPaths, paneId: string): string => join(paths.data, 'images', paneId);

/** zlib's checksum detects corruption. */
function isValidBlock(bytes: Buffer, size: number): boolean {
  try {
    return inflateSync(bytes, { maxOutputLength: size }).length === size;
  } catch {
    return false;
  }
}

/** One pane's directory: its spec, its last checkpoint, and its scrollback in immutable blocks. */
export class PaneFiles {
  private storedBlocks = new Set<number>();

  constructor(
    readonly directory: string,
    private readonly corruptFiles: Quarantine,
  ) {}

  readSpec(): PaneSpec | undefined {
    return readStored(join(this.directory, 'pane.json'), paneSpecSchema, this.corruptFiles);
  }

  async writeSpec(spec: PaneSpec): Promise<void> {
    await mkdir(this.directory, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
      throw createStorageError(this.directory, error);
    });
    await writeStored(join(this.directory, 'pane.json'), spec);
  }

  readCheckpoint(): Checkpoint | undefined {
    // The blocks are quarantined too, because new scrollback would reuse their file names.
    const quarantine = (path: string): void => this.corruptFiles.quarantine(path, this.listBlockPaths());
    return readStored(join(this.directory, 'state.json'), checkpointSchema, { quarantine });
  }

  /** Skips a missing block, and quarantines and skips a corrupt one. */
  readBlocks({ history }: Checkpoint['screen']): ScrollbackBlock[] {
    return history.blocks.flatMap(({ id, size }) => {
      const path = this.getBlockPath(id);
      if (!existsSync(path)) return [];
      const bytes = readFileSync(path);
      if (isValidBlock(bytes, size)) return [{ id, bytes }];
      this.corruptFiles.quarantine(path);
      return [];
    });
  }

  /**
   * Records the blocks that the last checkpoint references. A block written after it may have different boundaries on
   * replay.
   */
  markBlocksStored(blocks: readonly ScrollbackBlock[]): void {
    this.storedBlocks = new Set(blocks.map(({ id }) => id));
  }

  /** The next checkpoint rewrites the missing blocks. */
  forgetMissingBlocks(): void {
    this.storedBlocks = new Set([...this.storedBlocks].filter((id) => existsSync(this.getBlockPath(id))));
  }

  /** Writes blocks before the checkpoint, so that the directory is consistent after a crash at any point. */
  async writeCheckpoint(checkpoint: Checkpoint, blocks: readonly ScrollbackBlock[]): Promise<void> {
    const newBlocks = blocks.filter(({ id }) => !this.storedBlocks.has(id));
    const writes = await Promise.allSettled(
      newBlocks.map(({ id, bytes }) => writeAtomically(this.getBlockPath(id), bytes)),
    );
    try {
      for (const write of writes) if (write.status === 'rejected') throw write.reason;
      await writeStored(join(this.directory, 'state.json'), checkpoint);
    } catch (error) {
      await Promise.all(newBlocks.map(({ id }) => rm(this.getBlockPath(id), { force: true })));
      throw error;
    }
    this.markBlocksStored(blocks);
    if (newBlocks.length > 0 || blocks.length === 0) await this.removeUnusedBlocks();
  }

  async remove(): Promise<void> {
    // Removed first, so that a crash during removal does not restore the pane.
    await rm(join(this.directory, 'pane.json'), { force: true });
    await rm(this.directory, { recursive: true, force: true });
  }

  private async removeUnusedBlocks(): Promise<void> {
    const used = new Set([...this.storedBlocks].map((id) => this.getBlockPath(id)));
    const unused = this.listBlockPaths().filter((path) => !used.has(path));
    await Promise.all(unused.map((path) => rm(path, { force: true })));
  }

  /** Includes temporary files left by a crash. */
  private listBlockPaths(): string[] {
    return readdirSync(this.directory).flatMap((name) =>
      name.startsWith('history-') ? join(this.directory, name) : [],
    );
  }

  private getBlockPath(id: number): string {
    return join(this.directory, `history-${id}`);
  }
}
