import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { reduceStatus, type StatusEvent } from '#arbiter/pane-status';
import { createInitialStatus } from '#arbiter/status-schema';
import { type AgentEvent, agentEventSchema } from '#protocol/conversation';
import { claude } from './claude.ts';
import { claudeProtocol, createProtocolState } from './claude-protocol.ts';

const SESSION = '86145123-cac3-4caa-8905-f666469d3a7f';
const readRecords = (name: string) =>
  readFileSync(new URL(`transcripts/${name}.jsonl`, import.meta.url), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

let home: string;
beforeEach(() => void (home = realpathSync(mkdtempSync(join(tmpdir(), 'fleet-claude-')))));
afterEach(() => {
  vi.useRealTimers();
  rmSync(home, { recursive: true });
});

function writeJson(path: string, value: unknown) {
  mkdirSync(dirname(join(home, path)), { recursive: true });
  writeFileSync(join(home, path), `${JSON.stringify(value)}\n`);
}

/** An adapter whose events go through the status reducer, as in a pane. */
function createPane({ status = createInitialStatus(0), startedAt = 0 } = {}) {
  const events: AgentEvent[] = [];
  const apply = (event: StatusEvent) => {
    status = reduceStatus(status, event, 0);
    adapter.onStatus!(status);
  };
  const emit = (emitted: AgentEvent[]) => {
    events.push(...emitted);
    apply({ type: 'agent_events', events: emitted });
  };
  const host = { getStatus: () => status, getPid: () => 7, emit, tailFile: () => {} };
  const adapter = claude.createAdapter!(
    { cwd: home, env: { HOME: home }, conversation: SESSION },
    startedAt,
    'go',
    host,
  );
  onTestFinished(() => adapter.dispose!());
  return {
    adapter,
    events,
    getStatus: host.getStatus,
    listRequests: () => status.requests?.map(({ message }) => message) ?? [],
    report: (state: 'working' | 'blocked', msg?: string) =>
      apply({ type: 'sequences', events: [{ type: 'report', report: { id: '', state, kind: 'permission', msg } }] }),
    connectHook(command: string, suggestions: unknown[] = []) {
      const controller = new AbortController();
      const input = { tool_name: 'Bash', tool_input: { command }, permission_suggestions: suggestions };
      const hello = { hook_event_name: 'PermissionRequest', ...input };
      const request = vi.fn<(command: unknown) => Promise<void>>(async () => {});
      const connection = {
        id: command,
        hello,
        pid: 8,
        signal: controller.signal,
        request,
        close: () => controller.abort(),
      };
      adapter.onConnection!(connection);
      return connection;
    },
  };
}

describe('the permission hook', () => {
  test('is a request only while the dialog is open, and is released after an answer in the terminal', async () => {
    const pane = createPane();
    const hook = pane.connectHook('make');
    expect(pane.listRequests()).toEqual([]);
    pane.report('blocked');
    expect(pane.listRequests()).toEqual(['approve Bash: make']);
    pane.report('working');
    expect([pane.listRequests(), hook.signal.aborted]).toEqual([[], true]);
    expect(await pane.adapter.channel!.answer!('hook make', { type: 'approve' })).toEqual({ isAccepted: false });
    expect(hook.request).not.toHaveBeenCalled();
  });

  test('is released if its dialog closed before it connected', () => {
    vi.useFakeTimers();
    const pane = createPane();
    const hook = pane.connectHook('make');
    vi.runAllTimers();
    pane.report('blocked');
    expect([pane.events, hook.signal.aborted]).toEqual([[], true]);
  });

  test('gets only its own answer, and the next hook waits for its own dialog', async () => {
    const pane = createPane();
    pane.report('blocked', 'first');
    const rule = { type: 'addRules', behavior: 'allow', rules: [{ toolName: 'Bash', ruleContent: 'make *' }] };
    const [first, second] = [pane.connectHook('make', [rule]), pane.connectHook('ls')];
    first.signal.addEventListener('abort', () => setImmediate(() => pane.report('working')));
    const answer = { type: 'choice', label: 'Yes, and always allow Bash(make *)' } as const;
    expect(await pane.adapter.channel!.answer!('hook make', answer)).toEqual({ isAccepted: true });
    expect(first.request.mock.calls).toMatchObject([
      [{ hookSpecificOutput: { decision: { updatedPermissions: [rule] } } }],
    ]);
    pane.report('blocked', 'second');
    expect([second.request.mock.calls, pane.listRequests().at(-1)]).toEqual([[], 'approve Bash: ls']);
  });

  test('does not reopen a request that was answered in the terminal before it reconnected to a new daemon', () => {
    const before = createPane();
    before.report('blocked', 'first');
    before.connectHook('make');
    const pane = createPane({ status: before.getStatus() });
    pane.report('blocked', 'second');
    expect([pane.connectHook('make').signal.aborted, pane.listRequests()]).toEqual([true, []]);
  });
});

test('the cost and the tokens from before the pane started are not counted', async () => {
  writeJson(`.claude/projects/-app/${SESSION}.jsonl`, { type: 'user' });
  writeFileSync(join(home, `.claude/projects/-app/${SESSION}.jsonl`), '{"type":"cost-state","totalCostUSD":2}\n', {
    flag: 'a',
  });
  const { adapter, events } = createPane({ startedAt: Date.parse('2027-01-02T19:43:29Z') });
  adapter.onHook!({ session_id: SESSION, cost: { total_cost_usd: 2.5 } });
  await vi.waitFor(() => expect(events).toMatchObject([{ type: 'usage', cost_usd: 0.5 }]));
  const usage = readRecords('claude')
    .flatMap((record) => adapter.onTranscript!(record))
    .filter(({ type }) => type === 'usage');
  expect(usage).toHaveLength(2);
});

test.each([
  ['<command-name>/model</command-name>\n<command-args>opus</command-args>', ['/model opus']],
  ['<bash-input>ls</bash-input>', ['!ls']],
  ['<local-command-stdout>Set model</local-command-stdout>', []],
  ['<b>bold</b> ', ['<b>bold</b>']],
])('the stored prompt %j', (content, expected) => {
  const events = createPane().adapter.onTranscript!({ type: 'user', uuid: 'u', message: { content } });
  expect(events).toMatchObject(expected.map((text) => ({ type: 'user_message', text })));
});

describe('launch', () => {
  const createRequest = () => ({
    cwd: join(home, 'app/src'),
    env: { HOME: home },
    args: [],
    conversation: SESSION,
    fleetCommand: 'fleet',
  });

  test("keeps the user's status line command out of argv, and does not override that of a project", async () => {
    writeJson('.claude/settings.json', { statusLine: { type: 'command', command: 'echo secret' } });
    const { args, env } = await claude.start(createRequest(), 'go');
    expect([args.join().includes('secret'), Object.values(env!)]).toEqual([false, ['echo secret']]);
    writeJson('app/.claude/settings.local.json', { statusLine: { type: 'command', command: 'echo project' } });
    expect((await claude.start(createRequest(), 'go')).args.join()).not.toContain('statusLine');
  });

  test.each([
    ['app', true],
    ['app/src', true],
    ['.', false],
    ['other', false],
  ])('headless trust with a decision for %s', async (path, expected) => {
    mkdirSync(join(home, 'app/.git'), { recursive: true });
    writeJson('.claude.json', { projects: { [join(home, path)]: { hasTrustDialogAccepted: true } } });
    expect((await claude.headless!.launch(createRequest())).isTrusted).toBe(expected);
  });
});

test('stream-json emits only valid events, even if records are corrupt, repeated or out of order', () => {
  const corruptedRecord = fc
    .tuple(fc.constantFrom(...readRecords('claude-stream')), fc.nat(60), fc.jsonValue())
    .map(([record, index, randomValue]) => {
      let fieldCount = 0;
      return JSON.parse(JSON.stringify(record), (key, value) => (key && fieldCount++ === index ? randomValue : value));
    });
  const property = fc.property(fc.array(corruptedRecord, { maxLength: 40, size: 'max' }), (records) => {
    const events: AgentEvent[] = [];
    const ignore = () => {};
    const effects = { write: ignore, markReady: ignore, fail: ignore, resolve: ignore, reject: ignore };
    const emit = (...emitted: AgentEvent[]) => void events.push(...emitted);
    const context = {
      ...effects,
      state: createProtocolState({}, 0),
      now: 0,
      createId: () => 'id',
      defer: () => 0,
      emit,
    };
    for (const record of records) claudeProtocol.onRecord(context, record);
    expect(events.filter((event) => !agentEventSchema.safeParse(event).success)).toEqual([]);
  });
  fc.assert(property, { seed: 16, numRuns: 100 });
});
