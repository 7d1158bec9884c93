import { basename, join } from 'node:path';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { getHomeDirectory } from '../system/environment.ts';
import { isWithin } from '../system/path-trace.ts';
import { platform } from '../system/platform.ts';
import { listChildPids } from '../system/processes.ts';
import type { PaneLaunchContext, LaunchContext } from './agent.ts';
import { isSamePrompt } from './prompt-text.ts';
import {
  findFirstRecord,
  getModificationTime,
  listDirectoryPaths,
  resolveRealPath,
  selectConversation,
} from './session-files.ts';

/** Codex names the day directories in local time, which differs from UTC by less than this. */
const DAY_MS = 24 * 60 * 60_000;

const SessionStart = z.object({
  type: z.literal('session_meta'),
  payload: z.object({
    id: z.string(),
    session_id: z.string().optional(),
    cwd: z.string(),
    timestamp: z.coerce.date(),
    source: z.unknown(),
  }),
});

const UserMessage = z.object({
  payload: z.object({ role: z.literal('user'), content: z.array(z.object({ text: z.string().default('') })) }),
});

const THREAD_LOCK = /\/thread-writer-locks\/([\da-f-]+)\.lock$/;

interface Rollout {
  id: string;
  /** For a subagent at any depth, the `id` of the conversation that the user sees. */
  rootId: string | undefined;
  cwd: string;
  source: unknown;
  createdAt: number;
  path: string;
}

export function getCodexHome(env: Environment): string {
  return env.CODEX_HOME || join(getHomeDirectory(env), '.codex');
}

/**
 * Returns the rollout of the conversation that the process `pid` shows, or null if that conversation has no prompt.
 * Codex keeps the lock and the rollout of each conversation that it has loaded open. It writes the lock on `/new`,
 * `/clear` and `/resume`, and creates the rollout only for the first prompt.
 */
export async function findOpenRollout(
  { env, evidence }: PaneLaunchContext,
  pid: number,
): Promise<string | null | undefined> {
  const openFiles = listOpenFilesWithin(await resolveRealPath(getCodexHome(env)), [pid]);
  const rollouts = await readRollouts(openFiles);
  let latest: { path?: string | null; modifiedAt: number } = { modifiedAt: 0 };
  for (const path of openFiles) {
    const lockedId = THREAD_LOCK.exec(path)?.[1];
    const rollout = rollouts.find((each) => each.path === path || each.id === lockedId);
    // A subagent's source is an object.
    if (rollout ? typeof rollout.source !== 'string' : lockedId === undefined) continue;
    const modifiedAt = await getModificationTime(path);
    if (modifiedAt > latest.modifiedAt) latest = { path: rollout?.path ?? null, modifiedAt };
  }
  // At start-up, the lock precedes the rollout of the first prompt or of the resumed conversation.
  const isStarting = rollouts.length === 0 && !evidence?.isEmpty;
  return isStarting ? undefined : latest.path;
}

/** Returns the rollout of the conversation `id`, if the process `pid` or a descendant has it open. */
export async function findOpenRolloutById(
  env: Environment,
  pid: number,
  id: string | undefined,
): Promise<string | undefined> {
  const openFiles = listOpenFilesWithin(await resolveRealPath(getCodexHome(env)), [pid]);
  return (await readRollouts(openFiles)).find((rollout) => rollout.id === id)?.path;
}

/**
 * Returns the id of the conversation last observed in the pane. If no daemon observed one, it is identified by its directory and
 * its first prompt.
 */
export async function findCodexConversation(
  context: PaneLaunchContext,
  startedAt: number,
  prompt?: string,
): Promise<string | undefined> {
  const { id, transcript, firstTurnEndedAt = Infinity, otherPanes = [] } = context.evidence ?? {};
  if (id !== undefined) return id;
  if (transcript !== undefined) return readConversationId(transcript);
  const otherNames = new Set(otherPanes.map((other) => basename(other.transcript ?? '')));
  const promptSchema = UserMessage.refine(
    ({ payload }) => prompt === undefined || payload.content.some(({ text }) => isSamePrompt(text, prompt)),
  );
  const candidates: Rollout[] = [];
  for (const rollout of await listRolloutsSince(context, startedAt)) {
    if (rollout.createdAt > firstTurnEndedAt || otherNames.has(basename(rollout.path))) continue;
    if (await findFirstRecord(rollout.path, promptSchema)) candidates.push(rollout);
  }
  const mayBeOtherPanes = otherPanes.some((other) => other.isDuplicate && other.transcript === undefined);
  return selectConversation(candidates, 'codex resume', { mayBeOtherPanes })?.id;
}

