import type { z } from 'zod';
import { DebouncedWriter } from './debounced-writer.ts';
import { type Quarantine, readStored, writeStored } from './stored-file.ts';

export interface DocumentOptions<Stored extends object> {
  path: string;
  schema: z.ZodType<Stored>;
  corruptFiles: Quarantine;
  /** Returns the current state. Called when a save starts, so several requests share one write. */
  serialize(): Stored;
  /** Called for each failed save. The save is then retried. */
  onSaveFailure(error: unknown): void;
}

/** One JSON file in the state directory: validated on load, and replaced atomically on save. */
export class PersistentDocument<Stored extends object> extends DebouncedWriter {
  constructor(private readonly options: DocumentOptions<Stored>) {
    super(
      () => writeStored(options.path, options.serialize()),
      (error) => options.onSaveFailure(error),
    );
  }

  /** Returns undefined if the file is missing, or is corrupt and has been quarantined. */
  load(): Stored | undefined {
    const { path, schema, corruptFiles } = this.options;
    return readStored(path, schema, corruptFiles);
  }
}
