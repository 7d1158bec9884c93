import { readFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { TestHost } from '../support/test-host.ts';
import { createProxiedHost } from '../support/proxied-host.ts';
import { compareWithPeer, defineBenchmark, printRow, range, formatRounded } from './statistics.ts';
import { OUTPUT, buildPrintScript } from './output.ts';
import { readCpuMs, listFleetPids, readPssMib, sum } from './processes.ts';
import { createFifos, startFleetAndTmux, type Multiplexer } from './tools.ts';

/** V8 releases memory and stops compiling only some seconds after the process becomes idle. */
const IDLE_DELAY_MS = 30_000;

defineBenchmark('memory', async () => {
  const { host, fleet, tmux } = await startFleetAndTmux();
  const file = host.writeFile('history', range(10_000).map(OUTPUT.plain).join(''));
  const [printedPipe] = await createFifos(host, 'printed');
  const measureMemory = (tool: Multiplexer, idleMs: number) => async () => {
    for (const n of range(50)) {
      await tool.startPane(`p${n}`, `${buildPrintScript(file)}; echo > printed; exec cat`);
      await readFile(printedPipe!);
    }
    const pids = await tool.listPids();
    await delay(idleMs);
    return sum(pids.map(readPssMib));
  };
  const options = { rounds: 1, unit: 'MiB', peer: 'tmux' };
  await compareWithPeer(
    'Memory, 50 panes of 10,000 lines',
    options,
    measureMemory(fleet, IDLE_DELAY_MS),
    measureMemory(tmux, 0),
  );
});

defineBenchmark('a quiet daemon', async () => {
  const host = new TestHost();
  for (const n of range(8)) await createProxiedHost(host, { name: `h${n}` });
  for (const n of range(50)) await host.startPane(`p${n}`, 'exec cat');
  const pids = await listFleetPids(host);
  for (const minute of ['first', 'second']) {
    const before = sum(pids.map(readCpuMs));
    await delay(60_000);
    const percent = formatRounded((sum(pids.map(readCpuMs)) - before) / 600);
    printRow(`50 quiet panes and 8 links, the ${minute} minute`, `${percent}% of a core`, '', '');
  }
});
