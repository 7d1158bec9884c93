import fc from 'fast-check';
import { expect, test } from 'vitest';
import { recordSetupEnd, recordSetupStart } from './attempt-changes.ts';
import { COMMIT, readContents, EDITS, startKeepableAttempt, readCheckoutState } from './keep.fixture.ts';
import { createCheckout, type TestDirectory } from './sandbox.fixture.ts';

// The model has no commits. A slot is a whole file, or one line of a file that both the user and the agent edit. After
// a keep, each slot that the agent changed since the last keep has the agent's value, and all other slots are
// unchanged.

const SEED = 20270108;
const RUN_COUNT = process.env.FLEET_FULL_SIZE ? 300 : 12;
const SECRET = 'TOKEN=secret\n';

const listSlots = (numbers: number[]) => numbers.flatMap((number) => [`a:${number}`, `b:${number}`]);
const AGENT_SLOTS = [...listSlots([5, 21]), 'NOTES.md', 'old.txt', '.gitignore'];
const USER_SLOTS = [...listSlots([1, 9, 13, 17, 25, 29]), 'obsolete.test', 'added.txt'];

const createFile = (name: string) =>
  Array.from({ length: 32 }, (_, index) => `line ${index} of file ${name}\n`).join('');
const FILES: Record<string, string> = {
  a: createFile('a'),
  b: createFile('b'),
  'old.txt': 'an old file\n',
  'obsolete.test': 'an obsolete test\n',
  '.gitignore': '.env\n',
};

type Value = string | undefined;
type Files = Record<string, Value>;

function getSlot(files: Files, slot: string): Value {
  const [file = '', line] = slot.split(':');
  return line ? files[file]?.split('\n')[Number(line)] : files[file];
}

function setSlot(files: Files, slot: string, value: Value): Files {
  const [file = '', line] = slot.split(':');
  return { ...files, [file]: line ? files[file]!.split('\n').with(Number(line), value!).join('\n') : value };
}

function writeSlot(directory: TestDirectory, slot: string, value: Value): string {
  const [file = ''] = slot.split(':');
  const before = readContents(directory.path);
  const content = setSlot(before, slot, value)[file];
  if (content !== undefined) directory.writeFiles({ [file]: content });
  else if (file in before) directory.removePath(file);
  return file;
}

/** Runs a command that may stop at a conflict, and then aborts it as an agent would. */
function runOrAbort(directory: TestDirectory, command: string, target: string): void {
  try {
    directory.runGit(command, target);
  } catch {
    directory.runGit(command, '--abort');
  }
}

function assertRejection(error: unknown, state: unknown, stateBefore: unknown): void {
  expect(error).toMatchObject({ code: 'conflict' });
  expect(state).toEqual(stateBefore);
}

const index = fc.nat(1000);
const target = fc.constantFrom('main', 'main', 'side', 'old');
const withWeight = <T>(weight: number, arbitrary: fc.Arbitrary<T>) => ({ weight, arbitrary });
const createStep = <const Type extends string>(type: Type) => fc.record({ type: fc.constant(type), index, target });
const stepArbitrary = fc.oneof(
  withWeight(8, createStep('agent edits')),
  withWeight(2, createStep('agent reverts')),
  withWeight(2, createStep('agent commits')),
  withWeight(1, createStep('agent amends')),
  withWeight(1, createStep('agent adds the secret')),
  withWeight(3, createStep('agent rebases')),
  withWeight(3, createStep('agent merges')),
  withWeight(1, createStep('agent switches')),
  withWeight(1, createStep('agent resets')),
  withWeight(1, createStep('agent squashes')),
  withWeight(4, createStep('user commits')),
  withWeight(2, createStep('user edits')),
  withWeight(2, createStep('user discards')),
  withWeight(1, createStep('user overwrites')),
  withWeight(4, createStep('keep')),
  withWeight(2, createStep('keep --commit')),
);
const scenarioArbitrary = fc.record({
  isDirty: fc.boolean(),
  steps: fc.array(stepArbitrary, { minLength: 14, maxLength: 22 }),
});
type Scenario = typeof scenarioArbitrary extends fc.Arbitrary<infer Generated> ? Generated : never;

