import fc from 'fast-check';
import { expect, test } from 'vitest';
import { agentEventSchema } from '#protocol/conversation';
import { createPiRpcState, piProtocol } from './pi-headless.ts';

function createContext() {
  const [events, written] = [[], []];
  const context = {
    state: createPiRpcState(),
    now: 0,
    createId: () => 'id',
    write: (record) => void written.push(record),
    emit: (...emitted) => void events.push(...emitted),
    markReady() {},
    fail() {},
    defer: () => 1,
    resolve() {},
    reject() {},
  };
  const receive = (...records: object[]) => records.forEach((record) => piProtocol.onRecord(context, record));
  return { context, events, written, receive };
}

const createDialog = (fields: object) => ({ type: 'extension_ui_request', id: 'd', title: 'Run?', ...fields });
const SCOPES = { method: 'select', options: ['Always allow', 'Allow once', 'No'] };

test.each([
  [{ method: 'confirm' }, { type: 'approve' }, { confirmed: true }],
  [{ method: 'confirm' }, { type: 'choice', label: 'No' }, { confirmed: false }],
  [SCOPES, { type: 'approve' }, { value: 'Allow once' }],
  [SCOPES, { type: 'deny' }, { cancelled: true }],
  [{ method: 'editor' }, { type: 'answers', answers: [['a\nb']] }, { value: 'a\nb' }],
])('the dialog %j accepts %j once', (fields, answer, response) => {
  const { context, written, receive } = createContext();
  receive(createDialog(fields));
  const results = [1, 2].map(() => piProtocol.operations.answer!(context, 'd', answer));
  expect(results).toMatchObject([{ isAccepted: true }, { isAccepted: false }]);
  expect(written).toEqual([{ type: 'extension_ui_response', id: 'd', ...response }]);
});

test('approve never selects a lasting permission, and an expired dialog accepts no answer', () => {
  const { context, receive } = createContext();
  receive(createDialog({ method: 'select', options: ['Always allow', 'No'], timeout: 10 }));
  expect(() => piProtocol.operations.answer!(context, 'd', { type: 'approve' })).toThrow('only once');
  context.now = 10;
  expect(piProtocol.operations.answer!(context, 'd', { type: 'deny' })).toEqual({ isAccepted: false });
});

test('input tokens include the cache, and a failure that was retried does not fail the turn', () => {
  const { events, receive } = createContext();
  const usage = { input: 1, output: 2, cacheRead: 30, cacheWrite: 400, totalTokens: 433, cost: { total: 0 } };
  receive(
    { type: 'message_end', message: { role: 'assistant', timestamp: 1, stopReason: 'error', errorMessage: '500' } },
    { type: 'auto_retry_start', errorMessage: '500' },
    { type: 'message_end', message: { role: 'assistant', timestamp: 2, stopReason: 'stop', usage } },
    { type: 'agent_settled', aborted: false },
  );
  expect(events).toEqual([
    { type: 'retry', text: '500' },
    { type: 'usage', id: '2', input_tokens: 431, output_tokens: 2, cached_tokens: 30, cache_write_tokens: 400 },
    { type: 'context' },
    { type: 'turn_end', stop_reason: 'end_turn' },
  ]);
});

test('any record gives only valid events', () => {
  const types = ['response', 'message_end', 'message_update', 'tool_execution_end', 'compaction_end', 'agent_settled'];
  const keys = ['id', 'command', 'data', 'message', 'role', 'timestamp', 'content', 'usage', 'result', 'summary'];
  const arbitraryFields = fc.object({ key: fc.constantFrom(...keys), maxDepth: 2 });
  fc.assert(
    fc.property(fc.constantFrom(...types), arbitraryFields, (type, fields) => {
      const { events, receive } = createContext();
      receive({ ...fields, type });
      expect(events.filter((event) => !agentEventSchema.safeParse(event).success)).toEqual([]);
    }),
    { seed: 7501, numRuns: 200 },
  );
});
