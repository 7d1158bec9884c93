import { setTimeout as delay } from 'node:timers/promises';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { UpdateResult } from '#protocol/methods/update';
import { formatJson, formatTruncatedList } from '#protocol/text';
import { updateAttempt, type UpdateOutcome } from '#worktree/update';
import type { Pane } from '../panes/pane.ts';
import { holdPrompts } from '../panes/prompt-queue.ts';
import { getIdleStateKey } from './attempt-host.ts';
import { describeAttempt } from './attempt-snapshot.ts';
import type { Dependencies } from './dependencies.ts';
import { type Attempt, type Fan, getAttemptPaneName, requireWorktrees } from './fan-store.ts';
import { requireWorktreePath } from './locate-fan.ts';

const MAX_PROMPT_FILES = 50;
/** No event marks a change of a pane's prompt queue. */
const QUEUE_POLL_MS = 250;

export interface UpdateRequest {
  /** A commit that this host has. */
  onto: string;
  promptsAgent: boolean;
  env: Environment;
  /** Ends the wait for the agent. An update that has begun is completed. */
  signal: AbortSignal;
  onWaiting: (isWaiting: boolean) => void;
}

function formatConflictPrompt(onto: string, upstream: string, conflicts: string[]): string {
  const files = formatTruncatedList(conflicts.map(formatJson), MAX_PROMPT_FILES);
  return [
    `The base branch has moved, and your work conflicts with it in these files: ${files}.`,
    `Commit your uncommitted work, run \`git rebase --onto ${onto} ${upstream}\`, and resolve each conflict`,
    'so that the intent of both sides is preserved. Finish the rebase, and check that your solution still works.',
  ].join(' ');
}

/** A queued prompt is about to begin another turn, unless it waits for a usage limit. */
const isBetweenTurns = ({ isAlive, view, queued, status }: Pane): boolean =>
  !isAlive || (getIdleStateKey(view) !== undefined && (queued.length === 0 || status.usageLimit !== undefined));

/** Waits for the turn of a local attempt to end, and then rebases it. Prompts that arrive meanwhile are queued. */
export function updateLocalAttempt(
  { panes, fans, registry }: Dependencies<'panes' | 'fans' | 'registry'>,
  fan: Fan,
  attempt: Attempt,
  { onto, promptsAgent, env, signal, onWaiting }: UpdateRequest,
): Promise<UpdateResult> {
  const name = getAttemptPaneName(fan, attempt);
  return runSerialized(`update ${fan.id} ${name}`, async () => {
    let pane = panes.findByName(name);
    for (; pane && !isBetweenTurns(pane) && !signal.aborted; pane = panes.findByName(name)) {
      onWaiting(true);
      const { id } = pane.spec;
      await (pane.queued.length > 0
        ? delay(QUEUE_POLL_MS)
        : registry.waitForChange(signal, (changed) => changed === id));
    }
    if (signal.aborted) throw new FleetError('not_running', 'the command was interrupted', 'Run it again.');
    onWaiting(false);
    requireWorktrees(fans.get(fan.name));
    requireWorktreePath(fan, attempt);
    const runUpdate = (): Promise<UpdateOutcome> =>
      updateAttempt(fan.repository, describeAttempt(fan, attempt, env), onto);
    const outcome = await (pane ? holdPrompts(pane, runUpdate) : runUpdate());
    if (outcome.state !== 'conflict') return { state: outcome.state, conflicts: [], error: null };
    const { conflicts, upstream } = outcome;
    if (!promptsAgent || !pane?.isAlive) return { state: 'conflict', conflicts, error: null };
    const prompt = { text: formatConflictPrompt(onto, upstream, conflicts), raw: false };
    await pane.driver.promptQueue.send(prompt, { enter: true, toAgentOnly: true });
    return { state: 'prompted', conflicts, error: null };
  });
}
