import { expect, test } from 'vitest';
import { Tmux } from '../../support/tmux.ts';
import type { AgentDescription } from './description.ts';
import { OPENCODE } from './opencode.ts';
import { AgentFixture } from './fixture.ts';

const AGENTS = [
  { name: 'claude', shellCue: 'for shell mode', leaveShellKey: 'BSpace' },
  { name: 'codex', shellCue: 'Shell mode', leaveShellKey: 'BSpace' },
  { name: 'gemini', shellCue: 'shell mode enabled', leaveShellKey: 'Escape' },
  { name: 'opencode', shellCue: 'exit shell mode', leaveShellKey: 'BSpace' },
  { name: 'pi', shellCue: /^!/m, leaveShellKey: 'BSpace' },
];

test.each(AGENTS)(
  '$name receives text only while its prompt box is empty, and keeps working after Ctrl-Z',
  async (agent) => {
    const fixture = await AgentFixture.open(
      agent.name === 'opencode' ? OPENCODE : ({ name: agent.name } as AgentDescription),
    );
    const { host } = fixture;
    const waitForReply = (message: string) => fixture.expectPane({ state: 'done', message });
    const sendText = async (text: string) => (await host.runJson('send', 'job', text)).panes[0];
    await fixture.startAgent('begin SAY<<first reply>>');
    await host.runOrThrow('wait', 'job', '--until', 'done');
    const terminal = await Tmux.open(host);
    await terminal.enterLine('fleet attach job');
    await terminal.waitForScreen('first reply');

    await terminal.pressKeys('!');
    await terminal.waitForScreen(agent.shellCue);
    expect(await sendText('touch ran # SAY<<only text>>')).toMatchObject({ delivery: 'queued', reason: 'shell' });
    await terminal.pressKeys(agent.leaveShellKey);
    await waitForReply('only text');
    expect([fixture.hasFile('ran'), fixture.countInModelRequest('touch ran')]).toEqual([false, 1]);

    await terminal.pressKeys('half a sentence');
    await terminal.waitForScreen('half a sentence');
    expect(await fixture.sendPrompt('!touch ran # SAY<<after the draft>>')).toContain(
      'queued: the prompt box holds a draft',
    );
    // Codex inserts a line break for an Enter that closely follows fast typing, unless a cursor key comes between.
    await terminal.pressKeys(...(agent.name === 'codex' ? ['Right'] : []), 'Enter');
    await waitForReply('after the draft');
    expect(fixture.model.hasReceived('half a sentence')).toBe(true);
    expect([fixture.hasFile('ran'), fixture.countInModelRequest('!touch ran')]).toEqual([false, 1]);

    const waitForOutput = await terminal.startRecording();
    // Gemini requires a second Ctrl-Z.
    await terminal.pressKeys('C-z', ...(agent.name === 'gemini' ? ['C-z'] : []));
    await waitForOutput('\x1b[?2004l');
    await host.runOrThrow('send', '--no-enter', 'job', 'in two ');
    // A single word is escaped only at the start of a prompt.
    await host.runOrThrow('send', '--no-enter', 'job', 'parts');
    await fixture.sendPrompt(' SAY<<continued>>');
    await waitForReply('continued');
    expect(fixture.countInModelRequest('in two parts')).toBe(1);
  },
);
