import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addModelUsage, computeIncrease, type ModelUsage, priceUsage, sumUsage } from './usage.ts';

const small = { model: 'small', input: 1_000_000, cached: 500_000, cacheWrite: 100_000, output: 10_000 };
const prices = { small: { input: 2, cached_input: 0.2, cache_write: 3, output: 10 } };

test('a message counts with its highest values, whatever the order and repetition of its reports', () => {
  fc.assert(
    fc.property(fc.array(fc.integer({ min: 1, max: 1e6 }), { minLength: 1 }), (counts) => {
      let counted: ModelUsage | undefined;
      for (const output of [...counts, ...counts]) {
        const increase = computeIncrease(counted, { ...small, output });
        if (increase) counted = addModelUsage(counted, increase);
      }
      expect(counted).toEqual({ ...small, output: Math.max(...counts) });
    }),
    { seed: 16 },
  );
});

test('the cost is the reported one, or else from the prices, or else null', () => {
  const total = { model: '', input: 0, cached: 0, cacheWrite: 0, output: 0, cost: 0.5 };
  expect(priceUsage([small, total], prices).cost_usd).toBe(0.5);
  expect(priceUsage([small], prices).cost_usd).toBe(1.3);
  expect(priceUsage([small, { ...small, model: 'constructor' }], prices).cost_usd).toBeNull();
  expect(priceUsage([], prices).cost_usd).toBeNull();
  expect(sumUsage([priceUsage([small], prices), priceUsage([], prices)]).cost_usd).toBe(1.3);
});
