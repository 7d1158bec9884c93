import { expect } from 'vitest';
import type { ItemDocument } from '#protocol/views';
import type { OptionalFeature } from './description.ts';
import type { AgentFixture } from './fixture.ts';

/** One step of a conversation. The agent is between turns before and after the step. */
export interface Step {
  name: string;
  requires?: OptionalFeature;
  run: (fixture: AgentFixture) => Promise<void>;
}

const LONG_TEXT = Array.from({ length: 200 }, (_, line) => `line ${line} of a long text, with "quotes"`).join('\n');
const QUOTED_DIALOGS = [
  'Do you want to proceed? [y/N]',
  '❯ 1. Yes',
  '● 1. Allow once',
  'Do you trust the files in this folder?',
  'Permission required',
  'Working (3s • esc to interrupt)',
  'Press enter to confirm or esc to cancel',
].join('\n\n');

async function requestPermission(fixture: AgentFixture, file: string, promptSuffix = ''): Promise<ItemDocument> {
  await fixture.sendPrompt(`ESCALATE<<touch ${file}>> ${promptSuffix}`);
  return expectPermissionPrompt(fixture, file);
}

async function expectPermissionPrompt(fixture: AgentFixture, file: string): Promise<ItemDocument> {
  const expected = { state: 'blocked', kind: 'permission', message: expect.stringContaining(`touch ${file}`) };
  await fixture.expectPane({ ...expected, activity: 'approval', source: fixture.agent.sources.prompt });
  return fixture.expectItem({ ...expected, choices: expect.arrayContaining([expect.any(String)]) });
}

async function requestQuestion(fixture: AgentFixture, finalMessage: string): Promise<ItemDocument> {
  await fixture.sendPrompt(`ASK SAY<<${finalMessage}>>`);
  const message = expect.stringMatching(/Which colour should the button be\?.*Red.*Blue/);
  await fixture.expectPane({ state: 'blocked', kind: 'question', message, source: fixture.agent.sources.prompt });
  const choices = fixture.agent.isQuestionFreeText ? [] : ['Red', 'Blue'];
  return fixture.expectItem({ state: 'blocked', kind: 'question', message, choices });
}

