import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { listenOwnerOnly } from './socket-path.ts';

test('the socket is owner-only, and a directory that is created during the bind stays usable', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'fleet-socket-'));
  const server = createServer();
  onTestFinished(() => {
    server.close();
    rmSync(directory, { recursive: true });
  });
  const listen = server.listen.bind(server);
  vi.spyOn(server, 'listen').mockImplementation((path) => {
    mkdirSync(join(directory, 'concurrent'));
    return listen(path);
  });

  listenOwnerOnly(server, join(directory, 'socket'));
  await once(server, 'listening');

  expect(statSync(join(directory, 'socket')).mode & 0o077).toBe(0);
  expect(statSync(join(directory, 'concurrent')).mode & 0o700).toBe(0o700);
});
