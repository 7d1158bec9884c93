import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Tmux } from '../../support/tmux.ts';
import { claude, SETTINGS } from './claude.ts';
import {
  expectExitOnDeniedTrust,
  expectTrackedAfterClear,
  expectBlockedAtSignIn,
  selectChoice,
  defineAgentTests,
} from './shared-tests.ts';
import { AgentFixture } from './fixture.ts';

defineAgentTests(claude);

test('after /clear, fleet tracks and resumes the new conversation', async () => {
  const fixture = await AgentFixture.open(claude);
  await fixture.startAgent('begin SAY<<before>>');
  await expectTrackedAfterClear(fixture);
});

test('denying the trust dialog exits the agent', () => expectExitOnDeniedTrust(claude));

test('each startup dialog of a new repository, and the auto mode dialog, is answered with a choice', async () => {
  const fixture = await AgentFixture.open(claude, { trusted: false });
  const { host } = fixture;
  const servers = { docs: { command: 'true' }, db: { command: 'true' } };
  writeFileSync(join(host.cwd, '.mcp.json'), JSON.stringify({ mcpServers: servers }));
  writeFileSync(join(host.cwd, 'CLAUDE.md'), '@../notes.md\n');
  host.writeFile('home/notes.md', 'an imported note\n');
  host.writeFile('home/.claude.json', JSON.stringify({ hasCompletedOnboarding: true }));
  await fixture.startAgent('begin SAY<<started>>');

  await selectChoice(fixture, 'trust this folder', 'Yes, I trust this folder');
  await selectChoice(fixture, 'new MCP servers', '[✔] db');
  await fixture.expectItem({ choices: ['[✔] docs', '[ ] db', 'Enable selected'] });
  await selectChoice(fixture, 'new MCP servers', 'Enable selected');
  await selectChoice(fixture, 'Allow external CLAUDE.md', 'Yes, allow external imports');

  const autoModeItem = await fixture.expectItem({
    kind: null,
    message: expect.stringMatching(/^Make auto mode your default/),
  });
  expect(await host.runOrThrow('inbox')).toMatch(/CHOICES\n\w+ +Yes, set auto mode.*\n +No, keep manual mode\n/);
  for (const invalidAnswer of ['approve', 'No']) {
    const expected = { code: 1, stderr: expect.stringContaining('"No, keep manual mode"') };
    expect(await host.runFleet('answer', autoModeItem.id, invalidAnswer)).toMatchObject(expected);
  }
  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet');
  await terminal.waitForScreen('2. No, keep manual mode');
  // The dashboard ignores a key that is pressed immediately after it has drawn the row.
  await fixture.waitUntil(async () => {
    if (!(await terminal.captureScreen()).includes('Choose in job')) await terminal.pressKeys('o');
    expect(await terminal.captureScreen()).toContain('Choose in job');
  });
  await terminal.pressKeys('C-u', '2', 'Enter');
  await terminal.waitForScreen('Chose in job: No, keep manual mode');

  await fixture.expectTurnDone('started');
  const readSettings = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
  expect(readSettings(join(host.home, SETTINGS)).permissions.defaultMode).toBe('default');
  expect(readSettings(join(host.cwd, '.claude/settings.local.json')).disabledMcpjsonServers).toEqual(['db']);
  expect(fixture.countInModelRequest('an imported note')).toBe(1);
});

test('with transcripts disabled, hooks report the tool, and neither a subagent nor a nested agent ends the turn', async () => {
  const fixture = await AgentFixture.open(claude);
  fixture.host.env.CLAUDE_CODE_SKIP_PROMPT_HISTORY = '1';
  fixture.host.writeFile('home/nested.sh', 'claude -p "be nested" && sh hold.sh go');
  await fixture.startAgent('DELEGATE<<be a subagent>> RUN<<sh ../nested.sh>>');
  await fixture.watchInbox();
  await fixture.waitUntil(() =>
    expect(fixture.model.hasReceived('be a subagent') && fixture.model.hasReceived('be nested')).toBe(true),
  );
  await fixture.expectPane({
    state: 'working',
    activity: 'tool',
    tool: 'Bash: sh ../nested.sh',
    context_percent: null,
  });
  expect([...fixture.seenItems.values()]).toEqual([]);
  fixture.releaseHold('go');
  await fixture.expectPane({ state: 'done' });
});

test("the user's --settings and status line still apply, and the transcript reports the tool", async () => {
  const fixture = await AgentFixture.open(claude);
  const statusLine = { type: 'command', command: 'echo my own status line' };
  const userSettings = fixture.host.writeFile('own.json', JSON.stringify({ statusLine }));
  fixture.host.writeConfig(`[agents.claude]\nargs = ${JSON.stringify(['--settings', userSettings])}\n`);
  await fixture.startAgent('RUN<<sh hold.sh go>>');
  await fixture.expectPane({ state: 'working', activity: 'tool', tool: 'Bash: sh hold.sh go' });
  await fixture.waitUntil(async () =>
    expect(await fixture.host.runOrThrow('peek', fixture.pane)).toContain('my own status line'),
  );
});

test('the API key dialog, which the agent does not report, is detected as blocked', async () => {
  const fixture = await AgentFixture.open(claude);
  delete fixture.host.env.ANTHROPIC_AUTH_TOKEN;
  fixture.host.env.ANTHROPIC_API_KEY = 'dummy';
  await expectBlockedAtSignIn(fixture, 'confirm the API key in the environment');
});
