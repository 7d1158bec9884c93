import { expect, test } from 'vitest';
import { codex, editConfig } from './codex.ts';
import {
  expectExitOnDeniedTrust,
  expectTrackedAfterClear,
  expectBlockedAtSignIn,
  selectChoice,
  defineAgentTests,
} from './shared-tests.ts';
import { AgentFixture } from './fixture.ts';

defineAgentTests(codex);

test('after /clear in a worktree, fleet tracks and resumes the new conversation', async () => {
  const fixture = await AgentFixture.open(codex);
  await fixture.host.runOrThrow('fan', 'begin SAY<<before>>', '--agents', 'codex', '--name', 'job');
  fixture.pane = 'job/codex';
  await expectTrackedAfterClear(fixture);
});

test('denying the trust dialog exits the agent', () => expectExitOnDeniedTrust(codex));

test('the trust dialog and the hook review dialog of a new repository are answered with a choice', async () => {
  const fixture = await AgentFixture.open(codex, { trusted: false });
  const hooks = { Stop: [{ hooks: [{ type: 'command', command: 'touch hook-ran' }] }] };
  fixture.host.writeFile('home/my project/.codex/hooks.json', JSON.stringify({ hooks }));
  await fixture.startAgent('begin SAY<<started>>');
  await selectChoice(fixture, 'trust this folder', 'Trust and continue');
  await selectChoice(fixture, 'review new or changed hooks', 'Trust all and continue');
  await fixture.expectTurnDone('started');
  await fixture.waitUntil(() => expect(fixture.hasFile('hook-ran')).toBe(true));
});

test('the sign-in screen is detected as blocked', async () => {
  const fixture = await AgentFixture.open(codex);
  editConfig(fixture.host, (toml) => toml.replace('model_provider = "mock"', ''));
  await expectBlockedAtSignIn(fixture);
});
