import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { Agent, Answer, ScreenText } from './agent.ts';
import { claude } from './claude.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';

/** Recorded from the pinned CLIs, or from earlier releases: the title, then the rows. 120 columns wide, unless the name says otherwise. */
function readRecording(agent: Agent, name: string): ScreenText {
  const text = readFileSync(new URL(`screens/${agent.name}/${name}.txt`, import.meta.url), 'utf8');
  const [title = '', ...lines] = text.split('\n');
  return { title, lines };
}

const dialog = (message: string, kind?: string, choices?: string[]) => ({ shows: 'dialog', kind, message, choices });
const permission = (message: string, choices?: string[]) => dialog(message, 'permission', choices);
const startsWith = (text: string) => expect.stringMatching(`^${text}`);
const SOURCE = expect.stringMatching(/^(title|screen)$/);
const trust = (...choices: string[]) => permission('trust this folder', choices);
const signIn = (choice: string) => dialog('sign in', 'auth', expect.arrayContaining([startsWith(choice)]));
const QUESTION = dialog('answer: Which colour should the button be? (Red · Blue)', 'question', ['Red', 'Blue']);
const CLAUDE_TRUST = trust('No, exit', 'Yes, I trust this folder');
const CLAUDE_SHELL = [
  'Yes',
  expect.stringMatching(/^Yes, and .* (from this project|\*)$/),
  'Yes, and switch to auto mode · auto mode handles these prompts for you',
  'No',
];
const CLAUDE_REVIEW = ['Submit answers', 'Cancel'];
const AUTO_MODE_OFFER = dialog(
  expect.stringMatching(/^Make auto mode your default permission mode\? Auto mode .* blocks the rest\.$/),
  undefined,
  ['Yes, set auto mode as my default permission mode', 'No, keep manual mode'],
);
const CODEX_TRUST = trust('Trust and continue', 'Back to Agent Command Center');
const CODEX_CHOICES = expect.arrayContaining(['Yes, proceed (y)', 'No, and tell Codex what to do differently (esc)']);
const GEMINI_TRUST = trust(startsWith('Trust folder'), startsWith('Trust parent folder'), "Don't trust");
const GEMINI_CHOICES = expect.arrayContaining(['Allow once', 'No, suggest changes (esc)']);
const WORKING = { shows: 'working' };
const FINISHED = { shows: 'ready' };
const CANCELLED = { shows: 'ready', lastTurn: 'cancelled' };
const FAILED = { shows: 'ready', lastTurn: 'failed', message: expect.stringMatching(/401.*(responses|\}\])$/) };
const LONG_COMMAND =
  'echo "a rather long command that goes on and on" && touch ' +
  'some/deeply/nested/folder/with-a-long-name/file-number-one.txt another-file.txt 2>/dev/null echo second line';

