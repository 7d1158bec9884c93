import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';

const execFileAsync = promisify(execFile);

/** A network namespace that exists until the test has ended and its last process has exited. */
export class Namespace {
  /** The prefix that runs a command in the namespace. */
  readonly enterCommand: string[];

  private constructor(readonly pid: number) {
    this.enterCommand = ['nsenter', `--net=/proc/${pid}/ns/net`];
  }

  static async create(): Promise<Namespace> {
    const holder = spawn('unshare', ['--net', 'sh', '-c', 'ip link set lo up && echo && exec cat']);
    onTestFinished(() => void holder.kill());
    await once(holder.stdout, 'data');
    return new Namespace(holder.pid!);
  }

  async runShell(script: string): Promise<string> {
    return (await execFileAsync(this.enterCommand[0]!, [...this.enterCommand.slice(1), 'sh', '-ec', script])).stdout;
  }

  spawn(...command: string[]): ChildProcess {
    const child = spawn(this.enterCommand[0]!, [...this.enterCommand.slice(1), ...command], {
      stdio: ['pipe', 'pipe', 'ignore'],
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    return child;
  }
}

export interface NetworkNode {
  namespace: Namespace;
  address: string;
  /** While the node is disconnected, all its packets are dropped without an error. */
  setConnected(isConnected: boolean): Promise<unknown>;
}

const getIpAddress = (subnet: number, index: number) => `10.99.${subnet}.${index}`;
const getMacAddress = (index: number) => `02:00:00:00:00:${index.toString(16).padStart(2, '0')}`;
const LAPTOP_INDEX = 1;

/**
 * Hosts on one bridge, and a laptop whose link to that bridge has latency and packet loss. The laptop has no route to
 * the inner subnet, which is reachable only through a jump host.
 */
export class Network {
  private nextIndex = LAPTOP_INDEX + 1;

  private constructor(
    private readonly hub: Namespace,
    readonly laptop: Namespace,
  ) {}

  /** The delay and the loss apply to each direction. wirefilter does not need netem in the kernel. */
  static async create(directory: string, uplink: { delayMs: number; lossPercent: number }): Promise<Network> {
    const [hub, laptop] = await Promise.all([Namespace.create(), Namespace.create()]);
    await hub.runShell(`
      for bridge in hosts line; do ip link add $bridge up type bridge; done
      ip tuntap add near mode tap; ip link set near up master line
      ip tuntap add far mode tap; ip link set far up master hosts`);
    const network = new Network(hub, laptop);
    await network.connect(laptop, LAPTOP_INDEX, 'line', [0]);
    const socket = join(directory, 'line');
    hub.spawn('vde_switch', '--hub', '--tap', 'near', '--sock', socket);
    const filter = `until [ -S "$1/ctl" ]; do sleep 0.1; done; exec wirefilter -v "$1:tap://far" -d $2 -l $3`;
    hub.spawn('sh', '-c', filter, 'sh', socket, `${uplink.delayMs}`, `${uplink.lossPercent}`);
    await hub.runShell('until ip link show far | grep -q LOWER_UP; do sleep 0.1; done');
    return network;
  }

  async addNode(zone: 'outer' | 'inner' | 'both'): Promise<NetworkNode> {
    const index = this.nextIndex++;
    const subnets = { outer: [0], inner: [1], both: [0, 1] }[zone];
    const namespace = await Namespace.create();
    await this.connect(namespace, index, 'hosts', subnets);
    // Static ARP entries: a lost ARP request would fail a connection immediately, unlike packet loss at a router.
    if (zone !== 'inner') {
      await this.laptop.runShell(`ip neigh add ${getIpAddress(0, index)} lladdr ${getMacAddress(index)} dev eth0`);
      await namespace.runShell(
        `ip neigh add ${getIpAddress(0, LAPTOP_INDEX)} lladdr ${getMacAddress(LAPTOP_INDEX)} dev eth0`,
      );
    }
    const setConnected = (isConnected: boolean) =>
      this.hub.runShell(`ip link set port${index} ${isConnected ? 'master hosts' : 'nomaster'}`);
    return { namespace, address: getIpAddress(subnets[0]!, index), setConnected };
  }

  private async connect(namespace: Namespace, index: number, bridge: string, subnets: number[]): Promise<void> {
    const peer = `name eth0 address ${getMacAddress(index)} netns ${namespace.pid}`;
    await this.hub.runShell(`ip link add port${index} up master ${bridge} type veth peer ${peer}`);
    const addresses = subnets.map((subnet) => `ip address add ${getIpAddress(subnet, index)}/24 dev eth0`);
    await namespace.runShell([...addresses, 'ip link set eth0 up'].join('\n'));
  }
}
