import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { createPaneSocket, getRequestOutcome, openConnection } from '../security/callers.ts';
import { addSettings, AgentFixture } from './fixture.ts';
import { OPENCODE, SETTINGS } from './opencode.ts';
import { PI } from './pi.ts';

/** The mock model reports 12,000 input tokens and 42 output tokens for each request. */
const PRICED_REQUEST_USD = (12_000 * 1 + 42 * 10) / 1e6;

const readEvents = async ({ host, pane }: AgentFixture) => (await host.runJson('transcript', pane)).events;
const waitForReply = (fixture: AgentFixture, message: string) => fixture.expectPane({ state: 'done', message });

async function runTurn(fixture: AgentFixture, reply: string): Promise<void> {
  await fixture.sendPrompt(`topic ${reply} SAY<<${reply}>>`);
  await waitForReply(fixture, reply);
}

async function answerItem(fixture: AgentFixture, text: string, ...answer: string[]): Promise<string> {
  const { id } = await fixture.expectItem({ state: 'blocked', message: expect.stringContaining(text) });
  await fixture.host.runOrThrow('answer', id, ...answer);
  return id;
}

async function expectEvent(fixture: AgentFixture, expected: object): Promise<void> {
  await fixture.waitUntil(async () =>
    expect(await readEvents(fixture)).toContainEqual(expect.objectContaining(expected)),
  );
}

/** Returns the inodes of the sockets that the agent and its child processes have open. */
function listAgentSockets({ host }: AgentFixture): string[] {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const variables = readFileSync(`/proc/${pid}/environ`, 'utf8');
      if (!variables.includes('FLEET_HOOK_COMMAND=') || !variables.includes(`HOME=${host.home}\0`)) return [];
      const targets = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
      return targets.flatMap((target) => /^socket:\[(\d+)/.exec(target)?.[1] ?? []);
    } catch {
      // Not a process, or it has just changed.
      return [];
    }
  });
}

function listListeningSockets(): string[] {
  const readRows = (name: string) =>
    (existsSync(`/proc/net/${name}`) ? readFileSync(`/proc/net/${name}`, 'utf8') : '')
      .split('\n')
      .map((row) => row.trim().split(/\s+/));
  return [
    ...[...readRows('tcp'), ...readRows('tcp6')].filter((row) => row[3] === '0A').map((row) => row[9]!),
    ...readRows('unix')
      .filter((row) => row[3] === '00010000')
      .map((row) => row[6]!),
  ];
}

/** The agent listens on nothing, and the daemon gives another pane neither this pane's channel nor its open request. */
async function expectChannelPrivate(fixture: AgentFixture, item: string): Promise<void> {
  const { host, pane } = fixture;
  const sockets = await fixture.waitUntil(() => {
    const found = listAgentSockets(fixture);
    expect(found).not.toEqual([]);
    return found;
  });
  expect(listListeningSockets().filter((inode) => sockets.includes(inode))).toEqual([]);

  const other = openConnection(await createPaneSocket(host, 'other', ['--grant', `send:${pane}`]));
  const stream = other.open({ method: 'channel.open', params: { id: 'other', pane } }, () => {});
  const sendMessage = (message: object) =>
    void stream.send({ part: Buffer.from(JSON.stringify(message)), isLast: true });
  const events = [{ type: 'user_message', text: 'from another pane' }];
  // One of these is the agent's process id, in a confined pane or outside one.
  for (const sender of [2, 3, 4, (await host.getPane(pane)).pid])
    sendMessage({ type: 'event', number: sender, event: { sender, events } });
  sendMessage({ type: 'hello' });
  await stream.ended;
  expect(await getRequestOutcome(other, { method: 'answer', params: { item, answer: { type: 'approve' } } })).toBe(
    'denied',
  );
  expect(JSON.stringify(await readEvents(fixture))).not.toContain('from another pane');
  expect(fixture.hasFile('approved')).toBe(false);
}