const EXPECTED_STATES: [Agent, Record<string, { shows: string } | undefined>][] = [
  [
    claude,
    {
      trust: CLAUDE_TRUST,
      'trust-60': CLAUDE_TRUST,
      'trust-repository': trust('No, exit', 'Yes, I trust this repository'),
      'api-key': dialog('confirm the API key in the environment', 'auth', ['Yes', 'No (recommended)']),
      mcp: dialog(startsWith('New MCP server found in this project: docs MCP servers may'), undefined, [
        'Use this MCP server',
        'Use this and all future MCP servers in this project',
        'Continue without using this MCP server',
      ]),
      'mcp-checkboxes': dialog(startsWith('2 new MCP'), undefined, ['[✔] docs', '[✔] db', 'Enable selected']),
      'mcp-checkboxes-on-button': dialog(startsWith('2 new MCP'), undefined, ['[ ] docs', '[✔] db', 'Enable selected']),
      'external-imports': dialog(expect.stringMatching(/^Allow external.*dev\/notes\.md Important/), undefined, [
        'No, disable external imports',
        'Yes, allow external imports',
      ]),
      models: dialog(startsWith('Select model'), undefined, [
        'Default (recommended) ✔',
        'Opus',
        'Fable',
        'Sonnet',
        'Haiku',
      ]),
      theme: dialog(
        'finish setting up: choose a theme',
        undefined,
        expect.arrayContaining(['Auto (match terminal)', 'Dark mode', 'Light mode (ANSI colors only)']),
      ),
      notes: dialog('finish setting up'),
      'sign-in': signIn('Anthropic Console account'),
      'auto-mode-offer': AUTO_MODE_OFFER,
      'auto-mode-offer-reported': AUTO_MODE_OFFER,
      'shell-60': permission('approve Bash: touch x', expect.arrayContaining(['Yes', CLAUDE_SHELL[2], 'No'])),
      'shell-200': permission('approve Bash: touch x', CLAUDE_SHELL),
      'long-shell': permission(`approve Bash: ${LONG_COMMAND}`, expect.arrayContaining(['Yes', 'No'])),
      write: permission('approve Create file: notes.txt', ['Yes', startsWith('Yes, and switch to accept edits'), 'No']),
      question: QUESTION,
      'question-indented': QUESTION,
      'questions-tabs': QUESTION,
      'questions-tabs-on-free-text': QUESTION,
      review: permission(
        expect.stringMatching(/^approve these answers: Which colour.* → Blue How big.* → huge$/),
        CLAUDE_REVIEW,
      ),
      'review-tabs': permission('approve these answers: Colour: Blue Size: huge', CLAUDE_REVIEW),
      retrying: { ...WORKING, retrying: '500 Mock failure 500' },
      'question-60': QUESTION,
      done: undefined,
      'working-60': undefined,
      'quoted-dialog': undefined,
    },
  ],
  [
    codex,
    {
      trust: CODEX_TRUST,
      'trust-60': CODEX_TRUST,
      'trust-worktree': CODEX_TRUST,
      hooks: permission('review new or changed hooks', [
        'Review hooks',
        'Trust all and continue',
        "Continue without trusting (hooks won't run)",
      ]),
      'sign-in': dialog('sign in', 'auth', ['Sign in with ChatGPT', 'Sign in with Device Code', 'Sign in another way']),
      update: dialog(startsWith('Update available · 0.169.0 → 0.999.0 Release notes'), undefined, [
        'Update now (runs `npm install -g @openai/codex`)',
        'Skip',
        'Skip until next version',
      ]),
      models: dialog('Select Model and Effort', undefined, expect.arrayContaining(['GPT-6.3 Astra', 'GPT-6 Luna'])),
      'update-notice': undefined,
      shell: permission('approve Shell: touch x', CODEX_CHOICES),
      'shell-200': permission('approve Shell: touch x', CODEX_CHOICES),
      'long-shell': permission(`approve Shell: ${LONG_COMMAND}`, CODEX_CHOICES),
      'huge-shell-60': permission(expect.stringMatching(/^approve Shell: touch f0 .* touch f11 …$/), [
        'Yes, proceed (y)',
        "Yes, and don't ask again for commands that start with `touch f0` (p)",
      ]),
      write: permission('approve Edit: /home/dev/app/notes.txt', CODEX_CHOICES),
      'question-60': QUESTION,
      'question-typing': QUESTION,
      retrying: { ...WORKING, retrying: expect.stringContaining('high demand') },
      done: undefined,
      'working-60': undefined,
      interrupted: CANCELLED,
      'failed-60': FAILED,
      'quoted-dialog': undefined,
    },
  ],
  [
    gemini,
    {
      starting: undefined,
      trust: GEMINI_TRUST,
      'trust-60': GEMINI_TRUST,
      'shell-behind-trust': GEMINI_TRUST,
      restarting: undefined,
      restarted: undefined,
      'api-key': dialog('enter an API key', 'auth'),
      'sign-in': signIn('Use Gemini API Key'),
      shell: permission('approve Shell: touch x', GEMINI_CHOICES),
      'shell-60': permission('approve Shell: touch x', GEMINI_CHOICES),
      'shell-over-input-200': permission('approve Shell: touch x', GEMINI_CHOICES),
      'long-shell': permission(`approve Shell: ${LONG_COMMAND}`, GEMINI_CHOICES),
      'huge-shell-60': permission(
        expect.stringMatching(/^approve Shell: \.\.\. 60 hidden .* touch f69$/),
        GEMINI_CHOICES,
      ),
      write: permission('approve WriteFile: Writing to notes.txt', GEMINI_CHOICES),
      'question-60': QUESTION,
      loop: dialog(startsWith('A potential loop was detected This can happen'), undefined, [
        'Keep loop detection enabled (esc)',
        'Disable loop detection for this session',
      ]),
      'new-agents': dialog(expect.stringMatching(/^New Agents Discovered .* them: - helper: helps$/), undefined, [
        'Acknowledge and Enable',
        'Do not enable (Ask again next time)',
      ]),
      models: dialog('Select Model', undefined, ['Auto', 'Manual (gemini-2.5-pro)']),
      review: permission('approve these answers: Colour → Blue Size → huge'),
      working: WORKING,
      running: { ...WORKING, tool: 'Shell: sleep 3; exit 2' },
      'quiet-command-200': { ...WORKING, tool: 'Shell: echo a; sleep 100' },
      done: FINISHED,
      'done-60': FINISHED,
      'long-answer': FINISHED,
      'done-after-failure': FINISHED,
      resumed: FINISHED,
      interrupted: CANCELLED,
      'denied-60': CANCELLED,
      'command-cancelled-200': CANCELLED,
      'failed-60': FAILED,
      'quoted-dialog': FINISHED,
    },
  ],
];

