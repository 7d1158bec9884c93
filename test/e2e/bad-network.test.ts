import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { expect, test } from 'vitest';
import type { ItemDocument } from '#protocol/views';
import { TestHost } from '../support/test-host.ts';
import { Network, type NetworkNode } from '../support/namespaces.ts';
import { killSimultaneously } from '../support/processes.ts';
import { type Sshd, startSshd } from '../support/sshd.ts';

const IS_FULL_SIZE = Boolean(process.env.FLEET_FULL_SIZE);
const [HOSTS, PANES] = IS_FULL_SIZE ? [32, 8] : [3, 2];
const NETWORK_CONDITIONS = { delayMs: 50, lossPercent: 5 };
/** The data is random, so that it is incompressible and takes many round trips. */
const BASE_BYTES = 200_000;
/** Reports `blocked` through OSC 7501, and `done` after each input line. */
const AGENT = `say() { printf '\\033]7501;state=%s\\033\\\\' $1; }; say blocked; while read -r line; do say done; done`;

interface Server {
  name: string;
  host: TestHost;
  node: NetworkNode;
  sshd: Sshd;
}

/** Every fourth host is behind the jump host. */
async function setUpNetwork(laptop: TestHost): Promise<{ servers: Server[]; config: string; network: Network }> {
  const network = await Network.create(laptop.root, NETWORK_CONDITIONS);
  const startServer = async (name: string, segment: 'outer' | 'inner' | 'both'): Promise<Server> => {
    const [host, node] = [new TestHost(), await network.addNode(segment)];
    const inside = { address: node.address, enter: node.namespace.enterCommand };
    const serverConfig = ['MaxStartups 100'];
    const sshd = await startSshd({ dir: laptop.root, alias: name, env: host.env, inside, serverConfig });
    return { name, host, node, sshd };
  };
  const jump = await startServer('jump', 'both');
  let config = readFileSync(jump.sshd.sshConfig, 'utf8');
  const servers: Server[] = [];
  for (let index = 0; index < HOSTS; index++) {
    const server = await startServer(`host-${index}`, index % 4 === 0 ? 'inner' : 'outer');
    config += readFileSync(server.sshd.sshConfig, 'utf8') + (index % 4 === 0 ? '  ProxyJump jump\n' : '');
    servers.push(server);
  }
  // The daemon stays in the namespace of the command that starts it.
  await laptop.exec([...network.laptop.enterCommand, 'fleet', 'ls']);
  return { servers, config: laptop.writeFile('ssh_config', config), network };
}

const summarizeItems = (items: ItemDocument[]) =>
  items.map(({ host, pane, id, state, stale }) => `${host}:${pane} ${id} ${state} ${stale}`).sort();

