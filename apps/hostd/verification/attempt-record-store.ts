import { mkdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { type AttemptRecord, recordSchema } from '#protocol/methods/checks';
import { KeyedReplica } from '#protocol/replication';
import type { Dependencies } from '../fans/dependencies.ts';
import { computeShortHash, type Fan } from '../fans/fan-store.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';

const SAVE_DELAY_MS = 200;
const storedSchema = z.object({ attempts: z.array(z.tuple([z.string(), recordSchema])) });

interface FanRecords {
  attempts: KeyedReplica<AttemptRecord>;
  document: PersistentDocument<z.infer<typeof storedSchema>>;
}

/** Stores each attempt's check result, working time and final message. A remote attempt's record is a replica. */
export class AttemptRecordStore {
  private readonly byFan = new Map<string, FanRecords>();

  constructor(private readonly dependencies: Dependencies<'paths' | 'log' | 'corruptFiles'>) {}

  get(fan: Fan, attempt: string): AttemptRecord {
    return this.loadFanRecords(fan).attempts.get(attempt) ?? {};
  }

  update(fan: Fan, attempt: string, change: AttemptRecord): void {
    const { attempts, document } = this.loadFanRecords(fan);
    attempts.apply([[attempt, { ...attempts.get(attempt), ...change }]]);
    document.scheduleSave(SAVE_DELAY_MS);
  }

  save(fan: Fan): Promise<void> {
    return this.loadFanRecords(fan).document.saveNow();
  }

  async delete(fan: Fan): Promise<void> {
    await this.byFan.get(fan.id)?.document.close();
    this.byFan.delete(fan.id);
    await rm(this.getPath(fan), { force: true });
  }

  async flush(): Promise<void> {
    await Promise.all([...this.byFan.values()].map(({ document }) => document.flush()));
  }

  private loadFanRecords(fan: Fan): FanRecords {
    const cached = this.byFan.get(fan.id);
    if (cached) return cached;
    const path = this.getPath(fan);
    const { log, corruptFiles } = this.dependencies;
    const document: FanRecords['document'] = new PersistentDocument({
      path,
      schema: storedSchema,
      corruptFiles,
      serialize() {
        // Created for each save, so that a retry succeeds after the directory was deleted.
        mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
        return { attempts: [...attempts] };
      },
      onSaveFailure: () => log.error('verdicts not saved'),
    });
    const attempts = new KeyedReplica<AttemptRecord>();
    attempts.apply(document.load()?.attempts ?? []);
    const loaded = { attempts, document };
    this.byFan.set(fan.id, loaded);
    return loaded;
  }

  private getPath({ id, name }: Fan): string {
    return join(this.dependencies.paths.state, 'verdicts', `${name}-${computeShortHash(id)}.json`);
  }
}
