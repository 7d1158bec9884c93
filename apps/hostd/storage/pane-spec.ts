import { z } from 'zod';
import { setupSchema } from '#protocol/methods/panes';

const programSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('command'),
    agent: z.string().optional(),
    command: z.array(z.string()),
    prompt: z.string().optional(),
    protocol: z.literal('acp').optional(),
  }),
  z.object({
    type: z.literal('built-in'),
    /** The name that the user gave. For a variant it differs from `base`. */
    agent: z.string(),
    base: z.string(),
    args: z.array(z.string()),
    prompt: z.string(),
    /** The variables that locate the agent's files. */
    homes: z.record(z.string(), z.string()),
  }),
]);

const worktreeSchema = z.object({
  path: z.string(),
  /** The directory in the user's checkout that corresponds to `cwd`. The worktree inherits its trust decision. */
  origin: z.string(),
  /** The directory that contains the worktrees of every fan on this repository, and no others. */
  siblings: z.string(),
});

const reviewSchema = z.object({
  fanId: z.string(),
  /** Holds the copies of the attempts. */
  directory: z.string(),
  /** The changes that were copied, and that the reviewer may comment on. */
  attempts: z.array(z.object({ name: z.string(), base: z.string(), commit: z.string() })),
});

/**
 * The stored definition of a pane. Only its grants, its driver and its confinement change. It excludes the environment, which
 * contains secrets.
 */
export const paneSpecSchema = z.object({
  id: z.string(),
  name: z.string(),
  createdAt: z.int(),
  program: programSchema,
  cwd: z.string(),
  grants: z.array(z.string()),
  conversation: z.string(),
  /** The id of the linked host that requested it. */
  startedFrom: z.string().optional(),
  /** The tasks and panes that have to be done before its program starts. */
  after: z.array(z.string()).optional(),
  /** The resources that it holds while its program runs. */
  locks: z.array(z.string()).optional(),
  heartbeatMs: z.int().optional(),
  /** Runs once in the pane, before the program. */
  setup: setupSchema.optional(),
  /** Undefined if the program inherits the keeper's umask. */
  umask: z.int().optional(),
  unconfined: z.boolean().optional(),
  /** Whether its latest run has the headless driver. */
  headless: z.boolean().optional(),
  /** Whether its latest run is confined. */
  confined: z.boolean().optional(),
  /** Whether that run is unconfined only because its agent's own sandbox would fail otherwise. */
  keepsOwnSandbox: z.boolean().optional(),
  /** Set once Codex has run with fleet's permission profile, without which it cannot resume that conversation. */
  usesCodexProfile: z.boolean().optional(),
  /**
   * The worktree that it may write while confined. Resolved once, because a pane could later redirect `cwd` with a
   * symbolic link.
   */
  writable: z.string().optional(),
  /** The ids of the panes that it descends from, its parent last. */
  spawnedBy: z.array(z.string()).optional(),
  /** An interactive shell, which prints a notice about the limits of its confinement. */
  isShell: z.boolean().optional(),
  fan: z.string().optional(),
  /** Set for an attempt. */
  worktree: worktreeSchema.optional(),
  /** Set for a pane that `fleet review` started. */
  review: reviewSchema.optional(),
});

export type Program = z.infer<typeof programSchema>;
export type ReviewSpec = z.infer<typeof reviewSchema>;
export type PaneSpec = z.infer<typeof paneSpecSchema>;
