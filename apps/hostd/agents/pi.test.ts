import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import type { Answer, ScreenText, LaunchRequest } from './agent.ts';
import { pi } from './pi.ts';

/** Recorded from the pinned CLI: the title, then the rows. 120 columns wide, unless the name says otherwise. */
function readRecording(name: string): ScreenText {
  const [title = '', ...lines] = readFileSync(new URL(`screens/pi/${name}.txt`, import.meta.url), 'utf8').split('\n');
  return { title, lines };
}

const createDialog = (message: string, kind?: string, choices?: string[]) => ({
  source: 'screen',
  shows: 'dialog',
  kind,
  message,
  choices,
});
const EXPECTED_STATES = {
  trust: createDialog('trust this folder', 'permission', expect.arrayContaining(['Trust', 'Do not trust'])),
  confirm: createDialog('Run this? touch x', 'permission', ['Yes', 'No']),
  'confirm-on-no-40': createDialog('Run this? touch x', 'permission', ['Yes', 'No']),
  scopes: createDialog('Run scope?', 'permission', ['Always allow', 'Allow once', 'No']),
  select: createDialog('answer: Which colour? (Red · Blue)', 'question', ['Red', 'Blue']),
  input: createDialog('answer: Your name?', 'question'),
  editor: createDialog('Edit the plan'),
  models: createDialog('choose an option'),
  settings: createDialog('choose an option'),
  'signed-out': createDialog('sign in', 'auth'),
  working: undefined,
  done: undefined,
};

test.each(Object.entries(EXPECTED_STATES))('reads %s', (name, expected) => {
  expect(pi.readScreen(readRecording(name))).toEqual(expected);
});

test('finds no dialog in the text of a reply', () => {
  const screens = Object.keys(EXPECTED_STATES).map((name) => readRecording(name).lines);
  const passage = fc.oneof(
    fc.constantFrom(...screens),
    fc.array(fc.constantFrom(...screens.flat())),
    fc.array(fc.string({ unit: 'grapheme' })),
  );
  const done = readRecording('done');
  const answer = done.lines.findLastIndex((row) => row.includes('Mock turn complete.'));
  fc.assert(
    fc.property(passage, (quoted) => {
      const lines = done.lines.toSpliced(answer + 1, 0, ...quoted.map((row) => ` ${row.trim()}`.trimEnd()));
      expect(pi.readScreen({ ...done, lines: lines.slice(-done.lines.length) })).toBeUndefined();
    }),
    { seed: 7501, numRuns: 300 },
  );
});

const APPROVE: Answer = { type: 'approve' };
const DENY: Answer = { type: 'deny' };
const text = (words: string): Answer => ({ type: 'text', text: words });
const pressKeys = (...keys: string[]) => ({ steps: keys.map((key) => ({ keys: key })) });
const [UP, DOWN, REJECTION] = ['\x1b[A', '\x1b[B', { rejection: expect.any(String) }];

test.each<[string, Answer, unknown]>([
  ['trust', APPROVE, pressKeys('\r')],
  ['trust', DENY, { preparation: [DOWN, DOWN, DOWN] }],
  ['trust', text('Trust'), REJECTION],
  ['confirm', APPROVE, pressKeys('\r')],
  ['confirm', DENY, pressKeys('\x1b')],
  ['confirm', text('Yes'), { ...pressKeys('\x1b'), followUp: 'Yes' }],
  ['confirm-on-no-40', APPROVE, { preparation: [UP] }],
  ['scopes', APPROVE, { preparation: [DOWN] }],
  ['scopes', { type: 'choice', text: 'Always allow' }, pressKeys('\r')],
  ['scopes', text('Always allow'), { ...pressKeys('\x1b'), followUp: 'Always allow' }],
  ['select', text('Blue'), { preparation: [DOWN] }],
  ['select', text('Green'), REJECTION],
  ['select', APPROVE, REJECTION],
  ['input', text('Ada'), { steps: [{ paste: 'Ada' }, { keys: '\r' }] }],
  ['input-typing', text('Ada'), REJECTION],
  ['editor', text('more'), REJECTION],
  ['signed-out', APPROVE, REJECTION],
  ['done', APPROVE, undefined],
])('on %s, plans %j', (name, answer, plan) => {
  expect(pi.planAnswer!(readRecording(name), answer)).toEqual(plan);
});