export const TURN_STEPS: Step[] = [
  {
    name: 'tool, and a send during a turn',
    async run(fixture) {
      const { shellTool, gaps } = fixture.agent;
      await fixture.sendPrompt('RUN<<sh hold.sh go>>');
      await fixture.expectPane({
        state: 'working',
        ...(!gaps?.tool && { activity: 'tool', tool: expect.stringMatching(`^${shellTool}: sh hold.sh go`) }),
      });
      expect(await fixture.sendPrompt('after the tool SAY<<took the follow-up>>')).toContain('queued');
      expect(fixture.countInModelRequest('after the tool')).toBe(0);
      fixture.releaseHold('go');
      await fixture.expectTurnDone('took the follow-up');
      expect(fixture.countInModelRequest('after the tool')).toBe(1);
    },
  },
  {
    name: 'turn, and interrupt',
    async run(fixture) {
      const { sources, interruptKeys } = fixture.agent;
      await fixture.sendPrompt('SLOW SLOW SLOW');
      await fixture.expectPane({ state: 'working', activity: 'generating', tool: null, source: sources.turn });
      await fixture.pressKeys(/tick\d/, interruptKeys);
      await fixture.expectPane({ state: 'idle', activity: null, source: sources.turn });
      expect(await fixture.host.listInboxItems()).toEqual([]);
    },
  },
  {
    name: 'a send of 200 lines',
    async run(fixture) {
      await fixture.sendPrompt(`${LONG_TEXT}\nSAY<<read it all>>`);
      await fixture.expectTurnDone('read it all');
      expect([
        fixture.countInModelRequest(LONG_TEXT),
        fixture.countInModelRequest('line 0 of'),
        fixture.countInModelRequest('line 199 of'),
      ]).toEqual([1, 1, 1]);
    },
  },
  {
    name: 'an answer that quotes dialogs',
    async run(fixture) {
      const before = new Set(fixture.seenItems.keys());
      await fixture.sendPrompt(`SAY<<${QUOTED_DIALOGS}>>`);
      await fixture.expectPane({ state: 'done', message: expect.stringContaining('Do you want to proceed?') });
      // The quoted dialogs stay on the screen during the next turn.
      expect(await fixture.sendPrompt('SAY<<still fine>>')).not.toContain('queued');
      await fixture.expectTurnDone('still fine');
      const listNewItems = () => [...fixture.seenItems.values()].filter(({ id }) => !before.has(id));
      await fixture.waitUntil(() => expect(listNewItems().map(({ message }) => message)).toContain('still fine'));
      expect(listNewItems().filter(({ state }) => state !== 'done')).toEqual([]);
    },
  },
  {
    name: 'repeated failure',
    requires: 'repeated failure',
    async run(fixture) {
      const fail = 'RUN<<sh fail.sh>>';
      await fixture.sendPrompt(`${fail} ${fail} RUN<<sh hold.sh second>> ${fail} ${fail} ${fail} SLOW SLOW SLOW`);
      await fixture.waitUntil(() => expect(fixture.countInModelRequest('broken')).toBeGreaterThanOrEqual(2));
      await fixture.expectPane({ state: 'working', activity: 'tool' });
      expect([...fixture.seenItems.values()].filter(({ kind }) => kind === 'repeated_failure')).toEqual([]);
      fixture.releaseHold('second');
      await fixture.expectItem({
        state: 'alert',
        kind: 'repeated_failure',
        message: expect.stringContaining('sh fail.sh'),
      });
      await fixture.expectPane({ state: 'working', activity: 'tool_failed' });
      await fixture.pressKeys(/tick\d/, fixture.agent.interruptKeys);
    },
  },
  {
    name: 'context alert',
    requires: 'context alert',
    async run(fixture) {
      const buildTokenMarker = (fraction: number) => `TOKENS<<${Math.round(fixture.agent.contextWindow * fraction)}>>`;
      await fixture.sendPrompt(`${buildTokenMarker(0.25)} SAY<<a quarter full>>`);
      await fixture.expectTurnDone('a quarter full');
      await fixture.expectPane({ context_percent: 25 });
      expect([...fixture.seenItems.values()].filter(({ kind }) => kind === 'context')).toEqual([]);
      await fixture.sendPrompt(`${buildTokenMarker(0.81)} SAY<<nearly full>>`);
      await fixture.expectTurnDone('nearly full');
      await fixture.expectPane({ context_percent: 81 });
      await fixture.expectItem({ state: 'alert', kind: 'context' });
    },
  },
];

