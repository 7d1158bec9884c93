import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { Tmux } from '../support/tmux.ts';

/**
 * Draws a prompt box like Gemini's, and logs each submitted prompt. `fleet-hostd` is killed once at the step that the
 * file `kill-at` names. `!` toggles shell mode, and the prompt `hold on` runs until SIGUSR2.
 */
const FAKE_AGENT = `#!/usr/bin/env node
const fs = require('node:fs');
const report = (state) => process.stdout.write('\\x1b]7501;state=' + state + '\\x1b\\\\');
let [draft, marker] = ['', '>'];
const draw = () => process.stdout.write('\\x1b[H\\x1b[J────────\\r\\n ' + marker + ' ' + (draft || '  Type your message'));
const killDaemonAt = (step) => {
  const [expectedStep, pid] = fs.existsSync('kill-at') ? fs.readFileSync('kill-at', 'utf8').split(' ') : [];
  if (step !== expectedStep) return;
  fs.rmSync('kill-at');
  process.kill(Number(pid), 'SIGKILL');
};
process.on('SIGUSR2', () => report('done'));
process.stdin.setRawMode(true).setEncoding('utf8').on('data', (input) => {
  for (const [key, pasted] of input.matchAll(/\\x1b\\[200~(.*?)\\x1b\\[201~|[^]/g)) {
    if (pasted) killDaemonAt('paste');
    if (pasted?.startsWith('slow')) {
      fs.writeFileSync('pasted', '');
      while (!fs.existsSync('continue')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
    if (key === '!') marker = marker === '>' ? '!' : '>';
    else if (key !== '\\r') draft += pasted ?? key;
    else {
      killDaemonAt('enter');
      const prompt = draft.trim();
      draft = '';
      fs.appendFileSync('prompts', prompt + '\\n');
      if (prompt === 'be ignored') continue;
      report('working');
      if (prompt !== 'hold on') report('done');
    }
  }
  draw();
});
draw();
report('done');
`;

async function startAgent(): Promise<TestHost> {
  const host = new TestHost();
  host.writeFile('bin/gemini', FAKE_AGENT, 0o755);
  host.writeFile('home/prompts', '');
  await host.runOrThrow('run', '--name', 'job', '--unconfined', '--agent', 'gemini', 'begin');
  await host.runOrThrow('wait', 'job', '--until', 'done');
  return host;
}

const readPrompts = (host: TestHost) => readFileSync(join(host.home, 'prompts'), 'utf8').split('\n').slice(0, -1);

async function queueDuringTurn(host: TestHost, ...texts: string[]): Promise<() => void> {
  await host.runOrThrow('send', 'job', 'hold on');
  for (const text of texts)
    expect((await host.runJson('send', 'job', text)).panes).toMatchObject([{ delivery: 'queued', reason: 'working' }]);
  const { pid } = await host.getPane('job');
  return () => process.kill(pid!, 'SIGUSR2');
}

async function waitForAlert(host: TestHost, kind: string): Promise<string> {
  const { items } = await host.waitForInbox((inbox) => inbox.items.some((item) => item.kind === kind));
  return items.find((item) => item.kind === kind)!.message!;
}

async function attachTerminal(host: TestHost): Promise<Tmux> {
  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet attach job');
  await terminal.waitForScreen('Type your message');
  return terminal;
}

test.each(['paste', 'enter'])('a queued prompt arrives once if the daemon is killed at its %s', async (step) => {
  const host = await startAgent();
  const endTurn = await queueDuringTurn(host, 'first prompt', 'second prompt');
  host.writeFile('home/kill-at', `${step} ${(await host.getDaemonStatus()).pid}`);
  endTurn();
  await expect.poll(() => readPrompts(host)).toEqual(['hold on', 'first prompt', 'second prompt']);
  expect(existsSync(join(host.home, 'kill-at'))).toBe(false);
  expect((await host.listInboxItems()).filter(({ state }) => state === 'alert')).toEqual([]);
});

test('a queued prompt that starts no turn is reported with its text, also after a resume', async () => {
  const host = await startAgent();
  (await queueDuringTurn(host, 'be ignored'))();
  const message = await waitForAlert(host, 'undelivered');
  expect(message).toBe('a queued prompt was typed, but the agent did not begin a turn: "be ignored"');
  await host.runOrThrow('kill', 'job');
  await host.runOrThrow('resume', 'job');
  await host.runOrThrow('send', 'job', 'next prompt');
  await expect.poll(() => readPrompts(host)).toEqual(['hold on', 'be ignored', 'next prompt']);
  expect(await host.listInboxItems()).toContainEqual(expect.objectContaining({ message }));
});

test('a pane that ends with queued prompts raises an alert, and gets them after a resume', async () => {
  const host = await startAgent();
  await queueDuringTurn(host, 'first prompt', 'second prompt');
  process.kill((await host.getPane('job')).pid!, 'SIGKILL');
  expect(await waitForAlert(host, 'queued')).toBe('ended with 2 queued prompts, which `fleet resume job` delivers');
  await host.runOrThrow('resume', 'job');
  await expect.poll(() => readPrompts(host)).toEqual(['hold on', 'first prompt', 'second prompt']);
  expect((await host.listInboxItems()).filter(({ state }) => state === 'alert')).toEqual([]);
});

test('a prompt that is blocked by shell mode raises an alert', async () => {
  const host = await startAgent();
  const terminal = await attachTerminal(host);
  await terminal.pressKeys('!');
  await terminal.waitForScreen(' !  ');
  await terminal.pressKeys('C-\\', 'd');
  expect(await host.runOrThrow('send', 'job', 'touch x')).toContain('queued: the prompt box is in shell mode');
  expect(await waitForAlert(host, 'queued')).toBe('a prompt is queued: the prompt box is in shell mode');
  expect(readPrompts(host)).toEqual([]);
  await terminal.enterLine('fleet attach job');
  await terminal.waitForScreen((screen) => !screen.includes('detached'));
  await terminal.pressKeys('!');
  await expect.poll(() => readPrompts(host)).toEqual(['touch x']);
});

test('keys that a user presses while a prompt is being typed arrive after its Enter', async () => {
  const host = await startAgent();
  const terminal = await attachTerminal(host);
  const sent = host.runOrThrow('send', 'job', 'slow prompt');
  await expect.poll(() => existsSync(join(host.home, 'pasted'))).toBe(true);
  await terminal.pressKeys('my draft');
  host.writeFile('home/continue', '');
  await sent;
  await terminal.waitForScreen('> my draft');
  expect(readPrompts(host)).toEqual(['slow prompt']);
});
