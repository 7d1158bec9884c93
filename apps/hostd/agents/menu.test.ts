import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseMenu } from './menu.ts';

const PARAMETERS = { seed: 7501, numRuns: 500 };
const WIDTH = 60;

const word = fc.stringMatching(/^[a-z]{1,9}[,?]?$/);
const sentence = (maxLength: number) => fc.array(word, { maxLength }).map((words) => ['Use', ...words].join(' '));

const dialogs = fc
  .record({
    text: fc.array(fc.oneof(sentence(4), fc.constantFrom('', '1. Quoted', '❯ 2. Quoted', '› Quoted'))),
    choices: fc.array(fc.record({ label: sentence(14), description: fc.option(fc.constantFrom('1. Hint', 'Hint')) }), {
      minLength: 1,
      maxLength: 12,
    }),
    firstNumber: fc.option(fc.integer({ min: 1, max: 12 }), { nil: undefined }),
    cursorSymbol: fc.constantFrom('❯', '›', '●', '→'),
    cursorPosition: fc.nat(),
    indent: fc.nat(3),
  })
  .map((dialog) => ({ ...dialog, cursorIndex: dialog.cursorPosition % dialog.choices.length }));

function wrapText(text: string, width: number): string[] {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?= |$)`, 'g'))!;
}

test('parses the text, the labels and the cursor of any generated dialog', () => {
  fc.assert(
    fc.property(dialogs, ({ text, choices, firstNumber, cursorSymbol, cursorIndex, indent }) => {
      const margin = ' '.repeat(indent);
      const textRows = [...text, ''].map((row) => row && margin + row);
      const choiceRows = choices.flatMap(({ label, description }, index) => {
        const number = firstNumber === undefined ? '' : `${firstNumber + index}. `;
        const prefix = `${margin}${index === cursorIndex ? cursorSymbol : ' '} ${number}`;
        const padding = ' '.repeat(prefix.length);
        const rows = wrapText(label, WIDTH - prefix.length).map((row, y) => (y === 0 ? prefix : padding) + row);
        return description ? [...rows, `${padding}  ${description}`] : rows;
      });
      const rows = [...textRows, ...choiceRows, '', `${margin}enter to confirm`];

      const labels = choices.map(({ label }) => label);
      expect(parseMenu(rows, cursorSymbol, WIDTH)).toEqual({ text: textRows, labels, cursorIndex, firstNumber });
    }),
    PARAMETERS,
  );
});

test('on arbitrary rows, returns no menu or one whose cursor is on a label', () => {
  const token = fc.constantFrom(' ', '  ', '❯ ', '1. ', '2. ', '10. ', '[x] ', '↓ ', '✔ ', 'Yes', 'no', '修');
  const row = fc.oneof(
    fc.array(token, { maxLength: 6 }).map((tokens) => tokens.join('')),
    fc.string({ unit: 'grapheme' }),
  );
  fc.assert(
    fc.property(fc.array(row), (rows) => {
      const menu = parseMenu(rows, '❯', WIDTH);
      expect(menu !== undefined).toBe(rows.some((text) => /^ *❯ +\S/.test(text)));
      expect(menu ? menu.labels[menu.cursorIndex] : 'no menu').toMatch(/^\S/);
    }),
    PARAMETERS,
  );
});

test('reads a scrolled list with right-aligned numbers and descriptions in a second column', () => {
  const rows = ['Select a model', '↑  9. Small  Fast', '❯ 10. Large  Slow', '↓ 11. Huge   Slower'];
  expect(parseMenu(rows, '❯', WIDTH)).toEqual({
    text: ['Select a model'],
    labels: ['Small', 'Large', 'Huge'],
    cursorIndex: 1,
    firstNumber: 9,
  });
});
