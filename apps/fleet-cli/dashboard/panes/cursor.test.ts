import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Cursor, HOLD_MS, REACTION_MS } from './cursor.ts';
import { getPaneKey, type ItemRow, type Listing, type PaneRow } from './rows.ts';

const HEIGHT = 4;

const createPaneRow = (id: string) =>
  ({ type: 'pane', key: getPaneKey({ host: 'h', id }), pane: { host: 'h', id } }) as PaneRow;
/** Item `a1` is a prompt of pane `a`. */
const createItemRow = (id: string) =>
  ({ type: 'item', key: id, item: { id, state: 'blocked' }, pane: createPaneRow(id[0]!).pane }) as ItemRow;
const createListing = (items: string[], panes: string[] = ['a', 'b', 'c']): Listing => ({
  inbox: items.map(createItemRow),
  tree: panes.map(createPaneRow),
});

test('the selected row keeps its screen line and its pane while other rows are added and removed', () => {
  const names = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
  const changeArbitrary = fc.tuple(fc.shuffledSubarray(names), fc.subarray(names));
  fc.assert(
    fc.property(fc.nat(15), fc.array(changeArbitrary, { maxLength: 5 }), (steps, changes) => {
      const cursor = new Cursor();
      cursor.update(
        createListing(
          names.map((name) => `${name}1`),
          names,
        ),
        0,
      );
      cursor.move(steps, 0);
      const { type, pane } = cursor.row!;
      const section = type === 'item' ? 'inbox' : 'tree';
      const getScreenLine = () =>
        cursor.rows[section].findIndex(({ key }) => key === cursor.key) -
        cursor.computeScrollOffset(section, HEIGHT, 1);
      const initialLine = getScreenLine();
      for (const [blockedNames, present] of changes) {
        const panes = names.filter((name) => name === pane!.id || present.includes(name));
        cursor.update(
          createListing(
            blockedNames.map((name) => `${name}1`),
            panes,
          ),
          1,
        );
        expect([getScreenLine(), cursor.row?.pane?.id]).toEqual([initialLine, pane!.id]);
      }
    }),
    { seed: 9, numRuns: 300 },
  );
});

test('a prompt that replaces another cannot be answered within the reaction time', () => {
  const cursor = new Cursor();
  cursor.update(createListing(['a1', 'b1']), 0);
  expect(cursor.isSeen(0)).toBe(true);
  cursor.update(createListing(['b1']), 100);
  expect(cursor.row).toMatchObject({ key: 'a1', isRemoved: true });
  cursor.update(createListing(['b1', 'a2']), 200);
  expect([cursor.key, cursor.isSeen(200 + REACTION_MS - 1), cursor.isSeen(200 + REACTION_MS)]).toEqual([
    'a2',
    false,
    true,
  ]);
  cursor.move(1, 201);
  expect([cursor.key, cursor.isSeen(201)]).toEqual(['b1', true]);
});

test('the cursor moves from a removed item to its pane, and returns to a pane that reappears', () => {
  const cursor = new Cursor();
  cursor.update(createListing(['b1', 'c1']), 0);
  cursor.update(createListing(['c1']), 1);
  cursor.update(createListing(['c1']), 1 + HOLD_MS);
  expect(cursor.row).toEqual(createPaneRow('b'));
  cursor.update(createListing(['c1'], ['a', 'c']), 2 * HOLD_MS);
  expect([cursor.row, cursor.isSeen(2 * HOLD_MS)]).toEqual([createPaneRow('c'), false]);
  cursor.update(createListing(['c1']), 3 * HOLD_MS);
  expect(cursor.row).toEqual(createPaneRow('b'));
});
