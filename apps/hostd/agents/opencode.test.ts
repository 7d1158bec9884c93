import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Answer, ScreenText } from './agent.ts';
import { opencode } from './opencode.ts';

/** Recorded from the pinned CLI: the title, then the rows. 120 columns wide, unless the name says otherwise. */
function readRecording(name: string): ScreenText {
  const text = readFileSync(new URL(`screens/opencode/${name}.txt`, import.meta.url), 'utf8');
  const [title = '', ...lines] = text.split('\n');
  return { title, lines };
}

const createDialog = (message: string, kind?: string, choices?: string[]) => ({
  shows: 'dialog',
  kind,
  message,
  choices,
});
const BUTTONS = ['Allow once', 'Allow always', 'Reject'];
const SHELL = createDialog('approve bash: touch x', 'permission', BUTTONS);
const QUESTION = createDialog('answer: Which colour should the button be? (Red · Blue)', 'question', ['Red', 'Blue']);
const EXPECTED_STATES = {
  shell: SHELL,
  'shell-60': SHELL,
  'shell-200': SHELL,
  write: createDialog('approve edit: notes.txt', 'permission', BUTTONS),
  'always-60': createDialog(expect.stringMatching(/^Always allow This will .* - touch \*$/), undefined, [
    'Confirm',
    'Cancel',
  ]),
  'question-60': QUESTION,
  'question-200': QUESTION,
  'question-typing': QUESTION,
  palette: createDialog('Commands'),
  'sign-in': createDialog('sign in', 'auth'),
  'signed-out': createDialog('sign in', 'auth'),
  'working-60': { shows: 'working' },
  retrying: { shows: 'working' },
  'retrying-60': { shows: 'working' },
  done: { shows: 'ready' },
  'done-60': { shows: 'ready' },
  'done-200': { shows: 'ready' },
  interrupted: { shows: 'ready', lastTurn: 'cancelled' },
  denied: { shows: 'ready', lastTurn: 'cancelled' },
  failed: { shows: 'ready', lastTurn: 'failed', message: 'Mock failure 401' },
};

test.each(Object.entries(EXPECTED_STATES))('reads %s', (name, expected) => {
  expect(opencode.readScreen(readRecording(name))).toEqual({ source: 'screen', ...expected });
});

test.each([[[]], [['', '']], [['Error: something new', '', '$']]])('returns undefined for %j', (lines) => {
  expect(opencode.readScreen({ title: 'OpenCode', lines })).toBeUndefined();
});

test('the result does not depend on the text of the reply', () => {
  const rows = Object.keys(EXPECTED_STATES).flatMap((name) => readRecording(name).lines);
  const done = readRecording('done');
  const answer = done.lines.findLastIndex((row) => row.includes('Mock turn complete.'));
  fc.assert(
    fc.property(
      fc.array(fc.oneof(fc.constantFrom(...rows), fc.string({ unit: 'grapheme' })), { maxLength: 40 }),
      (quoted) => {
        const lines = done.lines.toSpliced(answer + 1, 0, ...quoted.map((row) => `     ${row.trim()}`.trimEnd()));
        expect(opencode.readScreen({ ...done, lines: lines.slice(-done.lines.length) })).toEqual(
          opencode.readScreen(done),
        );
      },
    ),
    { seed: 7501, numRuns: 300 },
  );
});

const APPROVE: Answer = { type: 'approve' };
const DENY: Answer = { type: 'deny' };
const text = (words: string): Answer => ({ type: 'text', text: words });
const REJECTION = { rejection: expect.any(String) };
const REJECT = { keys: '\x1b[24;6~\x1b[27u' };

