import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createInitialStatus } from '#arbiter/status-schema';
import type { AgentEvent } from '#protocol/conversation';
import type { Agent } from './agent.ts';
import { claude } from './claude.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';

const OWN_SESSION = '86145123-cac3-4caa-8905-f666469d3a7f';
const OTHER_SESSION = '67a38254-5a31-46d5-a9f3-7e630b66b0ff';

const HOST = { getStatus: () => createInitialStatus(0), getPid: () => 7, emit() {}, tailFile() {} };

const createParser = (agent: Agent, env = {}) =>
  agent.createAdapter!({ cwd: '/app', env, conversation: OWN_SESSION }, 0, 'go', HOST);

/**
 * Recorded from the pinned CLIs: a failing command, a question, a final message, a denied command and an interrupted
 * one.
 */
function readRecording(agent: Agent): string[] {
  return readFileSync(new URL(`transcripts/${agent.name}.jsonl`, import.meta.url), 'utf8')
    .trim()
    .split('\n');
}

function parseLines(agent: Agent, lines: string[], env = {}): AgentEvent[] {
  const parser = createParser(agent, env);
  return lines.flatMap((line) => parser.onTranscript!(JSON.parse(line)));
}

function summarizeEvents(events: AgentEvent[]): string[] {
  return events.flatMap((event) => {
    if (event.type === 'tool_call' && event.status === 'in_progress')
      return event.subject ? `${event.name}: ${event.subject}` : event.name;
    if (event.type === 'tool_call') return event.status === 'failed' ? 'failed' : 'ended';
    return event.type === 'agent_message' ? `said ${event.text}` : [];
  });
}

const getPercentages = (events: AgentEvent[]) => [
  ...new Set(events.flatMap((d) => (d.type === 'context' ? [d.percent] : []))),
];

test('a call that Gemini has only scheduled has not ended', () => {
  const completed = readRecording(gemini).find(
    (line) => line.includes('Exit Code: 2') && line.includes('"toolCalls"'),
  )!;
  const scheduled = completed.replace('"status":"success"', '"status":"scheduled"');
  expect(summarizeEvents(parseLines(gemini, [scheduled, completed]))).toEqual(['Shell: sleep 3; exit 2', 'failed']);
});

describe.each([
  { agent: claude, shell: 'Bash', ask: 'AskUserQuestion', percent: 1 },
  { agent: codex, shell: 'Shell', ask: 'request_user_input', percent: 6 },
  { agent: gemini, shell: 'Shell', ask: 'Ask User', percent: 1 },
])('the transcript of $agent.name', ({ agent, shell, ask, percent }) => {
  test('reports each tool once, and a denied or interrupted one has not failed', () => {
    const events = parseLines(agent, readRecording(agent));
    expect(summarizeEvents(events).join(' | ')).toBe(
      `${shell}: sleep 3; exit 2 | failed | ${ask} | ended | said bye | ${shell}: touch y | ended | ${shell}: sleep 20 | ended`,
    );
    expect(getPercentages(events)).toEqual([percent]);
  });

  test('never ends a call that is not running, even if records are corrupt, repeated or out of order', () => {
    const corruptedLine = fc
      .tuple(fc.constantFrom(...readRecording(agent)), fc.nat(120), fc.jsonValue())
      .map(([line, at, randomValue]) => {
        let field = 0;
        return JSON.stringify(JSON.parse(line, (_, value) => (field++ === at ? randomValue : value)));
      });
    fc.assert(
      fc.property(fc.array(corruptedLine, { maxLength: 30, size: 'max' }), (lines) => {
        const running = new Set();
        const unmatchedEnds = parseLines(agent, lines).filter((event) => {
          if (event.type !== 'tool_call') return false;
          if (event.status === 'in_progress') running.add(event.id);
          return event.status !== 'in_progress' && !running.delete(event.id);
        });
        expect(unmatchedEnds).toEqual([]);
      }),
      { seed: 7501, numRuns: 100 },
    );
  });
});