describe.each(
  EXPECTED_STATES.map(([agent, expectedStates]) => ({ name: agent.name, agent, readings: expectedStates })),
)('$name', ({ agent, readings: expectedStates }) => {
  test.each(Object.entries(expectedStates))('reads %s', (name, expected) => {
    expect(agent.readScreen(readRecording(agent, name))).toEqual(expected && { source: SOURCE, ...expected });
  });

  test.each([[[]], [['', '']], [['Error: something new', '', '$']]])('returns undefined for %j', (lines) => {
    expect(agent.readScreen({ title: readRecording(agent, 'done').title, lines })).toBeUndefined();
  });

  test('ignores a dialog that was left on the screen of a shell', () => {
    const { lines } = readRecording(agent, 'trust');
    expect(agent.readScreen({ title: '', lines: [...lines, 'dev@laptop:~/app$'] })).toBeUndefined();
  });

  test('the result does not depend on the text of the reply', () => {
    const dialogs = Object.keys(expectedStates)
      .filter((name) => expectedStates[name]?.shows === 'dialog')
      .map((name) => readRecording(agent, name).lines);
    const passage = fc.oneof(
      fc.constantFrom(...dialogs),
      fc.array(fc.constantFrom(...dialogs.flat())),
      fc.array(fc.string({ unit: 'grapheme' })),
    );
    const done = readRecording(agent, 'done');
    const answer = done.lines.findLastIndex((row) => /^[●•✦] /.test(row));

    fc.assert(
      fc.property(fc.array(passage, { maxLength: 3 }), fc.boolean(), (passages, outdent) => {
        // Every agent indents its answer by two columns.
        const quoted = passages.flat().map((row) => `  ${outdent ? row.trim() : row}`.trimEnd());
        const lines = done.lines.toSpliced(answer + 1, 0, ...quoted).slice(-40);
        expect(agent.readScreen({ title: done.title, lines })).toEqual(agent.readScreen(done));
      }),
      { seed: 7501, numRuns: 300 },
    );
  });
});

describe('gemini, with inconsistent title and screen', () => {
  test.each([
    ['done', 'working', 'working'],
    ['working', 'done', 'working'],
    ['shell', 'working', 'working'],
    ['working', 'shell', 'dialog'],
    ['shell', 'done', undefined],
  ])('the title of %s over the screen of %s shows %s', (title, screen, shows) => {
    const screenText = { title: readRecording(gemini, title).title, lines: readRecording(gemini, screen).lines };
    expect(gemini.readScreen(screenText)?.shows).toBe(shows);
  });

  test('needs no title', () => {
    const shown = ['working', 'shell', 'done'].map(
      (name) => gemini.readScreen({ ...readRecording(gemini, name), title: '' })?.shows,
    );
    expect(shown).toEqual(['working', 'dialog', 'ready']);
  });
});