test.each<[string, Answer, unknown]>([
  // Without colors, the selected button is unknown.
  ['shell', APPROVE, REJECTION],
  ['shell-60', DENY, { steps: [REJECT] }],
  ['shell-200', text('Allow once'), { steps: [REJECT], followUp: 'Allow once' }],
  ['always-60', APPROVE, REJECTION],
  ['question-200', text('Blue'), { steps: [{ keys: '2' }] }],
  ['question-60', text('1 teal'), { steps: [{ keys: '3' }, { paste: '1 teal' }, { keys: '\r' }] }],
  ['question-60', APPROVE, REJECTION],
  ['question-60', DENY, { steps: [{ keys: '\x1b' }] }],
  ['question-typing', text('Blue'), REJECTION],
  ['palette', APPROVE, REJECTION],
  ['sign-in', text('a key'), REJECTION],
  ['done', APPROVE, undefined],
])('on %s, plans %j', (name, answer, plan) => {
  expect(opencode.planAnswer!(readRecording(name), answer)).toEqual(plan);
});

test.each<[string, string, Answer, unknown]>([
  ['shell', 'Allow once', APPROVE, { steps: [{ keys: '\r' }] }],
  ['shell', 'Allow always', APPROVE, { preparation: ['\x1b[D'] }],
  ['shell-60', 'Reject', APPROVE, { preparation: ['\x1b[D', '\x1b[D'] }],
  ['shell-200', 'Allow once', { type: 'choice', text: 'Allow always' }, { preparation: ['\x1b[C'] }],
  ['shell', 'Allow once', { type: 'choice', text: 'Reject' }, { steps: [REJECT] }],
  ['always-60', 'Cancel', { type: 'choice', text: 'Confirm' }, { preparation: ['\x1b[D'] }],
])('on %s with %s selected, plans %j', (name, selected, answer, plan) => {
  const screenText = readRecording(name);
  const getStyle = (word: string) => (word === selected ? '0;38;2;10;10;10;48;2;250;178;131' : '0;38;2;128;128;128');
  const colorize = (row: string) =>
    row.replace(/Allow \w+|Reject|Confirm|Cancel|select/g, (word) => `\x1b[${getStyle(word)}m${word}\x1b[0m`);
  expect(opencode.planAnswer!({ ...screenText, getStyledLines: () => screenText.lines.map(colorize) }, answer)).toEqual(
    plan,
  );
});

const request = { cwd: '/app', env: {}, args: ['--model', 'm'], conversation: 'c', fleetCommand: '/bin/fleet' };

test("passes the prompt where it cannot be a flag, and keeps the user's variables", async () => {
  expect(await opencode.start({ ...request, env: { OPENCODE_CONFIG_CONTENT: '{}' } }, '-a\nb')).toEqual({
    args: ['--model', 'm', '--prompt=-a\nb'],
    env: { OPENCODE_TUI_CONFIG: expect.stringMatching(/fleet-opencode\.json$/), FLEET_HOOK_COMMAND: '/bin/fleet' },
  });
  expect((await opencode.start({ ...request, env: { OPENCODE_TUI_CONFIG: '/own.json' } }, 'go')).env).toEqual({
    OPENCODE_CONFIG_CONTENT: '{"mcp":{"fleet":{"type":"local","command":["/bin/fleet","mcp"]}}}',
  });
});

test('drops the variables that it and fleet set for its tools, and keeps its settings', () => {
  const leaked = { OPENCODE: '1', AGENT: '1', OPENCODE_PID: '7', OPENCODE_TUI_CONFIG: '/old/dist/fleet-opencode.json' };
  expect(opencode.findLeakedVariables({ ...leaked, OPENCODE_CONFIG_CONTENT: '{}' })).toEqual(Object.keys(leaked));
  expect(opencode.findLeakedVariables({ AGENT: '1', OPENCODE_TUI_CONFIG: '/own.json' })).toEqual([]);
});

test('accepts only well-formed events from the first sender', () => {
  const parser = opencode.createAdapter!(request, 0, 'go', { getStatus: () => ({}) } as never);
  const done = { type: 'state', state: 'done' };
  expect(parser.onHook!({ sender: 2, news: [{ type: 'state', state: 'asleep' }] })).toEqual([]);
  expect(parser.onHook!({ sender: 1, news: [{ type: 'answered', tokens: 50, window: 200 }, done] })).toEqual([
    { type: 'context', percent: 25 },
    done,
  ]);
  expect(parser.onHook!({ sender: 2, news: [done] })).toEqual([]);
  expect(parser.onChannelEvent!({ events: [{ type: 'usage' }, done] })).toEqual([done]);
});