test.each([
  [claude, 'claude-opus-5-5', 'claude-haiku-4-5-20251001', 6],
  [claude, 'claude-opus-5-5', 'claude-sonnet-4-5', 6],
  [claude, 'claude-opus-5-5', 'claude-sonnet-4-5[1m]', 1],
  [claude, 'claude-opus-5-5', 'us.anthropic.claude-opus-4-7', 1],
  [claude, 'claude-opus-5-5', 'claude-opus-5-6', 1],
  [claude, 'claude-opus-5-5', 'claude-sonnet-6', 1],
  [claude, 'claude-opus-5-5', 'claude-opus-4-20250514', 6],
  [claude, 'claude-opus-5-5', 'a-local-model', undefined],
  [codex, '190000', 'null', undefined],
  [gemini, 'gemini-2.5-pro', 'gemini-3.1-pro-preview', 1],
  [gemini, 'gemini-2.5-pro', 'gemma-4-31b-it', undefined],
])('context usage is reported only for a known window (%#)', (agent, original, replacement, percent) => {
  const lines = readRecording(agent).map((line) => line.replaceAll(original, replacement));
  expect(getPercentages(parseLines(agent, lines))).toEqual([percent]);
});

test('claude honors the variable that disables the long context window', () => {
  expect(getPercentages(parseLines(claude, readRecording(claude), { CLAUDE_CODE_DISABLE_1M_CONTEXT: '1' }))).toEqual([
    6,
  ]);
});

test("claude ignores a subagent's lines", () => {
  const lines = readRecording(claude).map((line) => line.replace('"isSidechain":false', '"isSidechain":true'));
  expect(parseLines(claude, lines)).toEqual([]);
});

test('codex keeps a slow command running until it has exited', () => {
  const [call, exit, output] = [/"function_call"/, /CommandExecution/, /"function_call_output"/].map((pattern) =>
    readRecording(codex).find((line) => pattern.test(line))!,
  );
  const early = output!.replace('Process exited with code 2', 'Process running with session ID 7');
  expect(summarizeEvents(parseLines(codex, [call!, early]))).toEqual(['Shell: sleep 3; exit 2']);
  expect(summarizeEvents(parseLines(codex, [call!, early, exit!]))).toEqual(['Shell: sleep 3; exit 2', 'failed']);
});

test("gemini does not parse an exit code from a command's output", () => {
  const lines = readRecording(gemini).map((line) => line.replaceAll('Exit Code: 2\\n', 'Exit Code: 2\\nand more\\n'));
  expect(summarizeEvents(parseLines(gemini, lines))).not.toContain('failed');
});

describe("claude's hooks", () => {
  const event = (name: string, fields = {}) => ({ hook_event_name: name, session_id: OWN_SESSION, ...fields });
  const tool = (name: string, fields = {}) =>
    event(name, { tool_use_id: 't', tool_name: 'Bash', tool_input: { command: 'make' }, ...fields });
  const other = { session_id: OTHER_SESSION };

  test.each([
    ['a success', [tool('PreToolUse'), tool('PostToolUse')], ['Bash: make', 'ended']],
    ['a failure that overtakes its start', [tool('PostToolUseFailure'), tool('PreToolUse')], ['Bash: make', 'failed']],
    ['an interrupt', [tool('PreToolUse'), tool('PostToolUseFailure', { is_interrupt: true })], ['Bash: make', 'ended']],
    ['a subagent', [tool('PreToolUse', { agent_id: 'a1' })], []],
    ['a nested agent', [event('SessionStart', { ...other, source: 'startup' }), tool('PreToolUse', other)], []],
    ['/clear', [event('SessionStart', { ...other, source: 'clear' }), tool('PreToolUse', other)], ['Bash: make']],
    ['a path for an id', [event('SessionStart', { session_id: '../x' }), tool('PreToolUse')], ['Bash: make']],
    ['nonsense', [null, 'text', { session_id: OWN_SESSION }], []],
  ])('%s', (_, events, expected) => {
    const parser = createParser(claude);
    expect(summarizeEvents(events.flatMap((each) => parser.onHook!(each)))).toEqual(expected);
  });
});
