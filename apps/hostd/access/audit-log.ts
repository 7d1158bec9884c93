import { appendFileSync, mkdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { type AuditEntry, auditEntrySchema } from '#protocol/methods/access';
import { FORMAT } from '../storage/stored-file.ts';
import { tryParseJson } from '../system/small-file.ts';

/** About 5,000 entries. Each kind has its own file and one rotated file, so a burst of denials cannot evict a grant. */
const MAX_FILE_BYTES = 1024 * 1024;
const MAX_FIELD_LENGTH = 256;
const KINDS = auditEntrySchema.shape.kind.options;
/** Each line has the format version, because several releases append to one file. */
const storedSchema = z.looseObject({ format: z.literal(FORMAT) });

function readEntries(path: string): AuditEntry[] {
  if (!statSync(path, { throwIfNoEntry: false })) return [];
  // A crash or a full disk can truncate a line.
  const lines = readFileSync(path, 'utf8').split('\n').filter(Boolean);
  return lines.flatMap(
    (line) => auditEntrySchema.safeParse(storedSchema.safeParse(tryParseJson(line)).data).data ?? [],
  );
}

/** Records denials, grants and access to panes, with their times. It never records the input text. */
export class AuditLog {
  private readonly directory: string;
  private lastTimestamp = 0;

  constructor(
    stateDirectory: string,
    private readonly onFailure: () => void,
  ) {
    this.directory = join(stateDirectory, 'audit');
  }

  record({ kind, by, pane, detail }: Omit<AuditEntry, 'at'>): void {
    const truncateField = (text: string): string => text.slice(0, MAX_FIELD_LENGTH);
    // Timestamps must be unique, because they alone order the entries of different files.
    this.lastTimestamp = Math.max(Date.now(), this.lastTimestamp + 1);
    const at = new Date(this.lastTimestamp).toISOString();
    const entry: AuditEntry = {
      at,
      kind,
      by: truncateField(by),
      pane: pane && truncateField(pane),
      detail: truncateField(detail),
    };
    const path = join(this.directory, `${kind}.jsonl`);
    try {
      mkdirSync(this.directory, { recursive: true, mode: 0o700 });
      if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > MAX_FILE_BYTES) renameSync(path, `${path}.old`);
      appendFileSync(path, `\n${JSON.stringify({ format: FORMAT, ...entry })}`, { mode: 0o600 });
    } catch {
      this.onFailure();
    }
  }

  /** Returns all entries, oldest first. */
  read(): AuditEntry[] {
    const files = KINDS.flatMap((kind) => [`${kind}.jsonl.old`, `${kind}.jsonl`]);
    return files.flatMap((file) => readEntries(join(this.directory, file))).sort((a, b) => (a.at < b.at ? -1 : 1));
  }
}