interface KeepCounts {
  applied: number;
  repeated: number;
  afterMove: number;
  rejected: number;
}

async function runScenario({ isDirty, steps }: Scenario, counts: KeepCounts): Promise<void> {
  let valueCount = 0;
  const createValue = (slot: string, author: string): Value => {
    const value = `${author} wrote version ${++valueCount}`;
    if (slot.includes(':')) return value;
    return slot === 'obsolete.test' || slot === 'old.txt' ? undefined : `${value}\n`;
  };
  const checkout = createCheckout(FILES);
  const unusedSlots = [...USER_SLOTS];
  const editAsUser = (choice: number): string | undefined => {
    const [slot] = unusedSlots.splice(choice % unusedSlots.length, 1);
    return slot && writeSlot(checkout, slot, createValue(slot, 'the user'));
  };
  checkout.runGit('branch', 'old');
  for (const branch of ['side', 'main']) {
    checkout.runGit('switch', '--force-create', branch, 'old');
    editAsUser(branch.length);
    checkout.commit();
  }
  if (isDirty) editAsUser(0);
  const { repo, source, worktree, keep } = await startKeepableAttempt(checkout.writeFiles({ '.env': SECRET }), [
    '.env',
  ]);
  await recordSetupStart(repo, source);
  worktree.writeFiles({ '.env': SECRET, 'setup.lock': 'written by setup\n' });
  await recordSetupEnd(repo, source);

  const original = new Map(AGENT_SLOTS.map((slot) => [slot, getSlot(FILES, slot)]));
  let [current, lastKept] = [new Map(original), new Map(original)];
  /** Agent slots that the user has committed. They are upstream now, so the agent does not edit them. */
  const committedSlots = new Set<string>();
  let [hasKept, hasMoved] = [false, false];

  const checkKeep = async (isCommit: boolean): Promise<void> => {
    const before = readCheckoutState(checkout);
    const changed = AGENT_SLOTS.filter((slot) => current.get(slot) !== lastKept.get(slot));
    const expected = changed.reduce((files, slot) => setSlot(files, slot, current.get(slot)), before.files as Files);
    const readCommitted = (slot: string): Value => {
      const [file = ''] = slot.split(':');
      return getSlot(
        {
          [file]: checkout.runGit('ls-tree', 'HEAD', file) ? `${checkout.runGit('show', `HEAD:${file}`)}\n` : undefined,
        },
        slot,
      );
    };
    const committedBefore = isCommit ? USER_SLOTS.map(readCommitted) : [];
    const error = await keep(isCommit ? COMMIT : EDITS, 'fix/claude', { mine: 'keep' }).then(
      () => undefined,
      (cause: unknown) => cause,
    );
    if (error) {
      counts.rejected++;
      return assertRejection(error, readCheckoutState(checkout), before);
    }
    expect(readContents(checkout.path)).toEqual(expected);
    const assertCommit = (): void => {
      expect(USER_SLOTS.map(readCommitted)).toEqual(committedBefore);
      expect(changed.map(readCommitted)).toEqual(changed.map((slot) => current.get(slot)));
      expect(checkout.runGit('ls-tree', 'HEAD', '.env', 'setup.lock')).toBe('');
    };
    if (isCommit) {
      assertCommit();
      for (const slot of AGENT_SLOTS) if (readCommitted(slot) !== original.get(slot)) committedSlots.add(slot);
    }
    if (changed.length > 0) {
      counts.applied++;
      counts.repeated += Number(hasKept);
      counts.afterMove += Number(hasMoved);
      hasKept = true;
    }
    lastKept = new Map(current);
  };

  for (const { type, index: choice, target: branch } of steps) {
    const editable = AGENT_SLOTS.filter((slot) => !committedSlots.has(slot));
    const pickSlot = (slots: string[]): string[] => slots.slice(choice % slots.length).slice(0, 1);
    const editAsAgent = (slot: string, value: Value): void => {
      writeSlot(worktree, slot, value);
      current.set(slot, value);
    };
    switch (type) {
      case 'agent edits':
        for (const slot of pickSlot(editable)) editAsAgent(slot, createValue(slot, 'the agent'));
        break;
      case 'agent reverts':
        for (const slot of pickSlot(editable.filter((each) => current.get(each) !== original.get(each))))
          editAsAgent(slot, original.get(slot));
        break;
      case 'agent commits':
        worktree.commit();
        break;
      case 'agent amends':
        worktree.runGit('add', '--all');
        worktree.runGit('commit', '--amend', '--allow-empty', '--no-edit');
        break;
      case 'agent adds the secret':
        worktree.writeFiles({ '.env': SECRET }).runGit('add', '--force', '.env');
        break;
      case 'agent rebases':
      case 'agent merges':
        worktree.commit();
        runOrAbort(worktree, type === 'agent rebases' ? 'rebase' : 'merge', committedSlots.size > 0 ? 'main' : branch);
        hasMoved = true;
        break;
      case 'agent switches':
      case 'agent resets':
        if (committedSlots.size > 0) break;
        worktree.runGit('add', '--all');
        worktree.runGit(
          ...(type === 'agent resets' ? ['reset', '--hard'] : ['checkout', '--force', '--detach']),
          branch,
        );
        [current, hasMoved] = [new Map(original), true];
        break;
      case 'agent squashes':
        if (committedSlots.size > 0) break;
        worktree.runGit('reset', '--soft', branch);
        worktree.commit();
        hasMoved = true;
        break;
      case 'user commits': {
        const file = editAsUser(choice);
        if (!file) break;
        // The commit would include the kept changes in that file, so it is skipped while the agent has newer changes
        // there.
        const included = AGENT_SLOTS.filter((slot) => slot.startsWith(`${file}:`));
        const files = readContents(checkout.path);
        const kept = included.filter((slot) => getSlot(files, slot) !== original.get(slot));
        if (kept.some((slot) => getSlot(files, slot) !== current.get(slot))) break;
        checkout.runGit('add', '--all', '--', file);
        checkout.runGit('commit', '--message=Later', '--', file);
        for (const slot of kept) committedSlots.add(slot);
        break;
      }
      case 'user edits':
        editAsUser(choice);
        break;
      case 'user discards':
        for (const slot of pickSlot(editable.filter((each) => lastKept.get(each) !== original.get(each))))
          writeSlot(checkout, slot, original.get(slot));
        break;
      case 'user overwrites':
        for (const slot of pickSlot(editable.filter((each) => each.includes(':'))))
          writeSlot(checkout, slot, createValue(slot, 'the user'));
        break;
      case 'keep':
      case 'keep --commit':
        await checkKeep(type === 'keep --commit');
    }
  }
  await checkKeep(false);
}

test(
  'after any git operations of the user and the agent, keep gives the expected files or changes nothing',
  { timeout: RUN_COUNT * 120_000 },
  async () => {
    const counts = { applied: 0, repeated: 0, afterMove: 0, rejected: 0 };
    const property = fc.asyncProperty(scenarioArbitrary, (scenario) => runScenario(scenario, counts));
    await fc.assert(property, {
      seed: SEED,
      numRuns: RUN_COUNT,
      endOnFailure: true,
    });
    // Guards against a vacuous pass: the property also holds if keep always fails, or if there is nothing to keep.
    expect(counts.rejected).toBeLessThan(counts.applied / 2);
    expect(Math.min(counts.repeated, counts.afterMove)).toBeGreaterThan(RUN_COUNT / 2);
  },
);
