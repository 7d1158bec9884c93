import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import type { AgentEvent } from '#protocol/conversation';
import type { Environment } from '#protocol/environment';
import { getHomeDirectory } from '../system/environment.ts';
import { findFirstRecord, readRecords, listDirectoryPaths, getModificationTime } from './session-files.ts';

/** Claude Code appends this record when it leaves a conversation, and continues from its total after a resume. */
export const CostState = z.object({ type: z.literal('cost-state'), totalCostUSD: z.number().nonnegative() });

export function getClaudeHome(env: Environment): string {
  return env.CLAUDE_CONFIG_DIR || join(getHomeDirectory(env), '.claude');
}

export function getSessionId(transcript: string): string {
  return basename(transcript, '.jsonl');
}

/** Returns the transcript of `session`, once it contains a prompt. */
export async function findClaudeTranscript(env: Environment, session: string): Promise<string | undefined> {
  const projects = join(getClaudeHome(env), 'projects');
  for (const project of await listDirectoryPaths(projects)) {
    const path = join(project, `${session}.jsonl`);
    if (await findFirstRecord(path, z.object({ type: z.literal('user') }))) return path;
  }
  return undefined;
}

/**
 * Returns the transcript that superseded `first`. `/clear` starts a new file, whose `session_id` fields still hold the
 * id that the process was started with.
 */
export async function findLatestTranscript(first: string): Promise<string> {
  const files = await Promise.all(
    (await listDirectoryPaths(dirname(first)))
      .filter((path) => path.endsWith('.jsonl'))
      .map(async (path) => ({ path, modifiedAt: await getModificationTime(path) })),
  );
  const oldestFirst = files.sort((a, b) => a.modifiedAt - b.modifiedAt).map(({ path }) => path);
  const ownTranscripts = [first];
  for (const path of oldestFirst.slice(oldestFirst.indexOf(first) + 1)) {
    const origin = (await findFirstRecord(path, z.object({ session_id: z.string() })))?.session_id;
    if (ownTranscripts.some((earlier) => getSessionId(earlier) === origin)) ownTranscripts.push(path);
  }
  return ownTranscripts.at(-1) ?? first;
}

/** Returns the cost that earlier processes have stored in `transcript`, in USD. */
export async function readStoredCost(transcript: string | undefined): Promise<number> {
  let cost = 0;
  if (transcript !== undefined)
    for await (const record of readRecords(transcript, CostState)) cost = record.totalCostUSD;
  return cost;
}

/**
 * Claude Code reports cost only as the total of a conversation. `id` identifies one process in that conversation, which
 * accounts for the part of `total` above `storedCost`.
 */
export function createCostEvents(id: string, total: number, storedCost: number): AgentEvent[] {
  const tokens = { input_tokens: 0, output_tokens: 0, cached_tokens: 0 };
  return total > storedCost ? [{ type: 'usage', id: `cost ${id}`, ...tokens, cost_usd: total - storedCost }] : [];
}