export async function readConversationId(rolloutPath: string): Promise<string | undefined> {
  return (await readRollouts([rolloutPath]))[0]?.id;
}

/**
 * Returns a function that finds the rollouts of the subagents of the conversation in `rootPath`. It returns each path
 * once, and skips the files last written before `startedAt` (ms).
 */
export function createSubagentFinder(env: Environment, startedAt: number): (rootPath: string) => Promise<string[]> {
  const knownPaths = new Set<string>();
  const subagents = new Set<Rollout>();
  return async (rootPath) => {
    for (const path of await listFilesSince(join(getCodexHome(env), 'sessions'), startedAt)) {
      if (knownPaths.has(path)) continue;
      const isOld = (await getModificationTime(path)) < startedAt;
      const [rollout] = isOld ? [] : await readRollouts([path]);
      // The first line of a new file may be incomplete.
      if (isOld || rollout) knownPaths.add(path);
      if (rollout && typeof rollout.source !== 'string') subagents.add(rollout);
    }
    const found = [...subagents].filter(({ rootId }) => rootId && basename(rootPath).includes(rootId));
    for (const rollout of found) subagents.delete(rollout);
    return found.map(({ path }) => path);
  };
}

/**
 * Searches `pids` and their descendants level by level, and stops at the first level with a match: deeper processes are
 * the agent's tools.
 */
function listOpenFilesWithin(directory: string, pids: number[]): string[] {
  if (pids.length === 0) return [];
  const paths = pids.flatMap((pid) => platform.listOpenFiles(pid)).filter((path) => isWithin(directory, path));
  return paths.length > 0 ? paths : listOpenFilesWithin(directory, pids.flatMap(listChildPids));
}

/** Skips other files, and rollouts last written before `modifiedSince`. */
async function readRollouts(paths: string[], modifiedSince = 1): Promise<Rollout[]> {
  const rollouts: Rollout[] = [];
  for (const path of paths.filter((each) => /\/rollout-[^/]*\.jsonl$/.test(each))) {
    const modifiedAt = await getModificationTime(path);
    const session = modifiedAt >= modifiedSince ? (await findFirstRecord(path, SessionStart))?.payload : undefined;
    if (session === undefined) continue;
    const { id, session_id: rootId, cwd, source } = session;
    rollouts.push({ id, rootId, cwd, source, createdAt: session.timestamp.getTime(), path });
  }
  return rollouts;
}

async function listRolloutsSince({ cwd, env }: LaunchContext, startedAt: number): Promise<Rollout[]> {
  const directory = await resolveRealPath(cwd);
  const paths = await listFilesSince(join(getCodexHome(env), 'sessions'), startedAt);
  const rollouts: Rollout[] = [];
  for (const rollout of await readRollouts(paths, startedAt)) {
    if (
      // A separate app server records `vscode`, whatever its client is.
      (rollout.source === 'cli' || rollout.source === 'vscode') &&
      rollout.createdAt >= startedAt &&
      (await resolveRealPath(rollout.cwd)) === directory
    )
      rollouts.push(rollout);
  }
  return rollouts;
}

/**
 * A rollout is stored under YEAR/MONTH/DAY of its start. Older directories are skipped, because they can hold thousands
 * of files.
 */
async function listFilesSince(sessions: string, time: number): Promise<string[]> {
  const firstDay = join(sessions, ...new Date(time - DAY_MS).toISOString().slice(0, 10).split('-'));
  const listChildren = async (directories: string[]): Promise<string[]> =>
    (await Promise.all(directories.map((directory) => listDirectoryPaths(directory)))).flat();
  const listRecentChildren = async (directories: string[]): Promise<string[]> =>
    (await listChildren(directories)).filter((path) => path >= firstDay.slice(0, path.length));
  return listChildren(await listRecentChildren(await listRecentChildren(await listRecentChildren([sessions]))));
}
