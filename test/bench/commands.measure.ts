import { readFile, writeFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../support/test-host.ts';
import { createProxiedHost } from '../support/proxied-host.ts';
import { compareWithPeer, measureElapsedMs, defineBenchmark, range } from './statistics.ts';
import { createFifos, addRemoteHost, timeCommand } from './tools.ts';

const BLOCKED = String.raw`printf '\033]7501;state=blocked\007'; exec cat`;
const AGAINST_NODE = { rounds: 31, unit: 'ms', peer: '`node -e 0`' };

defineBenchmark('commands', async () => {
  const host = new TestHost();
  const [requestPipe, responsePipe] = await createFifos(host, 'ask', 'answer');
  for (const n of range(7)) await host.startPane(`p${n}`, BLOCKED);
  const timingScript = 'start=$EPOCHREALTIME; eval "$line" > /dev/null; echo $start $EPOCHREALTIME > answer';
  await host.startPane('inside', `exec 3<> ask; while read -u 3 -r line; do ${timingScript}; done`);
  const timeInPane = (line: string) => async () => {
    await writeFile(requestPipe!, `${line}\n`);
    const [start, end] = (await readFile(responsePipe!, 'utf8')).split(' ').map(Number);
    return (end! - start!) * 1000;
  };
  const timeOutsidePane = (line: string) => () => timeCommand(host, line);
  for (const command of ['inbox', 'ls', 'peek p0']) {
    await compareWithPeer(
      `\`${command.split(' ')[0]}\`, 8 panes`,
      AGAINST_NODE,
      timeOutsidePane(`fleet ${command}`),
      timeOutsidePane('node -e 0'),
    );
  }
  await compareWithPeer(
    '`report`, in a pane',
    AGAINST_NODE,
    timeInPane('fleet report working'),
    timeInPane('node -e 0'),
  );
  const event = shellQuote(JSON.stringify({ hook_event_name: 'PreToolUse', tool_name: 'Bash' }));
  await compareWithPeer('A status hook', AGAINST_NODE, timeInPane(`fleet hook <<< ${event}`), timeInPane('node -e 0'));
});

defineBenchmark('the inbox of 32 hosts', async () => {
  const laptop = new TestHost();
  const listCommands: string[] = [];
  for (const name of range(32).map((n) => `h${n}`)) {
    const { fleet, tmux, ssh } = await addRemoteHost(laptop, { name, roundTripMs: 100 });
    await Promise.all(
      range(8).flatMap((n) => [fleet.startPane(`p${n}`, BLOCKED), tmux.startPane(`p${n}`, 'exec cat')]),
    );
    listCommands.push(`${ssh.map(shellQuote).join(' ')} tmux list-panes -a &`);
  }
  await laptop.waitForInbox(({ items }) => items.length === 256);
  await delay(15_000);
  const timeInbox = () => timeCommand(laptop, 'fleet inbox');
  const label = '`inbox`, 32 hosts of 8 panes, 100 ms';
  await compareWithPeer(label, AGAINST_NODE, timeInbox, () => timeCommand(laptop, 'node -e 0'));
  const options = { rounds: 7, unit: 'ms', peer: 'ssh and tmux, in parallel' };
  await compareWithPeer(label, options, timeInbox, () => timeCommand(laptop, `${listCommands.join(' ')} wait`));
});

defineBenchmark('a report to another host', async () => {
  const laptop = new TestHost();
  const { host: remote } = await createProxiedHost(laptop, { roundTripMs: 100 });
  const [requestPipe] = await createFifos(remote, 'ask');
  await remote.startPane(
    'reports',
    String.raw`exec <> ask; while read -r msg; do printf '\033]7501;state=blocked:msg=%s\007' $msg; done`,
  );
  const inboxes = createInterface(laptop.spawn(['fleet', 'inbox', '--watch', '--json']).stdout)[Symbol.asyncIterator]();
  await inboxes.next();
  const timeReport = async (round: number) => {
    await delay(300);
    return measureElapsedMs(async () => {
      await writeFile(requestPipe!, `${btoa(`round ${round}.`)}\n`);
      while (!(await inboxes.next()).value.includes(`round ${round}.`));
    });
  };
  const options = { rounds: 21, unit: 'ms', peer: 'the one-way delay' };
  await compareWithPeer('A report, to `inbox --watch` on another host', options, timeReport, () => Promise.resolve(50));
});
