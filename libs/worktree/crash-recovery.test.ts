import { existsSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { Git } from './git.ts';
import { COMMIT, EDITS, startKeepableAttempt, readCheckoutState, createLines } from './keep.fixture.ts';
import { createCheckout } from './sandbox.fixture.ts';

// Simulates a crash before the Nth write. All later writes fail too, so that no cleanup code has an effect.
const crash = vi.hoisted(() => ({
  writesLeft: Infinity,
  write(): void {
    if (--this.writesLeft < 0) throw new Error('killed');
  },
}));

vi.mock('node:fs/promises', async (original) => {
  const real = await original<Record<string, (...args: unknown[]) => Promise<unknown>>>();
  const wrapWrite =
    (name: string) =>
    async (...args: unknown[]) => {
      if (!/fleet-(index|nested)-/.test(String(args[name === 'symlink' ? 1 : 0]))) crash.write();
      return real[name]!(...args);
    };
  const writes = ['chmod', 'copyFile', 'cp', 'rename', 'rm', 'rmdir', 'symlink', 'unlink', 'writeFile'];
  return { ...real, ...Object.fromEntries(writes.map((name) => [name, wrapWrite(name)])) };
});

const run = Reflect.get(Git.prototype, 'run');
Git.prototype.run = async function (args, options) {
  if (/^(update-ref|symbolic-ref|update-index|checkout-index|read-tree|worktree)$/.test(args[0]!)) crash.write();
  return run.call(this, args, options);
};

/** The distance between crash points. With FLEET_FULL_SIZE=1, every write is tested. */
const STRIDE = process.env.FLEET_FULL_SIZE ? 1 : 12;

async function createScenario() {
  const checkout = createCheckout({
    '.gitignore': '*.log\n',
    a: createLines(),
    'dir/gone': '1',
    swap: '1',
    'z/same': '1',
  });
  checkout.writeFiles({ staged: '1' }).runGit('add', '.');
  const started = await startKeepableAttempt(checkout);
  const { worktree } = started;
  worktree.writeFiles({ committed: '1' }).runGit('add', 'committed');
  worktree.runGit('commit', '-m', 'Part', 'committed');
  for (const name of ['dir', 'swap']) worktree.removePath(name);
  worktree.writeFiles({
    a: createLines({ 5: 'agent' }),
    'swap/new': '1',
    'z/run.log': 'ignored',
    'top.log': 'ignored',
  });
  return { ...started, checkout: checkout.writeFiles({ a: createLines({ 15: 'user' }) }) };
}
type Scenario = Awaited<ReturnType<typeof createScenario>>;

async function runUntilCrash(writeCount: number, operation: () => Promise<unknown>): Promise<boolean> {
  crash.writesLeft = writeCount;
  await operation().catch((error: unknown) => {
    if (crash.writesLeft >= 0) throw error;
  });
  const hasCrashed = crash.writesLeft < 0;
  crash.writesLeft = Infinity;
  return hasCrashed;
}

const createConflict = ({ checkout }: Scenario) => checkout.writeFiles({ a: createLines({ 5: 'user' }) });
const keepWithMarkers = (scenario: Scenario) => scenario.keep({ as: 'edits', markers: true });
const cleanAndRestore = async ({ clean, restore, checkout, worktree }: Scenario) => {
  await clean();
  expect([existsSync(worktree.path), checkout.runGit('branch', '--list', 'fleet/*')]).toEqual([false, '']);
  expect(checkout.runGit('worktree', 'list').split('\n')).toHaveLength(1);
  await restore();
};

type Step = (scenario: Scenario) => unknown;
test.for<[string, { before?: Step; killed: (scenario: Scenario) => Promise<unknown>; next?: Step }]>([
  ['keep', { killed: (scenario) => scenario.keep(EDITS) }],
  ['keep --commit', { killed: (scenario) => scenario.keep(COMMIT) }],
  ['keep --merge', { before: createConflict, killed: keepWithMarkers }],
  ['clean, then clean', { killed: (scenario) => scenario.clean(), next: cleanAndRestore }],
  ['clean, then restore', { killed: (scenario) => scenario.clean(), next: (scenario) => scenario.restore() }],
  ['restore, then restore', { before: (scenario) => scenario.clean(), killed: (scenario) => scenario.restore() }],
])('a crash at any write of %s gives the same final state as no crash', { timeout: 600_000 }, async ([, steps]) => {
  const { before, killed, next = killed } = steps;
  const runScenario = async (writes: number) => {
    const scenario = await createScenario();
    await before?.(scenario);
    const hasCrashed = await runUntilCrash(writes, () => killed(scenario));
    await next(scenario);
    return {
      writes,
      wasKilled: hasCrashed,
      state: [readCheckoutState(scenario.checkout), readCheckoutState(scenario.worktree)],
    };
  };
  const results = [await runScenario(STRIDE >> 1)];
  while (results.at(-1)!.wasKilled) results.push(await runScenario(results.at(-1)!.writes + STRIDE));
  const uninterrupted = results.pop()!;
  for (const { writes, state } of results)
    expect(state, `killed before write ${writes + 1}`).toEqual(uninterrupted.state);
  expect(results.length).toBeGreaterThanOrEqual(Math.floor(15 / STRIDE));
});

test('after a crash, an edit by the user is merged and not overwritten, and a keep of another attempt is rejected', async () => {
  const scenario = await createScenario();
  const { checkout, keep } = scenario;
  for (let writes = 0; existsSync(checkout.getChild('dir/gone').path); writes++) await runUntilCrash(writes, keep);
  await expect(keep(EDITS, 'fix/codex')).rejects.toThrow('keeping fix/claude was interrupted');
  checkout.writeFiles({ a: createLines({ 15: 'user', 20: 'after the kill' }) });
  await keep();
  expect(checkout.readFile('a')).toBe(createLines({ 5: 'agent', 15: 'user', 20: 'after the kill' }));
  expect(checkout.getStatus()).toBe(' M a\n D dir/gone\nA  staged\n D swap\n?? committed\n?? swap/new');
});
