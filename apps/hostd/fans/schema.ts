import { z } from 'zod';
import { inheritedWorkSchema } from '#protocol/methods/fans';

/** `name` is the local name of that host when the record was written. */
const remoteHostSchema = z.object({ id: z.string(), name: z.string() });
const portRangeSchema = z.object({ first: z.int(), last: z.int() });

const attemptSchema = z.object({
  /** Unique within the fan. The pane's name is `FAN/NAME`. */
  name: z.string(),
  agent: z.string(),
  /** Replaces the agent's default model. */
  model: z.string().optional(),
  /** The host of its pane, branch, worktree and ports. Undefined for the local host. */
  host: remoteHostSchema.optional(),
  branch: z.string(),
  worktree: z.string(),
  /** Set once its worktree is ready, after which an agent may have worked in it. */
  ports: portRangeSchema.optional(),
  /** Set once it has had a pane. */
  isLaunched: z.boolean().optional(),
  /** Remote attempts only: the last fetched snapshot, its fetch time, and the pane's idle state key (`stage`) then. */
  fetched: z.object({ commit: z.string(), at: z.int(), stage: z.string().optional() }).optional(),
  /** Origin host only: where `pr` last pushed its changes. */
  pullRequest: z.object({ branch: z.string(), remote: z.string() }).optional(),
  /** The error message if it failed to start. */
  failure: z.string().optional(),
});

/**
 * The host with the checkout is the fan's origin host (`home`), and its record lists every attempt. Each other host has
 * a share: a record with the same id and name that lists only its own attempts, and whose repository is a bare cache.
 */
export const fanSchema = z.object({
  id: z.string(),
  name: z.string(),
  createdAt: z.int(),
  prompt: z.string(),
  /** Origin host only: a digest of the command, by which a repeated command finds the fan to resume. */
  command: z.string().optional(),
  /** The origin host. Undefined on the origin host itself. */
  home: remoteHostSchema.extend({ checkout: z.string().optional() }).optional(),
  repository: z.object({ root: z.string(), gitDir: z.string(), prefix: z.string(), settings: z.string() }),
  /** From `getFileId`: recognizes `repository.gitDir` after it has moved. */
  gitDirId: z.string().optional(),
  submodules: z.array(z.object({ path: z.string(), gitDir: z.string(), head: z.string(), commit: z.string() })),
  base: z.object({ head: z.string(), commit: z.string(), label: z.string() }),
  inherited: inheritedWorkSchema.optional(),
  /** How often a failed check is sent back to each agent. If it is set, a turn is reported only after its check. */
  retries: z.int().optional(),
  /** Shell commands. */
  check: z.string().optional(),
  setup: z.string().optional(),
  /** Origin host only: the commands that run the repository's post-checkout hooks, before `setup`. */
  checkoutHooks: z.array(z.string()).optional(),
  /** Set if a pane requested the fan. Its `copy` files are then always read inside confinement. */
  isForPane: z.boolean().optional(),
  /** Origin host only: the umask of the command that started the fan. */
  umask: z.int().optional(),
  /** The working directory of `check`, relative to the repository root. */
  checkFolder: z.string().optional(),
  /** The ignored paths that are copied into each local worktree, relative to the repository root. */
  copy: z.array(z.string()),
  /** Origin host only: the remote hosts that may receive the `copy` files. */
  copyTo: z.array(z.string()).optional(),
  attempts: z.array(attemptSchema),
  /** Set while the fan is cleaned. */
  cleanedAt: z.int().optional(),
});

export type PortRange = z.infer<typeof portRangeSchema>;
export type Attempt = z.infer<typeof attemptSchema>;
export type Fan = z.infer<typeof fanSchema>;
