import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { agentEventSchema } from '#protocol/conversation';
import { codex } from './codex.ts';
import { AppServerSession } from './codex-app-server.fixture.ts';

const COMMAND = { type: 'commandExecution', id: 'call', command: "/bin/bash -lc 'rm a b'", status: 'inProgress' };
const APPROVAL = { turnId: 'turn', itemId: 'call', command: COMMAND.command };
const createUsage = (totalTokens) => {
  const last = { totalTokens: 110, inputTokens: 100, cachedInputTokens: 60, outputTokens: 10 };
  return { tokenUsage: { total: { ...last, totalTokens }, last, modelContextWindow: 1000 } };
};

test('an interrupt and a steer wait for the id of the starting turn', () => {
  const session = AppServerSession.open();
  session.runOperation('prompt', 'go');
  session.runOperation('steer', 'faster');
  session.runOperation('interrupt');
  expect(session.written.at(-1).method).toBe('turn/start');
  session.notify('turn/started', { turn: { id: 'turn', status: 'inProgress' } });
  expect(session.written.slice(-2)).toMatchObject([
    { method: 'turn/steer', params: { expectedTurnId: 'turn', input: [{ text: 'faster' }] } },
    { method: 'turn/interrupt', params: { turnId: 'turn' } },
  ]);
});

test('a rejected prompt ends its turn with the reason, and rejects the calls that waited for it', () => {
  const session = AppServerSession.open();
  session.runOperation('prompt', 'go');
  session.runOperation('interrupt');
  session.receive({ id: session.written.at(-1).id, error: { message: 'too long' } });
  expect(session.events).toMatchObject([
    { type: 'error', text: 'too long' },
    { type: 'turn_end', stop_reason: 'error' },
  ]);
  expect(session.rejections).toEqual(['the turn has ended', 'too long']);
});

test('only the first answer is sent, and a resolved request takes none', () => {
  const session = AppServerSession.openTurn();
  const [first, second] = [0, 1].map((id) => session.request('item/commandExecution/requestApproval', id, APPROVAL));
  expect(first).toMatchObject({ text: 'approve Shell: rm a b', choices: ['Yes', 'No'] });
  session.notify('serverRequest/resolved', { requestId: 1 });
  const results = [first, first, second].map(({ id }) =>
    session.runOperation('answer', id, { type: 'deny', reason: 'no' }),
  );
  expect(results).toEqual([{ isAccepted: true, followUp: 'no' }, { isAccepted: false }, { isAccepted: false }]);
  expect(session.written.filter(({ result }) => result)).toEqual([{ id: 0, result: { decision: 'cancel' } }]);
});

test.each(["/tmp/sh -c 'ls'", "/bin/sh -c 'ls' '; rm a'"])('a request shows all of %s', (command) => {
  const request = AppServerSession.openTurn().request('item/commandExecution/requestApproval', 0, {
    ...APPROVAL,
    command,
  });
  expect(request.text).toBe(`approve Shell: ${command}`);
});

test("a subagent adds only tokens and requests, and its request outlives its parent's turn", () => {
  const session = AppServerSession.openTurn();
  const threadId = 'child';
  session.notify('item/completed', { item: { type: 'subAgentActivity', agentThreadId: threadId, model: 'small' } });
  session.notify('item/started', { threadId, item: COMMAND });
  session.notify('thread/tokenUsage/updated', { threadId, ...createUsage(110) });
  session.request('item/commandExecution/requestApproval', 7, { ...APPROVAL, threadId });
  session.notify('turn/completed', { turn: { id: 'turn', status: 'completed' } });
  expect(session.events).toMatchObject([
    { type: 'usage', id: 'child:110', model: 'small', input_tokens: 100, cached_tokens: 60, output_tokens: 10 },
    { type: 'permission_request' },
    { type: 'turn_end' },
    { type: 'permission_request' },
  ]);
  session.runOperation('answer', session.events.at(-1).id, { type: 'approve' });
  expect(session.written.at(-1)).toEqual({ id: 7, result: { decision: 'accept' } });
});

