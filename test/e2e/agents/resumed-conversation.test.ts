import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { getStatePath } from '../../support/files.ts';
import type { AgentDescription } from './description.ts';
import { OPENCODE } from './opencode.ts';
import { AgentFixture } from './fixture.ts';

const openFixture = (name: string) =>
  AgentFixture.open(name === 'opencode' ? OPENCODE : ({ name } as AgentDescription));

async function sendAndWait(fixture: AgentFixture, label: string): Promise<void> {
  await fixture.sendPrompt(`topic ${label} SAY<<reply to ${label}>>`);
  await fixture.host.waitForInbox(({ items }) =>
    items.some(({ address, message }) => address === fixture.pane && message === `reply to ${label}`),
  );
}

/** Resumes `pane`, and returns the labels of the earlier prompts that are in the next model request. */
async function listResumedTopics(fixture: AgentFixture, pane: string, labels: string[]): Promise<string[]> {
  fixture.pane = pane;
  expect(await fixture.host.runOrThrow('resume', pane)).toContain('earlier conversation');
  await fixture.host.runOrThrow('wait', pane, '--until', 'idle');
  await sendAndWait(fixture, 'resumed');
  return labels.filter((label) => fixture.countInModelRequest(`topic ${label}`) > 0);
}

test.each(['codex', 'gemini'])(
  'two %s panes with the same prompt and directory each resume their own conversation',
  async (name) => {
    const fixture = await openFixture(name);
    const panes = ['left', 'right'];
    await Promise.all(panes.map((pane) => fixture.startAgent('the same prompt', pane)));
    await fixture.host.runOrThrow('wait', ...panes, '--until', 'done');
    for (fixture.pane of panes) await sendAndWait(fixture, fixture.pane);
    await fixture.host.runOrThrow('send', '--raw', 'right', '/clear');
    await sendAndWait(fixture, 'cleared');
    await fixture.host.runOrThrow('kill', ...panes);

    const labels = [...panes, 'cleared'];
    expect(await listResumedTopics(fixture, 'left', labels)).toEqual(['left']);
    expect(await listResumedTopics(fixture, 'right', labels)).toEqual(['cleared']);
  },
);

test.each(['opencode', 'pi'])('%s resumes the conversation that /new started', async (name) => {
  const fixture = await openFixture(name);
  await fixture.startAgent('topic old');
  await fixture.host.runOrThrow('wait', 'job', '--until', 'done');
  await fixture.host.runOrThrow('send', '--raw', 'job', '/new');
  await sendAndWait(fixture, 'new');
  await fixture.host.runOrThrow('kill', 'job');
  expect(await listResumedTopics(fixture, 'job', ['old', 'new'])).toEqual(['new']);
});

test.each([
  ['codex', '/clear'],
  ['gemini', '/clear'],
  ['opencode', '/new'],
  ['pi', '/new'],
])('%s resumes the empty conversation that %s started', async (name, command) => {
  const fixture = await openFixture(name);
  const { host } = fixture;
  await fixture.startAgent('topic old');
  await host.runOrThrow('wait', 'job', '--until', 'done');
  await host.runOrThrow('send', '--raw', 'job', command);
  const directory = getStatePath(host, 'panes', (await host.getPane('job')).id);
  const readStored = (file: string) => JSON.parse(readFileSync(join(directory, file), 'utf8'));
  const hasCleared = async (): Promise<boolean> => {
    // Gemini logs the command before it clears the screen, and `resume` reads that log.
    if (name === 'gemini') return !(await host.runOrThrow('peek', 'job')).includes('> topic old');
    const { conversation } = readStored('pane.json');
    const { isConversationEmpty, conversationId = conversation } = readStored('state.json').status;
    return name === 'pi' ? conversationId !== conversation : isConversationEmpty === true;
  };
  await fixture.waitUntil(async () => expect(await hasCleared()).toBe(true));
  await host.runOrThrow('kill', 'job');
  expect(await listResumedTopics(fixture, 'job', ['old'])).toEqual([]);
});

test('a resumed Gemini conversation survives the session cleanup of another Gemini start', async () => {
  const fixture = await openFixture('gemini');
  const { host } = fixture;
  await fixture.startAgent('topic kept');
  await fixture.host.runOrThrow('wait', 'job', '--until', 'done');
  await host.runOrThrow('kill', 'job');
  await host.runOrThrow('resume', 'job');
  await host.runOrThrow('kill', 'job');

  // An empty session file. `--resume` leaves one if it is killed during startup, and Gemini 0.61 always does.
  const chats = join(host.home, '.gemini/tmp/my-project/chats');
  const [header = ''] = readFileSync(join(chats, readdirSync(chats)[0]!), 'utf8').split('\n');
  const emptyChat = `session-2030-01-01T00-00-${JSON.parse(header).sessionId.slice(0, 8)}.jsonl`;
  writeFileSync(join(chats, emptyChat), `${header}\n`);
  await fixture.startAgent('another prompt', 'other');
  await fixture.waitUntil(() => expect(readdirSync(chats)).not.toContain(emptyChat));
  await host.runOrThrow('kill', 'other');

  expect(await listResumedTopics(fixture, 'job', ['kept'])).toEqual(['kept']);
});
