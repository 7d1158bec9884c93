import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';
import { TestHost } from '../../support/test-host.ts';

async function createHost({ isTrusted }: { isTrusted: boolean }) {
  const model = await startTestModel();
  const host = new TestHost();
  const repository = host.createRepository();
  installRealAgents(host, model, isTrusted ? [repository] : []);
  return { host, model };
}

async function waitForItem(host: TestHost, text: string) {
  const findItem = (items: { id: string; state: string; message: string | null }[]) =>
    items.find(({ state, message }) => state === 'blocked' && message?.includes(text));
  return findItem((await host.waitForInbox(({ items }) => findItem(items))).items)!.id;
}

const waitForReply = (host: TestHost, reply: string) =>
  host.waitForInbox(({ items }) => items.some(({ state, message }) => state === 'done' && message === reply));

test('headless Gemini starts only in a trusted directory, and asks for permission through the inbox', async () => {
  const { host } = await createHost({ isTrusted: false });
  await host.runOrThrow('run', '--name', 'job', '--agent', 'gemini', '--headless', 'RUN<<touch made>> SAY<<ran>>');
  await host.runOrThrow('answer', await waitForItem(host, `Trust ${host.cwd}?`), 'deny');
  const { panes } = await host.runJson('wait', 'job', '--until', 'exit');
  expect(panes).toMatchObject([{ state: 'error', message: expect.stringContaining('is not trusted') }]);
  expect(existsSync(join(host.home, '.gemini/tmp'))).toBe(false);

  await host.runOrThrow('resume', 'job');
  await host.runOrThrow('answer', await waitForItem(host, 'Trust'), 'approve');
  await host.runOrThrow('answer', await waitForItem(host, 'touch made'), 'approve');
  await waitForReply(host, 'ran');
  expect(existsSync(join(host.cwd, 'made'))).toBe(true);
  expect((await host.getPane('job')).usage).toMatchObject({ input_tokens: 24_000, output_tokens: 84 });
  expect(readFileSync(join(host.home, '.gemini/trustedFolders.json'), 'utf8')).toBe('{}');
  await host.runOrThrow('conversation', 'model', 'job', 'gemini-2.5-flash');
});

test('resume moves a conversation of Gemini to the TUI and back, and each message is stored once', async () => {
  const { host, model } = await createHost({ isTrusted: true });
  await host.runOrThrow('run', '--name', 'job', '--agent', 'gemini', '--headless', 'SAY<<one>>');
  await waitForReply(host, 'one');
  for (const [flag, driver, reply] of [
    ['--tui', 'pty', 'two'],
    ['--headless', 'headless', 'three'],
  ] as const) {
    expect(await host.runOrThrow('resume', 'job', flag)).toContain('earlier conversation');
    await host.runOrThrow('send', 'job', `SAY<<${reply}>>`);
    await waitForReply(host, reply);
    expect(await host.getPane('job')).toMatchObject({ driver });
    await expect.poll(() => host.runOrThrow('transcript', 'job', '--last'), { timeout: 60_000 }).toContain(reply);
  }
  // Any start of Gemini in the directory runs its cleanup.
  await host.runOrThrow('kill', 'job');
  expect((await host.exec(['gemini', '--list-sessions'])).stdout).toContain('for this project (1)');
  expect(JSON.stringify(model.turns.at(-1))).toMatch(/SAY<<one>>.*SAY<<two>>.*SAY<<three>>/);
  const { events } = await host.runJson<{ events: { type: string; text: string }[] }>('transcript', 'job');
  expect(events.flatMap(({ type, text }) => (type === 'agent_message' ? text : []))).toEqual(['one', 'two', 'three']);
});
