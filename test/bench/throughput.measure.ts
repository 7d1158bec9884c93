import { readFile, writeFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { compareWithPeer, defineBenchmark, printRow } from './statistics.ts';
import { OUTPUT, buildPrintScript, generateTwentyMegabytes } from './output.ts';
import { createFifos, openViewer, ATTACH_DELAY_MS, startFleetAndTmux, type Multiplexer } from './tools.ts';

defineBenchmark('20 MB of output', async () => {
  const { host, fleet, tmux } = await startFleetAndTmux();
  const [startPipe, resultPipe] = await createFifos(host, 'go', 'result');
  const timeOutputBurst = (tool: Multiplexer, file: string, isAttached: boolean) => async () => {
    const script = `read < go; start=$EPOCHREALTIME; ${buildPrintScript(file)}; echo "$start $EPOCHREALTIME" > result; exec cat`;
    await tool.startPane('burst', script);
    const viewer = isAttached ? openViewer(host, tool.getAttachCommand('burst')) : undefined;
    await delay(viewer ? ATTACH_DELAY_MS : 200);
    await writeFile(startPipe!, '\n');
    const [start, end] = (await readFile(resultPipe!, 'utf8')).split(' ').map(Number);
    await tool.removePane('burst');
    viewer?.kill();
    return (end! - start!) * 1000;
  };
  const ratios: number[] = [];
  for (const [kind, generateChunk] of Object.entries(OUTPUT)) {
    const file = host.writeFile(kind, generateTwentyMegabytes(generateChunk));
    for (const isAttached of [false, true]) {
      const label = `20 MB, ${kind}, ${isAttached ? 'attached' : 'detached'}`;
      const options = { rounds: 5, unit: 'ms', peer: 'tmux' };
      ratios.push(
        await compareWithPeer(
          label,
          options,
          timeOutputBurst(fleet, file, isAttached),
          timeOutputBurst(tmux, file, isAttached),
        ),
      );
    }
  }
  const mean = ratios.reduce((product, ratio) => product * ratio) ** (1 / ratios.length);
  printRow('20 MB, geometric mean', '', '', mean.toFixed(2));
});
