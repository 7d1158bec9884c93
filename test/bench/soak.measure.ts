import { setTimeout as delay } from 'node:timers/promises';
import { TestHost } from '../support/test-host.ts';
import { waitForLinkState, createProxiedHost } from '../support/proxied-host.ts';
import { defineBenchmark, computeMedian, printRow, range, formatRounded } from './statistics.ts';
import { countDescriptors, readRssMib, sum } from './processes.ts';
import { openViewer, execOrThrow, timeUntilDrawn } from './tools.ts';

const MINUTES = Number(process.env.FLEET_SOAK_MINUTES ?? 20);
const WORKLOAD_SCRIPT =
  'seq 20000; fleet report blocked --message asking; fleet task add "from $FLEET_PANE" --id $FLEET_PANE; exec cat';

/** Usage of each resource, by process or directory. */
type Sample = Record<'memory, MiB' | 'descriptors' | 'disk, MiB', Record<string, number>>;

async function sampleResources(hosts: Record<string, TestHost>): Promise<Sample> {
  const usage: Sample = { 'memory, MiB': {}, descriptors: {}, 'disk, MiB': {} };
  for (const [hostName, host] of Object.entries(hosts)) {
    const { pid, keeper_pid } = await host.getDaemonStatus();
    for (const [role, rolePid] of Object.entries({ daemon: pid, keeper: keeper_pid })) {
      usage['memory, MiB'][`${hostName}'s ${role}`] = readRssMib(rolePid);
      usage.descriptors[`${hostName}'s ${role}`] = countDescriptors(rolePid);
    }
    // `du` omits from each line the files that an earlier line has counted.
    const { stdout } = await host.exec(['sh', '-c', 'du -sk state/* *'], { cwd: host.fleetHome });
    for (const [, kib, path] of stdout.matchAll(/^(\d+)\t(.*)$/gm))
      usage['disk, MiB'][`${hostName}'s ${path}`] = Number(kib) / 1024;
  }
  return usage;
}

/** Prints the total usage of one resource, then each component that grew by more than 1% of that total. */
function printGrowth(label: string, samples: Record<string, number>[]): void {
  const getQuarter = (index: number) => samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4);
  // The first quarter is the warm-up, so the second quarter is the baseline.
  const computeMedians = (getValue: (parts: Record<string, number>) => number) =>
    [1, 3].map((index) => computeMedian(getQuarter(index).map(getValue))) as [early: number, late: number];
  const print = (rowLabel: string, [early, late]: [number, number]) =>
    printRow(
      rowLabel,
      `last quarter: ${formatRounded(late)}`,
      `second quarter: ${formatRounded(early)}`,
      (late / early).toFixed(2),
    );
  const total = computeMedians((parts) => sum(Object.values(parts)));
  print(label, total);
  for (const name of new Set(samples.flatMap(Object.keys))) {
    const [early, late] = computeMedians((parts) => parts[name] ?? 0);
    if (late - early > total[0] / 100) print(`of that, ${name}`, [early, late]);
  }
}

defineBenchmark('soak', async () => {
  const laptop = new TestHost();
  const { host: remote, proxy } = await createProxiedHost(laptop);
  const samples: Sample[] = [];
  for (const end = Date.now() + MINUTES * 60_000; Date.now() < end;) {
    const round = samples.length;
    for (const host of ['local', 'build']) {
      const name = `${host}${round}`;
      await laptop.startPane(name, WORKLOAD_SCRIPT, '--host', host);
      await laptop.runOrThrow('wait', name, '--until', 'blocked');
      const viewers = range(2).map(() => openViewer(laptop, ['fleet', 'attach', name]));
      await Promise.all(viewers.map((viewer) => timeUntilDrawn(viewer, '', '20000')));
      if (host === 'build' && round % 4 === 0) {
        proxy.disconnect();
        await waitForLinkState(laptop, 'stale');
        proxy.restore();
        await waitForLinkState(laptop, 'up');
      }
      for (const [index, viewer] of viewers.entries()) viewer.kill(index === 0 ? 'SIGKILL' : 'SIGTERM');
      await execOrThrow(laptop, ['sh', '-c', `fleet rm --force ${name}; fleet task rm ${name}; true`]);
    }
    await delay(2000);
    samples.push(await sampleResources({ laptop, build: remote }));
  }
  for (const resource of Object.keys(samples[0]!) as (keyof Sample)[]) {
    const label = `Soak of ${MINUTES} min, ${samples.length * 2} panes: ${resource}`;
    printGrowth(
      label,
      samples.map((each) => each[resource]),
    );
  }
});
