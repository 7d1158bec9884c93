import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { runSerialized } from '#protocol/keyed-mutex';
import type { Dependencies } from '../fans/dependencies.ts';
import { type Fan, listLocalAttempts } from '../fans/fan-store.ts';
import { getFanTrashDirectory } from '../fans/paths.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';

/** Timeout for `du` in a listing. `du` continues afterwards, and the next listing uses its result. */
export const MEASURE_TIMEOUT_MS = 2000;
/** The size of a fan without a running agent changes only if the user edits its worktrees. */
const IDLE_SIZE_TTL_MS = 3_600_000;
/** Stays within the argument limit, and is small enough for the first results to arrive early. */
const FANS_PER_BATCH = 50;
const SAVE_DELAY_MS = 1000;

const storedSchema = z.object({ sizes: z.record(z.string(), z.object({ bytes: z.number(), at: z.int() })) });

/** `du` fails if a file is deleted during the scan, but still prints the totals. */
function measureKibibytes(directories: string[]): Promise<Map<string, number>> {
  return new Promise((resolve) => {
    execFile('du', ['-sk', ...directories], (_error, stdout) => {
      const rows = [...stdout.matchAll(/^(\d+)\t(.*)$/gm)];
      resolve(new Map(rows.map(([, size, directory = '']) => [directory, Number(size)])));
    });
  });
}

/** Caches the local disk usage of each fan, because scanning a thousand worktrees takes minutes. */
export class DiskUsageCache {
  private readonly document: PersistentDocument<z.infer<typeof storedSchema>>;
  private readonly sizesByFanId: Map<string, { bytes: number; at: number }>;

  constructor(private readonly dependencies: Dependencies<'paths' | 'log' | 'corruptFiles' | 'panes' | 'fans'>) {
    this.document = new PersistentDocument({
      path: join(dependencies.paths.state, 'sizes.json'),
      schema: storedSchema,
      corruptFiles: dependencies.corruptFiles,
      serialize: () => ({ sizes: Object.fromEntries(this.sizesByFanId) }),
      onSaveFailure: () => dependencies.log.error('sizes not saved'),
    });
    this.sizesByFanId = new Map(Object.entries(this.document.load()?.sizes ?? {}));
  }

  close(): Promise<void> {
    return this.document.flush();
  }

  invalidate(fan: Fan): void {
    if (this.sizesByFanId.delete(fan.id)) this.document.scheduleSave(SAVE_DELAY_MS);
  }

  /** Returns bytes by fan id. Omits a fan that has no cached size and was not measured before the timeout. */
  async measure(): Promise<Record<string, number>> {
    const deadline = AbortSignal.timeout(MEASURE_TIMEOUT_MS);
    const measuring = runSerialized('sizes', () => (deadline.aborted ? Promise.resolve() : this.refresh()));
    await Promise.race([measuring, new Promise((resolve) => deadline.addEventListener('abort', resolve))]);
    const getSize = (fan: Fan): number | undefined =>
      this.listDirectories(fan).length === 0 ? 0 : this.sizesByFanId.get(fan.id)?.bytes;
    const sizes = this.dependencies.fans.all().map((fan) => [fan.id, getSize(fan)] as const);
    return Object.fromEntries(sizes.filter((entry): entry is [string, number] => entry[1] !== undefined));
  }

  private listDirectories(fan: Fan): string[] {
    const worktrees = listLocalAttempts(fan).map(({ worktree }) => worktree);
    return [...worktrees, getFanTrashDirectory(this.dependencies.paths, fan)].filter(existsSync);
  }

  private async refresh(): Promise<void> {
    const lastActive = new Map<string | undefined, number>();
    for (const { spec, isAlive, view } of this.dependencies.panes.all()) {
      lastActive.set(spec.fan, Math.max(lastActive.get(spec.fan) ?? 0, isAlive ? Infinity : view.since));
    }
    const isOutdated = ({ id, name }: Fan): boolean =>
      (this.sizesByFanId.get(id)?.at ?? 0) <= Math.max(Date.now() - IDLE_SIZE_TTL_MS, lastActive.get(name) ?? 0);
    const outdated = this.dependencies.fans
      .all()
      .filter(isOutdated)
      .sort((a, b) => b.createdAt - a.createdAt)
      .map((fan) => ({ id: fan.id, directories: this.listDirectories(fan) }))
      .filter(({ directories }) => directories.length > 0);
    while (outdated.length > 0) {
      const [batch, at] = [outdated.splice(0, FANS_PER_BATCH), Date.now()];
      const sizes = await measureKibibytes(batch.flatMap(({ directories }) => directories));
      for (const { id, directories } of batch) {
        const kibibytes = directories.reduce((sum, directory) => sum + (sizes.get(directory) ?? 0), 0);
        this.sizesByFanId.set(id, { at, bytes: 1024 * kibibytes });
      }
      this.document.scheduleSave(SAVE_DELAY_MS);
    }
  }
}
