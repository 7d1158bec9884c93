import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shellQuote } from '#protocol/text';
import { buildRelease, hasReleaseCommit, RELEASE_COMMIT } from '../support/previous-release.ts';
import { DIST, TestHost } from '../support/test-host.ts';
import { Tmux } from '../support/tmux.ts';

const AGENT_SCRIPT = join(import.meta.dirname, '../support/acp-agent.mjs');
const POLL_OPTIONS = { timeout: 60_000, interval: 100 };

function createHost(files?: Record<string, string>) {
  const host = new TestHost();
  host.createRepository(files);
  host.writeConfig(`[agents.mine]\ncommand = ${JSON.stringify(['node', AGENT_SCRIPT])}\nprotocol = "acp"\n`);
  return host;
}

/** Puts the scripted agent in the place of a built-in one, which runs headless only on request. */
function installScriptedGemini(host: TestHost): void {
  host.writeFile('bin/gemini', `#!/bin/sh\nexec node ${shellQuote(AGENT_SCRIPT)}\n`, 0o755);
}

function installBuild(host: TestHost, dist: string): void {
  for (const name of ['fleet', 'fleet-hostd']) {
    rmSync(join(host.bin, name));
    symlinkSync(join(dist, `${name}.cjs`), join(host.bin, name));
  }
}

const startAgent = (host: TestHost, prompt: string) =>
  host.runOrThrow('run', '--name', 'job', '--agent', 'mine', prompt);
const waitForState = async (host: TestHost, state: string, pane = 'job') =>
  (await host.runJson('wait', pane, '--until', state)).panes[0];
const readAgentLog = (host: TestHost) => readFileSync(join(host.cwd, 'agent.log'), 'utf8').trimEnd().split('\n');
const killDaemon = async (host: TestHost) => process.kill((await host.getDaemonStatus()).pid, 'SIGKILL');

async function readTexts(host: TestHost, type: string): Promise<string[]> {
  const { events } = await host.runJson<{ events: { type: string; text: string }[] }>('transcript', 'job');
  return events.flatMap((event) => (event.type === type ? event.text : []));
}

test('an ACP agent takes prompts between its turns, and stderr stays out of its conversation', async () => {
  const host = createHost();
  await startAgent(host, 'hello a\u2028b');
  expect(await waitForState(host, 'done')).toMatchObject({ driver: 'headless', alive: true, confined: true });
  expect(await host.runOrThrow('send', 'job', 'hold')).toContain('sent');
  expect(await host.runOrThrow('send', 'job', 'later')).toContain('queued');
  await expect.poll(() => readAgentLog(host), POLL_OPTIONS).toContain('prompt hold');
  await host.runOrThrow('interrupt', 'job');
  expect(await waitForState(host, 'done')).toMatchObject({ message: 'echo later' });
  expect(await readTexts(host, 'agent_message')).toEqual(['echo hello a\u2028b', 'echo later']);
  expect(await host.runOrThrow('transcript', 'job')).not.toContain('warning');
  expect(await host.waitForText('job', 'a warning on stderr')).toBeTruthy();
  expect(await host.runOrThrow('peek', 'job')).toContain('> later\necho later');

  expect((await host.runFleet('send', 'job', '--no-enter', 'x')).stderr).toContain('has no prompt box');
  expect((await host.runFleet('resume', 'job', '--tui')).stderr).toContain('always runs headless');
  expect((await host.runFleet('run', '--headless', '--', 'cat')).stderr).toContain('a command cannot run headless');
  await host.runOrThrow('kill', 'job');
  expect(await host.listPanes()).toMatchObject([{ name: 'job', state: 'done', alive: false }]);
});

test('a daemon kill in mid-turn loses and doubles nothing, and an open request stays answerable', async () => {
  const host = createHost();
  await startAgent(host, 'count stop');
  await host.waitForText('job', '0 1 2 ');
  await host.runOrThrow('send', 'job', 'ask');
  await killDaemon(host);
  await host.waitForText('job', ' 30 ');
  await killDaemon(host);
  writeFileSync(join(host.cwd, 'stop'), '');
  await waitForState(host, 'blocked');
  await killDaemon(host);

  const [item] = await host.listInboxItems();
  expect(item).toMatchObject({ kind: 'permission', message: 'execute: make', choices: ['Always', 'Once', 'Reject'] });
  await host.runOrThrow('answer', item!.id, 'approve');
  await killDaemon(host);
  await waitForState(host, 'done');
  const [counted = '', ...laterMessages] = await readTexts(host, 'agent_message');
  const numbers = counted.trim().split(' ').map(Number);
  expect(numbers.length).toBeGreaterThan(30);
  expect(numbers).toEqual([...numbers.keys()]);
  expect(laterMessages).toEqual(['selected once']);
  expect(await readTexts(host, 'user_message')).toEqual(['count stop', 'ask']);
  expect(readAgentLog(host)).toEqual(['start', 'prompt count stop', 'prompt ask']);
});

test('a failure is an error with its reason, and two resumes at once start one process', async () => {
  const host = createHost();
  await startAgent(host, 'hello');
  await waitForState(host, 'done');
  const failures = {
    malformed: 'mine wrote a line that is not a JSON object: "not json"',
    oversized: 'mine wrote a line of more than 16777216 bytes',
    'exit 0': 'mine exited with code 0 during a turn (stderr: a warning on stderr out of memory)',
  };
  for (const [prompt, reason] of Object.entries(failures)) {
    await host.runOrThrow('send', 'job', prompt);
    const { state, message } = await waitForState(host, 'exit');
    expect([state, message]).toEqual(['error', expect.stringContaining(reason)]);
    expect(message).toContain('`fleet resume job`');
    await Promise.all([host.runOrThrow('resume', 'job'), host.runOrThrow('resume', 'job')]);
  }
  await host.runOrThrow('send', 'job', 'again');
  await waitForState(host, 'done');
  expect(await readTexts(host, 'agent_message')).toEqual(['echo hello', 'echo again']);
  const restarts = Object.keys(failures).flatMap((prompt) => [`prompt ${prompt}`, 'start', 'load session-1']);
  expect(readAgentLog(host)).toEqual(['start', 'prompt hello', ...restarts, 'prompt again']);
});

