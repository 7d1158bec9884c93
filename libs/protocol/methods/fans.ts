import { z } from 'zod';
import { MAX_ATTEMPTS, MAX_CHECK_RETRIES } from '../limits.ts';
import {
  bytesSchema,
  errorBodySchema,
  hostParams,
  optionalOrigin,
  sizeSchema,
  startOptions,
  textSchema,
} from './fields.ts';

export const objectIdSchema = z.string().regex(/^([\da-f]{40}|[\da-f]{64})$/);
/** Safe in a file name and in a ref. */
const nameSchema = z.string().regex(/^[\p{L}\p{N}][\p{L}\p{N}_-]{0,127}$/u);
export const innerPathSchema = textSchema.refine(
  (path) => path.split('/').every((part) => !['', '.', '..', '.git'].includes(part)),
  'must be a path inside the repository, such as ".env" or "config/*.local.json"',
);

const approvalSchema = z.enum(['edits', 'all']);
const baseCommitsSchema = z.object({ head: objectIdSchema, commit: objectIdSchema });

const retriesSchema = z.int().min(0).max(MAX_CHECK_RETRIES);

/** The changes of an earlier attempt, from `baseTree` to `tree`. They include the sources in `includedTrees`. */
const workSourceSchema = z.object({
  baseTree: objectIdSchema,
  tree: objectIdSchema,
  includedTrees: z.array(objectIdSchema),
  /** For `keep --commits`: the attempt's change record, and the subject and date (ms) for its uncommitted changes. */
  history: z.object({ record: objectIdSchema, subject: textSchema, startedAt: z.number() }).optional(),
});

/** The work of earlier attempts with which a fan's worktrees start. */
export const inheritedWorkSchema = z.object({
  /** A child of the fan's base that has this work. Its second parent holds the index. */
  commit: objectIdSchema,
  /** The names of the direct predecessors. */
  attempts: z.array(textSchema),
  /** Origin host only: the direct and the indirect predecessors, oldest first. */
  sources: z.array(workSourceSchema),
});

/** The options of `fan` that a task stores until its agent starts. */
export const taskFanOptionsSchema = z.object({
  base: textSchema.optional(),
  check: textSchema.optional(),
  retries: retriesSchema.optional(),
  model: textSchema.optional(),
  approve: approvalSchema.optional(),
  unconfined: startOptions.unconfined,
  size: sizeSchema.optional(),
  raw: z.boolean().optional(),
});

/** The options with which a fan's agents start, on any host. */
const launchSchema = z.object({
  raw: z.boolean().default(false),
  approve: approvalSchema.optional(),
  size: sizeSchema.optional(),
  ...startOptions,
  /** Whether --yes was given. It confirms the programs that git's settings name on that host. */
  isConfirmed: z.boolean().optional(),
});

/** A file transfer: each file's entry, then its bytes, and null after the last file. */
const transferChunkSchema = z.union([
  bytesSchema,
  z.object({ path: innerPathSchema, mode: z.int().optional(), link: textSchema.optional() }),
  z.null(),
]);

const projectSchema = z.object({
  setup: z.string().optional(),
  check: z.string().optional(),
  copy: z.array(z.string()),
  copy_to: z.array(z.string()),
});

