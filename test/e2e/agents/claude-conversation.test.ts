import { expect, test } from 'vitest';
import { CONTINUATION_PROMPT } from '#arbiter/usage-limit';
import { shellQuote } from '#protocol/text';
import type { ConversationEvent } from '#protocol/conversation';
import { claude, SETTINGS } from './claude.ts';
import { addSettings, AgentFixture } from './fixture.ts';

const REPLY_PRICE_USD = (12_000 * 3 + 42 * 15) / 1e6;

async function readEvents({ host, pane }: AgentFixture): Promise<ConversationEvent[]> {
  return (await host.runJson('transcript', pane)).events;
}

/** Waits until the messages, tool calls and turn ends of the transcript are `expected`. */
function expectConversation(fixture: AgentFixture, expected: string[]): Promise<void> {
  return fixture.waitUntil(async () => {
    const summaries = (await readEvents(fixture)).flatMap((event) => {
      if (event.type === 'user_message' || event.type === 'agent_message') return `${event.type} ${event.text}`;
      if (event.type === 'tool_call') return `${event.name} ${event.status}`;
      return event.type === 'turn_end' ? event.stop_reason : [];
    });
    expect(summaries).toEqual(expected);
  });
}

/** Opens a fixture whose model has a known list price, and whose subagents run in the foreground. */
async function openPricedFixture(): Promise<AgentFixture> {
  const fixture = await AgentFixture.open(claude);
  Object.assign(fixture.host.env, { ANTHROPIC_MODEL: 'claude-sonnet-4-5', CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: '1' });
  return fixture;
}

/** Waits until the pane has the tokens and the cost of every model request. */
async function expectUsage(fixture: AgentFixture): Promise<void> {
  const count = fixture.model.turns.length;
  // Claude Code's cost also includes requests that are in no transcript, such as the one for a title.
  const cost = expect.toSatisfy((usd: number) => {
    const replyCount = Math.round(usd / REPLY_PRICE_USD);
    return replyCount >= count && replyCount <= fixture.model.countReplies();
  });
  await fixture.expectPane({ usage: { input_tokens: count * 12_000, output_tokens: count * 42, cost_usd: cost } });
}

function expectRequest(fixture: AgentFixture, text: string) {
  return fixture.expectItem({
    message: expect.stringContaining(text),
    choices: expect.arrayContaining([expect.any(String)]),
  });
}

async function answerRequest(fixture: AgentFixture, text: string, ...answers: string[]): Promise<void> {
  await fixture.host.runOrThrow('answer', (await expectRequest(fixture, text)).id, ...answers);
}

/** The cells that need no screen: approve, deny with a reason, questions, and deny. */
async function expectRequestsAnswered(fixture: AgentFixture): Promise<void> {
  await answerRequest(fixture, 'touch approved', 'approve');
  await answerRequest(fixture, 'touch refused', 'not that file ASKTWO ASKMANY RUN<<touch denied>>');
  await answerRequest(fixture, 'Which colour', 'Blue', 'barn-sized');
  await fixture.waitUntil(() => expect(fixture.countInModelRequest('"How big should it be?"="barn-sized"')).toBe(1));
  await answerRequest(fixture, 'Which colour', 'Red', 'Blue');
  await answerRequest(fixture, 'touch denied', 'deny');
  await fixture.expectPane({ state: 'idle' });
  expect(['approved', 'refused', 'denied'].map((file) => fixture.hasFile(file))).toEqual([true, false, false]);
  expect(['not that file', '="Red, Blue"'].map((text) => fixture.countInModelRequest(text))).toEqual([1, 1]);
}
const REQUESTS_PROMPT = 'RUN<<touch approved>> RUN<<touch refused>>';

