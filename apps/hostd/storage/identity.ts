import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { LOCAL_HOST } from '#protocol/address';
import { PersistentDocument } from './persistent-document.ts';
import type { Quarantine } from './stored-file.ts';

const identitySchema = z.object({ id: z.string(), firstAlias: z.string().optional() });

/** This host's id and name. */
export class Identity {
  private readonly stored: z.infer<typeof identitySchema>;
  private readonly document: PersistentDocument<z.infer<typeof identitySchema>>;

  constructor(
    stateDirectory: string,
    private readonly settings: { readLastValid(): { name?: string } },
    corruptFiles: Quarantine,
    onSaveFailure: (error: unknown) => void,
  ) {
    this.document = new PersistentDocument({
      path: join(stateDirectory, 'host.json'),
      schema: identitySchema,
      corruptFiles,
      serialize: () => this.stored,
      onSaveFailure,
    });
    const loaded = this.document.load();
    this.stored = loaded ?? { id: randomUUID() };
    if (!loaded) this.document.scheduleSave(0);
  }

  get id(): string {
    return this.stored.id;
  }

  get name(): string {
    return this.settings.readLastValid().name ?? this.stored.firstAlias ?? (hostname().split('.')[0] || LOCAL_HOST);
  }

  /** Another host has linked to this one under `alias`. */
  async recordAlias(alias: string): Promise<void> {
    if (this.stored.firstAlias) return;
    this.stored.firstAlias = alias;
    await this.document.saveNow();
  }
}
