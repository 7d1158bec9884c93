import { z } from 'zod';
import { MAX_CHECK_REPEAT, MAX_SUSPECT_EDITS } from '../limits.ts';
import { innerPathSchema } from './fans.ts';
import { usageSchema } from '../views.ts';
import { textSchema } from './fields.ts';
import { testChangesSchema, testsOnBaseSchema, testTallySchema } from './test-evidence.ts';

export const countSchema = z.int().min(0);
const longTextSchema = z.string().max(8192);

/** The settings of a check. `folder` is relative to the repository root. */
export const checkSchema = z.object({
  command: textSchema.max(64 * 1024),
  folder: textSchema,
  /** The number of runs of each tree, unless `sequential` is set. A 0.1.0 host ignores `sequential` and uses this. */
  repeat: z.int().min(1).max(MAX_CHECK_REPEAT),
  /** Runs until the evidence decides. `attemptCount` covers all hosts, and raises the threshold for `fixed`. */
  sequential: z.object({ budgetMs: countSchema, attemptCount: z.int().min(1) }).optional(),
  timeoutMs: z.int().min(1),
  jobs: z.int().min(1).optional(),
  /** These replace the fan's own `setup` and `copy`. `copy` applies only on the fan's origin host. */
  setup: textSchema.max(64 * 1024).optional(),
  copy: z.array(innerPathSchema).optional(),
});

/** The results of the runs of one tree. */
const runsSchema = z.object({
  runs: countSchema,
  passes: countSchema,
  timeouts: countSchema,
  /** The subset of the runs that were started together with other runs. */
  concurrent: z.object({ runs: countSchema, passes: countSchema }).optional(),
  longestPassMs: countSchema.optional(),
  /** The duration of the longest run that timed out. */
  longestTimeoutMs: countSchema.optional(),
  /** The number of failures that were carried over from earlier checks. */
  earlierFailures: countSchema.optional(),
  /** Why its directory could not be prepared. */
  unprepared: longTextSchema.optional(),
  /** The program or dependency that a failed run could not find. */
  lacked: longTextSchema.optional(),
  /** The output line in which a failed run reported a missing path or an unreachable service. */
  missingResource: longTextSchema.optional(),
  tests: testTallySchema.optional(),
  /** The output line in which a passing run reported a cached result. */
  cached: longTextSchema.optional(),
  /** The output of the first failed run, or of the set-up. */
  output: z.string().optional(),
});

/** The runs of one tree of an attempt, and the interleaved runs of the base. */
const checkResultSchema = z.object({
  id: z.string(),
  at: z.int(),
  tree: z.string(),
  baseTree: z.string().optional(),
  /** True if concurrent runs caused each other to fail, so that they were repeated one at a time. */
  hasInterference: z.boolean().optional(),
  check: checkSchema,
  attempt: runsSchema,
  base: runsSchema,
  testChanges: testChangesSchema.optional(),
  testsOnBase: testsOnBaseSchema.optional(),
  /** The file or variable through which the check reaches the user's checkout instead of the tree. */
  checkoutReference: z.string().optional(),
});

/** An edit that made an attempt `suspect`. It replaced lines of `blob`, the base's version of `path`. */
const suspectEditSchema = z.object({
  flag: z.string(),
  path: textSchema,
  /** Absent if the edit added the file. */
  blob: z.hex().optional(),
  /** Includes one line before and one line after the edit. */
  firstLine: countSchema,
  lineCount: countSchema,
});

/** What an attempt's host stores about it. The record outlives its pane. */
export const recordSchema = z.object({
  /** The working time, excluding waits for the user or for an agent slot. */
  workedMs: countSchema.optional(),
  /** The agent's final message. */
  lastWords: longTextSchema.optional(),
  /** A copy, for a comparison after the pane has been removed. */
  usage: usageSchema.unwrap().optional(),
  suspectEdits: z.array(suspectEditSchema).max(MAX_SUSPECT_EDITS).optional(),
  /** The result of the latest check. */
  trial: checkResultSchema.optional(),
  /** Earlier results with a failure, for other trees or commands, or from before a failed setup. They are not replicated. */
  failedTrials: z.array(checkResultSchema).optional(),
});

/** The progress of one host's runs of the base or of one attempt. */
export const progressSchema = z.object({
  /** An attempt's name, or `base`. */
  name: z.string(),
  host: z.string(),
  stage: z.enum(['waiting', 'preparing', 'running', 'done', 'unprepared']),
  runs: countSchema,
  passes: countSchema,
  /** The expected total number of runs. */
  repeat: countSchema,
  /** An attempt's verdict, once its runs are complete. */
  verdict: z.string().optional(),
});

export type CheckConfig = z.infer<typeof checkSchema>;
export type Runs = z.infer<typeof runsSchema>;
export type CheckResult = z.infer<typeof checkResultSchema>;
export type SuspectEdit = z.infer<typeof suspectEditSchema>;
export type AttemptRecord = z.infer<typeof recordSchema>;
export type CheckProgress = z.infer<typeof progressSchema>;

const fanParams = z.object({ fan: textSchema, fanId: textSchema });

/** Methods that a fan's origin host calls on its other hosts. */
export const CHECK_METHODS = {
  'check.run': {
    params: fanParams.extend({ attempts: z.array(textSchema), check: checkSchema, fresh: z.boolean() }),
    emits: z.array(progressSchema),
    result: z.object({}),
  },
  'check.records': {
    /**
     * `known` lists the ids of check results that the caller already has. With `wait`, it responds when no check is
     * running.
     */
    params: fanParams.extend({ known: z.array(textSchema), wait: z.boolean() }),
    result: z.array(recordSchema.omit({ failedTrials: true }).extend({ name: z.string(), checking: z.boolean() })),
  },
};
