import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { readProcFile } from '../../support/processes.ts';

const MIB = 1024 * 1024;
const readPeakRssBytes = (pid: number) => Number(/VmHWM:\s+(\d+)/.exec(readProcFile(pid, 'status'))?.[1]) * 1024;

/** The source of one function per kind of output, which returns chunk number `n` of about 1 MiB. */
const CHUNK_GENERATORS = {
  reports: String.raw`(n) => Array.from({ length: 25000 }, (_, i) => '\x1b]7501;state=' + ['blocked', 'working', 'done'][i % 3] + ':id=r' + ((n + i) % 1000) + ':msg=aGVsbG8=\x07').join('')`,
  unterminated: String.raw`(n) => (n ? '' : '\x1b]7501;') + 'a'.repeat(2 ** 20)`,
  random: String.raw`((x) => () => Buffer.from(Uint32Array.from({ length: 2 ** 18 }, () => ((x ^= x << 13), (x ^= x >>> 17), (x ^= x << 5))).buffer))(1)`,
};

test.each([
  ['reports', 30],
  ['unterminated', 400],
  ['random', 30],
] as const)('a burst of %s output uses bounded memory, and other panes are still served', async (kind, mebibytes) => {
  const host = new TestHost();
  await host.runOrThrow('run', '--name', 'calm', '--', 'cat');
  const { pid, keeper_pid } = await host.getDaemonStatus();
  const program = `const next = ${CHUNK_GENERATORS[kind]};
    for (let n = 0; ; n++) {
      require('fs').writeFileSync(1, next(n));
      if (n === ${mebibytes}) require('child_process').execFileSync('sh', ['-c', 'echo > "$HOME/far-enough"']);
    }`;
  await host.exec(['mkfifo', 'far-enough']);
  await host.runOrThrow('run', '--name', 'burst', '--', 'node', '-e', program);

  await host.exec(['cat', 'far-enough']);
  await host.runOrThrow('send', 'calm', 'still here');
  await host.waitForText('calm', /still here\nstill here/);
  const pane = await host.getPane('burst');
  expect(pane.alive).toBe(true);
  expect(pane.records.length).toBeLessThanOrEqual(256);
  expect((await host.getDaemonStatus()).pid).toBe(pid);
  expect(readPeakRssBytes(pid)).toBeLessThan(300 * MIB);
  expect(readPeakRssBytes(keeper_pid)).toBeLessThan(200 * MIB);
});
