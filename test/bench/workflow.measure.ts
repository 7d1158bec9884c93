// Times the common commands in workflow order, on the local host and on a host with a 100 ms round trip.
import { TestHost } from '../support/test-host.ts';
import { createProxiedHost } from '../support/proxied-host.ts';
import { defineBenchmark, computeMedian, printRow, range, formatRounded } from './statistics.ts';
import { startMcpServer } from './mcp.ts';
import { timeCommand } from './tools.ts';

const ROUNDS = 7;
const QUESTION_SCRIPT = 'fleet report blocked --kind question; read line; fleet report done; exec cat';

/**
 * `$H` is the host, and `$N` is a name that is unique per round. A step without a label only prepares the next step.
 */
const STEPS: [label: string | undefined, line: string][] = [
  ['run', `fleet run --host $H --name p$N -- sh -c '${QUESTION_SCRIPT}'`],
  [undefined, 'fleet wait $H:p$N'],
  ['wait', 'fleet wait $H:p$N'],
  ['ls', 'fleet ls --host $H'],
  ['inbox', 'fleet inbox --host $H'],
  ['peek', 'fleet peek $H:p$N'],
  ['snooze', 'fleet snooze $H:p$N 0s'],
  [undefined, `fleet inbox | awk -v pane=p$N '$0 ~ pane { print $1 }' > ~/item`],
  ['answer', 'fleet answer $(< ~/item) yes'],
  [undefined, 'fleet wait $H:p$N --until done'],
  ['ack', 'fleet ack $H:p$N'],
  ['send', 'fleet send $H:p$N text'],
  ['grant', 'fleet grant $H:p$N spawn'],
  ['revoke', 'fleet revoke $H:p$N spawn'],
  ['audit', 'fleet audit --host $H'],
  ['kill', 'fleet kill $H:p$N'],
  ['resume', 'fleet resume $H:p$N'],
  ['rm --force', 'fleet rm --force $H:p$N'],
  ['fan', 'fleet fan f$N --agents quick@$H'],
  [undefined, 'fleet wait f$N'],
  ['compare', 'fleet compare f$N'],
  ['diff', 'fleet diff f$N/quick'],
  ['path', 'fleet path f$N/quick'],
  ['verify', 'fleet verify f$N --repeat 2 -- true'],
  ['why', 'fleet why f$N/quick'],
  ['keep', 'fleet keep f$N/quick'],
  ['clean', 'fleet clean f$N'],
  ['restore', 'fleet restore f$N'],
  [undefined, 'fleet clean f$N'],
  ['fans', 'fleet fans'],
  ['task add', 'fleet task add --host $H --id t$N "job $N"'],
  ['task claim', 'fleet task claim $H:t$N'],
  ['task ls', 'fleet task ls'],
  ['task done', 'fleet task done $H:t$N'],
  ['task rm', 'fleet task rm $H:t$N'],
  ['lock', 'fleet lock --host $H name -- true'],
  ['status', 'fleet status'],
  ['whoami', 'fleet whoami --host $H'],
  ['host ls', 'fleet host ls'],
  ['doctor', 'fleet doctor --host $H || true'],
  ['daemon status', 'fleet daemon status --host $H'],
];

defineBenchmark('everyday commands', async () => {
  const laptop = new TestHost();
  laptop.createRepository();
  const { host: remote } = await createProxiedHost(laptop, { roundTripMs: 100 });
  for (const host of [laptop, remote]) host.configureScriptAgents({ quick: 'echo "$1" > "$1.txt"' });
  const times = new Map<string, number[]>();
  const recordTime = (key: string, time: number) => times.set(key, [...(times.get(key) ?? []), time]);
  for (const round of range(ROUNDS)) {
    for (const host of ['local', 'build']) {
      for (const [label, line] of STEPS) {
        recordTime(`${host} ${label}`, await timeCommand(laptop, `H=${host} N=${host}${round}; ${line}`));
        recordTime('node', await timeCommand(laptop, 'node -e 0'));
      }
    }
  }
  const nodeStartMs = computeMedian(times.get('node')!);
  printRow('Command', 'Here', `Over \`node -e 0\`, ${formatRounded(nodeStartMs)} ms`, 'On a host 100 ms away');
  for (const label of STEPS.flatMap(([name]) => name ?? [])) {
    const [localMs, remoteMs] = ['local', 'build'].map((host) => computeMedian(times.get(`${host} ${label}`)!)) as [
      number,
      number,
    ];
    printRow(
      `\`${label}\``,
      `${formatRounded(localMs)} ms`,
      (localMs / nodeStartMs).toFixed(1),
      `${formatRounded(remoteMs)} ms`,
    );
  }
});

defineBenchmark('the MCP tools', async () => {
  const host = new TestHost();
  await host.runOrThrow('ls');
  const timeCall = await startMcpServer(host);
  const buildCalls = (id: string) => ({
    task_add: { text: `job ${id}`, id },
    task_claim: { id },
    task_block: { id, reason: 'waiting' },
    task_unblock: { id },
    task_done: { id },
    lock: { resources: [id] },
    unlock: {},
    status: {},
  });
  const rounds: number[][] = [];
  for (const round of range(ROUNDS)) {
    rounds.push([]);
    for (const [name, args] of Object.entries(buildCalls(`t${round}`))) rounds[round]!.push(await timeCall(name, args));
  }
  for (const [index, name] of Object.keys(buildCalls('')).entries()) {
    printRow(`MCP \`${name}\``, `${formatRounded(computeMedian(rounds.map((round) => round[index]!)))} ms`, '', '');
  }
});