test('distinguishes commands from text', () => {
  expect(['@notes.md', '!ls', '!!ls', '/quit', 'update'].filter((prompt) => !pi.isCommand(prompt))).toEqual([]);
  expect(['read @notes.md', 'Task: @notes.md', '-x'].filter((prompt) => pi.isCommand(prompt))).toEqual([]);
});

test('drops the variables that it set for its tools, and keeps its settings', () => {
  const leaked = { PI_CODING_AGENT: 'true', AI_AGENT: 'pi', PI_SESSION_FILE: '/s', PI_MODEL: 'm' };
  expect(pi.findLeakedVariables({ ...leaked, PI_CODING_AGENT_DIR: '/p', PI_OFFLINE: '1' })).toEqual(
    Object.keys(leaked),
  );
});

test('the end of a turn is emitted only after the report of its start', () => {
  const emitted: unknown[] = [];
  const host = { getStatus: () => ({ turn: { promptedAt: 1 } }), emit: (events) => emitted.push(...events) };
  const adapter = pi.createAdapter!(undefined!, 0, 'go', host as never);
  const turnEnd = { type: 'turn_end', stop_reason: 'end_turn' };
  expect(adapter.onChannelEvent!({ events: [turnEnd] })).toEqual([]);
  adapter.onStatus!({ turn: { promptedAt: 1 } } as never);
  expect(emitted).toEqual([]);
  adapter.onStatus!({ turn: {} } as never);
  expect(emitted).toEqual([turnEnd]);
});

describe('launching', () => {
  let home: string;
  let pane: LaunchRequest;
  beforeEach(() => {
    home = realpathSync(mkdtempSync(join(tmpdir(), 'fleet-pi-')));
    pane = { cwd: join(home, 'trees/new'), env: { HOME: home }, args: [], conversation: 'ours', fleetCommand: 'fleet' };
  });
  afterEach(() => rmSync(home, { recursive: true }));

  function writeHomeFile(path: string, content: unknown) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), JSON.stringify(content));
  }

  test.each<[string, Record<string, boolean | null>, string[]]>([
    ['the checkout is trusted', { app: true }, ['--approve']],
    ['a closer directory is distrusted', { '.': true, app: false }, ['--no-approve']],
    ['an earlier worktree is trusted', { app: null, 'trees/old': true }, ['--approve']],
    ['the worktree itself is distrusted', { app: true, 'trees/new': false }, []],
    ['only other folders are trusted', { ap: true, 'trees-2/old': true }, []],
  ])('a worktree inherits trust, when %s', async (_, decisions, flags) => {
    writeHomeFile(
      '.pi/agent/trust.json',
      Object.fromEntries(Object.entries(decisions).map(([path, is]) => [join(home, path), is])),
    );
    const worktree = { path: pane.cwd, origin: join(home, 'app'), siblings: join(home, 'trees') };
    const { args } = await pi.start({ ...pane, worktree }, '-a');
    expect(args).toEqual([...flags, '--extension', expect.any(String), '--session-id', 'ours', '--', '-a']);
  });

  test.each<[string, Partial<LaunchRequest>, object?]>([
    ['.pi/agent/sessions/--app--', {}],
    ['other/sessions/--app--', { args: ['--agent-dir', '~/other'] }],
    ['trees/new/talks', { args: ['--session-dir', 'talks'] }],
    ['talks', {}, { sessionDir: '~/talks' }],
  ])('resumes only a conversation that is stored, in %s', async (directory, request, settings = {}) => {
    writeHomeFile('.pi/agent/settings.json', settings);
    writeHomeFile(`${directory}/2020_theirs.jsonl`, {});
    expect(await pi.resume({ ...pane, ...request }, 0)).toBeUndefined();
    writeHomeFile(`${directory}/2020_ours.jsonl`, {});
    expect((await pi.resume({ ...pane, ...request }, 0))?.args.slice(-2)).toEqual(['--session-id', 'ours']);
  });
});
