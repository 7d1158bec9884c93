// Reads Pi's session files: a header, and then one entry for each line, which names its parent.
import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { StoredConversation, TreeNode } from '#protocol/methods/pi';
import { tryParseJson } from '../system/small-file.ts';
import { getMessageText } from './pi-events.ts';
import { type PiEntry, piEntrySchema } from './pi-records.ts';
import { getModificationTime, listDirectoryPaths } from './session-files.ts';

const MAX_TEXT_LENGTH = 200;
/** Enough for a message with several images. A longer line is skipped. */
const MAX_LINE_LENGTH = 64 * 1024 * 1024;
/** The newest conversations are listed. */
const MAX_CONVERSATIONS = 200;

const summarizeText = (text: string): string => text.slice(0, MAX_TEXT_LENGTH).replace(/\s+/g, ' ').trim();

/** Splits on LF only, because Pi does not escape U+2028. Yields nothing unless `path` is a regular file. */
async function* readEntries(path: string): AsyncGenerator<PiEntry> {
  // The path comes from the pane, and opening a FIFO would block.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch(() => undefined);
  try {
    if (!file || !(await file.stat()).isFile()) return;
    let incompleteLine = '';
    for await (const chunk of file.createReadStream({ encoding: 'utf8', autoClose: false }) as AsyncIterable<string>) {
      const lines = chunk.split('\n');
      lines[0] = incompleteLine + lines[0];
      incompleteLine = lines.pop()!;
      if (incompleteLine.length > MAX_LINE_LENGTH) incompleteLine = '';
      yield* lines.flatMap((line) => piEntrySchema.safeParse(tryParseJson(line)).data ?? []);
    }
  } finally {
    await file?.close();
  }
}

/** `leafId` defaults to the last entry, and is null before the first one. */
export async function readPiTree(path: string, leafId?: string | null): Promise<TreeNode[]> {
  const nodes: TreeNode[] = [];
  /** For each entry, its own node or that of its closest ancestor. */
  const closestNodes = new Map<unknown, TreeNode | undefined>();
  let lastId: string | undefined;
  for await (const { id, parentId, message } of readEntries(path)) {
    const parent = closestNodes.get(parentId);
    const isFinalReply = message?.role === 'assistant' && message.stopReason !== 'toolUse';
    const isNode = message && (message.role === 'user' || isFinalReply);
    if (isNode) {
      const text = summarizeText(getMessageText(message) || message.errorMessage || '');
      nodes.push({ id, parent: parent?.id ?? null, role: isFinalReply ? 'agent' : 'user', text, active: false });
    }
    closestNodes.set(id, isNode ? nodes.at(-1) : parent);
    lastId = id;
  }
  let node = closestNodes.get(leafId === undefined ? lastId : leafId);
  for (; node && !node.active; node = closestNodes.get(node.parent)) node.active = true;
  return nodes;
}

/** Reads up to the first prompt. Undefined for a file that is not a conversation of `cwd`. */
async function readSummary(path: string, cwd: string): Promise<{ id: string; title: string } | undefined> {
  let id: string | undefined;
  for await (const entry of readEntries(path)) {
    if (id === undefined && (entry.type !== 'session' || entry.cwd !== cwd)) return undefined;
    id ??= entry.id;
    if (entry.message?.role === 'user') return { id, title: summarizeText(getMessageText(entry.message)) };
  }
  return id === undefined ? undefined : { id, title: '' };
}

/** Lists the conversations of `cwd` that are stored beside `sessionFile`, newest first. */
export async function listPiConversations(
  sessionFile: string,
  cwd: string,
): Promise<(StoredConversation & { path: string })[]> {
  const paths = (await listDirectoryPaths(dirname(sessionFile))).filter((path) => path.endsWith('.jsonl'));
  const files = await Promise.all(paths.map(async (path) => ({ path, time: await getModificationTime(path) })));
  const conversations = [];
  for (const { path, time } of files.sort((a, b) => b.time - a.time)) {
    const summary = await readSummary(path, cwd);
    const modified = new Date(time).toISOString();
    if (summary) conversations.push({ ...summary, modified, current: path === sessionFile, path });
    if (conversations.length === MAX_CONVERSATIONS) break;
  }
  return conversations;
}
