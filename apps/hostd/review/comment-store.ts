import { mkdirSync, readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { runSerialized } from '#protocol/keyed-mutex';
import { sideSchema, versionSchema } from '#protocol/methods/review';
import type { Fan } from '../fans/fan-store.ts';
import { type Quarantine, readStored, writeStored } from '../storage/stored-file.ts';

const commentSchema = z.object({
  id: z.string(),
  /** The attempt's name within its fan. */
  attempt: z.string(),
  /** `file` and `line` refer to this diff, and never change. */
  version: versionSchema,
  side: sideSchema,
  file: z.string(),
  line: z.int(),
  code: z.string(),
  text: z.string(),
  /** The reviewing agent. Undefined for the user. */
  reviewer: z.string().optional(),
  sentAt: z.int().optional(),
});
export type StoredComment = z.infer<typeof commentSchema>;

const fileSchema = z.object({ comments: z.array(commentSchema) });

/** Stores the comments of each fan in one file, oldest first. */
export class CommentStore {
  private readonly directory: string;

  constructor(
    stateDirectory: string,
    private readonly corruptFiles: Quarantine,
  ) {
    this.directory = join(stateDirectory, 'comments');
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
  }

  list(fan: Fan): StoredComment[] {
    return readStored(this.getPath(fan), fileSchema, this.corruptFiles)?.comments ?? [];
  }

  /** Updates are serialized, and resolve once they are on disk. */
  update(fan: Fan, change: (comments: StoredComment[]) => StoredComment[]): Promise<void> {
    const path = this.getPath(fan);
    return runSerialized(path, () => writeStored(path, { comments: change(this.list(fan)) }));
  }

  /** Deletes the comments of every fan that is not one of `fans`. */
  async deleteOthers(fans: Fan[]): Promise<void> {
    const retained = new Set(fans.map((fan) => this.getPath(fan)));
    const paths = readdirSync(this.directory).map((name) => join(this.directory, name));
    for (const path of paths) if (path.endsWith('.json') && !retained.has(path)) await rm(path, { force: true });
  }

  private getPath({ id }: Fan): string {
    return join(this.directory, `${id}.json`);
  }
}