/** Requires a first prompt that runs `touch approved`, and then replies "first". */
async function checkChannel(fixture: AgentFixture): Promise<void> {
  const { host, pane, model } = fixture;
  await fixture.expectItem({ state: 'blocked', kind: 'permission' });
  await host.runOrThrow('daemon', 'restart');
  const { id } = await fixture.expectItem({ kind: 'permission', message: expect.stringContaining('touch approved') });

  await expectChannelPrivate(fixture, id);

  const answers = await Promise.all([1, 2].map(() => host.runFleet('answer', id, 'approve')));
  expect(answers.map(({ code }) => code)).toEqual(expect.arrayContaining([0, 1]));
  await waitForReply(fixture, 'first');
  expect(fixture.hasFile('approved')).toBe(true);
  await fixture.expectPane({ usage: { input_tokens: 24_000, output_tokens: 84, cached_tokens: 0, cost_usd: null } });
  await expectEvent(fixture, { type: 'turn_end' });
  const types = (await readEvents(fixture)).filter(({ text }) => !text.startsWith('Trust')).map(({ type }) => type);
  for (const type of ['user_message', 'permission_request', 'agent_message', 'turn_end'])
    expect([type, types.filter((each) => each === type).length]).toEqual([type, 1]);
  await expectEvent(fixture, { type: 'tool_call', status: 'completed' });

  await fixture.sendPrompt('RUN<<touch denied>>');
  await answerItem(fixture, 'touch denied', 'deny');
  await fixture.expectPane({ state: 'idle' });
  await expectEvent(fixture, { type: 'tool_call', status: 'cancelled' });

  await fixture.sendPrompt('RUN<<touch interrupted>>');
  await fixture.expectItem({ message: expect.stringContaining('touch interrupted') });
  await host.runOrThrow('interrupt', pane);
  await fixture.expectPane({ state: 'idle' });
  expect([fixture.hasFile('denied'), fixture.hasFile('interrupted')]).toEqual([false, false]);

  await fixture.sendPrompt('ASK SAY<<noted>>');
  await answerItem(fixture, 'Which colour', 'dark\u2028teal');
  await waitForReply(fixture, 'noted');
  expect(fixture.countInModelRequest('dark\u2028teal')).toBe(1);

  await fixture.sendPrompt('RUN<<sh hold.sh go>>');
  await fixture.expectPane({ activity: 'tool' });
  await host.runOrThrow('send', '--steer', pane, 'instead SAY<<steered>>');
  fixture.releaseHold('go');
  await waitForReply(fixture, 'steered');

  let followed = '';
  const follower = host.spawn(['fleet', 'transcript', pane, '--follow', '--json']);
  follower.stdout.on('data', (chunk) => (followed += chunk));
  await fixture.sendPrompt('SLOW SLOW SLOW');
  await vi.waitFor(() => expect(followed).toMatch(/agent_message_chunk[^}]*tick1/), { timeout: 90_000 });
  follower.kill();
  await host.runOrThrow('interrupt', pane);
  await fixture.expectPane({ state: 'idle' });

  expect(await host.runFleet('conversation', 'model', pane, 'absent')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('"absent" is not available'),
  });
  await host.runOrThrow('conversation', 'model', pane, 'priced');
  await runTurn(fixture, 'priced');
  expect(model.turns.at(-1)).toMatchObject({ model: 'priced' });
  await fixture.expectPane({ usage: expect.objectContaining({ cost_usd: expect.closeTo(PRICED_REQUEST_USD, 6) }) });

  await fixture.sendPrompt('FAIL401');
  await fixture.expectPane({ state: 'error', message: expect.stringContaining('401') });
  await expectEvent(fixture, { type: 'error', text: expect.stringContaining('401') });
}

async function checkCompaction(fixture: AgentFixture): Promise<void> {
  await fixture.host.runOrThrow('conversation', 'compact', fixture.pane);
  await expectEvent(fixture, { type: 'compaction', text: expect.stringContaining('Mock title') });
}

