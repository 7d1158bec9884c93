import { expect, test } from 'vitest';
import { Tmux } from '../../support/tmux.ts';
import { selectChoice } from './shared-tests.ts';
import { OPENCODE, SETTINGS } from './opencode.ts';
import { addSettings, AgentFixture } from './fixture.ts';

test('a subagent blocks its parent but does not finish it, and settings from the environment still apply', async () => {
  const fixture = await AgentFixture.open(OPENCODE);
  const { host } = fixture;
  const command = { delegate: { template: '$ARGUMENTS', subtask: true, agent: 'general' } };
  host.env.OPENCODE_CONFIG_CONTENT = `// the user's own\n${JSON.stringify({ command })}`;
  await fixture.startAgent('begin SAY<<begun>>');
  await fixture.expectTurnDone('begun');

  await host.runOrThrow('ack', fixture.pane);
  await fixture.watchInbox();
  const answerDialog = async (message: string, reply: string) =>
    host.runOrThrow('answer', (await fixture.expectItem({ state: 'blocked', message })).id, reply);
  await host.runOrThrow('send', '--raw', fixture.pane, '/delegate RUN<<touch yes>> RUN<<touch no>>');
  await answerDialog('approve bash: touch yes', 'approve');
  await answerDialog('approve bash: touch no', 'deny');
  await fixture.expectTurnDone('Mock turn complete.');
  expect([fixture.hasFile('yes'), fixture.hasFile('no')]).toEqual([true, false]);

  await host.runOrThrow('send', '--raw', fixture.pane, '/delegate RUN<<sh hold.sh go>> SAY<<from the subagent>>');
  await fixture.expectPane({ state: 'working', tool: expect.stringMatching(/^task/) });
  fixture.releaseHold('go');
  await fixture.expectTurnDone('Mock turn complete.');
  const listDoneItems = () => [...fixture.seenItems.values()].filter(({ state }) => state === 'done');
  await fixture.waitUntil(() =>
    expect(listDoneItems().map(({ message }) => message)).toEqual(Array(2).fill('Mock turn complete.')),
  );

  await fixture.sendPrompt('ASKTWO SAY<<both answered>>');
  await answerDialog(expect.stringContaining('Which colour'), 'Blue');
  await answerDialog(expect.stringContaining('How big'), 'Large');
  await fixture.expectTurnDone('both answered');
});

test('approve selects "Allow once" whichever button is selected, and a label selects its button', async () => {
  const fixture = await AgentFixture.open(OPENCODE);
  const { host } = fixture;
  await fixture.startAgent(
    'RUN<<touch first>> RUN<<touch second>> RUN<<touch third>> RUN<<touch fourth>> SAY<<created>>',
  );
  const terminal = await Tmux.open(host);
  await terminal.enterLine(`fleet attach ${fixture.pane}`);
  const captureButtons = async () => /.*Allow once.*/.exec(await terminal.runCommand('capture-pane', '-e', '-p'))?.[0];

  // Right selects "Allow always", and Left wraps around to "Reject".
  for (const [file, key] of Object.entries({ first: 'Right', second: 'Left' })) {
    const expected = { message: `approve bash: touch ${file}`, choices: ['Allow once', 'Allow always', 'Reject'] };
    await fixture.expectItem(expected);
    await terminal.waitForScreen(new RegExp(`touch ${file}[^▣]*Allow once`));
    const buttons = await captureButtons();
    await terminal.pressKeys(key);
    await fixture.waitUntil(async () => expect(await captureButtons()).not.toBe(buttons));
    await host.runOrThrow('answer', (await fixture.expectItem(expected)).id, 'approve');
  }
  await selectChoice(fixture, 'touch third', 'Allow always');
  await fixture.expectTurnDone('created');
  expect(['first', 'second', 'third', 'fourth'].filter((file) => !fixture.hasFile(file))).toEqual([]);
});

test("resume continues the pane's own conversation, not the latest one in the directory", async () => {
  const fixture = await AgentFixture.open(OPENCODE);
  expect(await fixture.resumeFirstOfTwo((pane) => `the ${pane} talk`)).toEqual({ first: 1, second: 0 });
});

test("with the user's own OPENCODE_TUI_CONFIG, the state is parsed from the screen", async () => {
  const fixture = await AgentFixture.open(OPENCODE);
  fixture.host.env.OPENCODE_TUI_CONFIG = fixture.host.writeFile('home/tui.json', '{}');
  await fixture.startAgent('RUN<<touch no>>');
  await fixture.expectPane({ state: 'blocked', message: 'approve bash: touch no', source: 'screen' });
  await fixture.host.runOrThrow(
    'answer',
    (await fixture.expectItem({ state: 'blocked' })).id,
    'not that RUN<<sh hold.sh go>>',
  );
  await fixture.expectPane({ state: 'working', source: 'screen' });
  fixture.releaseHold('go');
  await fixture.expectPane({ state: 'done', source: 'screen' });
  expect([fixture.countInModelRequest('not that'), fixture.hasFile('no')]).toEqual([1, false]);
});

test('without a provider, the agent is blocked at sign-in', async () => {
  const fixture = await AgentFixture.open(OPENCODE);
  addSettings(fixture.host, SETTINGS, { provider: { mock: {} } });
  await fixture.startAgent('hello there');
  expect(await fixture.expectItem({ state: 'blocked', kind: 'auth' })).toMatchObject({ message: 'sign in' });
});
