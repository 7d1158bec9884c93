import { join } from 'node:path';
import { z } from 'zod';
import { MAX_STATUS_MESSAGE_BYTES } from '#protocol/limits';
import { type ItemView, itemViewSchema } from '#protocol/views';
import type { CorruptFiles } from './corrupt-files.ts';
import { computeItemId } from './item-id.ts';
import { PersistentDocument } from './persistent-document.ts';

/** Further alerts appear as these are marked as seen. */
const MAX_SHOWN = 400;
/** Above this count the oldest alert is evicted, preferring seen alerts. */
const MAX_STORED = 4000;
const SAVE_MS = 100;

const entrySchema = z.object({ key: z.string(), item: itemViewSchema, isSeen: z.boolean() });
const storedSchema = z.object({ entries: z.array(entrySchema) });
type Entry = z.infer<typeof entrySchema>;

export interface NewAlert {
  /** Identifies the cause. Raising an existing key again updates its message, and a seen alert stays seen. */
  key: string;
  state?: ItemView['state'];
  kind: string;
  message: string;
}

/** The inbox items of this host that belong to no pane. */
export class HostAlerts {
  readonly saver: PersistentDocument<z.infer<typeof storedSchema>>;
  private readonly entries: Map<string, Entry>;

  constructor(
    stateDirectory: string,
    private readonly corruptFiles: CorruptFiles,
    private readonly events: { onChange(): void; onSaveFailure(): void },
  ) {
    this.saver = new PersistentDocument({
      path: join(stateDirectory, 'alerts.json'),
      schema: storedSchema,
      corruptFiles,
      serialize: () => ({ entries: [...this.entries.values()] }),
      onSaveFailure: () => events.onSaveFailure(),
    });
    const stored = this.saver.load()?.entries ?? [];
    this.entries = new Map(stored.map((entry) => [entry.key, entry]));
  }

  listViews(): ItemView[] {
    const unseen = [...this.entries.values()].filter(({ isSeen }) => !isSeen);
    return [...this.corruptFiles.listAlerts(), ...unseen.slice(0, MAX_SHOWN).map(({ item }) => item)];
  }

  listKeys(): string[] {
    return [...this.entries.keys()];
  }

  raise({ key, state = 'alert', kind, message: fullMessage }: NewAlert): void {
    const message = fullMessage.slice(0, MAX_STATUS_MESSAGE_BYTES);
    const existing = this.entries.get(key);
    if (existing?.item.message === message) return;
    const since = Date.now();
    const item = { id: computeItemId(`${key} ${since}`), since, ...existing?.item, state, kind, message };
    this.entries.set(key, { key, item, isSeen: existing?.isSeen ?? false });
    if (this.entries.size > MAX_STORED) {
      const all = [...this.entries.values()];
      this.entries.delete((all.find(({ isSeen }) => isSeen) ?? all[0])?.key ?? key);
    }
    this.notifyChange();
  }

  withdraw(key: string): void {
    if (this.entries.delete(key)) this.notifyChange();
  }

  /** Returns false for a `blocked` item, which is removed only when its cause is resolved. */
  async markSeen(id: string): Promise<boolean> {
    const entry = [...this.entries.values()].find(({ item }) => item.id === id);
    if (!entry) return this.corruptFiles.markSeen(id);
    if (entry.item.state === 'blocked') return false;
    entry.isSeen = true;
    await this.saver.saveNow().catch((error: unknown) => {
      entry.isSeen = false;
      throw error;
    });
    this.events.onChange();
    return true;
  }

  private notifyChange(): void {
    this.saver.scheduleSave(SAVE_MS);
    this.events.onChange();
  }
}
