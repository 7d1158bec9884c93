import { link, readFile, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { getHomeDirectory } from '../system/environment.ts';
import { readJson } from '../system/small-file.ts';
import type { PaneLaunchContext, LaunchContext } from './agent.ts';
import { isSamePrompt } from './prompt-text.ts';
import {
  findFirstRecord,
  getModificationTime,
  listDirectoryPaths,
  resolveRealPath,
  selectConversation,
} from './session-files.ts';

interface Chat {
  id: string;
  createdAt: Date;
  modifiedAt: number;
  path: string;
}

/** The length of the part of a chat's id that ends its file name. */
const SHORT_ID_LENGTH = 8;

const SessionStart = z.object({ sessionId: z.string(), startTime: z.coerce.date() });
const Parts = z.array(z.object({ text: z.string().default('') }));
/** Every chat opens with a description of the workspace, which is stored as a user's message too. */
export const UserMessage = z
  .object({ type: z.literal('user'), timestamp: z.coerce.date(), content: Parts, displayContent: Parts.optional() })
  .refine(({ content }) => !content[0]?.text.startsWith('<session_context>'));
/** All input to a process is logged under the id that the process started with, also after `/clear` and `/resume`. */
const InputHistory = z.array(z.object({ sessionId: z.string(), message: z.string(), timestamp: z.coerce.date() }));

type Input = z.infer<typeof InputHistory>[number];
/** Gemini appends this record to a chat each time that it loads it. */
const LoadRecord = z.object({ $set: z.object({ sessionId: z.string() }) });

const CLEAR_COMMAND = /^\/(?:clear|new)(?:\s|$)/;
/** Opens the list of chats, in which the user selects one or cancels. */
const BROWSE_COMMAND = /^\/(?:resume|chat)(?:\s|$)/;
const QUIT_COMMAND = /^\/(?:quit|exit)$/;
const RESUME_COMMAND_LINE = 'gemini --resume';

/** Matches a message of the user that is `prompt`, if given, and is not older than `since`. */
const createMessageSchema = (prompt?: string, since?: Date): typeof UserMessage =>
  UserMessage.refine(
    ({ content, displayContent = content, timestamp }) =>
      timestamp >= (since ?? timestamp) &&
      (prompt === undefined || displayContent.some(({ text }) => isSamePrompt(text, prompt))),
  );

export function getGeminiHome(env: Environment): string {
  return join(env.GEMINI_CLI_HOME || getHomeDirectory(env), '.gemini');
}

/**
 * Returns the chat that the pane last showed, or `empty` for a new chat without a prompt. It begins at the chat in which
 * the pane's last process started, and follows the input that Gemini has logged for that process.
 */
export async function findGeminiConversation(
  context: PaneLaunchContext,
  startedAt: number,
  prompt?: string,
): Promise<Chat | 'empty' | undefined> {
  const { resumed, otherPanes = [] } = context.evidence ?? {};
  const project = await findProjectDirectory(context);
  if (project === undefined) return undefined;
  const allChats = await listChatsSince(project, startedAt);
  const chats = await filterByRecord(allChats, UserMessage);
  const history = (await readJson(join(project, 'logs.json'), InputHistory)) ?? [];
  const usedIds = new Set([...allChats.map(({ id }) => id), ...history.map(({ sessionId }) => sessionId)]);
  const firstId =
    resumed?.conversation ??
    // Only a headless run reports the id.
    chats.find(({ id }) => id === context.evidence?.id)?.id ??
    (usedIds.has(context.conversation)
      ? context.conversation
      : (await findFirstChat(context, chats, usedIds, startedAt, prompt))?.id);

  const since = resumed?.at ?? startedAt;
  const input = history.filter(({ sessionId, timestamp }) => sessionId === firstId && timestamp.getTime() > since);
  const first = chats.find(({ id }) => id === firstId) ?? (resumed?.isEmpty ? 'empty' : undefined);
  const otherTranscripts = otherPanes.flatMap(({ transcript }) => transcript ?? []);
  return followInput(first, input, chats, otherTranscripts);
}

/** For a pane that was started without `--session-id`: the chat that received its prompt. */
async function findFirstChat(
  { evidence }: PaneLaunchContext,
  chats: Chat[],
  usedIds: Set<string>,
  startedAt: number,
  prompt: string | undefined,
): Promise<Chat | undefined> {
  const { firstTurnEndedAt = Infinity, otherPanes = [] } = evidence ?? {};
  const isOtherPanes = ({ id, path }: Chat): boolean =>
    otherPanes.some(
      (other) => other.conversation === id || other.id === id || (other.transcript === path && !other.isDuplicate),
    );
  const candidates = await filterByRecord(
    chats.filter((chat) => chat.createdAt.getTime() >= startedAt && !isOtherPanes(chat)),
    createMessageSchema(prompt),
  );
  const mayBeOtherPanes = otherPanes.some(({ isDuplicate, conversation }) => isDuplicate && !usedIds.has(conversation));
  const remaining = mayBeOtherPanes ? candidates : await followRestarts(candidates, firstTurnEndedAt);
  return selectConversation(remaining, RESUME_COMMAND_LINE, { mayBeOtherPanes });
}

/**
 * `--resume` briefly writes a second, empty file that ends in the same short id, and some releases leave it there. The
 * next start of Gemini then deletes every file with that suffix. Gemini finds a chat by the id inside its file, so this
 * changes the suffix of the file name. Returns the new path.
 */
export async function protectFromCleanup({ id, path }: Chat): Promise<string> {
  const suffix = `-${id.slice(0, SHORT_ID_LENGTH)}.jsonl`;
  const marker = `-${id.slice(-SHORT_ID_LENGTH).replace(/\W/g, '0')}`;
  if (!path.endsWith(suffix) && !path.endsWith(`${marker}.jsonl`)) return path;
  const stem = path.replace(new RegExp(`(?:${marker}(?:-[^-/]+)?)?\\.jsonl$`), '');
  const newPath = `${stem}${marker}.jsonl`;
  // The link of `prepareSessionLoad` holds the newer text if Gemini has replaced that file.
  const linkPath = `${stem}${marker}${suffix}`;
  const source = (await findFirstRecord(linkPath, SessionStart)) ? linkPath : path;
  await rename(source, newPath);
  // rename(2) keeps both names of one file.
  await rm(linkPath, { force: true });
  return newPath;
}

/**
 * ACP's `session/load` finds a chat only by the suffix that `protectFromCleanup` removes. So the chat gets a second
 * name with that suffix, and a cleanup can delete only that name.
 */
export async function prepareSessionLoad(context: PaneLaunchContext, chat: Chat): Promise<void> {
  const path = await protectFromCleanup(chat);
  await releaseChosenId({ ...context, conversation: chat.id });
  await link(path, path.replace(/\.jsonl$/, `-${chat.id.slice(0, SHORT_ID_LENGTH)}.jsonl`));
}

/**
 * Removes the chat of a run that ended before its first prompt, because `--session-id` refuses an id that exists.
 * Returns false if that chat has a prompt.
 */
export async function releaseChosenId(context: PaneLaunchContext): Promise<boolean> {
  const project = await findProjectDirectory(context);
  const suffix = `-${context.conversation.slice(0, SHORT_ID_LENGTH)}.jsonl`;
  for (const path of project === undefined ? [] : await listDirectoryPaths(join(project, 'chats'))) {
    const isChosen =
      path.endsWith(suffix) && (await findFirstRecord(path, SessionStart))?.sessionId === context.conversation;
    if (!isChosen) continue;
    if (await findFirstRecord(path, UserMessage)) return false;
    await rm(path, { force: true });
  }
  return true;
}

async function findProjectDirectory({ cwd, env }: LaunchContext): Promise<string | undefined> {
  const directory = await resolveRealPath(cwd);
  for (const project of await listDirectoryPaths(join(getGeminiHome(env), 'tmp'))) {
    const root = await readFile(join(project, '.project_root'), 'utf8').catch(() => '');
    if (root && (await resolveRealPath(root.trim())) === directory) return project;
  }
  return undefined;
}

/** Returns the chats written since `startedAt`, oldest first. */
async function listChatsSince(project: string, startedAt: number): Promise<Chat[]> {
  const chats: Chat[] = [];
  for (const path of await listDirectoryPaths(join(project, 'chats'))) {
    const modifiedAt = await getModificationTime(path);
    const start = modifiedAt >= startedAt ? await findFirstRecord(path, SessionStart) : undefined;
    if (start) chats.push({ id: start.sessionId, createdAt: start.startTime, modifiedAt, path });
  }
  return chats.sort((a, b) => a.createdAt.getTime() - b.createdAt.getTime());
}

async function filterByRecord(chats: Chat[], schema: z.ZodType): Promise<Chat[]> {
  const matching: Chat[] = [];
  for (const chat of chats) if (await findFirstRecord(chat.path, schema)) matching.push(chat);
  return matching;
}

/**
 * A restart abandons the chat and gives the first prompt to a new one. After `firstTurnEndedAt`, that cannot be
 * distinguished from another Gemini with the same prompt, so both chats remain.
 */
async function followRestarts(chats: Chat[], firstTurnEndedAt: number): Promise<Chat[]> {
  let remaining = chats.slice(0, 1);
  for (const next of chats.slice(1)) {
    const continued = await filterByRecord(remaining, z.object({ timestamp: z.coerce.date().min(next.createdAt) }));
    if (continued.length === remaining.length) continue;
    remaining = next.createdAt.getTime() <= firstTurnEndedAt ? [next] : [...remaining, next];
  }
  return remaining;
}

/** Returns the chat of a process that started in `first` and has received `input`. */
async function followInput(
  first: Chat | 'empty' | undefined,
  input: Input[],
  chats: Chat[],
  otherTranscripts: string[],
): Promise<Chat | 'empty' | undefined> {
  const index = input.findLastIndex(({ message }) => CLEAR_COMMAND.test(message) || BROWSE_COMMAND.test(message));
  const command = input[index];
  if (!command) return first;
  const laterInput = input.slice(index + 1).filter(({ message }) => !QUIT_COMMAND.test(message));
  const modified = chats.filter((chat) => chat.modifiedAt >= command.timestamp.getTime());

  if (CLEAR_COMMAND.test(command.message)) {
    const [next] = laterInput;
    if (!next) return 'empty';
    const created = modified.filter(({ createdAt }) => createdAt >= command.timestamp && createdAt <= next.timestamp);
    const recipients = await findRecipients(created, laterInput);
    // A custom command is logged by its name, and stored as the prompt that it expands to.
    return selectConversation(recipients ?? created, RESUME_COMMAND_LINE, { mayBeOtherPanes: !recipients }) ?? 'empty';
  }
  const recipients = await findRecipients(modified, laterInput);
  if (recipients?.length === 1) return recipients[0];
  const previous = await followInput(first, input.slice(0, index), chats, otherTranscripts);
  const others = (recipients ?? modified).filter((chat) => chat !== previous && !otherTranscripts.includes(chat.path));
  return selectConversation(await filterByRecord(others, LoadRecord), RESUME_COMMAND_LINE) ?? previous;
}

/** Narrows `chats` to those that hold the prompts in `input`. Undefined if none holds any. */
async function findRecipients(chats: Chat[], input: Input[]): Promise<Chat[] | undefined> {
  let recipients: Chat[] | undefined;
  for (const { message, timestamp } of input) {
    const matching = await filterByRecord(recipients ?? chats, createMessageSchema(message, timestamp));
    if (matching.length > 0) recipients = matching;
    if (recipients?.length === 1) break;
  }
  return recipients;
}
