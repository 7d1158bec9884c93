import { setTimeout as delay } from 'node:timers/promises';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../support/test-host.ts';
import { compareWithPeer, defineBenchmark, computeMedian, range } from './statistics.ts';
import { OUTPUT, generateTwentyMegabytes } from './output.ts';
import {
  openViewer,
  addRemoteHost,
  ATTACH_DELAY_MS,
  startFleetAndTmux,
  timeUntilDrawn,
  type Multiplexer,
} from './tools.ts';

const buildRepeatScript = (file: string) => `while cat ${shellQuote(file)}; do :; done`;

defineBenchmark('key to echo', async () => {
  const { host, fleet, tmux } = await startFleetAndTmux();
  const timeKeyEcho = (tool: Multiplexer, burstFile: string | undefined) => async () => {
    await tool.startPane('typed', 'stty raw -echo; exec cat');
    if (burstFile) await tool.startPane('burst', buildRepeatScript(burstFile));
    const viewer = openViewer(host, tool.getAttachCommand('typed'));
    await delay(ATTACH_DELAY_MS);
    const times: number[] = [];
    for (const count of range(200)) {
      times.push(await timeUntilDrawn(viewer, '@', '@'));
      await delay(10 + (count % 7));
    }
    for (const name of burstFile ? ['typed', 'burst'] : ['typed']) await tool.removePane(name);
    viewer.kill();
    return computeMedian(times);
  };
  const cases = {
    idle: undefined,
    'output burst in another pane': host.writeFile('burst', generateTwentyMegabytes(OUTPUT.colored)),
  };
  for (const [label, file] of Object.entries(cases)) {
    await compareWithPeer(
      `Key to echo, ${label}`,
      { rounds: 5, unit: 'ms', peer: 'tmux' },
      timeKeyEcho(fleet, file),
      timeKeyEcho(tmux, file),
    );
  }
});

defineBenchmark('Ctrl-C over a slow link', async () => {
  const laptop = new TestHost();
  const remote = await addRemoteHost(laptop, { name: 'far', roundTripMs: 100, bitsPerSecond: 2e6 });
  const file = remote.host.writeFile('burst', generateTwentyMegabytes(OUTPUT.colored));
  const timeInterrupt = (tool: Multiplexer, attach: string[]) => async () => {
    // The prompt includes the command number, so that the first prompt cannot match the wait for the second.
    await tool.startPane('shell', String.raw`PS1='READY\#>' exec bash --norc`);
    // Waits for the pane to be replicated to the laptop.
    await delay(1000);
    const viewer = openViewer(laptop, attach);
    await timeUntilDrawn(viewer, '', 'READY1>');
    await delay(ATTACH_DELAY_MS);
    viewer.write(`${buildRepeatScript(file)}\r`);
    await delay(4000);
    const time = await timeUntilDrawn(viewer, '\x03', 'READY2>');
    await tool.removePane('shell');
    viewer.kill();
    await delay(2000);
    return time;
  };
  await compareWithPeer(
    'Ctrl-C to prompt during an output burst, 2 Mbit/s, 100 ms',
    { rounds: 3, unit: 'ms', peer: 'ssh and tmux' },
    timeInterrupt(remote.fleet, ['fleet', 'attach', 'far:shell']),
    timeInterrupt(remote.tmux, remote.overSsh(...remote.tmux.getAttachCommand('shell'))),
  );
});
