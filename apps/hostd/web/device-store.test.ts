import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DeviceStore } from './device-store.ts';

const ORIGIN = 'https://box.example';

test('a pairing code expires after five minutes, and its origin is then no longer served', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const store = new DeviceStore(join(tmpdir(), 'absent-state-directory'), { quarantine() {} }, () => {});
  const [early, late] = [store.createPairing('http://127.0.0.1:7717', false), store.createPairing(ORIGIN, false)];

  vi.advanceTimersByTime(5 * 60_000 - 1);
  const [device, token] = store.redeemCode(early.code, 'http://127.0.0.1:7717', 'Name\x1b[2J', () => {});
  expect(device.name).toBe('Name\ufffd[2J');
  expect(store.listOrigins()).toEqual([device.origin, ORIGIN]);

  vi.advanceTimersByTime(1);
  expect(() => store.redeemCode(late.code, ORIGIN, 'Late', () => {})).toThrow('has expired');
  expect([store.listOrigins(), store.findByToken(token, device.origin)]).toEqual([[device.origin], device]);
});
