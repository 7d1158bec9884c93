import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { AgentDescription } from './description.ts';
import { expectTrackedAfterClear, expectBlockedAtSignIn, selectChoice, defineAgentTests } from './shared-tests.ts';
import { addSettings, AgentFixture } from './fixture.ts';

const SETTINGS = '.gemini/settings.json';
const HELPER_AGENT = '---\nname: helper\ndescription: helps\n---\nHelp.\n';

const gemini: AgentDescription = {
  name: 'gemini',
  sources: { turn: 'title', prompt: 'screen', startUp: 'screen' },
  shellTool: 'Shell',
  contextWindow: 1_048_576,
  interruptKeys: ['Escape'],
  afterSeveralQuestions: 'review',
  quitCommand: '/quit',
  prepare(host) {
    const rule = 'toolName = "run_shell_command"\ncommandPrefix = "sh"\ndecision = "allow"\npriority = 100\n';
    host.writeFile('home/.gemini/policies/sh.toml', `[[rule]]\n${rule}`);
  },
  addUserHook: (host, command) => [
    addSettings(host, SETTINGS, { hooks: { BeforeAgent: [{ hooks: [{ type: 'command', command }] }] } }),
  ],
  gaps: {
    'retry alert': { noSignal: 'it shows "Thinking..." and records nothing while it retries' },
    'server error': { noSignal: 'it retries for ever' },
    'typed by hand': { noSignal: 'it sends no status reports' },
  },
};

defineAgentTests(gemini);

test('after /clear, fleet tracks and resumes the new conversation, and retries without output raise an alert', async () => {
  const fixture = await AgentFixture.open(gemini);
  await fixture.startAgent('begin SAY<<before>>');
  await expectTrackedAfterClear(fixture);
  await fixture.expectPane({ usage: { input_tokens: 36_000, output_tokens: 126, cost_usd: null } });
  await fixture.waitUntil(async () => {
    const { events } = await fixture.host.runJson<{ events: { type: string; text: string }[] }>(
      'transcript',
      fixture.pane,
    );
    expect(events.map(({ type, text }) => (type === 'turn_end' ? type : text)).join(' | ')).toBe(
      'begin SAY<<before>> | before | turn_end | start afresh SAY<<after>> | after | turn_end | go on SAY<<resumed>> | resumed | turn_end',
    );
  });

  fixture.host.writeConfig('[alerts]\nsilent_after = "2s"\n');
  await fixture.sendPrompt('FAIL500');
  await fixture.expectItem({ state: 'alert', kind: 'silent' });
});

test('the trust dialog is approved while the first turn runs, and the next dialog is answered with a choice', async () => {
  const fixture = await AgentFixture.open(gemini, { trusted: false });
  fixture.host.writeFile('home/my project/.gemini/agents/helper.md', HELPER_AGENT);
  await fixture.startAgent('RUN<<sh hold.sh go>> SAY<<started>>');
  await fixture.waitUntil(async () =>
    expect(await fixture.host.runOrThrow('peek', fixture.pane)).toMatch(/Shell +sh hold/),
  );
  await fixture.host.runOrThrow('answer', (await fixture.expectItem({ message: 'trust this folder' })).id, 'approve');
  fixture.releaseHold('go');
  await selectChoice(fixture, 'New Agents Discovered', 'Acknowledge and Enable');
  await fixture.expectTurnDone('started');
});

test('another start-up dialog is answered while the first turn runs, and the prompt then starts again', async () => {
  const fixture = await AgentFixture.open(gemini);
  fixture.host.writeFile('home/my project/.gemini/agents/helper.md', HELPER_AGENT);
  await fixture.startAgent('RUN<<sh hold.sh go>> SAY<<started>>');
  await fixture.waitUntil(async () =>
    expect(await fixture.host.runOrThrow('peek', fixture.pane)).toMatch(/Shell +sh hold/),
  );
  await selectChoice(fixture, 'New Agents Discovered', 'Do not enable (Ask again next time)');
  fixture.releaseHold('go');
  await fixture.expectTurnDone('started');
});

test.each([
  ['approve', 'TRUST_FOLDER'],
  ['deny', 'DO_NOT_TRUST'],
])('%s at the trust dialog does not answer the pending permission prompt', async (answer, trustLevel) => {
  const fixture = await AgentFixture.open(gemini, { trusted: false });
  const { host } = fixture;
  await fixture.startAgent('RUN<<touch behind>> SAY<<created>>');
  await fixture.waitUntil(async () => expect(await host.runOrThrow('peek', fixture.pane)).toContain('Allow once'));
  await host.runOrThrow('answer', (await fixture.expectItem({ message: 'trust this folder' })).id, answer);

  const permission = await fixture.expectItem({ message: 'approve Shell: touch behind' });
  const trust = readFileSync(join(host.home, '.gemini/trustedFolders.json'), 'utf8');
  expect([fixture.hasFile('behind'), Object.values(JSON.parse(trust))]).toEqual([false, [trustLevel]]);
  await host.runOrThrow('answer', permission.id, 'approve');
  await fixture.expectTurnDone('created');
  expect(fixture.hasFile('behind')).toBe(true);
});

test('the sign-in screen is detected as blocked although the title says Ready', async () => {
  const fixture = await AgentFixture.open(gemini);
  fixture.host.writeFile(`home/${SETTINGS}`, '{}');
  delete fixture.host.env.GEMINI_API_KEY;
  await expectBlockedAtSignIn(fixture);
});
