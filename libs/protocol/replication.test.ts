import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Delta, KeyedPublisher, KeyedReplica } from './replication.ts';

const key = fc.constantFrom('a', 'b', 'c', 'd');
const value = fc.nat(3);

test('a replica equals its source after each delta, which has at most one entry per key', () => {
  const step = fc.oneof(
    fc.record({ key, value: fc.option(value, { nil: undefined }) }),
    fc.record({ entries: fc.dictionary(key, value) }),
    fc.constant('deliver' as const),
  );
  const property = fc.property(fc.array(step, { maxLength: 60 }), fc.boolean(), (steps, deduplicates) => {
    const publisher = new KeyedPublisher<number>(deduplicates ? Object.is : undefined);
    const replica = new KeyedReplica<number>((cost) => cost);
    let source = new Map<string, number>();
    for (const each of [...steps, 'deliver' as const]) {
      if (each !== 'deliver') {
        if ('entries' in each) publisher.replaceAll((source = new Map(Object.entries(each.entries))));
        else {
          if (each.value === undefined) source.delete(each.key);
          else source.set(each.key, each.value);
          publisher.set(each.key, each.value);
        }
        continue;
      }
      const delta = publisher.takeDelta();
      replica.apply(delta);
      expect(new Map(delta).size).toBe(delta.length);
      expect(new Map(replica)).toEqual(source);
      expect(replica.totalCost).toBe([...source.values()].reduce((sum, cost) => sum + cost, 0));
      expect(publisher.takeDelta()).toEqual([]);
    }
  });
  fc.assert(property, { seed: 15, numRuns: 300 });
});

test('an equal value is published again only after invalidate', () => {
  const publisher = new KeyedPublisher<number>(Object.is);
  const publish = (entries: Record<string, number>) => {
    publisher.replaceAll(Object.entries(entries));
    return publisher.takeDelta();
  };
  publish({ a: 1, b: 1, c: 1 });
  expect(publish({ b: 1, c: 2 })).toEqual([
    ['c', 2],
    ['a', null],
  ]);
  publisher.invalidate('b');
  expect(publish({ b: 1, c: 2 })).toEqual([['b', 1]]);
});

test('flush pauses under backpressure, and then sends only the latest value of each key', async () => {
  const publisher = new KeyedPublisher<number>();
  const sent: Delta<number> = [];
  const stream = { isOpen: true, isBackedUp: false, waitUntilCaughtUp: async () => {} };
  let flushedCount = 0;
  const publish = (changedKey: string, changedValue: number | undefined) => {
    publisher.set(changedKey, changedValue);
    publisher.flush(
      stream,
      (...entry) => sent.push(entry),
      () => flushedCount++,
    );
  };
  publish('a', 1);
  stream.isBackedUp = true;
  publish('a', 2);
  publish('b', 1);
  publish('a', undefined);
  expect([sent.splice(0), flushedCount]).toEqual([[['a', 1]], 1]);
  stream.isBackedUp = false;
  await stream.waitUntilCaughtUp();
  expect(sent).toEqual([
    ['a', null],
    ['b', 1],
  ]);
  expect(flushedCount).toBe(2);
});
