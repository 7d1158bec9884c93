import { expect, test } from 'vitest';
import type { AgentEvent } from '#protocol/conversation';
import { CodexSession } from './codex-session.ts';

const APPROVAL = {
  id: 7,
  method: 'item/commandExecution/requestApproval',
  params: { threadId: 'first', turnId: 'turn', itemId: 'item', command: 'make' },
};
const TUI_DENIAL = { id: 7, result: { decision: 'cancel' } };
const createThreadResponse = (id: number, threadId: string, fields = {}) => ({
  id,
  result: { thread: { id: threadId, ephemeral: false, source: 'vscode', ...fields } },
});

function openSession() {
  const written: { id?: unknown }[] = [];
  const events: (AgentEvent & { id?: string })[] = [];
  const session = new CodexSession(
    { writeToServer: (message) => written.push(message), post: (event) => events.push(event), onThreadOpened() {} },
    { sandbox: 'read-only' },
  );
  const opening = session.onTuiMessage({ id: 1, method: 'thread/resume', params: { sandbox: null } });
  session.onServerMessage(createThreadResponse(1, 'first'));
  expect(events.splice(0)).toEqual([{ type: 'conversation', id: 'first', isEmpty: false }]);
  return { session, written, events, opening };
}

test('the flags of the pane apply to the first conversation', () => {
  expect(openSession().opening).toMatchObject({ params: { sandbox: 'read-only' } });
});

test('only the first answer reaches the server', async () => {
  const fleetFirst = openSession();
  fleetFirst.session.onServerMessage(APPROVAL);
  expect(fleetFirst.events).toMatchObject([{ type: 'permission_request', text: 'approve Shell: make' }]);
  await fleetFirst.session.operations.answer!(fleetFirst.events[0]!.id!, { type: 'approve' });
  expect(fleetFirst.session.onTuiMessage(TUI_DENIAL)).toBeUndefined();
  expect(fleetFirst.written).toEqual([{ id: 7, result: { decision: 'accept' } }]);

  const { session, events, written } = openSession();
  session.onServerMessage(APPROVAL);
  expect(session.onTuiMessage(TUI_DENIAL)).toEqual(TUI_DENIAL);
  expect(await session.operations.answer!(events[0]!.id!, { type: 'approve' })).toEqual({ isAccepted: false });
  expect([written, events[1]?.type]).toEqual([[], 'request_resolved']);
});

test('a prompt waits for the conversation that the TUI is opening, and its response is not forwarded', async () => {
  const { session, written } = openSession();
  session.onTuiMessage({ id: 2, method: 'thread/start', params: {} });
  session.onTuiMessage({ id: 3, method: 'thread/resume', params: { threadId: 'subagent' } });
  const prompted = session.operations.prompt!('go');
  session.onServerMessage(createThreadResponse(2, 'second'));
  session.onServerMessage(createThreadResponse(3, 'subagent', { source: { subAgent: {} } }));
  await expect.poll(() => written).toMatchObject([{ method: 'turn/start', params: { threadId: 'second' } }]);
  expect(session.onServerMessage({ id: written[0]!.id, error: { message: 'no such thread' } })).toBe(false);
  await expect(prompted).rejects.toThrow('no such thread');
});
