import { z } from 'zod';
import { paneStateSchema, usageSchema } from '../views.ts';
import { CHECK_METHODS, checkSchema, countSchema, progressSchema } from './checks.ts';
import { FAN_METHODS } from './fans.ts';
import { bytesSchema, errorBodySchema, textSchema, originParams } from './fields.ts';
import { testSummarySchema } from './test-evidence.ts';

const flagSchema = z.object({
  /** In the form `FILE:LINE: description`. */
  text: z.string(),
  /** The verdict that the flag gives an attempt that passes. A `cleared` flag leaves it `passing`. */
  severity: z.enum(['suspect', 'needs_review', 'cleared']),
});

const rowSchema = z.object({
  name: z.string(),
  /** The argument for `diff`, `keep` and `path`. */
  address: z.string(),
  host: z.string(),
  agent: z.string(),
  state: paneStateSchema,
  /** The agent's final message, or its current activity. */
  message: z.string().nullable(),
  /** The working time. */
  seconds: z.number().nullable(),
  usage: usageSchema,
  worktree: z.string(),
  branch: z.string(),
  /** The snapshot that this row describes; null if none could be read. */
  commit: z.string().nullable(),
  /** Set if its host did not respond: the time of the snapshot that is shown. */
  copy_from: z.string().nullable(),
  files: z.array(z.string()),
  added: countSchema,
  removed: countSchema,
  /** A higher-ranked attempt with the same patch. */
  same_as: z.string().nullable(),
  /** The files in which its patch no longer applies to the checkout. */
  conflicts: z.array(z.string()),
  verdict: z.enum(['fixed', 'passing', 'needs_review', 'suspect', 'failing', 'unchanged', 'unverified']),
  /** The reason for the verdict, in one sentence. */
  reason: z.string(),
  /** Each in the form `FILE:LINE: description`. */
  flags: z.array(z.string()),
  /** The flags for tests and for the check, including cleared ones. A 0.1.0 host does not send this or `docs_only`. */
  flag_details: z.array(flagSchema).default([]),
  /** True if it changes only documents and comments. */
  docs_only: z.boolean().default(false),
  /** The check command of these runs. */
  check: z.string().nullable(),
  /** True while a check is running or queued. */
  checking: z.boolean(),
  runs: countSchema,
  passes: countSchema,
  /** The base's runs that were interleaved with this attempt's, on its host. */
  base_runs: countSchema,
  base_passes: countSchema,
  p_value: z.number().nullable(),
  /** For `passing`: the `--repeat` value needed for a significant result. */
  runs_to_settle: countSchema.nullable(),
  /** For a sequential check that ended undecided: the estimated number of further runs of each tree. */
  runs_needed: countSchema.nullable().default(null),
});

const comparisonSchema = z.object({
  fan: z.string(),
  address: z.string(),
  /** `runs` and `passes` are the base runs of the best attempt that was checked. */
  base: z.object({ commit: z.string(), label: z.string(), runs: countSchema, passes: countSchema }),
  attempts: z.array(rowSchema),
  /** The total of the attempts. */
  usage: usageSchema,
});

export type Comparison = z.infer<typeof comparisonSchema>;
export type ComparisonRow = z.infer<typeof rowSchema>;
export type FlagDetail = z.infer<typeof flagSchema>;
export type Verdict = ComparisonRow['verdict'];
export type { CheckProgress } from './checks.ts';

const [, unconfirmedSchema] = FAN_METHODS.fan.emits.options;
const attemptParams = originParams.extend({ attempt: textSchema });

export const VERIFICATION_METHODS = {
  ...CHECK_METHODS,
  compare: {
    params: originParams.extend({ fan: textSchema, wait: z.boolean().optional() }),
    result: comparisonSchema,
  },
  verify: {
    params: originParams.extend({
      /** The address of a fan, or of one of its attempts. */
      fan: textSchema,
      command: z.array(textSchema).optional(),
      fresh: z.boolean().optional(),
      /** The time budget of a sequential check, which runs unless `repeat` is given. */
      budgetMs: countSchema.optional(),
      ...checkSchema.pick({ repeat: true, timeoutMs: true, jobs: true, setup: true }).partial().shape,
      /** As for `fan`, for a `.fleet.toml` that was written after the fan started. */
      confirmed: z.union([textSchema, z.literal(true)]).optional(),
      /** If true, nothing runs while that file is unconfirmed. Otherwise the check runs without it. */
      canConfirm: z.boolean().optional(),
    }),
    emits: z.array(progressSchema),
    /** With an error for each host whose attempts could not be checked. */
    result: comparisonSchema.extend({
      errors: z.array(errorBodySchema),
      unconfirmed: unconfirmedSchema.omit({ type: true }).optional(),
    }),
  },
  why: {
    params: attemptParams.extend({ base: z.boolean().optional() }),
    result: rowSchema.extend({
      output: z.string().nullable(),
      output_of: z.enum(['attempt', 'base']),
      tests: testSummarySchema.nullable().default(null),
    }),
  },
  path: {
    params: attemptParams,
    result: z.object({ name: z.string(), host: z.string(), path: z.string(), local: z.boolean() }),
  },
  diff: {
    params: originParams.extend({
      /** The second may be a path. */
      attempts: z.array(textSchema).min(1).max(2),
      paths: z.array(textSchema.min(1)).optional(),
      stat: z.boolean(),
      nameOnly: z.boolean().optional(),
      /** Shows only what the attempt has changed since its last review. */
      sinceReview: z.boolean().optional(),
      forPerson: z.boolean(),
      columns: z.int().positive().optional(),
    }),
    emits: bytesSchema,
    result: z.object({
      from: z.string(),
      to: z.string(),
      /** The base of the first attempt. A host of release 0.1.0 sends none, and ignores `sinceReview`. */
      base: z.string().optional(),
      /** The attempts whose hosts did not respond. */
      older_copies: z.array(z.object({ name: z.string(), copy_from: z.string(), reason: z.string() })),
    }),
  },
};
