import { z } from 'zod';
import { MAX_ATTEMPTS, MAX_STATUS_MESSAGE_BYTES } from '../limits.ts';
import { errorBodySchema, textSchema, originParams } from './fields.ts';

const pathsSchema = z.array(z.string());
const fanParams = originParams.extend({ fan: textSchema });
/** `id` prevents a delayed request from reaching a newer fan of the same name. */
const remoteFanParams = z.object({ fan: textSchema, id: textSchema });

/** The result of `clean` or `restore` for one attempt. `pending` means that its host was unreachable. */
const cleanupResultSchema = z.object({
  name: z.string(),
  state: z.enum(['cleaned', 'restored', 'pending', 'failed']),
  /** The directory on its host that holds the files that git does not store. */
  trash: z.string().nullable(),
  /** Repositories in the trash that have unsaved work. The trash is not emptied while there are any. */
  repositories: pathsSchema,
  error: errorBodySchema.nullable(),
  /** False if no ref holds its work. */
  is_saved: z.boolean().optional(),
  /** What was moved or missing, and what was done instead. */
  note: z.string().optional(),
});
/** With `forget`: what could not be deleted. */
const leftoversSchema = z.array(z.string()).optional();
const remoteCleanupSchema = z.object({
  attempts: z.array(cleanupResultSchema).max(MAX_ATTEMPTS),
  leftovers: leftoversSchema,
});
const fanCleanupSchema = z.object({
  fan: z.string(),
  address: z.string(),
  attempts: z.array(cleanupResultSchema.extend({ host: z.string(), worktree: z.string(), ref: z.string().nullable() })),
  leftovers: leftoversSchema,
});

/** A file with more changed lines than this counts as changed entirely. */
export const MAX_CHANGED_LINES = 500;
/** If an attempt changes more files, only this many are reported, each as changed entirely. */
export const MAX_CHANGED_FILES = 1000;

const keySchema = z.string().max(64);
/** Which lines an attempt changes, without their text. */
const changedLinesSchema = z.object({
  repository: keySchema,
  fan: keySchema,
  files: z
    .array(
      z.object({
        path: z.string().max(8192),
        isWhole: z.boolean(),
        /** A line's number in the base, and a key that identifies the same line in another base. */
        marks: z.array(z.tuple([z.int(), keySchema])).max(MAX_CHANGED_LINES),
      }),
    )
    .max(MAX_CHANGED_FILES),
});

/** The parameters that `keep` and `pr` share. */
const keepParams = originParams.extend({
  attempt: textSchema,
  branch: textSchema.optional(),
  message: textSchema.optional(),
  /** Copies the agent's commits, instead of creating one commit. */
  commits: z.boolean().optional(),
  /** Uses the last fetched snapshot of an attempt whose host is unreachable. */
  stale: z.boolean().optional(),
  /** What to do with the user's uncommitted changes that the agent reverted. */
  mine: z.enum(['keep', 'drop']).optional(),
  /** Applies all of the attempt's changes, not only those since the last keep. */
  all: z.boolean().optional(),
  /** Also keeps files in which its changes cannot be separated from others. */
  acceptAmbiguous: z.boolean().optional(),
});

export const CLEANUP_METHODS = {
  keep: {
    params: keepParams.extend({
      commit: z.boolean().optional(),
      merge: z.boolean().optional(),
      /** Keeps only the changes to these paths. */
      paths: z.array(textSchema.min(1)).min(1).optional(),
    }),
    result: z.object({
      attempt: z.string(),
      /** The fan's address. */
      fan: z.string(),
      checkout: z.string(),
      /** Empty if the checkout already had all the changes. */
      files: pathsSchema,
      /** With `merge`: the files with conflicts that the user must resolve. */
      conflicts: pathsSchema,
      /** Submodules and nested repositories whose content stays in the attempt. */
      left_out: pathsSchema,
      /** Files in which the agent reverted the user's uncommitted changes. */
      undone: pathsSchema,
      /** Files in which the checkout lacks changes that an earlier keep applied. A host of release 0.1.0 sends none. */
      skipped: pathsSchema.optional(),
      /** Paths of `copy` that the kept ignore rules no longer cover, and that were added to `.git/info/exclude`. */
      excluded: pathsSchema.optional(),
      commit: z.string().nullable(),
      branch: z.string().nullable(),
      verdict: z.string().nullable(),
    }),
  },
  pr: {
    params: keepParams.extend({
      draft: z.boolean().optional(),
      title: textSchema.optional(),
      base: textSchema.optional(),
      remote: textSchema.optional(),
      /** Accepts a remote or a program that is new in the git config. */
      yes: z.boolean().optional(),
    }),
    result: z.object({
      attempt: z.string(),
      fan: z.string(),
      branch: z.string(),
      remote: z.string(),
      commit: z.string().nullable(),
      /** The files that this call changed on the branch. */
      files: pathsSchema,
      left_out: pathsSchema,
      verdict: z.string().nullable(),
      /** With `pushed` there is no pull request: `note` has the reason, and `url` is the page that creates one. */
      state: z.enum(['created', 'updated', 'pushed']),
      url: z.string().nullable(),
      note: z.string().nullable(),
    }),
  },
  'fans.merged': {
    params: originParams,
    /** `unknown` has the fans that could not be read. */
    result: z.object({
      merged: z.array(z.string()),
      unknown: z.array(z.object({ address: z.string(), reason: z.string() })),
    }),
  },
  clean: { params: fanParams.extend({ forget: z.boolean().optional() }), result: fanCleanupSchema },
  restore: { params: fanParams, result: fanCleanupSchema },
  fans: {
    params: originParams.extend({ sizes: z.boolean().default(false) }),
    result: z.object({
      /** Newest first. */
      fans: z.array(
        z.object({
          name: z.string(),
          address: z.string(),
          state: z.enum(['open', 'cleaning', 'cleaned']),
          created: z.string(),
          repository: z.string(),
          prompt: z.string(),
          attempts: z.array(z.object({ name: z.string(), host: z.string(), alive: z.boolean() })),
          /** The size of its worktrees or its trash, on the hosts that responded. Null without `sizes`. */
          disk_bytes: z.number().nullable(),
          unmeasured_hosts: z.array(z.string()),
          /** With `sizes`: its repository, checkout and worktrees on this host that were not found. */
          missing: pathsSchema.optional(),
        }),
      ),
    }),
  },
  'share.clean': { params: remoteFanParams.extend({ forget: z.boolean().optional() }), result: remoteCleanupSchema },
  'share.restore': { params: remoteFanParams, result: remoteCleanupSchema },
  'share.nested': {
    params: remoteFanParams.extend({ attempt: textSchema }),
    result: z.object({ repositories: pathsSchema }),
  },
  'overlap.follow': {
    params: z.object({}),
    emits: z.object({ pane: keySchema, footprint: changedLinesSchema }),
    /** The overlap that the caller has detected, as the alert message for one of this host's panes. */
    accepts: z.object({ pane: keySchema, message: z.string().max(MAX_STATUS_MESSAGE_BYTES).nullable() }),
    result: z.object({}),
  },
  'share.sizes': { params: z.object({}), result: z.object({ bytesById: z.record(z.string(), z.number()) }) },
};

export type CleanupResult = z.infer<typeof cleanupResultSchema>;
export type ChangedLines = z.infer<typeof changedLinesSchema>;
