// Each row compares one operation at full size and at a tenth of that size. Linear scaling gives a ratio of at most 10.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TestHost } from '../support/test-host.ts';
import { createProxiedHost } from '../support/proxied-host.ts';
import { compareWithPeer, defineBenchmark, range } from './statistics.ts';
import { startMcpServer } from './mcp.ts';
import { OUTPUT } from './output.ts';
import { createLargeRepository } from './repository.ts';
import { openViewer, execOrThrow, timeCommand, timeUntilDrawn } from './tools.ts';

type TimedOperation = (host: TestHost, round: number) => Promise<number>;

/** An operation that is a string is a shell command, in which `$N` is the round number. */
async function compareSizes(
  job: string,
  size: number,
  prepare: (host: TestHost, size: number) => Promise<unknown>,
  operations: Record<string, string | TimedOperation>,
  rounds = 5,
): Promise<void> {
  const [large, small] = [new TestHost(), new TestHost()];
  await prepare(small, size / 10);
  await prepare(large, size);
  for (const [label, work] of Object.entries(operations)) {
    const createSampler = (host: TestHost) => (round: number) =>
      typeof work === 'string' ? timeCommand(host, `N=${round}; ${work}`) : work(host, round);
    await compareWithPeer(
      `${job}: ${label}`,
      { rounds, unit: 'ms', peer: 'a tenth' },
      createSampler(large),
      createSampler(small),
    );
  }
}

const timeDashboardUntil =
  (text: string): TimedOperation =>
  async (host) => {
    const viewer = openViewer(host, ['fleet']);
    return timeUntilDrawn(viewer, '', text).finally(() => viewer.kill());
  };

const timeMcpCall =
  (name: string): TimedOperation =>
  async (host) =>
    (await startMcpServer(host))(name);

const runRepeatedly = (host: TestHost, count: number, line: string) =>
  execOrThrow(host, ['sh', '-c', `seq ${count} | xargs -P 2 -I @ sh -c '${line}' > /dev/null`]);

defineBenchmark('panes', () =>
  compareSizes(
    '500 panes',
    500,
    async (host, count) => {
      host.writeFile('home/block', String.raw`printf '\033]7501;state=blocked\007'; exec cat`);
      await runRepeatedly(host, count, 'fleet run --name p@ -- sh block');
    },
    {
      '`ls`': 'fleet ls',
      '`inbox`': 'fleet inbox',
      '`status`': 'fleet status',
      '`run`': 'fleet run --name new$N -- cat',
      '`send`': 'fleet send new$N text',
      '`kill`': 'fleet kill new$N',
      '`rm`': 'fleet rm new$N',
      completion: 'fleet complete -- attach p',
      'the dashboard': timeDashboardUntil('blocked'),
      '`daemon restart`': 'fleet daemon restart',
    },
  ),
);

defineBenchmark('tasks', () =>
  compareSizes(
    '10,000 tasks',
    10_000,
    (host, count) =>
      execOrThrow(host, [
        'sh',
        '-c',
        `seq -f 'task number %g' ${count - 20} | split -l 2000 --filter 'fleet task add --lines -'`,
      ]),
    {
      '`status`': 'fleet status',
      '`task ls`': 'fleet task ls',
      '`task add`': 'fleet task add "one more $N"',
      '`task claim`': 'fleet task claim t1$N',
      '`task done`': 'fleet task done t1$N',
      '`lock`': 'fleet lock name -- true',
      'MCP `status`': timeMcpCall('status'),
      'MCP `task_claim`': timeMcpCall('task_claim'),
    },
  ),
);

defineBenchmark('old fans', () =>
  compareSizes(
    '1,000 old fans',
    1000,
    async (host, count) => {
      host.createRepository();
      host.configureScriptAgents({ quick: 'echo "$1" > new.txt' });
      await runRepeatedly(host, count, 'fleet fan job@ --agents quick && fleet clean job@');
    },
    {
      '`fans`': 'fleet fans',
      '`fan --wait`': 'fleet fan new$N --agents quick --wait',
      '`clean`': 'fleet clean new$N',
      '`restore`': 'fleet restore new$N',
      '`daemon restart`': 'fleet daemon restart',
    },
  ),
);

defineBenchmark('files', () =>
  compareSizes(
    '200,000 files',
    200_000,
    async (host, count) => {
      createLargeRepository(host, count, 1);
      host.configureScriptAgents({ quick: 'echo "$1" > "$1.txt"' });
      await host.runOrThrow('ls');
    },
    {
      '`fan` of one': 'fleet fan job$N --agents quick',
      '`compare`': 'fleet compare job$N',
      '`diff`': 'fleet diff job$N/quick',
      '`verify`': 'fleet verify job$N --repeat 2 -- true',
      '`keep`': 'fleet keep job$N/quick',
      '`clean`': 'fleet clean job$N',
    },
    1,
  ),
);

defineBenchmark('diffs', () =>
  compareSizes(
    'A diff of 50 MB',
    50,
    async (host, megabytes) => {
      host.createRepository();
      const { host: remote } = await createProxiedHost(host);
      const work = join(host.root, 'work');
      mkdirSync(work);
      for (const n of range(megabytes * 10)) {
        writeFileSync(
          join(work, `f${n}.js`),
          range(1400)
            .map((line) => OUTPUT.plain(n * 1400 + line))
            .join(''),
        );
      }
      for (const each of [host, remote]) each.configureScriptAgents({ here: 'cp -r "$1" .', there: 'cp -r "$1" .' });
      await host.runOrThrow('fan', work, '--name', 'job', '--agents', 'here,there@build', '--wait');
    },
    {
      '`diff`': 'fleet diff job/here',
      '`diff`, over a link': 'fleet diff job/there',
      '`compare`': 'fleet compare job',
    },
    3,
  ),
);

defineBenchmark('lines', () =>
  compareSizes(
    'One line of 10 MB',
    10e6,
    async (host, bytes) => {
      host.writeFile('home/line', `${'0123456789'.repeat(bytes / 10)}END`);
      await createProxiedHost(host).then(({ host: remote }) =>
        remote.writeFile('home/line', `${'0123456789'.repeat(bytes / 10)}END`),
      );
    },
    {
      printing: 'fleet run --name p$N -- cat line; fleet wait p$N',
      '`peek --lines 1`': 'fleet peek p$N --lines 1',
      'printing and `peek`, over a link':
        'fleet run --host build --name r$N -- cat line; fleet wait r$N; fleet peek r$N --lines 1',
    },
  ),
);
