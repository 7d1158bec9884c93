import { mkdirSync, readdirSync, renameSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import type { ItemView } from '#protocol/views';
import { computeItemId } from './item-id.ts';
import type { Quarantine } from './stored-file.ts';

/** Further alerts appear as these are marked as seen. */
const MAX_ALERTS = 100;
const QUARANTINED_NAME = /^(\d+)-.*$/;

/**
 * Quarantines unreadable state files. Each one is an inbox alert until the user has seen it, and none is ever deleted.
 */
export class CorruptFiles implements Quarantine {
  private readonly directory: string;
  private readonly unseen: Set<string>;

  constructor(
    private readonly stateDirectory: string,
    private readonly onChange: () => void,
  ) {
    this.directory = join(stateDirectory, 'damaged');
    mkdirSync(join(this.directory, 'seen'), { recursive: true, mode: 0o700 });
    this.unseen = new Set(readdirSync(this.directory).filter((name) => QUARANTINED_NAME.test(name)));
  }

  quarantine(path: string, dependents: string[] = []): void {
    const name = `${Date.now()}-${relative(this.stateDirectory, path).replaceAll('/', '-')}`;
    for (const dependent of dependents) {
      const directory = join(this.directory, `with-${name}`);
      mkdirSync(directory, { recursive: true, mode: 0o700 });
      renameSync(dependent, join(directory, basename(dependent)));
    }
    renameSync(path, join(this.directory, name));
    this.unseen.add(name);
    this.onChange();
  }

  listAlerts(): ItemView[] {
    return [...this.unseen].slice(0, MAX_ALERTS).map((name) => ({
      id: computeItemId(name),
      state: 'alert',
      kind: 'damaged_file',
      message: `a corrupt state file was quarantined as ${join(this.directory, name)}`,
      since: Number.parseInt(name),
    }));
  }

  markSeen(id: string): boolean {
    const name = [...this.unseen].find((candidate) => computeItemId(candidate) === id);
    if (!name) return false;
    renameSync(join(this.directory, name), join(this.directory, 'seen', name));
    this.unseen.delete(name);
    this.onChange();
    return true;
  }
}
