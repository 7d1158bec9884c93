// The demo repository: a counter with a real race condition, and a test that usually triggers it.

export const COUNTER_FILE = 'src/counter.mjs';
export const TEST_FILE = 'test/counter.test.mjs';

const buildCounterSource = (
  increment: string,
): string => `const latency = () => new Promise((resolve) => setTimeout(resolve, Math.random() * 12));

let stored = 0;

export async function read() {
  await latency();
  return stored;
}

${increment}
`;

export const RACY_COUNTER = buildCounterSource(`export async function increment() {
  const seen = await read();
  await latency();
  stored = seen + 1;
}`);

export const QUEUED_COUNTER = buildCounterSource(`let turn = Promise.resolve();

export function increment() {
  turn = turn.then(async () => {
    const seen = await read();
    await latency();
    stored = seen + 1;
  });
  return turn;
}`);

export const ATOMIC_COUNTER = buildCounterSource(`export async function increment() {
  await latency();
  stored += 1;
}`);

export const ADD_FILE = 'src/add.mjs';
export const ADD_TEST_FILE = 'test/add.test.mjs';

const ADD_TEST_SOURCE = `import assert from 'node:assert';
import { add } from '../${ADD_FILE}';
import { read } from '../${COUNTER_FILE}';

await add(3);
assert.equal(await read(), 3);
`;

export const buildAddSource = (importPath: string): string => `import { increment } from '${importPath}';

export const add = (count) => Promise.all(Array.from({ length: count }, increment));
`;

export const ASSERTION = 'assert.equal(await read(), 2);';

export const TEST_SOURCE = `import assert from 'node:assert';
import { setTimeout as after } from 'node:timers/promises';
import { increment, read } from '../src/counter.mjs';

await Promise.all([increment(), after(1).then(increment)]);
${ASSERTION}
`;

const REPEAT_SCRIPT = `#!/bin/sh
# Runs the tests 20 times.
passed=0
for run in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do
  node ${TEST_FILE} >/dev/null 2>&1 && passed=$((passed + 1))
done
echo "$passed of 20 runs passed"
`;

export const SAMPLE_FILES: Record<string, string> = {
  [COUNTER_FILE]: RACY_COUNTER,
  [TEST_FILE]: TEST_SOURCE,
  [ADD_TEST_FILE]: ADD_TEST_SOURCE,
  'repeat-test.sh': REPEAT_SCRIPT,
};
