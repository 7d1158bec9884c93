import { setTimeout as delay } from 'node:timers/promises';
import { TestHost } from '../support/test-host.ts';
import { defineBenchmark, computeMedian, printRow, range, formatRounded } from './statistics.ts';
import { OUTPUT } from './output.ts';
import { timeCommand } from './tools.ts';

const CASES: [label: string, panes: number, script: string][] = [
  ['50 panes of 10,000 lines', 50, 'cat history; exec cat'],
  ['a pane that runs `yes`', 1, 'exec yes'],
];

for (const [label, paneCount, script] of CASES) {
  defineBenchmark(`a crash with ${label}`, async () => {
    const host = new TestHost();
    host.writeFile('home/history', range(10_000).map(OUTPUT.plain).join(''));
    for (const n of range(paneCount)) await host.startPane(`p${n}`, script);
    const times: number[] = [];
    for (const _ of range(5)) {
      await delay(2000);
      times.push(await timeCommand(host, `kill -9 ${(await host.getDaemonStatus()).pid}; fleet peek p0`));
    }
    printRow(
      `From \`kill -9\` of the daemon to a \`peek\`, ${label}`,
      `${formatRounded(computeMedian(times))} ms`,
      '',
      '',
    );
  });
}
