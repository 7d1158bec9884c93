import { mkdirSync, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { agentEventSchema } from '#protocol/conversation';
import { createRolloutParser } from './codex-events.ts';
import { createSubagentFinder } from './codex-rollouts.ts';

const TIME = Date.parse('2027-01-02T12:00:00Z');
const createLine = (payload, type = 'event_msg') => ({ timestamp: new Date(TIME).toISOString(), type, payload });
const createItem = (item) => createLine({ type: 'item_completed', item });
const parseLines = (lines, startedAt = TIME) =>
  lines.flatMap(createRolloutParser(startedAt)).map((event) => agentEventSchema.parse(event));

test('a recorded rollout gives each message, call and end of turn once, in order', () => {
  const text = readFileSync(new URL('transcripts/codex.jsonl', import.meta.url), 'utf8');
  const events = parseLines(
    text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).filter(({ type }) => type !== 'context');
  expect(events.map((event) => `${event.type} ${event.text ?? event.status ?? event.stop_reason}`)).toEqual([
    'user_message ESCALATE<<sleep 3; exit 2>> ASK SAY<<bye>>',
    ...['in_progress', 'failed', 'in_progress', 'completed'].map((status) => `tool_call ${status}`),
    'agent_message bye',
    'turn_end end_turn',
    ...['ESCALATE<<touch y>>', 'RUN<<sleep 20>>'].flatMap((prompt) => [
      `user_message ${prompt}`,
      'tool_call in_progress',
      'tool_call cancelled',
      'turn_end cancelled',
    ]),
  ]);
  expect(events[1].input).toMatchObject({ cmd: 'sleep 3; exit 2' });
  expect(events[4].output).toContain('teal');
});

test('items give reasoning, interim messages, diffs and the output of tools', () => {
  const changes = { '/a': { type: 'add', content: 'new\n' }, '/b': { type: 'update', unified_diff: '@@' } };
  const result = { content: [{ type: 'image' }, { type: 'text', text: 'no task' }] };
  const events = parseLines(
    [
      { type: 'Reasoning', id: '1', summary_text: ['first', 'second'] },
      { type: 'AgentMessage', id: '2', content: [{ text: 'editing' }], phase: 'commentary' },
      { type: 'FileChange', id: '3', status: 'completed', changes },
      { type: 'McpToolCall', id: '4', status: 'failed', tool: 'claim', arguments: {}, result },
      { type: 'ContextCompaction', id: '5' },
    ].map(createItem),
  );
  expect(events.filter(({ status }) => status !== 'in_progress')).toMatchObject([
    { type: 'reasoning', text: 'first\n\nsecond' },
    { type: 'agent_message', is_interim: true },
    {
      name: 'Edit',
      diffs: [
        { path: '/a', old_text: null, new_text: 'new\n' },
        { path: '/b', patch: '@@' },
      ],
    },
    { name: 'claim', status: 'failed', output: 'no task' },
    { type: 'compaction' },
  ]);
});

test('the tokens of a response count only for a pane that had started before it', () => {
  const usage = { input_tokens: 100, cached_input_tokens: 60, output_tokens: 7 };
  const payload = { thread_id: 'thread', model: 'gpt', usage, thread_token_usage: { total_tokens: 500 } };
  const lines = [createLine(payload, 'token_usage_record')];
  expect(parseLines(lines)).toEqual([
    { type: 'usage', id: 'thread:500', model: 'gpt', input_tokens: 100, cached_tokens: 60, output_tokens: 7 },
  ]);
  expect(parseLines(lines, TIME + 1)).toEqual([]);
});

test.each([
  { percents: [100, 40], resetsAt: '1970-01-01T01:00:00.000Z' },
  { percents: [100, 100], resetsAt: '1970-01-01T02:00:00.000Z' },
  { percents: [99, 40], resetsAt: undefined },
])('a usage limit with windows at $percents resets at $resetsAt', ({ percents, resetsAt }) => {
  const [primary, secondary] = percents.map((percent, index) => ({
    used_percent: percent,
    resets_at: 3600 * (index + 1),
  }));
  const error = { message: 'limit', codex_error_info: 'usage_limit_exceeded' };
  const lines = [
    createLine({ type: 'token_count', info: null, rate_limits: { primary, secondary } }),
    createLine({ type: 'task_complete', turn_id: 'turn', last_agent_message: null, error }),
  ];
  expect(parseLines(lines)).toEqual([
    { type: 'usage_limit', id: 'turn', text: 'limit', resets_at: resetsAt },
    { type: 'turn_end', id: 'turn', stop_reason: 'error' },
  ]);
  expect(parseLines(lines, TIME + 1).map(({ type }) => type)).toEqual(['error', 'turn_end']);
});

test("each subagent of a conversation is found once, and another conversation's is not", async () => {
  const home = mkdtempSync(join(tmpdir(), 'codex-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const directory = join(home, 'sessions/2027/01/02');
  mkdirSync(directory, { recursive: true });
  const writeRollout = (id, rootId, length = Infinity) => {
    const path = join(directory, `rollout-${id}.jsonl`);
    const source = id === rootId ? 'cli' : { subagent: {} };
    const line = createLine({ id, session_id: rootId, cwd: '/', timestamp: TIME, source }, 'session_meta');
    writeFileSync(path, JSON.stringify(line).slice(0, length));
    utimesSync(path, TIME / 1000 + 1, TIME / 1000 + 1);
    return path;
  };
  const findSubagents = createSubagentFinder({ CODEX_HOME: home }, TIME);
  const [root, child] = [writeRollout('first', 'first'), writeRollout('child', 'first')];
  writeRollout('unrelated', 'second');
  writeRollout('late', 'first', 20);
  expect(await findSubagents(root)).toEqual([child]);
  const late = writeRollout('late', 'first');
  expect(await findSubagents(root)).toEqual([late]);
});
