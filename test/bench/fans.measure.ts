import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { TestHost } from '../support/test-host.ts';
import { createProxiedHost } from '../support/proxied-host.ts';
import { compareWithPeer, defineBenchmark, printRow, range, formatRounded, computeMedian } from './statistics.ts';
import { createLargeRepository } from './repository.ts';
import { startFleetAndTmux, execOrThrow, timeCommand } from './tools.ts';

const IDLE_AGENT = { idle: 'echo $(date +%s%3N) >> ~/started-$1; exec cat' };

defineBenchmark('a fan of 8', async () => {
  const { host } = await startFleetAndTmux();
  createLargeRepository(host, 20_000, 50);
  host.configureScriptAgents(IDLE_AGENT);
  const buildAttemptLoop = (round: number, line: string) =>
    `for n in ${range(8)
      .map((n) => `r${round}-${n}`)
      .join(' ')}; do ${line}; done`;
  // Sync first. Otherwise each side's time would include flushing the other side's dirty pages.
  const timeAfterSync = async (line: string) => (await execOrThrow(host, ['sync']), timeCommand(host, line));
  const firstStartTimes: number[] = [];
  await compareWithPeer(
    'A fan of 8 on 20,000 files, until all run',
    { rounds: 5, unit: 'ms', peer: '`git worktree add` and tmux' },
    async (round) => {
      const time = await timeAfterSync(`date +%s%3N > ~/started-r${round}; fleet fan r${round} --agents idle:8`);
      const [requestedAt, firstStartedAt] = (await execOrThrow(host, ['cat', `started-r${round}`], host.home))
        .split('\n')
        .map(Number);
      firstStartTimes.push(firstStartedAt! - requestedAt!);
      return time;
    },
    (round) =>
      timeAfterSync(buildAttemptLoop(round, 'git worktree add -q -b $n ../$n; tmux new-session -d -c ../$n cat')),
  );
  printRow('The same, until the first runs', `${formatRounded(computeMedian(firstStartTimes))} ms`, '', '');
  for (const label of ['`compare` of that fan', 'The same, a second time']) {
    await compareWithPeer(
      label,
      { rounds: 5, unit: 'ms', peer: '8 `git status`' },
      (round) => timeCommand(host, `fleet compare r${round}`),
      (round) => timeCommand(host, buildAttemptLoop(round, 'git -C ../$n status --porcelain')),
    );
  }
});

defineBenchmark('a second fan to another host', async () => {
  const laptop = new TestHost();
  createLargeRepository(laptop, 20_000, 5);
  const { host: remote, proxy } = await createProxiedHost(laptop);
  for (const host of [laptop, remote]) host.configureScriptAgents(IDLE_AGENT);
  const countTransferredBytes = () => proxy.transferredBytes.up + proxy.transferredBytes.down;
  await laptop.runOrThrow('fan', 'first', '--agents', 'idle@build');
  appendFileSync(join(laptop.cwd, 'd7/f7.txt'), 'one more line\n');
  const before = countTransferredBytes();
  await laptop.runOrThrow('fan', 'second', '--agents', 'idle@build');
  printRow(
    'A second fan to another host, after a one-line edit',
    `${formatRounded((countTransferredBytes() - before) / 1000)} KB on the wire`,
    '',
    '',
  );
});