export const FAN_METHODS = {
  fan: {
    params: hostParams.extend({
      ...taskFanOptionsSchema.shape,
      ...launchSchema.omit({ isConfirmed: true }).shape,
      origin: optionalOrigin,
      prompt: textSchema,
      /** Defaults to `default_agents`. */
      agents: textSchema.optional(),
      hosts: textSchema.optional(),
      name: textSchema.optional(),
      cwd: textSchema.optional(),
      force: z.boolean().optional(),
      /** The digest of the `.fleet.toml` that the user has confirmed, or true to confirm any content. */
      confirmed: z.union([textSchema, z.literal(true)]).optional(),
    }),
    emits: z.discriminatedUnion('type', [
      z.object({ type: z.literal('progress'), text: z.string() }),
      /** Comes before the error `needs_confirmation`. */
      z.object({
        type: z.literal('unconfirmed'),
        path: z.string(),
        digest: z.string(),
        project: projectSchema,
        /** The post-checkout hooks, each with the start of its script. */
        hooks: z.array(z.object({ source: z.string(), text: z.string() })).optional(),
      }),
    ]),
    result: z.object({
      fan: z.string(),
      host: z.string(),
      address: z.string(),
      base: z.object({
        commit: z.string(),
        head: z.string(),
        label: z.string(),
        modified: z.array(z.string()),
        untracked: z.array(z.string()),
        left_out: z.array(z.string()),
        /** The attempts whose work the worktrees start with. Release 0.1.0 sends none. */
        inherited: z.array(z.string()).default([]),
      }),
      attempts: z.array(
        z.object({
          name: z.string(),
          host: z.string(),
          agent: z.string(),
          branch: z.string(),
          worktree: z.string(),
          error: errorBodySchema.nullable(),
        }),
      ),
      /** The bytes sent to each remote host. */
      sent: z.array(z.object({ host: z.string(), bytes: z.int() })),
      /** Warnings. */
      notes: z.array(z.string()),
    }),
  },

  /**
   * Detects the settings of a checkout. The `offer` action fails with `not_found` unless the user should be asked, and
   * `decline` records that the user does not want to be asked again.
   */
  init: {
    params: hostParams.extend({
      origin: optionalOrigin,
      cwd: textSchema.optional(),
      action: z.enum(['write', 'replace', 'preview', 'offer', 'decline']),
    }),
    result: z.object({
      path: z.string(),
      tools: z.array(z.string()),
      setup: z.string().nullable(),
      check: z.string().nullable(),
      copy: z.array(z.string()),
      written: z.boolean(),
    }),
  },

  // A fan's origin host calls the remaining methods on its other hosts. Each is idempotent.

  'fan.offer': {
    params: z.object({
      agents: z.array(textSchema),
      stem: textSchema,
      caches: z.array(nameSchema),
      headless: startOptions.headless,
    }),
    result: z.object({
      /** The host's agent slots: `places` in total, of which `taken` are in use. */
      capacity: z.object({ places: z.int().min(1), taken: z.int().min(0), queues: z.boolean() }),
      /** In the order of the request's `agents`. */
      agents: z.array(z.object({ refusal: errorBodySchema.optional(), isBuiltIn: z.boolean() })),
      /** The contents of each of the request's `caches`. */
      holdings: z.array(z.object({ commits: z.array(objectIdSchema), shallow: z.array(objectIdSchema) })),
      /** The names that begin with `stem`. */
      namesInUse: z.array(z.string()),
      hasLfs: z.boolean(),
      worktreesFolder: z.string(),
      /** Whether it honors `directory` in `fan.share`. Release 0.1.0 does not. */
      acceptsDirectory: z.boolean().optional(),
    }),
  },
  'fan.receive': {
    params: z.object({
      cache: nameSchema,
      commit: objectIdSchema,
      haves: z.array(objectIdSchema),
      shallow: z.array(objectIdSchema),
      ignoreRules: z.string(),
      author: z.object({ name: textSchema, email: textSchema }).optional(),
      remotes: z.array(z.object({ name: textSchema, url: textSchema, isPush: z.boolean() })).optional(),
      /** The user's branch that `commit` is based on. Release 0.1.0 ignores it. */
      branch: z.object({ name: innerPathSchema, tip: objectIdSchema }).optional(),
    }),
    accepts: transferChunkSchema,
    result: z.object({}),
  },
  'fan.share': {
    params: z.object({
      id: z.uuid(),
      name: nameSchema,
      /** The name of the origin host. */
      homeName: textSchema,
      /** The checkout's path on the origin host, which the files of `copy` may contain. */
      checkout: textSchema.optional(),
      prompt: textSchema,
      cache: nameSchema,
      prefix: innerPathSchema.or(z.literal('')),
      base: baseCommitsSchema.extend({ label: textSchema }),
      submodules: z.array(baseCommitsSchema.extend({ path: innerPathSchema, cache: nameSchema })),
      check: textSchema.optional(),
      retries: retriesSchema.optional(),
      inherited: inheritedWorkSchema.optional(),
      checkFolder: innerPathSchema.or(z.literal('')).optional(),
      setup: textSchema.optional(),
      copy: z.array(innerPathSchema),
      /** `directory` is the base name of the worktree, and `name` unless given. */
      attempts: z
        .array(
          z.object({
            name: nameSchema,
            agent: textSchema,
            model: textSchema.optional(),
            branch: textSchema,
            directory: nameSchema.optional(),
          }),
        )
        .max(MAX_ATTEMPTS),
      launch: launchSchema,
    }),
    /** The files named by `copy`. */
    accepts: transferChunkSchema,
    result: z.object({
      starts: z.array(z.object({ name: z.string(), isLaunched: z.boolean(), error: errorBodySchema.optional() })),
      /** True if nothing could be created and the fan was rolled back. */
      isUndone: z.boolean(),
    }),
  },
  'fan.snapshot': {
    params: z.object({
      id: z.uuid(),
      attempt: textSchema,
      have: objectIdSchema.optional(),
      haveChanges: objectIdSchema.optional(),
    }),
    emits: transferChunkSchema,
    /** `changes` is the record of the attempt's changes. A host of release 0.1.0 sends none. */
    result: z.object({
      commit: objectIdSchema,
      changes: objectIdSchema.optional(),
      /** Set if the worktree is gone: when `commit` was made, and which path is missing. */
      lost: z.object({ asOf: z.int(), reason: z.string() }).optional(),
    }),
  },
};

export type WorkSource = z.infer<typeof workSourceSchema>;
export type InheritedWork = z.infer<typeof inheritedWorkSchema>;
export type TaskFanOptions = z.infer<typeof taskFanOptionsSchema>;
export type Approval = z.infer<typeof approvalSchema>;
export type LaunchOptions = z.infer<typeof launchSchema>;
export type TransferChunk = z.infer<typeof transferChunkSchema>;
export type Project = z.infer<typeof projectSchema>;
