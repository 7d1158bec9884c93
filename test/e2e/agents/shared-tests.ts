import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../../support/test-host.ts';
import { FAILURE_STEPS, PROMPT_STEPS, type Step, TURN_STEPS } from './steps.ts';
import type { AgentDescription, OptionalFeature } from './description.ts';
import { AgentFixture } from './fixture.ts';

const EDGE_CASE_PROMPT = `--help "double" 'single' \\ $HOME\n$(touch expanded) \`touch expanded\`\n修复这个测试 SAY<<got it>>`;

async function runSteps(fixture: AgentFixture, steps: Step[]): Promise<void> {
  for (const { name, requires, run } of steps) {
    if (requires && fixture.agent.gaps?.[requires]) continue;
    await run(fixture).catch((error: Error) => {
      error.message = `${name}: ${error.message}`;
      throw error;
    });
  }
}

/**
 * Defines the status tests that every real agent must pass. Agents start slowly, so each test covers several features.
 */
export function defineAgentTests(agent: AgentDescription): void {
  const supportsFeature = (feature: OptionalFeature) => !agent.gaps?.[feature];
  const gaps = Object.entries(agent.gaps ?? {}).map(([feature, gap]) =>
    'noSignal' in gap ? `${feature}: no signal, as ${gap.noSignal}` : `${feature}: none, as ${gap.noSuchThing}`,
  );
  // oxlint-disable-next-line vitest/no-disabled-tests, vitest/expect-expect -- the report lists what cannot be tested
  for (const gap of gaps) test.skip(`${agent.name}, ${gap}`);

  test('a first prompt with special characters, end of turn, tools, sends, interrupt, alerts, user hooks and exit', async () => {
    const fixture = await AgentFixture.open(agent);
    const { host } = fixture;
    const hookMarkerPath = join(host.root, 'own-hook-ran');
    const files = supportsFeature('own hooks') ? agent.addUserHook!(host, `touch ${shellQuote(hookMarkerPath)}`) : [];
    const readSettings = () => files.map((file) => readFileSync(file, 'utf8'));
    const settings = readSettings();

    await fixture.startAgent(EDGE_CASE_PROMPT);
    await fixture.watchInbox();
    await fixture.expectTurnDone('got it');
    await fixture.expectItem({ state: 'done', message: 'got it' });
    expect([fixture.countInModelRequest(EDGE_CASE_PROMPT), fixture.hasFile('expanded')]).toEqual([1, false]);
    await runSteps(fixture, TURN_STEPS);

    await host.runOrThrow('send', '--raw', fixture.pane, agent.quitCommand);
    await fixture.expectPane({ alive: false, state: 'done', exit_code: 0, source: 'exit' });
    expect(await host.runFleet('send', fixture.pane, 'touch late')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('has ended'),
    });
    expect([existsSync(hookMarkerPath), readSettings()]).toEqual([supportsFeature('own hooks'), settings]);
  });

  test('a first prompt that starts with !, prompts and their answers, server error and failed login', async () => {
    const fixture = await AgentFixture.open(agent);
    await fixture.startAgent('!touch escaped # SAY<<only text>>');
    await fixture.expectTurnDone('only text');
    expect([fixture.countInModelRequest('!touch escaped'), fixture.hasFile('escaped')]).toEqual([1, false]);
    await runSteps(fixture, [...PROMPT_STEPS, ...FAILURE_STEPS]);
  });

  test('a first prompt that starts with /, retry alert and crash', async () => {
    const fixture = await AgentFixture.open(agent);
    agent.enableRetries?.(fixture.host);
    await fixture.startAgent(`${agent.quitCommand} SAY<<still here>>`);
    await fixture.expectTurnDone('still here');

    await fixture.sendPrompt('FAIL500');
    if (supportsFeature('retry alert')) await fixture.expectItem({ state: 'alert', kind: 'retrying' });
    const { pid } = await fixture.expectPane({ state: 'working', source: agent.sources.turn });
    process.kill(pid!, 'SIGKILL');
    const crashed = { state: 'error', message: 'ended by SIGKILL' };
    await fixture.expectPane({ ...crashed, alive: false, activity: null, source: 'exit' });
    await fixture.expectItem({ state: 'error', message: expect.stringMatching(/^ended by SIGKILL.*last output/) });
    expect(await fixture.host.listInboxItems()).toHaveLength(1);
  });

  test('no pane starts if the agent is not installed', async () => {
    const host = new TestHost();
    const result = await host.exec(['fleet', 'run', '--agent', agent.name, 'touch x'], {
      env: { PATH: host.bin },
    });
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(`${agent.name} is not installed`) });
    expect(await host.listPanes()).toEqual([]);
  });

  test.runIf(supportsFeature('start-up dialog'))(
    'the trust dialog of a new repository is an inbox item, and a second fan does not ask again',
    async () => {
      const fixture = await AgentFixture.open(agent, { trusted: false });
      const startFan = async (name: string) => {
        await fixture.host.runOrThrow('fan', `begin SAY<<${name} fan>>`, '--agents', agent.name, '--name', name);
        fixture.pane = `${name}/${agent.name}`;
      };
      await startFan('first');
      const expected = {
        state: 'blocked',
        kind: 'permission',
        message: expect.stringContaining(agent.trustMessage ?? 'trust this folder'),
      };
      await fixture.expectPane({ ...expected, source: agent.sources.startUp });
      await fixture.host.runOrThrow('answer', (await fixture.expectItem(expected)).id, 'approve');
      await fixture.expectTurnDone('first fan');

      await startFan('second');
      await fixture.expectTurnDone('second fan');
    },
  );

  test.runIf(supportsFeature('typed by hand'))(
    'an agent that is started from a shell is tracked by its status reports',
    async () => {
      const fixture = await AgentFixture.open(agent);
      await fixture.host.runOrThrow('run', '--name', fixture.pane, '--', 'env', 'PS1=ready$ ', 'bash', '--norc');
      await fixture.host.waitForText(fixture.pane, 'ready$');
      await fixture.sendPrompt(
        [agent.name, ...(agent.shellLaunchArgs ?? []), shellQuote('RUN<<sh hold.sh go>>')].join(' '),
      );
      await fixture.expectPane({ state: 'working', source: 'report' });
      expect(await fixture.sendPrompt('and then SAY<<followed up>>')).toContain('queued');
      fixture.releaseHold('go');
      await fixture.waitUntil(() => expect(fixture.countInModelRequest('and then SAY')).toBe(1));
      await fixture.expectPane({ state: 'done', source: 'report' });
      await fixture.host.runOrThrow('send', '--raw', fixture.pane, agent.quitCommand);
      await fixture.expectPane({ alive: true, records: [] });
    },
  );
}

