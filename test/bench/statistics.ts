import { expect, test } from 'vitest';

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);
export const computeMedian = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]!;
export const formatRounded = (value: number) =>
  Number(value.toPrecision(3)).toLocaleString('en', { maximumFractionDigits: 4 });

/** Defines one benchmark. It fails only if `run` throws: there is no threshold on the measured values. */
export function defineBenchmark(name: string, run: () => Promise<void>): void {
  // oxlint-disable-next-line vitest/expect-expect, vitest/valid-title
  test(name, run);
}

export function printRow(...cells: string[]): void {
  process.stdout.write(`| ${cells.join(' | ')} |\n`);
}

export async function measureElapsedMs(action: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

type Sampler = (round: number) => Promise<number>;

/**
 * Alternates `sampleFleet` and `samplePeer` for `rounds` rounds. Prints both medians, and the median and range of the
 * ratio fleet / peer.
 */
export async function compareWithPeer(
  label: string,
  { rounds, unit, peer }: { rounds: number; unit: string; peer: string },
  sampleFleet: Sampler,
  samplePeer: Sampler,
): Promise<number> {
  const pairs: [number, number][] = [];
  for (const round of range(rounds)) pairs.push([await sampleFleet(round), await samplePeer(round)]);
  const ratios = pairs.map(([own, other]) => own / other).sort((a, b) => a - b);
  expect(ratios.filter((ratio) => !Number.isFinite(ratio))).toEqual([]);
  const [own, other] = [0, 1].map(
    (side) => `${formatRounded(computeMedian(pairs.map((pair) => pair[side]!)))} ${unit}`,
  );
  const spread = rounds > 1 ? ` (${ratios[0]!.toFixed(2)} to ${ratios.at(-1)!.toFixed(2)})` : '';
  printRow(label, own!, `${peer}: ${other}`, computeMedian(ratios).toFixed(2) + spread);
  return computeMedian(ratios);
}
