import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MAX_ATTEMPTS } from '#protocol/limits';
import type { CheckConfig, CheckResult } from '#protocol/methods/checks';
import { RunScheduler, type ScheduledTree } from './run-scheduler.ts';
import { NO_RUNS } from './runs.ts';
import { compareSequentially } from './sequential.ts';
import { computeVerdict } from './verdict.ts';

const TRIAL_COUNT = 1000;
const FIXED_CHECK: CheckConfig = { command: 'c', folder: '', repeat: 10, timeoutMs: 1000 };

interface SimulatedRun {
  /** The index of an attempt, or `base`. */
  tree: number | 'base';
  /** The position in a concurrent group; undefined for an isolated run. */
  groupIndex: number | undefined;
}
type FailureModel = (run: SimulatedRun) => boolean;

/** A linear congruential generator. */
function createRandom(seed: number): () => number {
  let state = seed;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

function createResults(attemptCount: number, repeat?: number): CheckResult[] {
  const check = repeat ? { ...FIXED_CHECK, repeat } : { ...FIXED_CHECK, sequential: { budgetMs: 1, attemptCount } };
  const result = { id: '', at: 0, tree: '', baseTree: 'base', check, attempt: NO_RUNS, base: NO_RUNS };
  return Array.from({ length: attemptCount }, () => ({ ...result }));
}

/** Simulates one `verify`, which is interrupted after `maxRuns` runs. Returns the number of runs of each tree. */
function simulateVerify(
  results: CheckResult[],
  isFailure: FailureModel,
  { maxRuns = Infinity, concurrency = 2, random = createRandom(1), output = '' } = {},
): Map<ScheduledTree, number> {
  const scheduler = new RunScheduler(results[0]!.check, results, { concurrency, workspaceCount: 1 });
  const runCounts = new Map<ScheduledTree, number>();
  let totalCount = 0;
  for (let groups = scheduler.planIteration(); groups.length > 0; groups = scheduler.planIteration()) {
    for (const group of groups) {
      const offset = Math.floor(random() * group.length);
      const isConcurrent = group.length > 1;
      for (const [index, tree] of [...group.slice(offset), ...group.slice(0, offset)].entries()) {
        if (totalCount++ >= maxRuns) return runCounts;
        const run = {
          tree: tree === 'base' ? tree : results.indexOf(tree),
          groupIndex: isConcurrent ? index : undefined,
        };
        scheduler.recordRun(tree, { exitCode: Number(isFailure(run)), output, durationMs: 1, isConcurrent });
        runCounts.set(tree, (runCounts.get(tree) ?? 0) + 1);
      }
    }
  }
  return runCounts;
}

const evaluateResult = (trial: CheckResult) => computeVerdict({ isChanged: true, flags: [], trial, isOutdated: false });
const listVerdicts = (results: CheckResult[]) => results.map((result) => evaluateResult(result).verdict);

function measureProbability(runTrial: (random: () => number) => boolean): number {
  const random = createRandom(17);
  return Array.from({ length: TRIAL_COUNT }, () => runTrial(random)).filter(Boolean).length / TRIAL_COUNT;
}

/** Fails the runs of `failingTree` whose number, counted from 1, satisfies `isFailure`. */
function createCounterModel(failingTree: number | 'base', isFailure: (runNumber: number) => boolean): FailureModel {
  let runNumber = 0;
  return ({ tree }) => tree === failingTree && isFailure(++runNumber);
}

describe('error rates', () => {
  test.each([
    [1, 0.1, 0.95],
    [1, 0.05, 0.8],
    [8, 0.1, 0.95],
    [8, 0.05, 0.8],
  ])('among %i attempts, a fix of failure rate %f is fixed with probability %f or more', (count, rate, expected) => {
    const probability = measureProbability((random) => {
      const results = createResults(count);
      simulateVerify(results, ({ tree }) => tree !== 0 && random() < rate, { random });
      return evaluateResult(results[0]!).verdict === 'fixed';
    });
    expect(probability).toBeGreaterThanOrEqual(expected);
  });

  test.each([0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 0.9])(
    'at failure rate %f, any of eight no-op attempts is fixed with probability 0.05 or less',
    (rate) => {
      const probability = measureProbability((random) => {
        const results = createResults(8);
        simulateVerify(results, () => random() < rate, { random });
        return listVerdicts(results).includes('fixed');
      });
      expect(probability).toBeLessThanOrEqual(0.05);
    },
  );

  test.each([
    [1, 0.05],
    [8, 0.05],
    [8, 0.2],
  ])('repeated and interrupted checks of %i no-op attempts at failure rate %f keep that bound', (count, rate) => {
    const probability = measureProbability((random) => {
      const results = createResults(count);
      // The user stops at the first `fixed`, which is the most favorable stopping rule.
      for (let call = 0; call < 40; call++) {
        simulateVerify(results, () => random() < rate, { random, maxRuns: Math.ceil(random() * 8 * count) });
        const verdicts = listVerdicts(results);
        if (verdicts.includes('fixed')) return true;
        if (verdicts.every((verdict) => verdict === 'failing')) break;
      }
      return false;
    });
    expect(probability).toBeLessThanOrEqual(0.05);
  });

  test('the exact error rate without a run limit is below 0.05, also if each attempt has its own base', () => {
    for (let count = 1; count <= MAX_ATTEMPTS; count++) {
      const failureCount = compareSequentially(NO_RUNS, NO_RUNS, count).missingBaseFailures;
      for (const rate of [0.005, 0.02, 0.05, 0.1, 0.3, 0.5, 0.8]) {
        let errorRate = 0;
        // The negative binomial probability of `passes` passes before the base's last required failure.
        let probability = rate ** failureCount;
        for (let passes = 0; passes < 20 / rate; passes++) {
          const base = { runs: passes + failureCount, passes };
          const runs = compareSequentially(NO_RUNS, base, count).missingAttemptRuns;
          errorRate += probability * (1 - rate) ** runs;
          probability *= ((1 - rate) * (passes + failureCount)) / (passes + 1);
        }
        expect(count * errorRate, `${count} attempts at failure rate ${rate}`).toBeLessThan(0.05);
      }
    }
  });
});

describe('stopping', () => {
  test('`missingAttemptRuns` is the smallest number of runs that is significant', () => {
    const property = fc.property(fc.nat(400), fc.integer({ min: 1, max: MAX_ATTEMPTS }), (passes, count) => {
      const base = { runs: passes + 7, passes };
      const required = compareSequentially(NO_RUNS, base, count).missingAttemptRuns;
      const comparisons = [required - 1, required].map((runs) =>
        compareSequentially({ runs, passes: runs }, base, count),
      );
      expect(comparisons.map(({ isSignificant }) => isSignificant)).toEqual([false, true]);
    });
    fc.assert(property, { seed: 5 });
  });

  test('a deterministic failure is settled in at most 8 runs of each tree', () => {
    const areFixes = fc.array(fc.boolean(), { minLength: 1, maxLength: MAX_ATTEMPTS });
    const property = fc.property(areFixes, fc.constantFrom(1, 2), (isFix, concurrency) => {
      const results = createResults(isFix.length);
      const runCounts = simulateVerify(results, ({ tree }) => tree === 'base' || !isFix[tree], { concurrency });
      expect(listVerdicts(results)).toEqual(isFix.map((each) => (each ? 'fixed' : 'failing')));
      expect(Math.max(...runCounts.values())).toBeLessThanOrEqual(8);
      // A failure in a concurrent run is confirmed by one isolated run.
      for (const result of results.filter((_, index) => !isFix[index])) expect(runCounts.get(result)).toBe(concurrency);
    });
    fc.assert(property, { seed: 5 });
  });

  test('a green base stops after 60 runs, and a flaky attempt at its first failure', () => {
    const results = createResults(2);
    const isFailure = createCounterModel(1, (runNumber) => runNumber === 9);
    const runCounts = simulateVerify(results, isFailure);
    expect(['base' as const, ...results].map((tree) => runCounts.get(tree))).toEqual([60, 60, 9]);
    expect(evaluateResult(results[0]!)).toMatchObject({ verdict: 'passing' });
    expect(evaluateResult(results[0]!).remainingRuns).toBeUndefined();
    simulateVerify(results, isFailure);
    expect(results[0]).toMatchObject({ attempt: { runs: 120 }, base: { runs: 120 } });
    expect(listVerdicts(results)).toEqual(['passing', 'failing']);
  });

  test('a check stops at 200 runs with an estimate of the remaining runs, and the next one continues', () => {
    const results = createResults(1);
    const isFailure = createCounterModel('base', (runNumber) => runNumber % 50 === 0);
    expect([...simulateVerify(results, isFailure).values()]).toEqual([200, 200]);
    expect(evaluateResult(results[0]!)).toMatchObject({ verdict: 'passing', remainingRuns: 50 });
    expect([...simulateVerify(results, isFailure).values()]).toEqual([50, 50]);
    expect(listVerdicts(results)).toEqual(['fixed']);
  });

  test.each([1, 2, 3, 5])('with `repeat`, each tree runs exactly that often if every run %i fails', (period) => {
    const results = createResults(2, 20);
    const isFailure = createCounterModel(0, (runNumber) => runNumber % period === 0);
    expect([...simulateVerify(results, isFailure).values()]).toEqual([20, 20, 20]);
    expect(listVerdicts(results)).toEqual(['failing', 'passing']);
  });
});

describe('interference', () => {
  const failsUnlessFirst: FailureModel = ({ groupIndex = 0 }) => groupIndex > 0;

  test.each([undefined, 4, 10])('runs that share a lock are repeated one at a time, with repeat %s', (repeat) => {
    for (let seed = 0; seed < 20; seed++) {
      const results = createResults(1 + (seed % 3), repeat);
      simulateVerify(results, failsUnlessFirst, { random: createRandom(seed) });
      const runs = { runs: repeat ?? 60, passes: repeat ?? 60 };
      for (const result of results) expect(result).toMatchObject({ hasInterference: true, attempt: runs, base: runs });
    }
  });

  test('a fix is found despite a shared lock, and a real failure remains', () => {
    const probability = measureProbability((random) => {
      const results = createResults(2);
      simulateVerify(results, (run) => run.tree !== 0 || failsUnlessFirst(run), { random });
      return listVerdicts(results).join() === 'fixed,failing';
    });
    expect(probability).toBeGreaterThan(0.95);
  });

  test('a reported port conflict restarts the runs immediately', () => {
    const results = createResults(1);
    expect([...simulateVerify(results, failsUnlessFirst, { output: 'EADDRINUSE' }).values()]).toEqual([61, 61]);
  });

  test('a single failure in a concurrent run is not attributed to interference', () => {
    const results = createResults(1);
    const failsOnce = createCounterModel(0, (runNumber) => runNumber === 1);
    for (const concurrency of [2, 1, 2]) {
      simulateVerify(results, (run) => run.tree === 'base' || failsOnce(run), { concurrency });
      expect(listVerdicts(results)).toEqual(['failing']);
    }
  });

  test('a failure for which interference was ruled out survives interference in a later check', () => {
    const results = createResults(1);
    simulateVerify(
      results,
      createCounterModel(0, (runNumber) => runNumber === 5),
    );
    simulateVerify(results, failsUnlessFirst, { output: 'EADDRINUSE' });
    expect(listVerdicts(results)).toEqual(['failing']);
  });
});
