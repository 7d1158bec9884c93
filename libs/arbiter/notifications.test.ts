import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FLAP_DEBOUNCE_MS, type NotificationState, planNotifications } from './notifications.ts';

/** Replays a timeline of inbox states and returns the announcements. The first letter of a key is its topic. */
function simulateAnnouncements(timeline: [at: number, keys: string[]][]) {
  let state: NotificationState = { dueAt: new Map(), appearedAt: new Map() };
  return timeline.flatMap(([at, keys]) => {
    const plan = planNotifications(
      state,
      keys.map((key) => ({ key, topic: key[0]! })),
      at,
    );
    state = plan.state;
    return plan.announce.map(({ key }) => `${key}@${at}`);
  });
}

test('a pane that flaps for minutes is announced once, and does not suppress other panes', () => {
  const flaps = Array.from({ length: 300 }, (_, second): [number, string[]] => [
    second * 1000,
    [...(second % 2 ? [] : [`a${second}`]), ...(second >= 7 ? ['b'] : [])],
  ]);
  expect(simulateAnnouncements(flaps)).toEqual(['a0@0', 'b@7000']);
});

test('a second dialog soon after the first is announced after the debounce interval', () => {
  expect(
    simulateAnnouncements([
      [0, ['a1']],
      [5000, ['a2']],
      [5000 + FLAP_DEBOUNCE_MS - 1, ['a2']],
      [5000 + FLAP_DEBOUNCE_MS, ['a2']],
    ]),
  ).toEqual(['a1@0', `a2@${5000 + FLAP_DEBOUNCE_MS}`]);
});

test('after any history, a persistent item is announced exactly once, within the debounce interval', () => {
  const earlier = fc.array(fc.tuple(fc.nat(FLAP_DEBOUNCE_MS), fc.subarray(['a1', 'a2', 'b1'])));
  fc.assert(
    fc.property(earlier, (steps) => {
      let at = 0;
      const timeline = steps.map(([delayMs, keys]): [number, string[]] => [(at += delayMs), keys]);
      const persistentEntries = [0, 1, FLAP_DEBOUNCE_MS].map((delayMs): [number, string[]] => [
        at + delayMs,
        ['aLast'],
      ]);
      expect(
        simulateAnnouncements([...timeline, ...persistentEntries]).filter((entry) => entry.startsWith('aLast')),
      ).toHaveLength(1);
    }),
    { seed: 1 },
  );
});