async function expectTurnControl(fixture: AgentFixture): Promise<void> {
  const { host, pane } = fixture;
  await fixture.sendPrompt('RUN<<sh hold.sh go>> SAY<<steered>>');
  await fixture.expectPane({ tool: 'Bash: sh hold.sh go' });
  await host.runOrThrow('send', pane, 'use tabs', '--steer');
  fixture.releaseHold('go');
  await fixture.expectPane({ state: 'done' });
  expect(fixture.countInModelRequest('use tabs')).toBe(1);

  await fixture.sendPrompt('RUN<<sh hold.sh never>>');
  await fixture.expectPane({ tool: 'Bash: sh hold.sh never' });
  await host.runOrThrow('interrupt', pane);
  await fixture.expectPane({ state: 'idle', tool: null });

  await host.runOrThrow('conversation', 'compact', pane);
  await fixture.waitUntil(async () =>
    expect(await readEvents(fixture)).toContainEqual(expect.objectContaining({ type: 'compaction' })),
  );
  await fixture.sendPrompt('FAIL500');
  await fixture.expectPane({ state: 'error', message: expect.stringContaining('500') });
}

function useSubscription({ host }: AgentFixture): void {
  delete host.env.ANTHROPIC_AUTH_TOKEN;
  host.env.CLAUDE_CODE_OAUTH_TOKEN = 'dummy';
}

async function startHeadless(fixture: AgentFixture, prompt: string): Promise<void> {
  await fixture.host.runOrThrow('run', '--name', fixture.pane, '--agent', 'claude', '--headless', prompt);
}

test("the conversation, tokens and cost include a subagent and a resume, and the user's status line stays", async () => {
  const fixture = await openPricedFixture();
  const { host, pane } = fixture;
  addSettings(host, SETTINGS, {
    statusLine: { type: 'command', command: `grep -q total_cost_usd && echo 'my own line'` },
  });
  const prompt = 'DELEGATE<<be a subagent>> RUN<<sh fail.sh>> SAY<<first>>';
  await fixture.startAgent(prompt);
  await fixture.expectTurnDone('first');
  await expectUsage(fixture);
  await fixture.waitUntil(async () => expect(await host.runOrThrow('peek', pane)).toContain('my own line'));

  await host.runOrThrow('kill', pane);
  await host.runOrThrow('resume', pane);
  await fixture.sendPrompt('SAY<<second>>');
  await fixture.expectTurnDone('second');
  await expectUsage(fixture);
  await expectConversation(fixture, [
    `user_message ${prompt}`,
    'Agent in_progress',
    'Agent completed',
    'Bash in_progress',
    'Bash failed',
    'agent_message first',
    'end_turn',
    'user_message SAY<<second>>',
    'agent_message second',
    'end_turn',
  ]);
  expect(await readEvents(fixture)).toContainEqual(
    expect.objectContaining({ output: expect.stringContaining('broken') }),
  );
});

test('without screen rules, requests are answered through the hook', async () => {
  const fixture = await AgentFixture.open(claude);
  fixture.host.writeConfig('[agents.claude]\nscreen_rules = false\nargs = ["--permission-mode", "plan"]\n');
  // Otherwise the model has to search for the plan tool first.
  fixture.host.env.ENABLE_TOOL_SEARCH = 'false';
  await fixture.startAgent(`PLAN<<>> ${REQUESTS_PROMPT}`);
  await answerRequest(fixture, 'the plan: written by the mock model', 'approve');
  await expectRequestsAnswered(fixture);
});

test('a request survives a daemon kill, takes one answer, and is not reachable from another pane', async () => {
  const fixture = await AgentFixture.open(claude);
  const { host } = fixture;
  host.writeConfig('[agents.claude]\nscreen_rules = false\n');
  await fixture.startAgent('RUN<<touch first>> RUN<<touch second>> SAY<<finished>>');
  const { id } = await expectRequest(fixture, 'touch first');

  const forged = JSON.stringify({
    hook_event_name: 'PermissionRequest',
    tool_name: 'Bash',
    tool_input: { command: 'forged' },
  });
  const script = `echo ${shellQuote(forged)} | fleet hook --wait; echo "hook: $?"; fleet answer ${id} approve; echo "answer: $?"`;
  expect(await host.runInPane('other', script)).toMatch(/^hook: 0\n.*answer: [1-9]/s);
  expect((await host.listInboxItems()).filter(({ state }) => state === 'blocked')).toMatchObject([{ id }]);
  expect(fixture.hasFile('first')).toBe(false);

  process.kill((await host.getDaemonStatus()).pid, 'SIGKILL');
  const restored = await expectRequest(fixture, 'touch first');
  const results = await Promise.all([1, 2].map(() => host.runFleet('answer', restored.id, 'approve')));
  expect(results.map(({ code }) => code).sort((a, b) => a! - b!)).toEqual([0, 1]);

  const second = await expectRequest(fixture, 'touch second');
  await fixture.pressKeys('Do you want to proceed', ['Escape']);
  expect((await host.runFleet('answer', second.id, 'approve')).code).toBe(1);
  expect([fixture.hasFile('first'), fixture.hasFile('second')]).toEqual([true, false]);
});

