import { expect, test } from 'vitest';
import { RowBuilder } from './conversation-rows.ts';

function buildRows(...events: object[]) {
  const builder = new RowBuilder();
  events.forEach((event, index) => builder.addEvent({ sequence: index + 1, time: '', type: '', text: '', ...event }));
  return builder.rows;
}

test('a complete message replaces its deltas, with or without a message_id', () => {
  const rows = buildRows(
    { type: 'agent_thought_chunk', text: 'hm' },
    { type: 'agent_message_chunk', message_id: 'a', text: 'Hel' },
    { type: 'agent_message_chunk', message_id: 'a', text: 'lo' },
    { type: 'reasoning', id: 'r', text: 'hmm' },
    { type: 'agent_message', id: 'a', text: 'Hello.' },
    { type: 'from_a_later_release' },
    { type: 'agent_message_chunk', text: 'Ne' },
    { type: 'agent_message_chunk', text: 'xt' },
  );
  expect(rows).toMatchObject([
    { key: 1, role: 'reasoning', text: 'hmm', isStreaming: false },
    { key: 2, role: 'agent', text: 'Hello.', isStreaming: false },
    { key: 7, role: 'agent', text: 'Next', isStreaming: true },
  ]);
});

test('a tool call is one row, and turn_end closes messages and requests', () => {
  const rows = buildRows(
    { type: 'tool_call', id: 'c', status: 'in_progress', name: 'Bash', subject: 'make' },
    { type: 'permission_request', id: 'p', text: 'Bash: make' },
    { type: 'request_resolved', id: 'p', outcome: 'approved' },
    { type: 'question', id: 'q', text: 'Which?' },
    { type: 'agent_message_chunk', text: 'First' },
    { type: 'turn_end', stop_reason: 'cancelled' },
    { type: 'tool_call', id: 'c', status: 'failed', name: 'Bash', output: 'error 2' },
    { type: 'agent_message_chunk', text: 'Second' },
  );
  expect(rows).toMatchObject([
    { call: { status: 'failed', subject: 'make', output: 'error 2' } },
    { outcome: 'approved' },
    { outcome: 'closed' },
    { text: 'First', isStreaming: false },
    { note: 'cancelled' },
    { text: 'Second', isStreaming: true },
  ]);
});