test.each([
  ['close-stdin', 'mine closed its stdin'],
  ['silent', 'mine did not respond within 60 s of its start'],
])('an agent that fails at its start (%s) gets its prompt after a resume', async (file, reason) => {
  const host = createHost({ [file]: '' });
  await startAgent(host, 'hello');
  expect(await waitForState(host, 'exit')).toMatchObject({ state: 'error', message: expect.stringContaining(reason) });
  rmSync(join(host.cwd, file));
  await host.runOrThrow('resume', 'job');
  expect(await waitForState(host, 'done')).toMatchObject({ message: 'echo hello' });
});

test('an attempt waits for its start condition, and its setup cannot disturb the protocol', async () => {
  const host = createHost({ '.fleet.toml': 'setup = "cat; echo not json; echo set up >/dev/stderr"\n' });
  await host.runOrThrow('task', 'add', 'prepare', '--id', 'first');
  await host.runOrThrow('fan', 'hello', '--name', 'fix', '--agents', 'mine', '--after', 'first', '--yes');
  await killDaemon(host);
  expect(await host.getPane('fix/mine')).toMatchObject({ prelude: 'waiting', driver: 'headless' });
  await host.runOrThrow('task', 'claim', 'first');
  await host.runOrThrow('task', 'done', 'first');
  await expect.poll(() => host.getPane('fix/mine'), POLL_OPTIONS).toMatchObject({ message: 'echo hello' });
  expect(await host.runOrThrow('peek', 'fix/mine')).toContain('not json\nset up\n');
});

test('attach shows the conversation, and takes prompts, answers and Ctrl-C', async () => {
  const host = createHost();
  await startAgent(host, 'ask');
  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet attach job');
  await terminal.waitForScreen('? execute: make');
  await terminal.enterLine('n use ninja');
  await terminal.waitForScreen(/selected reject\n[^]*> use ninja\necho use ninja/);
  await terminal.enterLine('hold');
  await expect.poll(() => readAgentLog(host), POLL_OPTIONS).toContain('prompt hold');
  await terminal.pressKeys('C-c');
  await terminal.waitForScreen('The turn was interrupted.');

  await terminal.enterLine('count stop');
  await terminal.waitForScreen('0 1 2 ');
  await terminal.pressKeys('drafx', 'BSpace', 't');
  await terminal.waitForScreen(/\d *\n> draft/);
  writeFileSync(join(host.cwd, 'stop'), '');
  await waitForState(host, 'done');
  await terminal.pressKeys('Enter');
  expect(await terminal.waitForScreen('echo draft')).not.toMatch(/> draft[^]*> draft/);

  await terminal.pressKeys('C-\\', 'd');
  await terminal.waitForScreen(/detached from.*\n\$/);
  await terminal.enterLine('clear; fleet');
  await terminal.waitForScreen((screen) => !screen.includes('detached from') && screen.includes('> draft'));
});

test('a task and a remote attempt start headless, and only once their directory is trusted', async () => {
  const host = createHost();
  const build = await host.linkHost();
  for (const each of [host, build]) installScriptedGemini(each);
  await host.runOrThrow('task', 'add', 'local job', '--agent', 'gemini', '--headless');
  await host.runOrThrow('fan', 'remote job', '--name', 'fix', '--agents', 'gemini@build', '--headless');
  const waitForTrustItems = () =>
    host.waitForInbox(({ items }) => items.filter(({ message }) => message?.startsWith('Trust ')).length === 2);
  await waitForTrustItems();
  const panes = await host.listPanes();
  expect(panes).toMatchObject([{ driver: 'headless' }, { driver: 'headless' }]);
  for (const { cwd } of panes) expect(existsSync(join(cwd, 'agent.log'))).toBe(false);

  await killDaemon(host);
  // The stored replica may be older than the remote item, which then appears only once the link is up again.
  for (const { id } of (await waitForTrustItems()).items) await host.runOrThrow('answer', id, 'approve');
  await host.waitForInbox(({ items }) =>
    ['echo local', 'echo remote'].every((reply) => items.some(({ message }) => message?.includes(reply))),
  );
});

test('a host or a keeper of release 0.1.0 starts no headless pane', { timeout: 600_000 }, async ({ skip }) => {
  skip(!hasReleaseCommit(), `commit ${RELEASE_COMMIT} is not in the git history`);
  const [host, build] = [createHost(), new TestHost()];
  installBuild(build, await buildRelease());
  installScriptedGemini(build);
  await host.runOrThrow('host', 'add', 'build', '--via', build.via);
  const run = ['run', '--host', 'build', '--headless', '--agent', 'gemini', 'hello'];
  for (const command of [run, ['fan', 'hello', '--agents', 'gemini@build', '--headless']])
    expect((await host.runFleet(...command)).stderr).toContain('runs fleet 0.1.0, which has no headless panes');

  installBuild(build, DIST);
  await build.runOrThrow('daemon', 'restart');
  const { stderr } = await build.runFleet('run', '--headless', '--agent', 'gemini', 'hello');
  expect(stderr).toContain('the running keeper is from an earlier release');
  expect(await build.listPanes()).toEqual([]);
});
