import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  authorizeRequest,
  type Caller,
  getForwardedGrants,
  type PaneCaller,
  type RequiredPermission,
  type TargetPane,
} from './authorize.ts';
import { validateGrant, coversGrant, getGrantedRights } from './grants.ts';

const PERMISSIONS: RequiredPermission[] = [
  'none',
  'identified',
  'owner',
  'self',
  'watch',
  'read',
  'send',
  'manage',
  'spawn',
];

const createTarget = (overrides: Partial<TargetPane> = {}): TargetPane => ({
  id: 'b',
  name: 'fix/codex',
  host: 'laptop',
  isLocal: true,
  state: 'idle',
  grants: [],
  confined: true,
  ...overrides,
});
const createPaneCaller = (...grants: string[]): PaneCaller => ({
  role: 'pane',
  id: 'a',
  name: 'lead',
  grants,
  confined: true,
});
const listAllowedPermissions = (caller: Caller, subject: TargetPane) =>
  PERMISSIONS.filter((permission) => !authorizeRequest(caller, permission, subject));

const grant = fc
  .tuple(
    fc.constantFrom('read', 'send', 'manage'),
    fc.constantFrom('', 'build:', '*:', 'local:'),
    fc.constantFrom('*', 'fix/*', 'lead', 'f?x/codex'),
  )
  .map(([right, host, name]) => `${right}:${host}${name}`);
const anyTarget = fc
  .record({
    name: fc.constantFrom('fix/codex', 'lead', 'other'),
    host: fc.constantFrom('laptop', 'build', 'gpu'),
    state: fc.constantFrom('idle', 'working', 'blocked', 'done'),
    grants: fc.array(grant, { maxLength: 1 }),
  })
  .map((fields) => createTarget({ ...fields, isLocal: fields.host === 'laptop' }));

test('each caller role has the expected permissions', () => {
  expect(listAllowedPermissions({ role: 'owner' }, createTarget())).toEqual(PERMISSIONS);
  expect(listAllowedPermissions({ role: 'unknown' }, createTarget())).toEqual(['none']);
  expect(listAllowedPermissions(createPaneCaller(), createTarget())).toEqual(['none', 'identified']);
  expect(listAllowedPermissions(createPaneCaller(), createTarget({ id: 'a', name: 'lead' }))).toEqual([
    'none',
    'identified',
    'self',
    'read',
  ]);
  expect(listAllowedPermissions(createPaneCaller('read:fix/*'), createTarget())).toEqual([
    'none',
    'identified',
    'watch',
    'read',
  ]);
  expect(listAllowedPermissions(createPaneCaller('send:*', 'manage:other'), createTarget())).toEqual([
    'none',
    'identified',
    'send',
  ]);
});

test('a pane with the same name as the target but another id is not treated as the target', () => {
  expect(listAllowedPermissions(createPaneCaller(), createTarget({ name: 'lead' }))).toEqual(['none', 'identified']);
});

test('a pattern without a host matches only local panes', () => {
  const remote = createTarget({ host: 'build', isLocal: false });
  expect(getGrantedRights(['read:*', 'send:build:*', 'manage:gpu:*'], remote)).toEqual(['send']);
});

test('a pane has every right over its descendants while it may spawn on their host', () => {
  const child = createTarget({ spawned_by: ['a', 'between'] });
  expect(listAllowedPermissions(createPaneCaller('spawn'), child)).toEqual([
    'none',
    'identified',
    'watch',
    'read',
    'send',
    'manage',
    'spawn',
  ]);
  expect(listAllowedPermissions(createPaneCaller(), child)).toEqual(['none', 'identified']);
  expect(listAllowedPermissions(createPaneCaller('spawn'), { ...child, host: 'build', isLocal: false })).toEqual([
    'none',
    'identified',
  ]);
});

test("a remote pane with the caller's id is not treated as the caller", () => {
  expect(listAllowedPermissions(createPaneCaller(), createTarget({ id: 'a', host: 'build', isLocal: false }))).toEqual([
    'none',
    'identified',
  ]);
});

test("a sender must match the target's unconfined state and its rights over descendants", () => {
  expect(authorizeRequest(createPaneCaller('send:*'), 'send', createTarget({ confined: false }))?.message).toMatch(
    /is unconfined/,
  );
  expect(
    authorizeRequest({ ...createPaneCaller('send:*'), confined: false }, 'send', createTarget({ confined: false })),
  ).toBeUndefined();
  const remoteCaller: Caller = {
    role: 'pane',
    name: 'laptop:lead',
    grants: ['send:*'],
    remote: { hostId: 'h', id: 'a' },
  };
  expect(authorizeRequest(remoteCaller, 'send', createTarget({ isExempt: true }))?.message).toMatch(/is unconfined/);
  const parent = createTarget({
    grants: ['spawn'],
    descendants: [createTarget({ id: 'c', name: 'helper', spawned_by: ['b'] })],
  });
  expect(authorizeRequest(createPaneCaller('spawn', 'send:*', 'read:*'), 'send', parent)?.message).toMatch(
    /holds manage:helper/,
  );
  expect(authorizeRequest(createPaneCaller('spawn', 'send:*', 'read:*', 'manage:h*'), 'send', parent)).toBeUndefined();
});

test('a denial names the missing grant', () => {
  expect(authorizeRequest(createPaneCaller(), 'send', createTarget({ host: 'build', isLocal: false }))).toMatchObject({
    exitCode: 4,
    message: 'pane lead lacks the grant send:build:fix/codex',
    hint: expect.stringContaining('`fleet grant lead send:build:fix/codex`'),
  });
});

test('no grants let a pane act as the owner, set a status, or send input to a blocked pane, a more privileged pane or itself', () => {
  fc.assert(
    fc.property(fc.array(grant), anyTarget, (grants, subject) => {
      const permissions = listAllowedPermissions(createPaneCaller(...grants), subject);
      expect(permissions).not.toContain('owner');
      expect(permissions).not.toContain('self');
      const isStronger = subject.grants.some((heldGrant) => !coversGrant(grants, heldGrant));
      expect(permissions.includes('send') && (subject.state === 'blocked' || isStronger)).toBe(false);
      expect(listAllowedPermissions(createPaneCaller(...grants), { ...subject, id: 'a', isLocal: true })).not.toContain(
        'send',
      );
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test('forwarding over a link adds no right over any pane of the remote host', () => {
  fc.assert(
    fc.property(fc.array(grant), anyTarget, anyTarget, (grants, first, second) => {
      const toRemoteTarget = (subject: TargetPane) => ({ ...subject, host: 'build', isLocal: false });
      const remoteCaller: Caller = {
        role: 'pane',
        name: 'laptop:lead',
        grants: getForwardedGrants(createPaneCaller(...grants), 'build', toRemoteTarget(first)),
      };
      for (const subject of [first, second]) {
        const remotePermissions = listAllowedPermissions(remoteCaller, { ...subject, host: 'build', isLocal: true });
        expect(listAllowedPermissions(createPaneCaller(...grants), toRemoteTarget(subject))).toEqual(
          expect.arrayContaining(remotePermissions),
        );
      }
    }),
    { seed: 2, numRuns: 1000 },
  );
});

test.each([
  '',
  'read',
  'read:',
  'admin:*',
  'send:!(a)',
  'read:a:b:c',
  'read:{a,b}',
  'spawn:',
  'spawn:a:b',
  'scopeSelf',
])('"%s" is rejected as a grant', (text) => {
  expect(() => validateGrant(text)).toThrow(/is not a grant/);
});
