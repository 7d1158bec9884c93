import { readFileSync } from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createInitialStatus } from '#arbiter/status-schema';
import type { AgentEvent } from '#protocol/conversation';
import { gemini } from './gemini.ts';

/** Reads `records` at once, in a pane that is between turns. */
async function parseRecords(records: unknown[]): Promise<AgentEvent[]> {
  const events: AgentEvent[] = [];
  const status = createInitialStatus(0);
  status.current.state = 'done';
  const emit = (emitted: AgentEvent[]) => {
    events.push(...emitted);
    adapter.onStatus!(status);
  };
  const host = { getStatus: () => status, getPid: () => 7, emit, setPluginPid: () => {}, tailFile: () => {} };
  const adapter = gemini.createAdapter!({ cwd: '/app', env: {}, conversation: 'chosen' }, 0, 'go', host);
  for (const record of records) emit(adapter.onTranscript!(record));
  await yieldToEventLoop();
  return events;
}

const createPrompt = (id: string, text: string) => ({ type: 'user', id, timestamp: '2027-01-02', content: [{ text }] });

test('a chat file gives each prompt, call and turn end once', async () => {
  const lines = readFileSync(new URL('transcripts/gemini.jsonl', import.meta.url), 'utf8')
    .trim()
    .split('\n');
  const events = await parseRecords(lines.map((line) => JSON.parse(line)));
  const summaries = events.flatMap((event) => {
    if (event.type === 'tool_call') return event.status === 'in_progress' ? [] : event.status;
    return event.type === 'turn_end' ? `turn ${event.stop_reason}` : 'text' in event ? event.text : [];
  });
  expect(summaries).toEqual([
    'ESCALATE<<sleep 3; exit 2>> ASK SAY<<bye>>',
    'failed',
    'completed',
    'bye',
    'turn end_turn',
    'ESCALATE<<touch y>>',
    'cancelled',
    'turn cancelled',
    'RUN<<sleep 20>>',
    'cancelled',
    'turn cancelled',
  ]);
  expect(new Set(events.flatMap((event) => (event.type === 'usage' ? event.id : []))).size).toBe(5);
});

test('thoughts count as output, and text before a call does not end the turn', async () => {
  const tokens = { input: 100, output: 10, cached: 60, thoughts: 5, tool: 2 };
  const reply = {
    type: 'gemini',
    id: 'r',
    content: 'first',
    thoughts: [{ subject: 'Plan', description: 'Read' }],
    tokens,
  };
  const events = await parseRecords([reply, { ...reply, toolCalls: [{ id: 'c', name: 'glob', status: 'scheduled' }] }]);
  expect(events[0]).toMatchObject({ type: 'usage', input_tokens: 102, output_tokens: 15, cached_tokens: 60 });
  expect(events).toContainEqual({ type: 'reasoning', id: 'r', text: 'Plan\nRead' });
  expect(events.filter(({ type }) => type === 'turn_end')).toEqual([]);
});

test('the prompts that a compaction writes again are not repeated', async () => {
  const summary = createPrompt('a', '<state_snapshot>goal</state_snapshot>');
  const events = await parseRecords([
    summary,
    createPrompt('b', 'old'),
    { $patch: { removeIds: [] } },
    createPrompt('c', 'new'),
  ]);
  expect(events).toMatchObject([{ type: 'compaction' }, { type: 'user_message', text: 'new' }]);
});