test('steering, interrupt and compaction in the TUI', async () => {
  const fixture = await AgentFixture.open(claude);
  await fixture.startAgent('SAY<<ready>>');
  await fixture.expectTurnDone('ready');
  await expectTurnControl(fixture);
});

test.each(['tui', 'headless'])('a usage limit has its reset time (%s)', async (mode) => {
  const fixture = await AgentFixture.open(claude);
  useSubscription(fixture);
  const earliestReset = Date.now() + 3_600_000;
  await (mode === 'tui' ? fixture.startAgent('LIMIT<<3600>>') : startHeadless(fixture, 'LIMIT<<3600>>'));
  const item = await fixture.expectItem({ kind: 'usage_limit' });
  expect(new Date(item.resets_at!).getTime()).toSatisfy(
    (time) => time >= earliestReset && time <= Date.now() + 3_601_000,
  );
});

test('in the TUI, a turn that the usage limit ended continues once after the reset', async () => {
  const fixture = await AgentFixture.open(claude);
  useSubscription(fixture);
  await fixture.startAgent('LIMIT<<5>>');
  await fixture.expectTurnDone('Mock turn complete.');
  await fixture.sendPrompt('SAY<<later>>');
  await fixture.expectTurnDone('later');
  expect([fixture.model.turns.length, fixture.countInModelRequest(CONTINUATION_PROMPT)]).toEqual([3, 1]);
});

test('headless: trust, requests, steering, interrupt, model, compaction and a failed turn', async () => {
  const fixture = await AgentFixture.open(claude, { trusted: false });
  const { host } = fixture;
  const hooks = { SessionStart: [{ hooks: [{ type: 'command', command: 'touch project-hook' }] }] };
  host.writeFile('home/my project/.claude/settings.json', JSON.stringify({ hooks }));
  await startHeadless(fixture, REQUESTS_PROMPT);
  const trust = await fixture.expectItem({ state: 'blocked', message: expect.stringContaining('Trust') });
  expect(fixture.hasFile('project-hook')).toBe(false);
  await host.runOrThrow('answer', trust.id, 'approve');
  await expectRequestsAnswered(fixture);
  expect(fixture.hasFile('project-hook')).toBe(true);
  await host.runOrThrow('conversation', 'model', fixture.pane, 'claude-sonnet-4-5');
  await expectTurnControl(fixture);
  expect(fixture.model.turns.at(-1)).toMatchObject({ model: expect.stringContaining('claude-sonnet-4-5') });
});

test('headless: a conversation that moves to the TUI is stored and counted once', async () => {
  const fixture = await openPricedFixture();
  const { host, pane } = fixture;
  const prompt = 'DELEGATE<<be a subagent>> SAY<<first>>';
  await startHeadless(fixture, prompt);
  await fixture.expectPane({ state: 'done', message: 'first', driver: 'headless' });
  await expectUsage(fixture);

  await host.runOrThrow('kill', pane);
  await host.runOrThrow('resume', pane, '--tui');
  await fixture.sendPrompt('SAY<<second>>');
  await fixture.expectTurnDone('second');
  await expectUsage(fixture);
  await expectConversation(fixture, [
    `user_message ${prompt}`,
    'Agent in_progress',
    'Agent completed',
    'agent_message first',
    'end_turn',
    'user_message SAY<<second>>',
    'agent_message second',
    'end_turn',
  ]);
});
