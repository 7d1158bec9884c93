import { expect, onTestFinished, test, vi } from 'vitest';
import { FleetError } from '#protocol/errors';
import { isRetryable, runWithReconnect } from './reconnection.ts';

test('the delay doubles up to its maximum, and starts again after resetBackoff', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const startTimes: number[] = [];
  const running = runWithReconnect(
    async (resetBackoff) => {
      const attemptCount = startTimes.push(Date.now());
      if (attemptCount === 9) resetBackoff();
      if (attemptCount === 11) return 'connected';
      throw new FleetError('disconnected', 'the link closed', '');
    },
    () => true,
  );
  await vi.runAllTimersAsync();
  expect(await running).toBe('connected');
  const delays = startTimes.slice(1).map((time, index) => time - startTimes[index]!);
  expect(delays).toEqual([50, 100, 200, 400, 800, 1600, 2000, 2000, 50, 100]);
});

test('an error that is not retryable is rethrown after one attempt', async () => {
  const error = new FleetError('unreachable', 'no route to the host', '');
  const connect = vi.fn().mockRejectedValue(error);
  await expect(runWithReconnect(connect, async (cause) => isRetryable(cause, false))).rejects.toBe(error);
  expect(connect).toHaveBeenCalledOnce();
});
