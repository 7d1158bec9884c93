import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { codex } from './codex.ts';
import { AgentFixture } from './fixture.ts';

const INPUT_TOKENS = 12_000;
const OUTPUT_TOKENS = 42;

const startHeadless = ({ host }: AgentFixture, prompt: string, agent = 'codex') =>
  host.runOrThrow('run', '--name', 'job', '--agent', agent, '--headless', prompt);

const expectDone = (fixture: AgentFixture, message: string) => fixture.expectPane({ state: 'done', message });

const expectResponseCount = (fixture: AgentFixture, count: number) =>
  fixture.expectPane({
    usage: { input_tokens: count * INPUT_TOKENS, output_tokens: count * OUTPUT_TOKENS, cost_usd: null },
  });

async function readEvents({ host }: AgentFixture, ...types: string[]) {
  return (await host.runJson('transcript', 'job')).events.filter(({ type }) => types.includes(type));
}

async function answerItem(fixture: AgentFixture, expected: object, ...answer: string[]) {
  await fixture.host.runOrThrow('answer', (await fixture.expectItem(expected)).id, ...answer);
}

/** Starts a turn that streams for two minutes. */
async function startSlowTurn(fixture: AgentFixture, name: string) {
  await fixture.sendPrompt(`${'SLOW '.repeat(12)}SAY<<${name}>>`);
  await fixture.waitUntil(() => expect(fixture.countInModelRequest(name)).toBe(1));
  await fixture.expectPane({ state: 'working' });
}

/** After the first turn, steers the second and interrupts the third. */
async function expectSteerAndInterrupt(fixture: AgentFixture) {
  await startSlowTurn(fixture, 'not steered');
  await fixture.host.runOrThrow('send', 'job', 'SAY<<steered>>', '--steer');
  await expectDone(fixture, 'steered');

  await startSlowTurn(fixture, 'not interrupted');
  await fixture.host.runOrThrow('interrupt', 'job');
  await fixture.expectPane({ state: 'idle' });
  await fixture.waitUntil(async () => {
    const reasons = (await readEvents(fixture, 'turn_end')).map((event) => event.stop_reason);
    expect(reasons).toEqual(['end_turn', 'end_turn', 'cancelled']);
  });
}

async function expectCompaction(fixture: AgentFixture) {
  expect(await fixture.host.runFleet('conversation', 'compact', 'job', 'keep the plan')).toMatchObject({ code: 1 });
  await fixture.host.runOrThrow('conversation', 'compact', 'job');
  await fixture.waitUntil(async () => expect(await readEvents(fixture, 'compaction')).toHaveLength(1));
}

async function expectUsageLimit(fixture: AgentFixture) {
  const sentAt = Date.now();
  await fixture.sendPrompt('LIMIT<<3600>>');
  const item = await fixture.expectItem({ resets_at: expect.any(String) });
  const limitedAt = Date.parse(item.resets_at!) - 3_600_000;
  expect(limitedAt).toBeGreaterThanOrEqual(sentAt);
  expect(limitedAt).toBeLessThanOrEqual(Date.now() + 1000);
}