test("a reply that quotes codex's retry indicator is not a retry", () => {
  const { lines } = readRecording(codex, 'retrying');
  expect(codex.readScreen({ title: readRecording(codex, 'done').title, lines })).toBeUndefined();
});

describe('answers', () => {
  const [ESCAPE, ENTER, UP, DOWN, CTRL_C] = ['\x1b', '\r', '\x1b[A', '\x1b[B', '\x03'];
  const ANSWERS: Answer[] = [
    { type: 'approve' },
    { type: 'deny' },
    { type: 'text', text: 'Blue' },
    { type: 'text', text: '1' },
  ];
  const keys = (...pressed: string[]) => ({ steps: pressed.map((key) => ({ keys: key })) });
  const createTextPlan = (...before: string[]) => ({
    steps: [...keys(...before).steps, { paste: '1' }, { keys: ENTER }],
  });
  const createPreparation = (...preparation: string[]) => ({ preparation });
  const REJECTED = { rejection: expect.any(String) };
  const ALL_REJECTED = [REJECTED, REJECTED, REJECTED, REJECTED];
  const NONE = [undefined, undefined, undefined, undefined];
  const createPermissionPlans = (approve: string) => [
    keys(approve),
    keys(ESCAPE),
    { ...keys(ESCAPE), followUp: 'Blue' },
    { ...keys(ESCAPE), followUp: '1' },
  ];
  const createQuestionPlans = (...toFreeText: string[]) => [
    REJECTED,
    keys(ESCAPE),
    keys('2'),
    createTextPlan(...toFreeText),
  ];

  const PLANS: [Agent, string, unknown[]][] = [
    [claude, 'shell-60 shell-on-always long-shell write review review-tabs', createPermissionPlans('1')],
    [claude, 'question question-60 question-indented questions-tabs', createQuestionPlans('3')],
    [claude, 'questions-tabs-on-free-text', [REJECTED, keys(ESCAPE), createPreparation(UP), createTextPlan()]],
    [claude, 'trust trust-60 trust-repository', [createPreparation(DOWN), keys(ESCAPE), REJECTED, REJECTED]],
    [claude, 'api-key sign-in theme notes mcp auto-mode-offer question-typing questions-tabs-typing', ALL_REJECTED],
    [claude, 'done quoted-dialog retrying', NONE],
    [codex, 'shell shell-on-always huge-shell-60 write', createPermissionPlans('1')],
    [codex, 'question-60', createQuestionPlans(DOWN, DOWN, '\t')],
    [codex, 'trust trust-60 trust-worktree', [keys(ENTER), keys('\x03\x03'), REJECTED, REJECTED]],
    [codex, 'sign-in hooks update question-typing', ALL_REJECTED],
    [codex, 'done quoted-dialog retrying', NONE],
    [gemini, 'shell shell-on-always shell-over-input-200 huge-shell-60 write', createPermissionPlans('1')],
    [gemini, 'review', createPermissionPlans(ENTER)],
    [gemini, 'question-60', createQuestionPlans('3')],
    [gemini, 'trust trust-60', [keys('1'), keys('3'), REJECTED, REJECTED]],
    [
      gemini,
      'shell-behind-trust',
      [
        { ...createPreparation(CTRL_C), repeatsPrompt: false },
        { ...createPreparation(CTRL_C), repeatsPrompt: true },
        REJECTED,
        REJECTED,
      ],
    ],
    [gemini, 'api-key sign-in loop question-typing', ALL_REJECTED],
    [gemini, 'done quoted-dialog restarting', NONE],
  ];

  test.each(PLANS.flatMap(([agent, names, plans]) => names.split(' ').map((name) => ({ agent, name, plans }))))(
    '$agent.name on $name',
    ({ agent, name, plans }) => {
      expect(ANSWERS.map((answer) => agent.planAnswer!(readRecording(agent, name), answer))).toEqual(plans);
    },
  );

  test.each([
    [claude, 'shell-60', '1. Yes'],
    [codex, 'shell', '1. Yes, proceed'],
    [gemini, 'shell', '1. Allow once'],
  ])('does not approve if the only approval is permanent (%#)', (agent, name, once) => {
    const { title, lines } = readRecording(agent, name);
    const changed = lines.map((row) => row.replace(once, `${once}, always`));
    expect(agent.planAnswer!({ title, lines: changed }, { type: 'approve' })).toEqual(REJECTED);
  });

  test('does not parse a numbered description as a choice', () => {
    const { title, lines } = readRecording(claude, 'question');
    const screenText = { title, lines: lines.map((row) => row.replace('A red button', '1. Paint it')) };
    expect(claude.planAnswer!(screenText, { type: 'text', text: '1' })).toEqual(createTextPlan('3'));
  });

  test.each<[Agent, string, string, unknown]>([
    [claude, 'auto-mode-offer', 'No, keep manual mode', createPreparation(DOWN)],
    [claude, 'mcp', 'Use this MCP server', createPreparation(UP, UP)],
    [claude, 'mcp', 'Continue without using this MCP server', keys(ENTER)],
    [claude, 'mcp', 'Use this', REJECTED],
    [claude, 'mcp-checkboxes', 'Enable selected', createPreparation(DOWN, DOWN)],
    [claude, 'mcp-checkboxes-on-button', 'Enable selected', keys(ENTER)],
    [claude, 'shell-on-always', 'Yes', createPreparation(UP)],
    [claude, 'questions-tabs', 'Blue', keys('2')],
    [claude, 'questions-tabs', 'Green', REJECTED],
    [codex, 'hooks', 'Trust all and continue', createPreparation(DOWN)],
    [gemini, 'models', 'Auto', createPreparation(UP)],
    [gemini, 'shell-behind-trust', "Don't trust", { ...createPreparation(CTRL_C), repeatsPrompt: true }],
  ])('selects a choice from the position of the cursor (%#)', (agent, name, text, plan) => {
    expect(agent.planAnswer!(readRecording(agent, name), { type: 'choice', text })).toEqual(plan);
  });

  test('gemini gets no key that a permission prompt could receive while a turn runs behind a dialog', () => {
    const { title } = readRecording(gemini, 'working');
    const answer = (name: string, given: Answer) =>
      gemini.planAnswer!({ ...readRecording(gemini, name), title }, given);
    expect(answer('trust', { type: 'approve' })).toMatchObject(createPreparation(CTRL_C));
    expect(answer('new-agents', { type: 'choice', text: 'Acknowledge and Enable' })).toEqual({
      ...createPreparation(CTRL_C),
      repeatsPrompt: true,
    });
    expect(answer('models', { type: 'choice', text: 'Auto' })).toEqual(createPreparation());
  });

  test("a permission prompt behind another of gemini's start-up dialogs is read first, because it receives the keys", () => {
    const [behindTrust, newAgents] = [readRecording(gemini, 'shell-behind-trust'), readRecording(gemini, 'new-agents')];
    const findBox = ({ lines }: ScreenText) => lines.findIndex((row) => row.startsWith(' ╭'));
    const lines = [...behindTrust.lines.slice(0, findBox(behindTrust)), ...newAgents.lines.slice(findBox(newAgents))];
    expect(gemini.readScreen({ ...behindTrust, lines })).toMatchObject({ message: 'approve Shell: touch x' });
  });

  test.each([
    [claude, 'trust-repository'],
    [claude, 'write'],
    [codex, 'trust-worktree'],
    [codex, 'shell'],
    [gemini, 'trust'],
  ])('a dialog with other wording has its text and choices, and cannot be approved (%#)', (agent, name) => {
    const reword = (text: string) => text.replaceAll('o', 'u').replaceAll('Trust', 'Allow');
    const original = readRecording(agent, name);
    const hintRow = original.lines.findLastIndex(Boolean);
    const lines = original.lines.map((row, index) => (index < hintRow ? reword(row) : row));
    const { choices } = agent.readScreen(original) as { choices: string[] };
    const screenText = { ...original, lines };
    expect(agent.readScreen(screenText)).toEqual({
      source: 'screen',
      ...dialog(expect.stringMatching(/\?/), undefined, choices.map(reword)),
    });
    expect(agent.planAnswer!(screenText, { type: 'approve' })).toEqual(REJECTED);
    expect(agent.planAnswer!(screenText, { type: 'choice', text: reword(choices[1]!) })).toEqual(
      createPreparation(DOWN),
    );
  });
});