// Only root may open the tap devices.
test.skipIf(process.getuid?.() !== 0)(
  `${HOSTS} hosts with ${PANES} panes each survive latency, packet loss, disconnects, half-open links and a restart`,
  { timeout: IS_FULL_SIZE ? 1_800_000 : 300_000 },
  async () => {
    const laptop = new TestHost();
    const metrics: Record<string, number> = {};
    const measureStep = async (name: string, work: () => Promise<unknown>) => {
      const startedAt = performance.now();
      await work();
      metrics[name] = Math.round(performance.now() - startedAt);
    };
    const queue = new PQueue({ concurrency: 6 });
    const mapConcurrently = <Item, Outcome>(items: Item[], action: (item: Item) => Promise<Outcome>) =>
      Promise.all(items.map((item) => queue.add(() => action(item))));
    const waitForLinkState = (link: string, servers: Server[]) =>
      laptop.waitForInbox(({ hosts }) =>
        servers.every(({ name }) => hosts.some((h) => h.name === name && h.link === link)),
      );
    const paneNames = Array.from({ length: PANES }, (_, index) => `agent-${index}`);

    const { servers, config, network } = await setUpNetwork(laptop);
    const expectExactReplica = async () => {
      const expected = summarizeItems((await mapConcurrently(servers, ({ host }) => host.listInboxItems())).flat());
      await expect.poll(async () => summarizeItems(await laptop.listInboxItems()), { interval: 500 }).toEqual(expected);
    };
    await measureStep('add the hosts', () =>
      mapConcurrently(servers, ({ name }) => laptop.runOrThrow('host', 'add', name, '--ssh-config', config)),
    );
    const targets = paneNames.flatMap((pane) => servers.map(({ name }) => ({ host: name, pane })));
    await measureStep('start the panes', () =>
      mapConcurrently(targets, ({ host, pane }) => laptop.startPane(pane, AGENT, '--host', host)),
    );
    await laptop.waitForInbox(({ items }) => items.length === HOSTS * PANES);
    await measureStep('inbox, all up', () => laptop.runOrThrow('inbox'));
    await expectExactReplica();

    // One third of the links become half-open, and one third are disconnected. Their panes keep running.
    const [silent = [], disconnected = [], healthy = []] = [0, 1, 2].map((remainder) =>
      servers.filter((_, index) => index % 3 === remainder),
    );
    await mapConcurrently(silent, ({ node }) => node.setConnected(false));
    const staleDetection = measureStep('silent links are stale', () => waitForLinkState('stale', silent));
    await mapConcurrently(disconnected, ({ sshd }) => sshd.stop());
    const pendingRuns = mapConcurrently(silent.slice(0, 2), ({ name }) =>
      laptop.runOrThrow('run', '--host', name, '--', 'cat'),
    );
    await staleDetection;
    await measureStep('inbox, two thirds down', () => laptop.runOrThrow('inbox'));
    const down = [...silent, ...disconnected];
    await mapConcurrently(silent, ({ node }) => node.setConnected(true));
    await mapConcurrently(disconnected, async ({ host }) => host.runOrThrow('send', 'agent-0', 'go on'));
    await mapConcurrently(down, ({ host }) => host.runOrThrow('rm', '--force', 'agent-1'));
    await mapConcurrently(disconnected, ({ sshd }) => sshd.start());
    await measureStep('all links are back', () => waitForLinkState('up', servers));
    await pendingRuns;
    for (const { host } of silent.slice(0, 2)) {
      expect((await host.listPanes()).filter(({ name }) => name.startsWith('cat'))).toHaveLength(1);
    }
    await expectExactReplica();

    // One host's daemon, keeper and sshd are killed while it sends a diff and receives the base of a fan.
    const { name, host, sshd } = healthy[0]!;
    host.createRepository();
    host.configureScriptAgents({
      big: 'seq 400000 > numbers.txt',
      small: 'seq 10000 > numbers.txt',
      sum: 'cksum *.txt',
    });
    await host.runOrThrow('fan', 'count', '--agents', 'big,small', '--wait');
    const { pid, keeper_pid: keeperPid } = await host.getDaemonStatus();
    const transfer = laptop.spawn(['fleet', 'diff', `${name}:count/big`]);
    const ended = once(transfer, 'exit');
    await once(transfer.stdout, 'data');
    transfer.stdout.pause();
    laptop.createRepository({ 'noise.txt': randomBytes(BASE_BYTES).toString('hex') });
    const startFan = () => laptop.runFleet('fan', 'add up', '--agents', `sum@${name}`);
    const upload = startFan();
    const incoming = join(host.fleetHome, 'cache/incoming');
    const hasTransferStarted = () => existsSync(incoming) && readdirSync(incoming).length > 0;
    await expect.poll(hasTransferStarted).toBe(true);
    await killSimultaneously(keeperPid, pid);
    await sshd.stop();
    transfer.stdout.resume();
    expect(await ended).toEqual([3, null]);
    expect(await upload).toMatchObject({ code: 3 });
    await sshd.start();
    await measureStep('the restarted host is back', () => waitForLinkState('up', servers));
    expect(await startFan()).toMatchObject({ code: 0 });
    await host.waitForText('add-up/sum', (await laptop.exec(['cksum', 'noise.txt'])).stdout.trim());
    await measureStep('a diff of 60 KB', async () => {
      expect(
        (await laptop.runOrThrow('diff', `${name}:count/small`)) === (await host.runOrThrow('diff', 'count/small')),
      ).toBe(true);
    });
    await expectExactReplica();
    const states = (await laptop.listPanes()).filter((pane) => pane.host === name && paneNames.includes(pane.name));
    expect(states.map(({ activity }) => activity)).toEqual(paneNames.map(() => 'disconnected'));

    // Verifies that the configured latency and packet loss were in effect.
    const sockets = await network.laptop.runShell('ss -tinH; grep ^Tcp: /proc/net/snmp');
    expect(Math.min(...[...sockets.matchAll(/minrtt:([\d.]+)/g)].map(([, ms]) => Number(ms)))).toBeGreaterThan(95);
    const [names = [], counts = []] = sockets
      .trimEnd()
      .split('\n')
      .slice(-2)
      .map((line) => line.split(' '));
    metrics['segments sent again'] = Number(counts[names.indexOf('RetransSegs')]);
    metrics['segments sent'] = Number(counts[names.indexOf('OutSegs')]);
    expect(metrics['segments sent again']).toBeGreaterThan(0);
    if (IS_FULL_SIZE) console.table(metrics);
  },
);