test('a conversation that moves between headless and the TUI has each message and each response once', async () => {
  const fixture = await AgentFixture.open(codex);
  const { host } = fixture;
  // Each subagent makes two requests, and ends after its parent's turn.
  const prompts = [
    'DELEGATE<<RUN<<sh hold.sh first>>>> SAY<<one>>',
    'DELEGATE<<RUN<<sh hold.sh second>>>> RUN<<echo out>> SAY<<two>>',
    'SAY<<three>>',
  ] as const;
  const continueWith = async (flag: string, prompt: string) => {
    await host.runOrThrow('kill', 'job');
    expect(await host.runOrThrow('resume', 'job', flag)).toContain('earlier conversation');
    await fixture.expectPane({ state: 'idle' });
    await fixture.sendPrompt(prompt);
  };
  await startHeadless(fixture, prompts[0]);
  await expectDone(fixture, 'one');
  fixture.releaseHold('first');
  await expectResponseCount(fixture, 4);

  await continueWith('--tui', prompts[1]);
  await expectDone(fixture, 'two');
  fixture.releaseHold('second');
  await expectResponseCount(fixture, 9);

  await continueWith('--headless', prompts[2]);
  await expectDone(fixture, 'three');
  await expectResponseCount(fixture, 10);
  expect(fixture.model.turns).toHaveLength(10);
  expect(fixture.countInModelRequest(prompts[0])).toBe(1);
  const messages = await readEvents(fixture, 'user_message', 'agent_message');
  expect(messages.map(({ text }) => text)).toEqual([prompts[0], 'one', prompts[1], 'two', prompts[2], 'three']);
  expect(await readEvents(fixture, 'tool_call')).toContainEqual(
    expect.objectContaining({ subject: 'echo out', output: 'out\n' }),
  );
});

test('the TUI can be steered, interrupted and compacted, validates a model, and reports its usage limit', async () => {
  const fixture = await AgentFixture.open(codex);
  await fixture.startAgent('SAY<<ready>>');
  await expectDone(fixture, 'ready');
  await fixture.host.runOrThrow('conversation', 'model', 'job', 'missing');
  await fixture.host.waitForText('job', /Model 'missing' is unavailable/);
  await expectSteerAndInterrupt(fixture);
  await expectCompaction(fixture);
  await expectUsageLimit(fixture);
});

/** Prints the status of a WebSocket handshake with the socket in its argument, or "refused". */
const CONNECT_SCRIPT = `const headers = { connection: 'upgrade', upgrade: 'websocket', 'sec-websocket-version': 13 };
headers['sec-websocket-key'] = Buffer.alloc(16).toString('base64');
const finish = (outcome) => (console.log('handshake', outcome), process.exit());
require('http').get({ socketPath: process.argv[2], headers }, ({ statusCode }) => finish(statusCode))
  .on('upgrade', () => finish(101)).on('error', () => finish('refused'));`;

test('the TUI is answered without screen rules, and neither a tool nor another pane can use its server', async () => {
  const fixture = await AgentFixture.open(codex);
  const { host } = fixture;
  host.writeConfig('[agents.codex]\nscreen_rules = false\n');
  await fixture.startAgent('ESCALATE<<touch approved>> ASKTWO SAY<<answered>>');
  await fixture.expectItem({ message: 'approve Shell: touch approved' });
  await host.runOrThrow('daemon', 'restart');
  await answerItem(fixture, { message: 'approve Shell: touch approved' }, 'approve');
  await answerItem(fixture, { choices: ['Red', 'Blue'] }, 'Blue', 'tiny');
  await expectDone(fixture, 'answered');
  expect(fixture.countInModelRequest('"size":{"answers":["tiny"]}')).toBe(1);

  await fixture.sendPrompt('ESCALATE<<touch denied>>');
  await answerItem(fixture, { message: 'approve Shell: touch denied' }, 'SAY<<understood>>');
  await expectDone(fixture, 'understood');
  expect(['approved', 'denied'].map((file) => fixture.hasFile(file))).toEqual([true, false]);

  const { stdout: commandLines } = await host.exec(['ps', '-eww', '-o', 'args']);
  const socketPath = commandLines.split(`--cd ${host.cwd} --remote unix://`)[1]?.split(' ')[0];
  writeFileSync(join(host.cwd, 'connect.cjs'), CONNECT_SCRIPT);
  const command = `node connect.cjs ${socketPath}`;
  expect(await host.runInPane('other', command)).toContain('handshake refused');
  await fixture.sendPrompt(`ESCALATE<<test -S ${socketPath} && ${command}>> SAY<<tried>>`);
  await answerItem(fixture, { message: expect.stringContaining(command) }, 'approve');
  await expectDone(fixture, 'tried');
  expect(fixture.countInModelRequest('handshake refused')).toBe(1);
});

