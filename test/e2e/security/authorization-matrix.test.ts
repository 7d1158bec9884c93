import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeFrame } from '#protocol/frames';
import { METHODS } from '#protocol/methods';
import { METHOD_TABLE } from '../../../apps/hostd/methods/table.ts';
import { TestHost } from '../../support/test-host.ts';
import {
  openConnection,
  createPaneSocket,
  createOrphanSocket,
  addInterceptedLink,
  getRequestOutcome,
} from './callers.ts';
import { createArbitrary } from './samples.ts';

// Every method that is not listed here must require the owner. Before you add one, review its handler for a malicious
// caller: what does it reveal about other panes, and what does it run or write outside a pane?
const ANYONE = ['host.reach', 'request.forget', 'whoami'];
const BOARD = ['board.follow', 'lock.ls', 'send.confirm', 'status', 'task.add', 'task.change', 'task.claim', 'task.ls'];
const ANY_PANE = [
  ...ANYONE,
  ...BOARD,
  'comment.add',
  'confinement',
  'daemon.status',
  'gate.leave',
  'gate.wait',
  'host.ls',
  'inbox',
  'lock.hold',
  'ls',
  'overview',
  'request.answer',
  'resolve',
  'settings',
  'status.path',
];
/** These methods apply to the calling pane unless the request names a pane. */
const SELF_METHODS = ['channel.open', 'hook', 'report'];
const BY_GRANT = {
  read: ['attach', 'conversation.info', 'conversation.ls', 'peek', 'preview', 'transcript', 'wait'],
  send: [
    'conversation.compact',
    'conversation.fork',
    'conversation.model',
    'conversation.switch',
    'conversation.thinking',
    'interrupt',
    'send',
    'steer',
  ],
  manage: ['ack', 'kill', 'rm', 'snooze'],
  spawn: ['run', 'task.add'],
};

const SAMPLES = 6;
const getRequiredPermission = ({ permission }, params) =>
  typeof permission === 'function' ? permission(params) : permission;

test('each method has a schema, and needs the owner unless it is listed above', () => {
  expect(Object.keys(METHOD_TABLE).sort()).toEqual(Object.keys(METHODS).sort());
  const open = Object.values(METHOD_TABLE).filter(({ permission }) => permission !== 'owner');
  const listed = new Set([...ANY_PANE, ...SELF_METHODS, ...Object.values(BY_GRANT).flat()]);
  expect(open.map(({ name }) => name).sort()).toEqual([...listed].sort());
});

test('each kind of caller is denied every method that it has no permission for', async () => {
  const host = new TestHost();
  const { getRemoteConnection } = await addInterceptedLink(host);
  await host.startPane('victim', 'fleet report done; exec cat');
  await host.runOrThrow('wait', 'victim');
  const [victim, [item], { socket }] = [
    await host.getPane('victim'),
    await host.listInboxItems(),
    await host.getDaemonStatus(),
  ];
  const fieldValues = { pane: ['victim'], item: [item!.id], host: ['local'], id: [victim.id] };

  const connectAsPane = async (name: string, ...grants: string[]) =>
    openConnection(
      await createPaneSocket(
        host,
        name,
        grants.flatMap((grant) => ['--grant', grant]),
      ),
    );
  const peerIdentity = { hostId: 'other', alias: 'here' };
  const identityWithAllGrants = {
    ...peerIdentity,
    pane: { id: victim.id, address: 'victim', grants: ['read:*', 'send:*', 'manage:*', 'spawn'] },
  };
  const bridge = encodeFrame(['bridge', host.env]);
  const paneMethods = [...ANY_PANE, ...SELF_METHODS];
  const callers = {
    unknown: { connection: openConnection(await createOrphanSocket(host)), open: ANYONE },
    pane: { connection: await connectAsPane('plain'), open: paneMethods },
    'pane that poses as a link': {
      connection: openConnection(await createPaneSocket(host, 'poser'), bridge),
      open: paneMethods,
      relay: identityWithAllGrants,
    },
    'pane of a host that dialed': {
      connection: openConnection(socket, bridge),
      open: paneMethods,
      relay: { ...peerIdentity, pane: { ...identityWithAllGrants.pane, grants: [] } },
    },
    'dialed host': { connection: getRemoteConnection(), open: BOARD, relay: peerIdentity },
    'dialed host that claims grants': { connection: getRemoteConnection(), open: BOARD, relay: identityWithAllGrants },
  };
  for (const [right, methods] of Object.entries(BY_GRANT)) {
    const connection = await connectAsPane(right, right === 'spawn' ? right : `${right}:*`);
    callers[`pane with ${right}`] = { connection, open: [...paneMethods, ...methods] };
  }

  const failures: string[] = [];
  let denialCount = 0;
  for (const method of Object.values(METHOD_TABLE)) {
    const schema = METHODS[method.name].params;
    const samples = fc.sample(createArbitrary(schema, fieldValues), { seed: 1, numRuns: 10 * SAMPLES });
    const valid = samples.filter((params) => schema.safeParse(params).success).slice(0, SAMPLES);
    if (valid.length === 0) failures.push(`no sample fits ${method.name}`);
    const checkDenied = async (name: string, params) => {
      const { connection, open, relay } = callers[name];
      // Some methods that the caller may use require a higher permission with these params.
      const permission = getRequiredPermission(method, schema.parse(params));
      const isRestricted =
        permission === 'owner' ||
        (permission === 'self' && params.pane) ||
        (permission === 'spawn' && !name.endsWith(permission));
      if (open.includes(method.name) && !isRestricted) return;
      const outcome = await getRequestOutcome(connection, { method: method.name, params, relay });
      if (outcome === 'denied') denialCount++;
      else failures.push(`${name}: ${method.name} ${JSON.stringify(params)}: ${outcome}`);
    };
    await Promise.all(Object.keys(callers).flatMap((name) => valid.map((params) => checkDenied(name, params))));
  }
  expect(failures).toEqual([]);
  expect(denialCount).toBeGreaterThan(10 * Object.keys(METHOD_TABLE).length);
  expect([await host.getPane('victim'), await host.runOrThrow('peek', 'victim')]).toEqual([victim, '']);
  // Control: the connections work, so the denials are not caused by the test setup.
  expect(await getRequestOutcome(getRemoteConnection(), { method: 'task.ls', params: {}, relay: peerIdentity })).toBe(
    'allowed',
  );
  expect(
    await getRequestOutcome(callers['pane with read'].connection, { method: 'peek', params: { pane: 'victim' } }),
  ).toBe('allowed');
});
