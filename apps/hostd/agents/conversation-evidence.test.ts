import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import type { Agent, ConversationEvidence, LaunchRequest } from './agent.ts';
import { claude } from './claude.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';
import { PluginAdapter } from './plugin-adapter.ts';

const STARTED = Date.parse('2020-01-02T10:00:00Z');
const PROMPT = 'the same prompt';
const toTime = (seconds: number) => STARTED + seconds * 1000;
const toTimestamp = (seconds: number) => new Date(toTime(seconds)).toISOString();

let home: string;
let request: LaunchRequest;

beforeEach(() => {
  home = realpathSync(mkdtempSync(join(tmpdir(), 'fleet-conversations-')));
  request = { cwd: join(home, 'app'), env: { HOME: home }, args: [], conversation: 'chosen-id', fleetCommand: 'fleet' };
});
afterEach(() => rmSync(home, { recursive: true }));

function writeRecords(relativePath: string, records: unknown[], writtenAt = 100): string {
  const path = join(home, relativePath);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, records.map((record) => `${JSON.stringify(record)}\n`).join(''));
  utimesSync(path, new Date(toTime(writtenAt)), new Date(toTime(writtenAt)));
  return path;
}

async function findResumedId(agent: Agent, evidence: ConversationEvidence): Promise<string | undefined> {
  return (await agent.resume({ ...request, evidence }, STARTED, PROMPT))?.args.at(-1);
}

function findTranscript(agent: Agent, evidence: ConversationEvidence, pid?: number) {
  return agent.createAdapter!(request, STARTED, PROMPT, { getStatus: () => ({}) } as never).findTranscript!(
    evidence,
    pid,
  );
}

const DUPLICATE = { conversation: 'other-id', isDuplicate: true };

describe('codex', () => {
  function writeRollout(id: string, second: number, source: unknown = 'cli'): string {
    const timestamp = toTimestamp(second);
    const records = [
      { type: 'session_meta', payload: { id, cwd: request.cwd, timestamp, source } },
      { timestamp, payload: { type: 'task_started' } },
      { payload: { role: 'user', content: [{ text: PROMPT }] } },
    ];
    return writeRecords(`.codex/sessions/2020/01/02/rollout-${id}.jsonl`, records, second);
  }

  const writeLock = (id: string, second: number) => writeRecords(`.codex/thread-writer-locks/${id}.lock`, [], second);

  async function findWithOpenFiles(paths: string[], evidence = {}) {
    const redirections = paths.map((_, index) => `${index + 3}<"$${index}"`).join(' ');
    const child = spawn('sh', ['-c', `exec ${redirections}; echo; read -r line`, ...paths]);
    onTestFinished(() => void child.kill());
    await once(child.stdout, 'data');
    return findTranscript(codex, evidence, child.pid);
  }

  test('follows the last written rollout that its process has open, except a subagent’s', async () => {
    writeRollout('other', 1);
    writeRollout('other-after-new', 9);
    const open = [writeRollout('a1', 2), writeRollout('a2', 3), writeRollout('a3', 4, { subagent: 'a' })];
    expect(await findWithOpenFiles([...open, writeLock('a3', 4)])).toBe(open[1]);
  });

  test('follows /clear and /resume without a prompt by the locks that its process has open', async () => {
    const [first, second] = [writeRollout('a1', 2), writeRollout('a2', 3)];
    expect(await findWithOpenFiles([first, second, writeLock('a3', 4)])).toBeNull();
    expect(await findWithOpenFiles([first, second, writeLock('a3', 4), writeLock('a1', 5)])).toBe(first);
    expect(await findWithOpenFiles([writeLock('a4', 6)])).toBeUndefined();
  });

  test('resumes the rollout that was followed, and never another pane’s', async () => {
    const [first, second] = [writeRollout('first', 1), writeRollout('second', 2)];
    expect(await findResumedId(codex, { transcript: second })).toBe('second');
    const otherPanes = [first, second].map((transcript) => ({ ...DUPLICATE, transcript }));
    expect(await findResumedId(codex, { otherPanes })).toBeUndefined();
    const launch = await codex.resume({ ...request, evidence: { transcript: second, isEmpty: true } }, STARTED, PROMPT);
    expect(launch?.args).toEqual(['--cd', request.cwd]);
  });

  test('names the candidates if no rollout was followed and the prompt does not identify one', async () => {
    writeRollout('first', 1);
    await expect(findResumedId(codex, { otherPanes: [DUPLICATE] })).rejects.toThrow('candidates are first');
    writeRollout('second', 2);
    await expect(findResumedId(codex, {})).rejects.toThrow('candidates are first, second');
    expect(await findResumedId(codex, { firstTurnEndedAt: toTime(1.5) })).toBe('first');
  });
});