test('headless Codex can be steered, interrupted and compacted, changes its model, and reports its usage limit', async () => {
  const fixture = await AgentFixture.open(codex);
  await startHeadless(fixture, 'SAY<<ready>>');
  await expectDone(fixture, 'ready');
  await fixture.host.runOrThrow('conversation', 'model', 'job', 'other-model');
  await expectSteerAndInterrupt(fixture);
  expect(fixture.model.turns.at(-1)).toMatchObject({ model: 'other-model' });
  await expectCompaction(fixture);
  await expectUsageLimit(fixture);
});

test('headless Codex asks for trust without storing it, and its requests are answered, also after a daemon restart', async () => {
  const fixture = await AgentFixture.open(codex, { trusted: false });
  const { host } = fixture;
  host.writeConfig('[agents.writer]\nextends = "codex"\nargs = ["--sandbox", "workspace-write"]\n');
  const configPath = join(host.home, '.codex/config.toml');
  const config = readFileSync(configPath, 'utf8');
  await startHeadless(fixture, 'RUN<<touch sandboxed>> ESCALATE<<touch approved>> ASKTWO SAY<<answered>>', 'writer');
  await answerItem(fixture, { message: expect.stringMatching(/trust/i) }, 'approve');

  await fixture.expectItem({ message: 'approve Shell: touch approved' });
  await host.runOrThrow('daemon', 'restart');
  await answerItem(fixture, { message: 'approve Shell: touch approved' }, 'approve');
  await answerItem(fixture, { choices: ['Red', 'Blue'] }, 'Blue', 'tiny');
  await expectDone(fixture, 'answered');
  expect(fixture.countInModelRequest('"colour":{"answers":["Blue"]}')).toBe(1);
  expect(fixture.countInModelRequest('"size":{"answers":["tiny"]}')).toBe(1);

  await fixture.sendPrompt('ESCALATE<<touch denied>>');
  await answerItem(fixture, { message: 'approve Shell: touch denied' }, 'SAY<<understood>>');
  await expectDone(fixture, 'understood');

  await fixture.sendPrompt('ASK');
  await answerItem(fixture, { choices: ['Red', 'Blue'] }, 'deny');
  await fixture.expectPane({ state: 'idle' });

  expect(['sandboxed', 'approved', 'denied'].map((file) => fixture.hasFile(file))).toEqual([true, true, false]);
  expect(readFileSync(configPath, 'utf8')).toBe(config);
});

test("headless Codex in a worktree inherits trust, takes its sandbox from its flags, and has fleet's tools", async () => {
  const fixture = await AgentFixture.open(codex);
  const { host } = fixture;
  const outsidePath = join(host.home, 'outside');
  host.writeConfig('[agents.reader]\nextends = "codex"\nargs = ["--sandbox", "read-only"]\n');
  await host.runOrThrow('task', 'add', 'migrate the schema', '--id', 'schema');
  const prompt = `WRITE<<${outsidePath}>> SAY<<written>>`;
  await host.runOrThrow('fan', prompt, '--agents', 'reader', '--name', 'job', '--headless');
  fixture.pane = 'job/reader';
  await answerItem(fixture, { message: `approve Edit: ${outsidePath}` }, 'approve');
  await expectDone(fixture, 'written');
  expect(readFileSync(outsidePath, 'utf8')).toBe('written by the mock model\n');

  // A turn can start before the MCP server has connected.
  await fixture.waitUntil(async () => {
    if ((await host.getPane(fixture.pane)).state === 'done') await fixture.sendPrompt('FLEET<<task_claim>>');
    const { active_tasks, blocked } = await host.runJson('status');
    expect([...active_tasks, ...blocked]).toContainEqual(expect.objectContaining({ id: 'schema', pane: fixture.pane }));
  });
});
