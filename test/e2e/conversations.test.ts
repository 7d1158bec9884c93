import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, test } from 'vitest';
import { CONTINUATION_PROMPT } from '#arbiter/usage-limit';
import { shellQuote } from '#protocol/text';
import { EVENT_AGENT_CONFIG, installEventAgent } from '../support/event-agent.ts';
import { crashDaemon } from '../support/processes.ts';
import { TestHost } from '../support/test-host.ts';

const POLL = { timeout: 60_000, interval: 200 };
const WORKING = { type: 'state', state: 'working' } as const;
const DONE = { type: 'state', state: 'done' } as const;
const FAILED = { type: 'state', state: 'error' } as const;

const createMessage = (id: string, text = id) => ({ type: 'agent_message', id, text }) as const;
const createUsage = (id: string, input_tokens: number, fields = {}) =>
  ({ type: 'usage', id, model: 'small', input_tokens, output_tokens: 100, cached_tokens: 0, ...fields }) as const;
const createLimit = (id: string, delayMs: number) =>
  ({ type: 'usage_limit', id, text: 'five hours', resets_at: new Date(Date.now() + delayMs).toISOString() }) as const;

async function startAgent(host = new TestHost()) {
  const agent = installEventAgent(host);
  await host.runOrThrow('run', '--name', 'job', '--agent', 'pi', 'go');
  await agent.emit(WORKING);
  await host.runOrThrow('wait', 'job', '--until', 'working');
  return { host, ...agent };
}

async function waitForItem(host: TestHost, text: string) {
  const { items } = await host.waitForInbox((inbox) => inbox.items.some(({ message }) => message?.includes(text)));
  expect(items).toHaveLength(1);
  return items[0]!;
}

describe('transcript', () => {
  test('--follow gets each event once over a link, across a crash of the agent’s daemon', async () => {
    const laptop = new TestHost();
    const { host, emit } = await startAgent(await laptop.linkHost());
    await expect.poll(() => laptop.listPanes(), POLL).toHaveLength(1);
    const follower = laptop.spawn(['fleet', 'transcript', 'build:job', '--follow', '--json']);
    const lines = createInterface(follower.stdout)[Symbol.asyncIterator]();
    const received: string[] = [];
    const readUntil = async (last: string) => {
      while (!received.at(-1)?.endsWith(last))
        received.push(...JSON.parse((await lines.next()).value).events.map((each) => `${each.sequence} ${each.text}`));
    };
    await emit({ type: 'user_message', text: 'go' }, { type: 'agent_message_chunk', text: 'o' }, createMessage('one'));
    await readUntil('one');
    await Promise.all([crashDaemon(host), emit({ type: 'agent_message_chunk', text: 't' }, createMessage('two'))]);
    await emit(createMessage('one'), createMessage('three'));
    await readUntil('three');
    expect(received).toEqual(['1 go', '2 o', '3 one', '4 t', '5 two', '6 three']);
    expect(await host.runOrThrow('transcript', 'job', '--after', '1')).toBe('agent: one\nagent: two\nagent: three\n');
  });

  test('--last is complete, control characters stay text, and a pane needs the read grant', async () => {
    const { host, emit } = await startAgent();
    expect(await host.runFleet('transcript', 'job', '--last')).toMatchObject({ code: 1, stdout: '' });
    const text = `\x1b]0;title\x07${'ü😀 line\n'.repeat(30_000)}`;
    await emit(createMessage('long', text), DONE);
    await host.runOrThrow('wait', 'job');
    expect(await host.runOrThrow('transcript', 'job', '--last')).toBe(text);
    expect(await host.runOrThrow('transcript', 'job')).toMatch(/^agent: \ufffd\]0;title\ufffdü😀 line\n {2}ü/);
    const script = 'fleet transcript job --last | head -1; echo';
    expect(await host.runInPane('denied', script)).toContain('lacks the grant read:job');
    expect(await host.runInPane('allowed', script, '--grant', 'read:job')).toContain('ü😀 line');
    expect((await host.runFleet('transcript', 'allowed')).stderr).toContain('has no transcript');
  });
});