describe('gemini', () => {
  const createMessage = (text: string, second: number) => ({
    type: 'user',
    timestamp: toTimestamp(second),
    content: [{ text }],
  });

  function writeChat(id: string, second: number, ...messages: object[]): string {
    mkdirSync(join(home, '.gemini/tmp/app'), { recursive: true });
    writeFileSync(join(home, '.gemini/tmp/app/.project_root'), request.cwd);
    const opening = [{ sessionId: id, startTime: toTimestamp(second) }, createMessage('<session_context>', second)];
    return writeRecords(`.gemini/tmp/app/chats/session-0-${id.slice(0, 8)}.jsonl`, [...opening, ...messages]);
  }

  function writeHistory(...entries: [sessionId: string, message: string, second: number][]): void {
    const history = entries.map(([sessionId, message, at]) => ({ sessionId, message, timestamp: toTimestamp(at) }));
    writeRecords('.gemini/tmp/app/logs.json', [history]);
  }

  const LOAD_RECORD = { $set: { sessionId: 'older' } };

  test('without a chosen id, names the candidates if another pane may have had the chat', async () => {
    writeChat('first', 1, createMessage(PROMPT, 1));
    writeChat('second', 2, createMessage(PROMPT, 2));
    await expect(findResumedId(gemini, { otherPanes: [DUPLICATE] })).rejects.toThrow('candidates are first, second');
    await expect(findResumedId(gemini, { firstTurnEndedAt: toTime(1.5) })).rejects.toThrow('first, second');
    expect(await findResumedId(gemini, { otherPanes: [{ ...DUPLICATE, conversation: 'second' }] })).toBe('first');
  });

  test('follows /resume into an older chat, and a /clear in the run that resumed it', async () => {
    writeChat('chosen-id', 1, createMessage(PROMPT, 1));
    writeChat('cleared', 30, createMessage('go on', 40));
    writeHistory(
      ['chosen-id', '/resume', 10],
      ['chosen-id', 'go on', 20],
      ['chosen-id', 'only here', 21],
      ['older', '/clear', 30],
      ['older', 'go on', 40],
    );
    writeChat('older', -1000, LOAD_RECORD, createMessage('go on', 20), createMessage('only here', 21));
    expect(await findResumedId(gemini, {})).toBe('older');
    expect(await findResumedId(gemini, { resumed: { at: toTime(25), conversation: 'older' } })).toBe('cleared');
  });

  test('follows /resume without a later prompt, unless it was cancelled', async () => {
    writeChat('chosen-id', 1, createMessage(PROMPT, 1));
    writeChat('other', 2, createMessage('another task', 2));
    writeHistory(['chosen-id', '/resume', 10]);
    expect(await findResumedId(gemini, {})).toBe('chosen-id');
    writeChat('older', -1000, createMessage('old task', -1000), LOAD_RECORD);
    expect(await findResumedId(gemini, {})).toBe('older');
  });

  test('starts an empty chat with a new id after /clear without a later prompt', async () => {
    writeChat('chosen-id', 1, createMessage(PROMPT, 1));
    writeHistory(['chosen-id', '/clear', 10], ['chosen-id', '/quit', 11]);
    const { args, resumed } = (await gemini.resume(request, STARTED, PROMPT))!;
    expect([args, resumed?.isEmpty]).toEqual([['--session-id', resumed?.conversation], true]);
    writeChat(resumed!.conversation!, 21, createMessage('go on', 22));
    expect(await findResumedId(gemini, { resumed: { ...resumed, at: toTime(20) } })).toBe(resumed?.conversation);
  });

  test('names the candidates if two panes received /clear and the same prompts together', async () => {
    writeChat('chosen-id', 1, createMessage(PROMPT, 1));
    writeChat('left', 10.1, createMessage('go on', 20.1));
    writeChat('right', 10.2, createMessage('go on', 20.2));
    writeHistory(['chosen-id', '/clear', 10], ['chosen-id', 'go on', 20]);
    await expect(findResumedId(gemini, {})).rejects.toThrow('candidates are left, right');
  });

  test('gets a chosen id in a worktree that inherits trust', async () => {
    writeRecords('.gemini/settings.json', [{ security: { auth: { selectedType: 'gemini-api-key' } } }]);
    writeRecords('.gemini/trustedFolders.json', [{ [request.cwd]: 'TRUST_FOLDER' }]);
    const worktree = { path: join(home, 'trees/new'), origin: request.cwd, siblings: join(home, 'trees') };
    const { args } = await gemini.start({ ...request, cwd: worktree.path, worktree }, 'go');
    expect(args).toEqual(['--session-id', 'chosen-id', '--prompt-interactive=go']);
  });

  test('gets a chosen id only if no restart is expected, and again after a run without a prompt', async () => {
    const getArgs = async () => (await gemini.start(request, 'go')).args;
    writeRecords('.gemini/settings.json', [{ security: { auth: { selectedType: 'gemini-api-key' } } }]);
    expect(await getArgs()).toEqual(['--prompt-interactive=go']);
    writeRecords('.gemini/trustedFolders.json', [{ [home]: 'TRUST_FOLDER' }]);
    const emptyChat = writeChat('chosen-id', 1);
    writeChat('other', 2, createMessage(PROMPT, 2));
    expect(await findResumedId(gemini, {})).toBeUndefined();
    expect(await getArgs()).toEqual(['--session-id', 'chosen-id', '--prompt-interactive=go']);
    expect(existsSync(emptyChat)).toBe(false);
  });
});

test('claude resumes the conversation that /resume moved it to', async () => {
  writeRecords('.claude/projects/-app/chosen-id.jsonl', [{ type: 'user' }], 1);
  const transcript = writeRecords('.claude/projects/-app/older.jsonl', [{ type: 'user' }, { session_id: 'older' }], 2);
  expect(await findResumedId(claude, { transcript })).toBe('older');
});

test.each(['--flag', '../path', 'two words'])('a plugin cannot report %j as the id of a conversation', (id) => {
  expect(new PluginAdapter(undefined!).onChannelEvent({ events: [{ type: 'conversation', id }] })).toEqual([
    { type: 'conversation', id: '' },
  ]);
});
