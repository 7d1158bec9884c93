import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { PortAllocator } from './ports.ts';

vi.mock('node:crypto', async (original) => ({ ...(await original()), randomInt: () => 700 }));

test('a port range is skipped while it is leased, has a listener or belongs to an attempt', async () => {
  const attempts: object[] = [];
  const ports = new PortAllocator(() => attempts);
  const [leased, listenedOn, owned] = [await ports.lease(), await ports.lease(), await ports.lease()];
  const server = createServer().listen(listenedOn.range.last, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  attempts.push({ ports: owned.range });
  listenedOn.release();
  owned.release();
  expect((await ports.lease()).range.first).toBeGreaterThan(owned.range.last);

  leased.release();
  attempts.pop();
  expect([(await ports.lease()).range, (await ports.lease()).range]).toEqual([leased.range, owned.range]);
});
