import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseHosts, parseAgentSpecs } from './agent-spec.ts';
import { type Capacity, assignHosts } from './placement.ts';

const createIdleCapacity = (slotCount: number): Capacity => ({ places: slotCount, taken: 0, queues: false });
const assignByName = (hosts: Record<string, Capacity>, choices: string[]) =>
  assignHosts(
    choices.map((names) => names.split('')),
    (name) => hosts[name]!,
  ).join('');

test('idle hosts get one attempt each, then more in proportion to their capacity', () => {
  expect(
    assignByName(
      { a: createIdleCapacity(2), b: createIdleCapacity(16), c: createIdleCapacity(4) },
      Array(8).fill('abc'),
    ),
  ).toBe('bcabbbbc');
});

test('an attempt with a single candidate host is assigned before other attempts fill that host', () => {
  const singleSlot = { places: 1, taken: 0, queues: true };
  expect(assignByName({ a: singleSlot, b: singleSlot }, ['ab', 'a'])).toBe('ba');
});

test('no attempt is queued while one of its candidate hosts has a free slot', () => {
  const capacity = fc.record({ places: fc.integer({ min: 1, max: 4 }), taken: fc.nat(5), queues: fc.boolean() });
  const choices = fc.array(fc.subarray([0, 1, 2], { minLength: 1 }), { maxLength: 8 });
  const property = fc.property(fc.tuple(capacity, capacity, capacity), choices, (hosts, candidates) => {
    const assigned = assignHosts(candidates, (host) => hosts[host]!);
    const freeSlots = hosts.map(({ places: slotCount, taken, queues }, host) =>
      queues ? slotCount - taken - assigned.filter((each) => each === host).length : Infinity,
    );
    expect(assigned.every((host, index) => candidates[index]!.includes(host))).toBe(true);
    const overCapacity = assigned.flatMap((host, index) => (freeSlots[host]! < 0 ? [{ host, index }] : []));
    for (const host of new Set(overCapacity.map((each) => each.host))) {
      const unavoidable = overCapacity.filter(
        (each) => each.host === host && candidates[each.index]!.every((other) => freeSlots[other]! <= 0),
      );
      expect(unavoidable.length).toBeGreaterThan(0);
    }
  });
  fc.assert(property, { seed: 1 });
});

test('an agent list round-trips through the parser, with a unique name for each attempt', () => {
  const group = fc.record({
    agent: fc.constantFrom('claude', 'claude-2', 'codex'),
    count: fc.integer({ min: 1, max: 2 }),
    pin: fc.constantFrom(undefined, 'build', 'gpu.example.org'),
    countFirst: fc.boolean(),
  });
  const property = fc.property(fc.array(group, { minLength: 1, maxLength: 4 }), (groups) => {
    const entries = groups.map(({ agent, count, pin, countFirst }) => {
      const parts = [count > 1 ? `:${count}` : '', pin ? `@${pin}` : ''];
      return agent + (countFirst ? parts : parts.toReversed()).join('');
    });
    const specs = parseAgentSpecs(entries.join(', '));
    expect(specs).toMatchObject(groups.flatMap(({ agent, count, pin }) => Array(count).fill({ agent, pin })));
    expect(new Set(specs.map(({ name }) => name)).size).toBe(specs.length);
  });
  fc.assert(property, { seed: 1 });
});

test.each(['', 'a,', 'a@', '@b', 'a:0', 'a:2@b:2', 'a@b@c', 'a b'])('%j is rejected as an agent list', (text) => {
  expect(() => parseAgentSpecs(text)).toThrow('AGENT[=MODEL][:COUNT][@HOST]');
});

test('a host list with an empty entry is rejected', () => {
  expect(parseHosts('local, build')).toEqual(['local', 'build']);
  expect(() => parseHosts('local,,build')).toThrow('lacks a name');
});
