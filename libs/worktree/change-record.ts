import { z } from 'zod';
import { FleetError } from '#protocol/errors';
import { formatTruncatedList } from '#protocol/text';
import { formerBaseSchema } from './attempt-history.ts';
import { type Commit, readCommit } from './commits.ts';
import type { Git } from './git.ts';
import { createStableCommit } from './tree-edits.ts';

// A change record is a commit whose message contains JSON, and whose parents keep the commits named in it reachable.

const RECORD_SUBJECT = 'Changes of an attempt';
const objectId = z.hex().min(40);

const ambiguitySchema = z.object({
  source: z.enum(['upstream', 'uncommitted', 'setup', 'rebase']),
  files: z.array(z.string()),
});
/** Files in which the attempt's changes cannot be separated from those of `source`. */
export type Ambiguity = z.infer<typeof ambiguitySchema>;

const changesSchema = z.object({
  /** The attempt's changes are the difference from `base` to `commit`. */
  base: objectId,
  commit: objectId,
  /** `base` without the user's uncommitted changes at the start of the fan. */
  committed: objectId,
  /** The upstream commit on which a branch with these changes can start. */
  head: objectId,
  /** The unfiltered state of the worktree, with the agent's own history. */
  snapshot: objectId,
  /**
   * The submodules in which the attempt edited files, outermost first, with their gitlinks on both sides. In `base`,
   * `commit` and `committed` each is a directory that holds only the edited files and `.gitattributes`.
   */
  submodules: z.array(z.object({ path: z.string(), base: objectId, commit: objectId })),
  /** Every submodule that was read, with its gitlink excluding the attempt's own commits in it. */
  inspected: z.array(z.object({ path: z.string(), gitlink: objectId })),
  ambiguities: z.array(ambiguitySchema),
  upstream: z.array(objectId),
  formerBases: z.array(formerBaseSchema),
  /** The ancestors of `snapshot` that are cherry-picks of upstream commits. */
  cherryPicks: z.array(objectId).optional(),
  /** The inputs other than `snapshot` from which this was computed. */
  cacheKey: z.string(),
});
export type AttemptChanges = z.infer<typeof changesSchema>;

const recordSchema = changesSchema.extend({
  /** Only in the record of a setup command. `ignored` are the ignored paths that existed at `endedAt` (ms). */
  setup: z.object({ ignored: z.array(z.string()), endedAt: z.number(), isRunning: z.boolean() }).optional(),
});
/** `id` is the record's commit. */
export type ChangeRecord = z.infer<typeof recordSchema> & { id: string };

const AMBIGUITY_SOURCES: Record<Ambiguity['source'], string> = {
  upstream: 'upstream commits that it merged or rewrote',
  uncommitted: 'your own uncommitted work',
  setup: 'what the setup command wrote',
  rebase: 'a rebase that is still in progress',
};

export function describeAmbiguity({ source, files }: Ambiguity, maxFileCount?: number): string {
  return `cannot be told apart from ${AMBIGUITY_SOURCES[source]} in ${formatTruncatedList(files, maxFileCount)}`;
}

/** Returns the changes of `snapshot` as its plain diff from the fan's base. */
export function createPlainChanges(start: { head: string; commit: string }, snapshot: string): AttemptChanges {
  const { head, commit: base } = start;
  const empty = { submodules: [], inspected: [], ambiguities: [], formerBases: [], cacheKey: '' };
  return { ...empty, base, commit: snapshot, committed: head, head, snapshot, upstream: [head] };
}

/** Writes the record's commit, and no ref. The same content gives the same id. */
export async function writeChangeRecord(git: Git, content: Omit<ChangeRecord, 'id'>): Promise<ChangeRecord> {
  const fields = recordSchema.parse(content);
  const { snapshot, base, commit, committed, head, upstream, formerBases } = fields;
  const formerCommits = formerBases.flatMap((each) => each.commits);
  const parents = [snapshot, base, commit, committed, head, ...upstream, ...formerCommits];
  const message = `${RECORD_SUBJECT}\n\n${JSON.stringify(fields)}`;
  return { ...fields, id: await createStableCommit(git, `${commit}^{tree}`, parents, message) };
}

/** Returns undefined if `commit`, which was read at `revision`, is missing or is not a change record. */
export function parseChangeRecord(commit: Commit | undefined, revision: string): ChangeRecord | undefined {
  const [subject, , json = ''] = commit?.message.split('\n') ?? [];
  if (!commit || subject !== RECORD_SUBJECT) return undefined;
  try {
    return { ...recordSchema.parse(JSON.parse(json)), id: commit.id };
  } catch {
    const hint = `If it is a ref, delete it with \`git update-ref -d ${revision}\`.`;
    throw new FleetError('git', `${revision} is not a valid record of an attempt's changes`, hint);
  }
}

export async function readChangeRecord(git: Git, revision: string): Promise<ChangeRecord | undefined> {
  return parseChangeRecord(await readCommit(git, revision), revision);
}
