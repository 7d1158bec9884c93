import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FleetError } from '#protocol/errors';
import { authorizeRequest, type PaneCaller, type TargetPane } from './authorize.ts';
import { coversGrant, RIGHTS } from './grants.ts';
import {
  getRemainingGrants,
  MAX_RETAINED_SPAWNED,
  MAX_RUNNING_SPAWNED,
  MAX_SPAWN_DEPTH,
  planSpawn,
} from './spawning.ts';

type PaneModel = PaneCaller & TargetPane & { spawnedBy?: string[]; isAlive: boolean };

const createPaneModel = (
  id: string,
  name: string,
  grants: string[],
  overrides: Partial<PaneModel> = {},
): PaneModel => ({
  role: 'pane',
  id,
  name,
  grants,
  host: 'laptop',
  isLocal: true,
  state: 'idle',
  confined: true,
  isAlive: true,
  ...overrides,
});

const grant = fc.oneof(
  fc.constantFrom('spawn', 'spawn', 'spawn:*', 'spawn:build'),
  fc
    .tuple(
      fc.constantFrom(...RIGHTS),
      fc.constantFrom('', '', '*:', 'build:'),
      fc.constantFrom('*', 'a*', 'a?', 'ab', 'b*'),
    )
    .map(([right, host, name]) => `${right}:${host}${name}`),
);
const grants = fc.array(grant, { maxLength: 5 });
const name = fc.constantFrom('a', 'ab', 'abc', 'b', 'ba');
const others = fc.array(fc.record({ name, grants: fc.array(grant, { maxLength: 2 }), confined: fc.boolean() }), {
  minLength: 2,
});
const action = fc.record({
  by: fc.nat(),
  at: fc.nat(),
  spawns: fc.boolean(),
  name,
  grants: fc.array(grant, { maxLength: 2 }),
  unconfined: fc.boolean(),
});

function trySpawn(
  world: PaneModel[],
  parent: PaneModel,
  request: { name: string; grants: string[]; unconfined: boolean },
) {
  try {
    const spawnedBy = planSpawn(parent, request, world);
    const lineage = { spawnedBy, spawned_by: spawnedBy, confined: !request.unconfined };
    world.push(createPaneModel(`${world.length}`, request.name, request.grants, lineage));
    return world.at(-1);
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    return undefined;
  }
}

test('no sequence of spawns and inputs gives a pane a right that it did not have initially', () => {
  const seen = { spawned: 0, typed: 0 };
  fc.assert(
    fc.property(
      grants,
      others,
      fc.array(action, { minLength: 20, maxLength: 60 }),
      (initialGrants, otherPanes, actions) => {
        const first = createPaneModel('first', 'first', initialGrants);
        const world = [first];
        for (const other of otherPanes) {
          world.push(createPaneModel(`${world.length}`, other.name, other.grants, { confined: other.confined }));
          trySpawn(world, world.at(-1)!, { name: 'ba', grants: [], unconfined: false });
        }
        const existing = world.slice(1);
        const toTarget = (pane: PaneModel) => ({
          ...pane,
          descendants: world.filter((each) => each.spawnedBy?.includes(pane.id)),
        });

        // The first pane controls every pane that it has spawned or may send input to.
        const controlled = [first];
        for (const { by, at, spawns, ...request } of actions) {
          const [actor, target] = [controlled[by % controlled.length]!, world[at % world.length]!];
          const gained = spawns
            ? trySpawn(world, actor, request)
            : !authorizeRequest(actor, 'send', toTarget(target)) && target;
          if (!gained) continue;
          controlled.push(gained);
          seen[spawns ? 'spawned' : 'typed']++;
        }

        for (const pane of controlled) {
          expect(pane.confined).toBe(true);
          expect(pane.grants.filter((each) => !coversGrant(initialGrants, each))).toEqual([]);
          expect(pane.spawnedBy?.length ?? 0).toBeLessThanOrEqual(MAX_SPAWN_DEPTH);
          for (const target of existing.filter(({ id }) => id !== pane.id)) {
            const rights = ['read', 'manage'] as const;
            expect(
              rights.filter(
                (right) => !authorizeRequest(pane, right, target) && authorizeRequest(first, right, target),
              ),
            ).toEqual([]);
            expect(authorizeRequest(pane, 'self', target)).toBeDefined();
          }
        }
      },
    ),
    { seed: 4, numRuns: 400 },
  );
  expect(Math.min(seen.spawned, seen.typed)).toBeGreaterThan(100);
});

test('a grant that an ancestor loses is also removed from its descendants', () => {
  fc.assert(
    fc.property(grants, grants, fc.nat(), (before, request, index) => {
      const after = before.toSpliced(index % 5, 1);
      const delegated = request.filter((each) => coversGrant(before, each));
      expect(getRemainingGrants(delegated, before, after)).toEqual(
        delegated.filter((each) => coversGrant(after, each)),
      );
    }),
    { seed: 5, numRuns: 500 },
  );
  expect(getRemainingGrants(['read:x', 'manage:y'], ['read:*'], [])).toEqual(['manage:y']);
});

test('the limits count all descendants of the root pane', () => {
  const child = createPaneModel('child', 'child', ['spawn'], { spawnedBy: ['lead'] });
  const createDescendants = (length: number, isAlive: boolean) =>
    Array.from({ length }, () => ({ spawnedBy: ['lead', 'x'], isAlive }));
  const createSpawnCall = (parent: PaneModel, panes: ReturnType<typeof createDescendants>) => () =>
    planSpawn(parent, { grants: [] }, panes);
  expect(createSpawnCall(child, createDescendants(MAX_RUNNING_SPAWNED - 1, true))()).toEqual(['lead', 'child']);
  expect(createSpawnCall(child, createDescendants(MAX_RUNNING_SPAWNED, true))).toThrow(/16 spawned panes running/);
  expect(createSpawnCall(child, createDescendants(MAX_RETAINED_SPAWNED, false))).toThrow(/128 spawned panes/);
  expect(
    createSpawnCall(createPaneModel('other', 'other', ['spawn']), createDescendants(MAX_RETAINED_SPAWNED, true))(),
  ).toEqual(['other']);
  expect(createSpawnCall({ ...child, spawnedBy: ['a', 'b', 'c'] }, [])).toThrow(/3 spawns deep/);
});