/** Requires a pane whose first turn ends with the message "before". */
export async function expectTrackedAfterClear(fixture: AgentFixture): Promise<void> {
  const { host, pane, agent } = fixture;
  await fixture.expectTurnDone('before');
  await host.runOrThrow('send', '--raw', pane, '/clear');
  await fixture.sendPrompt('start afresh SAY<<after>>');
  await fixture.expectTurnDone('after');
  await host.runOrThrow('send', '--raw', pane, agent.quitCommand);
  await fixture.expectPane({ alive: false });
  await host.runOrThrow('resume', pane);
  await fixture.sendPrompt('go on SAY<<resumed>>');
  await fixture.expectTurnDone('resumed');
  expect([fixture.countInModelRequest('SAY<<before>>'), fixture.countInModelRequest('start afresh')]).toEqual([0, 1]);
}

/** Waits for a dialog whose message contains `text`, and answers it with the choice `label`. */
export async function selectChoice(fixture: AgentFixture, text: string, label: string): Promise<void> {
  const { id } = await fixture.expectItem({
    message: expect.stringContaining(text),
    choices: expect.arrayContaining([label]),
  });
  await fixture.host.runOrThrow('answer', id, label);
}

export async function expectExitOnDeniedTrust(agent: AgentDescription): Promise<void> {
  const fixture = await AgentFixture.open(agent, { trusted: false });
  await fixture.startAgent('RUN<<sh fail.sh>>');
  const { id } = await fixture.expectItem({ state: 'blocked', message: expect.stringContaining('trust this folder') });
  expect((await fixture.host.runFleet('answer', id, 'yes')).code).toBe(1);
  await fixture.host.runOrThrow('answer', id, 'deny');
  await fixture.expectPane({ alive: false });
  expect(fixture.model.turns).toEqual([]);
}

export async function expectBlockedAtSignIn(fixture: AgentFixture, message = 'sign in'): Promise<void> {
  await fixture.startAgent('say hello');
  await fixture.expectPane({ state: 'blocked', kind: 'auth', source: 'screen' });
  const { id } = await fixture.expectItem({ kind: 'auth', message });
  const result = await fixture.host.runFleet('answer', id, 'approve');
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('signing in') });
  expect(await fixture.sendPrompt('are you there')).toContain('queued');
  await fixture.expectItem({ id });
}