export const PROMPT_STEPS: Step[] = [
  {
    name: 'permission asked, and approved only that once',
    requires: 'permission',
    async run(fixture) {
      const { host } = fixture;
      const first = await requestPermission(fixture, 'approved', 'ESCALATE<<touch approved>> SAY<<ran twice>>');
      expect(fixture.hasFile('approved')).toBe(false);
      await host.runOrThrow('answer', first.id, 'approve');
      // Until the command has run, the dialog of the first request may still be on the screen.
      await fixture.waitUntil(() => expect(fixture.hasFile('approved')).toBe(true));
      const second = await fixture.expectItem({ state: 'blocked', id: expect.not.stringMatching(`^${first.id}$`) });
      expect((await host.runFleet('answer', first.id, 'approve')).code).toBe(1);
      await host.runOrThrow('answer', second.id, 'approve');
      await fixture.expectTurnDone('ran twice');
    },
  },
  {
    name: 'a choice is selected by its label, unless --text makes the label a reason',
    requires: 'permission',
    async run(fixture) {
      const { host } = fixture;
      const first = await requestPermission(fixture, 'chosen', 'ESCALATE<<touch unchosen>>');
      const label = first.choices[0]!;
      await host.runOrThrow('answer', first.id, label);
      const second = await expectPermissionPrompt(fixture, 'unchosen');
      await host.runOrThrow('answer', second.id, '--text', label);
      await fixture.waitUntil(() => expect(fixture.model.hasReceived(label)).toBe(true));
      await fixture.expectTurnDone('Mock turn complete.');
      expect([fixture.hasFile('chosen'), fixture.hasFile('unchosen')]).toEqual([true, false]);
    },
  },
  {
    name: 'denied',
    requires: 'permission',
    async run(fixture) {
      const { id } = await requestPermission(fixture, 'denied');
      await fixture.host.runOrThrow('answer', id, 'deny');
      await fixture.expectPane({ state: 'idle', activity: null, source: fixture.agent.sources.turn });
      expect(fixture.hasFile('denied')).toBe(false);
    },
  },
  {
    name: 'denied with a reason',
    requires: 'permission',
    async run(fixture) {
      const { id } = await requestPermission(fixture, 'refused');
      await fixture.host.runOrThrow('answer', id, '1 yes, but not that file');
      await fixture.waitUntil(() => expect(fixture.countInModelRequest('1 yes, but not that file')).toBe(1));
      await fixture.expectTurnDone('Mock turn complete.');
      expect(fixture.hasFile('refused')).toBe(false);
    },
  },
  {
    name: 'a send during a permission prompt, which is then dismissed with Esc',
    requires: 'permission',
    async run(fixture) {
      const { id } = await requestPermission(fixture, 'unasked');
      expect(await fixture.sendPrompt('yes go on SAY<<took the queued text>>')).toContain('queued');
      await fixture.expectItem({ id });
      await fixture.pressKeys('touch unasked', ['Escape']);
      await fixture.expectTurnDone('took the queued text');
      expect([fixture.hasFile('unasked'), fixture.countInModelRequest('yes go on')]).toEqual([false, 1]);
    },
  },
  {
    name: 'question, answered with a label',
    requires: 'question',
    async run(fixture) {
      const { id } = await requestQuestion(fixture, 'picked');
      const before = { Red: fixture.countInModelRequest('Red'), Blue: fixture.countInModelRequest('Blue') };
      expect((await fixture.host.runFleet('answer', id, 'approve')).code).toBe(1);
      await fixture.host.runOrThrow('answer', id, 'Blue');
      await fixture.expectTurnDone('picked');
      // The question is also in the conversation, and it contains both labels.
      expect(fixture.countInModelRequest('Blue') - before.Blue).toBeGreaterThan(
        fixture.countInModelRequest('Red') - before.Red,
      );
    },
  },
  {
    name: 'question, answered with other text',
    requires: 'question',
    async run(fixture) {
      const { id } = await requestQuestion(fixture, 'noted');
      await fixture.host.runOrThrow('answer', id, '2 shades of teal');
      await fixture.expectTurnDone('noted');
      expect(fixture.countInModelRequest('2 shades of teal')).toBe(1);
    },
  },
  {
    name: 'two questions at once',
    requires: 'question',
    async run(fixture) {
      const { host, agent } = fixture;
      if (!agent.afterSeveralQuestions) return;
      await fixture.sendPrompt('ASKTWO SAY<<got both>>');
      await host.runOrThrow(
        'answer',
        (await fixture.expectItem({ message: expect.stringContaining('Which colour') })).id,
        'Red',
      );
      await host.runOrThrow(
        'answer',
        (await fixture.expectItem({ message: expect.stringContaining('How big') })).id,
        'barn-sized',
      );
      if (agent.afterSeveralQuestions === 'review')
        await host.runOrThrow(
          'answer',
          (await fixture.expectItem({ message: expect.stringMatching(/Red.*barn-sized/) })).id,
          'approve',
        );
      await fixture.expectTurnDone('got both');
      expect(fixture.countInModelRequest('barn-sized')).toBe(1);
    },
  },
  {
    name: 'question, denied',
    requires: 'question',
    async run(fixture) {
      const { id } = await requestQuestion(fixture, 'went on');
      await fixture.host.runOrThrow('answer', id, 'deny');
      await fixture.expectPane({ state: expect.stringMatching(/idle|done/) });
    },
  },
];

export const FAILURE_STEPS: Step[] = [
  {
    name: 'server error',
    requires: 'server error',
    async run(fixture) {
      await fixture.sendPrompt('FAIL500');
      const expected = { state: 'error', message: expect.stringMatching(fixture.agent.serverError ?? /500/) };
      await fixture.expectPane({ ...expected, source: fixture.agent.sources.turn });
      await fixture.expectItem(expected);
    },
  },
  {
    name: 'failed login',
    async run(fixture) {
      await fixture.sendPrompt('FAIL401');
      const expected = fixture.agent.failedLogin ?? { state: 'error', message: expect.stringContaining('401') };
      await fixture.expectPane({ ...expected, source: fixture.agent.sources.turn });
      await fixture.expectItem(expected);
    },
  },
];
