import { EventEmitter } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { RateLimiter } from '../access/rate-limiter.ts';
import { IdempotencyStore } from '../links/idempotency-store.ts';
import { HostRegistry } from '../links/replication/host-registry.ts';
import { createDispatcher } from './dispatch.ts';
import { routeToPane } from './resolve-target.ts';

const AGENT = { paneId: 'agent-id' };
const GUEST = { guestFrom: { name: 'build', id: 'build-id' } };

function createHost(name, paneNames) {
  const views = paneNames.map((paneName) => ({ id: `${paneName}-id`, name: paneName, fan: null, grants: [] }));
  return { name, isLocal: name === 'laptop', isStale: false, listPanes: () => views };
}

/** A dispatcher whose only method is `kill`, with the local panes `agent` and `server`, and `build:job`. */
function createFixture(grants: string[] = []) {
  const stateDirectory = mkdtempSync(join(tmpdir(), 'fleet-dispatch-'));
  const idempotency = new IdempotencyStore(stateDirectory);
  onTestFinished(async () => {
    await idempotency.close();
    rmSync(stateDirectory, { recursive: true });
  });
  const spec = { id: AGENT.paneId, name: 'agent', grants, confined: true };
  const link = { name: 'build', call: vi.fn(async () => ({ was_alive: false })) };
  const access = {
    audit: { record: vi.fn() },
    recordDenial: vi.fn(),
    watchPermissions: vi.fn(),
    getRateLimiter: () => new RateLimiter(),
  };
  const [local, remote] = [createHost('laptop', ['agent', 'server']), createHost('build', ['job'])];
  const services = {
    identity: { name: 'laptop' },
    panes: { get: (id) => (id === spec.id ? { spec } : undefined) },
    links: { get: () => link },
    registry: new HostRegistry(local as never, () => [remote as never], new EventEmitter()),
    idempotency,
    access,
  };
  const handle = vi.fn(async () => ({ was_alive: true }));
  const methods = { kill: { name: 'kill', permission: 'manage', locate: routeToPane, handle } };
  const dispatch = createDispatcher(methods as never, services as never);
  const call = (identity, request) =>
    dispatch({ identity } as never, { method: 'kill', ...request }, { ended: new Promise(() => {}) } as never);
  return { call, handle, link, access, services, spec };
}

test('an unknown method and invalid params are rejected before the handler runs', async () => {
  const { call, handle } = createFixture();
  await expect(call('owner', { method: 'toString', params: {} })).rejects.toMatchObject({ code: 'version' });
  await expect(call('owner', { params: { pane: 7 } })).rejects.toThrow('bad pane');
  expect(handle).not.toHaveBeenCalled();
});

test('a local request is handled with the resolved params and the services', async () => {
  const { call, handle, services } = createFixture();
  expect(await call('owner', { params: { pane: 'laptop:server' } })).toEqual({ was_alive: true });
  expect(handle).toHaveBeenCalledExactlyOnceWith(
    expect.objectContaining({ params: { pane: 'server', id: 'server-id' }, hostName: 'laptop' }),
    services,
  );
});

test('a request for a remote pane is relayed over its link', async () => {
  const { call, handle, link } = createFixture();
  expect(await call('owner', { params: { pane: 'job' } })).toEqual({ was_alive: false });
  expect(link.call).toHaveBeenCalledExactlyOnceWith('kill', { pane: 'job', id: 'job-id' }, expect.anything());
  expect(handle).not.toHaveBeenCalled();
});

test.each(['unknown', GUEST])('%j is denied whether or not the pane exists', async (identity) => {
  const { call, access } = createFixture();
  for (const pane of ['server', 'missing'])
    await expect(call(identity, { params: { pane } })).rejects.toMatchObject({ code: 'denied' });
  expect(access.recordDenial).toHaveBeenCalledTimes(2);
});

test('a pane needs a grant for another pane, and its use is audited', async () => {
  const { call, access, spec } = createFixture();
  await expect(call(AGENT, { params: { pane: 'server' } })).rejects.toMatchObject({ code: 'denied' });
  expect(access.audit.record).not.toHaveBeenCalled();
  spec.grants = ['manage:server'];
  await call(AGENT, { params: { pane: 'server' } });
  expect(access.audit.record).toHaveBeenCalledWith({ kind: 'managed', by: 'agent', pane: 'server', detail: 'kill' });
});

test('an open call fails when its grant is revoked', async () => {
  const { call, handle, access, spec } = createFixture(['manage:server']);
  handle.mockReturnValue(new Promise(() => {}));
  const result = call(AGENT, { params: { pane: 'server' } });
  await expect.poll(() => handle).toHaveBeenCalled();
  const [, signal, recheck] = access.watchPermissions.mock.calls[0];
  spec.grants = [];
  recheck();
  await expect(result).rejects.toMatchObject({ code: 'denied' });
  expect(signal.aborted).toBe(true);
});

test('a retry with the same key gets the stored response', async () => {
  const { call, handle } = createFixture();
  for (const key of ['first', 'first', 'second'])
    expect(await call('owner', { key, params: { pane: 'server' } })).toEqual({ was_alive: true });
  expect(handle).toHaveBeenCalledTimes(2);
});