test('requests are answered once through the channel, also after a daemon restart', async () => {
  const { host, emit, readCommands } = await startAgent();
  await emit({ type: 'permission_request', id: 'first', text: 'Bash: make' });
  const permission = await waitForItem(host, 'Bash: make');
  await host.runOrThrow('daemon', 'restart');
  const results = await Promise.all([1, 2].map(() => host.runFleet('answer', permission.id, 'use ninja')));
  expect(results.map(({ code }) => code).sort((a, b) => a! - b!)).toEqual([0, 1]);

  const questions = [
    { text: 'Color?', choices: ['Red', 'Blue'] },
    { text: 'Name?', choices: [] },
    { text: 'Parts?', choices: ['Tests', 'Docs, short'], is_multiple: true },
  ];
  await emit({ type: 'question', id: 'second', text: 'Color?', questions });
  const question = await waitForItem(host, 'Color?');
  expect(question).toMatchObject({ kind: 'question', choices: ['Red', 'Blue'] });
  expect(await host.runFleet('answer', question.id, 'approve')).toMatchObject({ code: 1 });
  await host.runOrThrow('answer', question.id, 'Blue');
  await host.runOrThrow('answer', (await waitForItem(host, 'Name?')).id, 'a, b', 'Docs, short, Tests');

  await emit({ type: 'permission_request', id: 'answered-in-terminal', text: 'Bash: rm' });
  const late = await host.runFleet('answer', (await waitForItem(host, 'Bash: rm')).id, 'approve');
  expect([late.code, late.stderr]).toEqual([1, expect.stringContaining('already answered')]);
  expect(await host.listInboxItems()).toEqual([]);
  expect(readCommands()).toEqual([
    ['answer', 'first', { type: 'deny', reason: 'use ninja' }],
    ['answer', 'second', { type: 'answers', answers: [['Blue'], ['a, b'], ['Docs, short', 'Tests']] }],
    ['answer', 'answered-in-terminal', { type: 'approve' }],
  ]);
});

test('a tool of the pane cannot change the text of an open request, also not after a daemon restart', async () => {
  const host = new TestHost();
  const { emit, readCommands } = installEventAgent(host);
  const agentProgram = shellQuote(join(host.bin, 'pi'));
  const relabel = [
    { type: 'request_resolved', id: 'real', outcome: 'closed' },
    { type: 'permission_request', id: 'other', text: 'Bash: ls' },
  ];
  const hookInput = shellQuote(JSON.stringify({ sender: 1, events: relabel, news: relabel }));
  // The agent is stopped, so that the tool is the first process that connects to the new daemon.
  const script = `${agentProgram} & agent=$!; until [ -e stop ]; do sleep 0.1; done
    kill -STOP $agent; echo stopped; until [ -e post ]; do sleep 0.1; done
    echo ${hookInput} | fleet hook; ${agentProgram} --post ${shellQuote(JSON.stringify(relabel))}
    kill -CONT $agent; echo finished; wait`;
  host.env.PATH = `${dirname(host.writeFile('home/wrapper/pi', `#!/bin/sh\n${script}\n`, 0o755))}:${host.env.PATH}`;
  await host.runOrThrow('run', '--name', 'job', '--agent', 'pi', 'go');
  await emit(WORKING, { type: 'permission_request', id: 'real', text: 'Bash: rm' });
  const item = await waitForItem(host, 'Bash: rm');
  writeFileSync(join(host.cwd, 'stop'), '');
  await host.waitForText('job', 'stopped');
  await host.runOrThrow('daemon', 'restart');
  writeFileSync(join(host.cwd, 'post'), '');
  await host.waitForText('job', 'finished');

  expect(await host.listInboxItems()).toEqual([item]);
  await host.runOrThrow('answer', item.id, 'deny');
  expect(readCommands()).toEqual([['answer', 'real', { type: 'deny' }]]);
});

test('steer, interrupt and model use the channel, and a missing operation names the agent', async () => {
  const { host, readCommands } = await startAgent();
  await host.runOrThrow('send', 'job', 'also the docs', '--steer');
  await host.runOrThrow('conversation', 'model', 'job', 'large');
  const compaction = await host.runFleet('conversation', 'compact', 'job');
  expect([compaction.code, compaction.stderr]).toEqual([1, expect.stringContaining('pi in job does not support')]);
  expect(await host.runOrThrow('interrupt', 'job')).toBe('job: interrupted\n');
  expect(await host.runOrThrow('interrupt', 'job')).toBe('job: no turn was running\n');
  await host.runOrThrow('send', 'job', 'try again', '--steer');
  expect(readCommands()).toEqual([
    ['steer', 'also the docs'],
    ['setModel', 'large'],
    ['interrupt'],
    ['prompt', 'try again'],
  ]);
});

