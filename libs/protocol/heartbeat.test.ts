import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Heartbeat } from './heartbeat.ts';

let heartbeat: Heartbeat;
const link = { sendHeartbeat: vi.fn(), onTimeout: vi.fn() };

beforeEach(() => {
  vi.useFakeTimers();
  vi.clearAllMocks();
  heartbeat = new Heartbeat(link);
});

afterEach(() => {
  heartbeat.stop();
  vi.restoreAllMocks();
  vi.useRealTimers();
});

test('an unresponsive link times out within 15 s, and sends heartbeats until then', () => {
  vi.advanceTimersByTime(14_000);
  expect(link.onTimeout).toHaveBeenCalledOnce();
  expect(link.sendHeartbeat).toHaveBeenCalledTimes(2);
  heartbeat.stop();
  expect(vi.getTimerCount()).toBe(0);
});

test('any received data resets the timeout, even if it is read only after the deadline', () => {
  for (const gapMs of [11_000, 12_500, 12_500, 3000]) {
    vi.advanceTimersByTime(gapMs);
    heartbeat.recordActivity();
  }
  expect(link.onTimeout).not.toHaveBeenCalled();
});

test('a process that was suspended waits for one more heartbeat', () => {
  vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 3_600_000);
  vi.advanceTimersByTime(12_000 + 5000);
  expect(link.onTimeout).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1000);
  expect(link.onTimeout).toHaveBeenCalledOnce();
});
