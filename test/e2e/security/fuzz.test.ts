import { readdirSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pack } from '#protocol/frames';
import { addLengthPrefix } from '#protocol/framing';
import { METHODS } from '#protocol/methods';
import { OWN_HELLO } from '#protocol/version';
import { TestHost } from '../../support/test-host.ts';
import { openConnection, createPaneSocket, addInterceptedLink, getRequestOutcome } from './callers.ts';
import { EDGE_CASE_STRINGS, createArbitrary } from './samples.ts';

const SCALE = process.env.FLEET_FULL_SIZE ? 30 : 1;
const arbitraryValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.constantFrom(undefined, NaN, -1, 2 ** 53, new Date(0), Buffer.of(1)),
);

/** Asserts that the daemon has not restarted, and has logged no internal error. */
async function expectDaemonHealthy(host: TestHost, before: { pid: number | null; log: string }) {
  expect((await host.getDaemonStatus()).pid).toBe(before.pid);
  const lines = readdirSync(before.log).flatMap((file) => readFileSync(join(before.log, file), 'utf8').split('\n'));
  expect(lines.filter((line) => line.includes('"frames"'))).toEqual([]);
}

/** Returns a copy of `value` in which one nested value is replaced by `replacement`. */
function corruptValue(value, [step, ...path]: number[], replacement: unknown) {
  const keys = typeof value === 'object' && value && !Buffer.isBuffer(value) ? Object.keys(value) : [];
  if (step === undefined || keys.length === 0) return replacement;
  const key = keys[step % keys.length]!;
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, {
    [key]: corruptValue(value[key], path, replacement),
  });
}
const corruption = fc.tuple(
  fc.array(fc.nat(50), { minLength: 1, maxLength: 5 }),
  fc.oneof(arbitraryValue, EDGE_CASE_STRINGS),
);

test('no sequence of valid or corrupt frames crashes the daemon or keeps the connection open', async () => {
  const host = new TestHost();
  const socketPath = await createPaneSocket(host, 'noisy');
  const daemon = await host.getDaemonStatus();
  const id = fc.integer({ min: 1, max: 5 });
  const validFrame = fc.oneof(
    fc.tuple(
      fc.constant('call'),
      id,
      fc.constantFrom({ method: 'inbox', params: { watch: true } }, { method: 'ls', params: {} }),
    ),
    fc.tuple(
      fc.constant('data'),
      id,
      arbitraryValue.map((value) => Buffer.from(pack(['message', value]))),
      fc.boolean(),
    ),
    fc.tuple(fc.constant('credit'), id, fc.integer({ min: 1 })),
    fc.tuple(fc.constant('cancel'), id),
    fc.constantFrom(['beat'], ['bridge', {}], ['hello', OWN_HELLO]),
  );
  const encodeValue = (value: unknown) => addLengthPrefix(Buffer.from(pack(value)));
  const nested = addLengthPrefix(Buffer.alloc(100_000, 0x91));
  const chunk = fc.oneof(
    { weight: 4, arbitrary: validFrame.map(encodeValue) },
    fc.tuple(validFrame, corruption).map(([value, mutation]) => encodeValue(corruptValue(value, ...mutation))),
    fc.uint8Array({ maxLength: 40 }).map((bytes) => addLengthPrefix(Buffer.from(bytes))),
    fc.uint8Array({ maxLength: 8 }).map((bytes) => Buffer.from(bytes)),
  );
  // Deep nesting, and an array and a map that each declare 2^32 - 1 entries.
  const oversizedInputs = [
    nested,
    addLengthPrefix(Buffer.from('ddffffffff', 'hex')),
    addLengthPrefix(Buffer.from('dfffffffff', 'hex')),
  ].map((input) => [input]);
  for (const chunks of [
    ...oversizedInputs,
    ...fc.sample(fc.array(chunk, { maxLength: 8 }), { seed: 1, numRuns: 200 * SCALE }),
  ]) {
    const socket = connect(socketPath).on('error', () => {});
    socket.end(Buffer.concat([encodeValue(['hello', OWN_HELLO]), ...chunks])).resume();
    await new Promise((resolve) => socket.on('close', resolve));
  }
  await expectDaemonHealthy(host, daemon);
});

test('any request from a pane or a dialed host gets a response or a clear error', async () => {
  const host = new TestHost();
  const { getRemoteConnection } = await addInterceptedLink(host);
  const callers = [openConnection(await createPaneSocket(host, 'noisy')), getRemoteConnection()];
  const daemon = await host.getDaemonStatus();
  const strings = fc.oneof(EDGE_CASE_STRINGS, fc.constantFrom('noisy', 'local', 'build', 'x'));
  const relay = { hostId: 'other', alias: 'here', pane: { id: 'x', address: 'x', grants: [] } };
  const failures: string[] = [];
  for (const [method, { params: schema }] of Object.entries(METHODS)) {
    const request = createArbitrary(schema, {}, strings).map((params) => ({ method, params, relay }));
    const corruptRequest = fc.tuple(request, corruption).map(([value, mutation]) => corruptValue(value, ...mutation));
    const send = async (connection, each) => {
      const outcome = await getRequestOutcome(connection, each);
      if (['internal', 'protocol', 'disconnected'].includes(outcome))
        failures.push(`${outcome}: ${JSON.stringify(each).slice(0, 600)}`);
    };
    // Skips requests that wait for the calling pane, because they would not return.
    const requests = fc.sample(fc.oneof(request, corruptRequest), { seed: 2, numRuns: 12 * SCALE });
    const finiteRequests = requests.filter((each) => each.method !== 'wait' || !each.params?.pane?.includes?.('noisy'));
    await Promise.all(
      callers.map(async (connection) => {
        for (const each of finiteRequests) await send(connection, each);
      }),
    );
  }
  expect(failures.slice(0, 5)).toEqual([]);
  await expectDaemonHealthy(host, daemon);
});

test('the daemon survives corrupt responses from a dialed host, and replicates it again once they are valid', async () => {
  const host = new TestHost();
  let corruptions: [number[], unknown][] = [];
  const { build, getRemoteConnection } = await addInterceptedLink(host, (message) => {
    const mutation = corruptions.pop();
    return mutation ? corruptValue(message, ...mutation) : message;
  });
  await build.startPane('far', 'exec cat');
  const daemon = await host.getDaemonStatus();
  const [localConnection, remoteConnection] = [
    openConnection(daemon.socket),
    openConnection((await build.getDaemonStatus()).socket),
  ];
  corruptions = fc.sample(corruption, { seed: 3, numRuns: 40 * SCALE });
  for (let round = 0; corruptions.length > 0; round++) {
    await getRequestOutcome(remoteConnection, {
      method: 'report',
      params: { pane: 'far', body: `state=working:progress=${round % 100}` },
    });
    const outcomes = await Promise.all(
      ['peek', 'ls', 'inbox', 'status'].map((method) =>
        getRequestOutcome(localConnection, { method, params: { pane: 'build:far' } }),
      ),
    );
    expect(outcomes).not.toContain('internal');
  }
  getRemoteConnection().close();
  await build.runOrThrow('report', 'done', '--pane', 'far');
  await expect.poll(async () => (await host.runFleet('peek', 'build:far')).code).toBe(0);
  await expect.poll(() => host.listPanes()).toMatchObject([{ name: 'far', state: 'done', stale: false }]);
  await expectDaemonHealthy(host, daemon);
});
