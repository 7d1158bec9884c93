import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Screen } from '#terminal/screen';
import { BUILT_IN_AGENTS } from './catalog.ts';
import type { PromptBoxScreen } from './prompt-box.ts';

/**
 * A recording is `tmux capture-pane -e` of a real agent at 100x30, with ␛ for ESC, after a line with the cursor's
 * position. Its file name starts with the expected state.
 */
function loadRecording(url: URL, edit = (text: string) => text): PromptBoxScreen {
  const [header, ...rows] = edit(readFileSync(url, 'utf8')).replaceAll('␛', '\x1b').split('\n');
  const [column, row] = header!.match(/\d+/g)!.map(Number);
  const screen = new Screen({ cols: 100, rows: 30, historyLines: 0 });
  const painted = rows.slice(0, 30).map((text, index) => `\x1b[${index + 1}H${text}`);
  screen.feed(Buffer.from(`${painted.join('')}\x1b[${row! + 1};${column! + 1}H`));
  return { lines: screen.getVisibleLines(), styledLines: screen.getStyledLines(), cursor: screen.cursor };
}

describe.each(BUILT_IN_AGENTS)('the prompt box of $name', (agent) => {
  const directory = new URL(`prompt-box-screens/${agent.name}/`, import.meta.url);

  test.each(readdirSync(directory))('%s', (name) => {
    expect(agent.readPromptBox!(loadRecording(new URL(name, directory)))).toBe(name.split('.')[0]);
  });

  test('is not empty with any draft, even if the cursor is at its start', () => {
    const draft = fc.stringMatching(/^[!-~][ -~]{5}$/);
    fc.assert(
      fc.property(draft, fc.constantFrom('cursor-at-start', 'blank-first-line'), (text, name) => {
        // The first letter may be drawn as the caret.
        const replaceDraft = (recording: string) =>
          recording.replace(/h((?:␛\[[\d;]*m)*)alf a/, (_, styles) => text[0] + styles + text.slice(1));
        const screen = loadRecording(new URL(`draft.${name}.txt`, directory), replaceDraft);
        expect(screen.lines.join('\n')).toContain(text.trimEnd());
        expect(agent.readPromptBox!(screen)).not.toBe('empty');
      }),
      { seed: 13, numRuns: 50 },
    );
  });

  test('is not recognized on the screen of another program', () => {
    const rows = fc.array(fc.stringMatching(/^[\w $]{0,40}$/), { maxLength: 30 });
    fc.assert(
      fc.property(rows, fc.nat(40), fc.nat(30), (lines, column, row) => {
        expect(agent.readPromptBox!({ lines, styledLines: lines, cursor: { column, row } })).toBe('unrecognized');
      }),
      { seed: 13 },
    );
  });

  test.each(['\u200b!ls', '\u202e /quit', '\x07!ls'])('%j counts as a command', (text) => {
    expect(agent.isCommand(text)).toBe(true);
  });
});
