import { z } from 'zod';
import { MAX_LISTED_TESTS } from '../limits.ts';

const countSchema = z.int().min(0);
const nameSchema = z.string().max(1024);
const namesSchema = z.array(nameSchema).max(MAX_LISTED_TESTS);
const renamesSchema = z.array(z.object({ from: nameSchema, to: nameSchema })).max(MAX_LISTED_TESTS);

/** The per-test results of all runs of one tree. */
export const testTallySchema = z.object({
  /** The number of tests in the largest report. */
  testCount: countSchema,
  /** The number of failed runs that reported `testCount` tests, and whose failed tests are all in `failures`. */
  attributedRuns: countSchema,
  failures: z.array(z.object({ name: nameSchema, count: countSchema })).max(MAX_LISTED_TESTS),
});

/** The difference between the tests that the runner reported on the base and on an attempt. */
export const testChangesSchema = z.object({
  added: namesSchema,
  skipped: namesSchema,
  removed: namesSchema,
  renamed: renamesSchema,
});

/** The result of an attempt's test files on the base's source. Each listed test failed in every run. */
export const testsOnBaseSchema = z.object({
  runs: countSchema,
  passes: countSchema,
  /** The added tests that failed an assertion or threw an exception. */
  added: namesSchema,
  /** The existing tests that did so. `path` and `test` identify the declaration, if it is known. */
  changed: z
    .array(z.object({ name: nameSchema, path: z.string().optional(), test: z.string().optional() }))
    .max(MAX_LISTED_TESTS),
  /** The tests that did not load, or used a name that does not exist. */
  errors: namesSchema,
});

/** The per-test results that `why` prints. */
export const testSummarySchema = testChangesSchema.extend({
  fixed: namesSchema,
  broken: namesSchema,
  /** The tests that fail on the attempt and on the base, if they count against the attempt. */
  failing: namesSchema,
  /** The same, if they do not, because another test is fixed. */
  excused: namesSchema,
  /** The added tests that fail on the base's source. */
  failing_on_base: namesSchema,
});

export type TestTally = z.infer<typeof testTallySchema>;
export type TestChanges = z.infer<typeof testChangesSchema>;
export type TestsOnBase = z.infer<typeof testsOnBaseSchema>;
export type TestSummary = z.infer<typeof testSummarySchema>;
