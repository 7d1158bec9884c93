import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { getEventCost, WINDOW_BYTES } from '../../keeper/messages.ts';
import { EventScheduler } from './event-scheduler.ts';

function scheduleEvents(events: [run: number, bytes: number][]) {
  const handled: number[] = [];
  const credit = new Map<number, number>();
  const scheduler = new EventScheduler(
    ({ seq }) => handled.push(seq),
    (run, bytes) => credit.set(run, (credit.get(run) ?? 0) + bytes),
  );
  for (const [seq, [run, bytes]] of events.entries())
    scheduler.add({ type: 'output', run, seq, at: 0 }, Buffer.alloc(bytes));
  scheduler.drain();
  return { handled, credit };
}

test('an echo is handled before another pane’s burst, and bursts alternate', () => {
  const events: [number, number][] = [
    [1, 9000],
    [1, 9000],
    [1, 5],
    [2, 9000],
    [3, 1],
  ];
  expect(scheduleEvents(events).handled).toEqual([4, 0, 3, 1, 2]);
});

test('each run’s events are handled once and in order, and its window always reopens', () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(2), fc.constantFrom(0, 1, 1024, 16_000)), { size: 'large' }), (events) => {
      const { handled, credit } = scheduleEvents(events);
      for (const run of [0, 1, 2]) {
        const own = events.flatMap(([owner], seq) => (owner === run ? seq : []));
        expect(handled.filter((seq) => own.includes(seq))).toEqual(own);
        const pendingCredit =
          own.reduce((sum, seq) => sum + getEventCost({ length: events[seq]![1] }), 0) - (credit.get(run) ?? 0);
        expect(pendingCredit >= 0 && pendingCredit < WINDOW_BYTES).toBe(true);
      }
    }),
    { seed: 1 },
  );
});

test('while a key is held, small redraws of many agents are not delayed, and a burst is handled one batch at a time', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const countHandledWhileTyping = (bytes: number) => {
    let handled = 0;
    const scheduler = new EventScheduler(
      () => handled++,
      () => {},
    );
    scheduler.recordInput(0);
    for (let run = 1; run <= 20; run++) scheduler.add({ type: 'output', run, seq: 1, at: 0 }, Buffer.alloc(bytes));
    vi.advanceTimersByTime(30);
    return handled;
  };
  expect([countHandledWhileTyping(2000), countHandledWhileTyping(56 * 1024)]).toEqual([20, 3]);
});