test('usage counts each message once, applies prices, and outlasts clean and rm', async () => {
  const host = new TestHost();
  host.createRepository();
  const { emit } = installEventAgent(host);
  await host.runOrThrow('fan', 'go', '--name', 'f', '--agents', 'pi');
  await emit(WORKING, createUsage('a', 500), createUsage('a', 1000, { cached_tokens: 400 }), DONE);
  await host.runOrThrow('wait', 'f');
  await crashDaemon(host);
  await emit(createUsage('a', 1000, { cached_tokens: 400 }), createMessage('bye'), createUsage('b', 2000));
  const tokens = { input_tokens: 3000, output_tokens: 200, cached_tokens: 400 };
  await expect.poll(async () => (await host.getPane('f/pi')).usage, POLL).toEqual({ ...tokens, cost_usd: null });

  host.writeConfig(`${EVENT_AGENT_CONFIG}[prices.small]\ninput = 10\ncached_input = 1\noutput = 100\n`);
  const usage = { ...tokens, cost_usd: 0.0464 };
  expect(await host.runOrThrow('ls')).toContain('3.2k tok $0.05');
  expect(await host.runJson('compare', 'f')).toMatchObject({ usage, attempts: [{ usage }] });
  await host.runOrThrow('clean', 'f');
  expect(await host.runJson('usage', '--by', 'fan')).toEqual({ rows: [{ key: 'f', ...usage }], total: usage });
  await host.runOrThrow('restore', 'f');
  expect((await host.getPane('f/pi')).usage).toEqual(usage);
  expect(await host.runOrThrow('transcript', 'f/pi')).toBe('agent: bye\n');
  await host.runOrThrow('rm', 'f/pi');
  expect((await host.runJson('usage', '--since', '1h')).rows).toEqual([{ key: 'pi', ...usage }]);
  expect((await host.runJson('usage', '--since', '2999-01-01')).rows).toEqual([]);
  expect(await host.runFleet('usage', '--since', 'yesterday')).toMatchObject({ code: 2 });
});

describe('a usage limit', () => {
  test('continues the turn once when it resets, before the queued prompts', async () => {
    const { host, emit, readCommands } = await startAgent();
    await host.runOrThrow('send', 'job', 'next step');
    const limit = createLimit('first', 3_600_000);
    await emit(limit, FAILED);
    const item = await waitForItem(host, 'fleet continues the turn');
    expect(item).toMatchObject({ kind: 'usage_limit', resets_at: limit.resets_at });
    await host.runOrThrow('daemon', 'restart');
    expect(await host.listInboxItems()).toEqual([item]);
    expect(readCommands()).toEqual([]);

    await emit(createLimit('corrected', 0));
    await expect.poll(readCommands, POLL).toEqual([['prompt', CONTINUATION_PROMPT]]);
    await host.runOrThrow('wait', 'job', '--until', 'working');
    await emit(createLimit('second', 0), FAILED);
    await expect.poll(readCommands, POLL).toEqual([
      ['prompt', CONTINUATION_PROMPT],
      ['prompt', 'next step'],
    ]);
  });

  test.each([
    ['interrupt', 'f'],
    ['send', 'f', 'something else'],
    ['keep', 'f/pi'],
  ])('is not continued after %s', async (...command) => {
    const host = new TestHost();
    host.createRepository();
    const { emit } = installEventAgent(host);
    const { attempts } = await host.runJson('fan', 'go', '--name', 'f', '--agents', 'pi');
    await host.exec(['touch', 'fix'], { cwd: attempts[0].worktree });
    await emit(WORKING, createLimit('first', 3_600_000), FAILED);
    await waitForItem(host, 'fleet continues the turn');
    await host.runOrThrow(...command);
    expect((await host.listInboxItems())[0]!.message).toContain('fleet does not continue the turn');
  });
});