async function checkConversationTree(fixture: AgentFixture): Promise<void> {
  const { host, pane } = fixture;
  const runCommand = (name: string, ...args: string[]) => host.runJson('conversation', name, pane, ...args);
  const listTopics = (...topics: string[]) =>
    topics.filter((topic) => fixture.countInModelRequest(`topic ${topic}`) > 0);
  await runTurn(fixture, 'left');
  const { conversation, tree } = await runCommand('ls');
  const findPrompt = (topic: string) => tree.find(({ text }) => text.startsWith(`topic ${topic}`));

  await runCommand('switch', findPrompt('left').id);
  await runTurn(fixture, 'right');
  expect(listTopics('priced', 'left', 'right')).toEqual(['priced', 'right']);
  const siblings = (await runCommand('ls')).tree.filter(({ parent }) => parent === findPrompt('left').parent);
  expect(siblings.map(({ active }) => active)).toEqual([false, true]);

  expect((await host.runFleet('conversation', 'fork', pane, 'absent')).code).toBe(1);
  const fork = await runCommand('fork', findPrompt('priced').id);
  await runTurn(fixture, 'forked');
  expect(listTopics('priced', 'right', 'forked')).toEqual(['forked']);
  expect((await runCommand('ls')).conversations).toMatchObject([
    { id: fork.conversation, current: true },
    { id: conversation, current: false },
  ]);

  expect(await runCommand('switch', conversation)).toMatchObject({ conversation, model: 'mock/priced' });
  expect(await runCommand('thinking', 'high')).toMatchObject({ thinking_level: 'high' });
  await runTurn(fixture, 'back');
  expect(listTopics('right', 'forked')).toEqual(['right']);
  expect(await host.runOrThrow('conversation', 'ls', pane)).toMatch(/├ topic left[^]*├ topic right/);
  expect(readFileSync((await runCommand('export', 'page.html')).path, 'utf8')).toMatch(/^<!DOCTYPE html>/i);
}

async function openPiFixture(options?: { trusted: boolean }): Promise<AgentFixture> {
  const fixture = await AgentFixture.open(PI, options);
  const { host } = fixture;
  const { mock } = JSON.parse(readFileSync(join(host.home, '.pi/agent/models.json'), 'utf8')).providers;
  mock.models.push({ id: 'priced', reasoning: true, cost: { input: 1, output: 10, cacheRead: 0, cacheWrite: 0 } });
  addSettings(host, '.pi/agent/models.json', { providers: { mock } });
  addSettings(host, '.pi/agent/settings.json', { compaction: { keepRecentTokens: 1 } });
  host.writeConfig('[agents.pi]\nscreen_rules = false\n');
  return fixture;
}

const FIRST_PROMPT = 'RUN<<touch approved>> SAY<<first>>';

test('OpenCode is operated through its plugin, without screen rules', async () => {
  const fixture = await AgentFixture.open(OPENCODE);
  const { host } = fixture;
  const { mock } = JSON.parse(readFileSync(join(host.home, SETTINGS), 'utf8')).provider;
  mock.models.priced = { ...mock.models['mock-model'], cost: { input: 1, output: 10 } };
  addSettings(host, SETTINGS, { provider: { mock } });
  host.writeConfig('[agents.opencode]\nscreen_rules = false\n');
  await fixture.startAgent(FIRST_PROMPT);
  await checkChannel(fixture);

  await fixture.sendPrompt('ASKTWO SAY<<both>>');
  await answerItem(fixture, 'Which colour', 'Blue', 'barn-sized');
  await waitForReply(fixture, 'both');
  expect(fixture.countInModelRequest('barn-sized')).toBe(1);
  await checkCompaction(fixture);
  expect(await host.runFleet('conversation', 'ls', fixture.pane)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('opencode'),
  });
});

test('Pi is operated through its extension, without screen rules', async () => {
  const fixture = await openPiFixture();
  await fixture.startAgent(FIRST_PROMPT);
  await checkChannel(fixture);
  await checkConversationTree(fixture);
  expect((await fixture.host.runFleet('conversation', 'export', fixture.pane, 'page.html')).stderr).toContain('EEXIST');
  await checkCompaction(fixture);
});

test('headless Pi asks for trust first, and is operated through its RPC mode', async () => {
  const fixture = await openPiFixture({ trusted: false });
  const { host } = fixture;
  addSettings(host, '.pi/agent/settings.json', { retry: { enabled: true, maxRetries: 1, baseDelayMs: 10 } });
  host.writeFile(
    'home/my project/.pi/extensions/broken.js',
    `export default (pi) => pi.registerCommand('broken', { handler() { throw new Error('extension failure'); } });`,
  );
  await host.runOrThrow('run', '--name', fixture.pane, '--headless', '--agent', 'pi', FIRST_PROMPT);
  await answerItem(fixture, 'Trust', 'approve');
  await fixture.expectItem({ message: expect.stringContaining('touch approved') });
  await checkChannel(fixture);

  await host.runOrThrow('send', '--raw', fixture.pane, '/broken');
  await expectEvent(fixture, { type: 'error', text: expect.stringContaining('extension failure') });
  await fixture.sendPrompt('FAIL500');
  await fixture.expectPane({ state: 'error', message: expect.stringContaining('500') });
  await expectEvent(fixture, { type: 'retry' });
  await checkConversationTree(fixture);
  await checkCompaction(fixture);
});