test('the usage that a resumed thread repeats is not counted', () => {
  const session = AppServerSession.open();
  session.notify('thread/tokenUsage/updated', createUsage(5000));
  expect(session.events).toEqual([{ type: 'context', percent: 11 }]);
});

test('a request that fleet cannot answer gets an error, so that Codex does not wait', () => {
  const session = AppServerSession.openTurn();
  const form = { mode: 'form', serverName: 'db', message: 'name?', requestedSchema: { required: ['name'] } };
  expect(session.request('mcpServer/elicitation/request', 3, form).type).toBe('error');
  expect(session.written.at(-1)).toMatchObject({ id: 3, error: { code: -32_601 } });
});

test('corrupt, repeated and reordered records give only valid events', () => {
  const threadId = 'main';
  const records = [
    { id: 1, result: {} },
    { method: 'item/started', params: { threadId, item: COMMAND } },
    { method: 'item/completed', params: { threadId, item: { ...COMMAND, status: 'failed' } } },
    { method: 'item/commandExecution/requestApproval', id: 0, params: { threadId, ...APPROVAL } },
    { method: 'serverRequest/resolved', params: { threadId, requestId: 0 } },
    { method: 'thread/tokenUsage/updated', params: { threadId, ...createUsage(110) } },
    { method: 'turn/completed', params: { threadId, turn: { id: 'turn', status: 'interrupted' } } },
  ];
  const corruptRecord = fc
    .tuple(fc.constantFrom(...records), fc.nat(30), fc.jsonValue())
    .map(([record, index, value]) => {
      let fieldIndex = 0;
      return JSON.parse(JSON.stringify(record), (key, field) => (key && fieldIndex++ === index ? value : field));
    });
  fc.assert(
    fc.property(fc.array(corruptRecord, { maxLength: 20 }), (corruptRecords) => {
      const session = AppServerSession.openTurn();
      for (const record of corruptRecords) session.receive(record);
      expect(session.events.filter((event) => !agentEventSchema.safeParse(event).success)).toEqual([]);
    }),
    { seed: 16, numRuns: 200 },
  );
});

describe('launch', () => {
  const request = {
    cwd: '/',
    env: { CODEX_HOME: '/missing' },
    conversation: 'unused',
    args: [],
    fleetCommand: '/fleet',
  };

  test.each([
    [
      ['-m', 'gpt', '--sandbox=read-only', '-a', 'never'],
      { model: 'gpt', sandbox: 'read-only', approvalPolicy: 'never' },
    ],
    [['-c', 'default_permissions="fleet"'], { config: { default_permissions: 'fleet' } }],
    [['--yolo'], { sandbox: 'danger-full-access', approvalPolicy: 'never' }],
  ])('the flags %j become parameters of the thread, which has no cwd', async (args, params) => {
    const launch = await codex.headless.launch({ ...request, args });
    expect(launch.state.opening).toEqual({ method: 'thread/start', params });
  });

  test('a flag that the server would ignore is refused', async () => {
    await expect(codex.headless.launch({ ...request, args: ['--search', '--add-dir', '/data'] })).rejects.toThrow(
      'does not support the argument --add-dir',
    );
  });

  test("a repository's trust covers its subdirectories and worktrees, and no directory that only claims it", async () => {
    const root = realpathSync(mkdtempSync(join(tmpdir(), 'codex-')));
    onTestFinished(() => rmSync(root, { recursive: true }));
    for (const path of ['main/src', 'forged', 'other']) mkdirSync(join(root, path), { recursive: true });
    const script =
      'git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a && git worktree add -q ../linked && cp ../linked/.git ../forged';
    execFileSync('sh', ['-c', script], { cwd: join(root, 'main'), env: { PATH: process.env.PATH } });
    writeFileSync(join(root, 'config.toml'), `[projects."${root}/main"]\ntrust_level = "trusted"\n`);
    const launches = ['main/src', 'linked', 'forged', 'other'].map((path) =>
      codex.headless.launch({ ...request, cwd: join(root, path), env: { CODEX_HOME: root } }),
    );
    expect((await Promise.all(launches)).map(({ isTrusted }) => isTrusted)).toEqual([true, true, false, false]);
  });
});
