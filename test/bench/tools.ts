import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { type IPty, spawn } from 'node-pty';
import { onTestFinished } from 'vitest';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../support/test-host.ts';
import { createProxiedHost, type ProxiedHostOptions } from '../support/proxied-host.ts';
import { listFleetPids } from './processes.ts';

export const SIZE = { cols: 120, rows: 40 };
/** Longer than the attach greeting, during which a viewer receives repaints instead of raw output. */
export const ATTACH_DELAY_MS = 2500;

/** fleet or tmux, with default settings. */
export interface Multiplexer {
  startPane(name: string, script: string, cwd?: string): Promise<unknown>;
  getAttachCommand(name: string): string[];
  removePane(name: string): Promise<unknown>;
  listPids(): Promise<number[]>;
}

export async function execOrThrow(host: TestHost, command: string[], cwd?: string): Promise<string> {
  const { code, stdout, stderr } = await host.exec(command, { cwd });
  if (code !== 0) throw new Error(`${command.join(' ').slice(0, 200)} exited with ${code}: ${stderr}`);
  return stdout;
}

/**
 * Returns the duration of `line` in ms. A shell measures it, because forking this large process would add to both sides
 * of a comparison.
 */
export async function timeCommand(host: TestHost, line: string): Promise<number> {
  const script = `set -e; start=$EPOCHREALTIME; { ${line}; } > /dev/null; echo $start $EPOCHREALTIME`;
  const [start, end] = (await execOrThrow(host, ['bash', '-c', script])).split(' ').map(Number);
  return (end! - start!) * 1000;
}

function createFleetMultiplexer(host: TestHost): Multiplexer {
  return {
    startPane: (name, script) => host.startPane(name, script),
    getAttachCommand: (name) => ['fleet', 'attach', name],
    removePane: (name) => host.runOrThrow('rm', '--force', name),
    listPids: () => listFleetPids(host),
  };
}

/** Starts a tmux server. Afterwards, `tmux` on `host` connects to it. */
async function startTmuxMultiplexer(host: TestHost): Promise<Multiplexer> {
  symlinkSync(process.env.FLEET_BENCH_TMUX ?? '/usr/bin/tmux', join(host.bin, 'tmux'));
  host.env.TMUX_TMPDIR = host.root;
  host.writeFile('home/.tmux.conf', 'set -g status off\nset -g history-limit 10000\n');
  const tmux = (...args: string[]) => execOrThrow(host, ['tmux', ...args]);
  const size = ['-x', `${SIZE.cols}`, '-y', `${SIZE.rows}`];
  const tool: Multiplexer = {
    startPane: (name, script, cwd = host.home) =>
      tmux('new-session', '-d', '-s', name, '-c', cwd, ...size, 'bash', '-c', script),
    getAttachCommand: (name) => ['tmux', 'attach', '-t', name],
    removePane: (name) => tmux('kill-session', '-t', `=${name}`),
    listPids: async () => [Number(await tmux('display', '-p', '#{pid}'))],
  };
  await tmux('start-server', ';', 'set', '-g', 'exit-empty', 'off');
  onTestFinished(async () => {
    await tmux('kill-server');
  });
  return tool;
}

export async function startFleetAndTmux() {
  const host = new TestHost();
  await host.runOrThrow('ls');
  return { host, fleet: createFleetMultiplexer(host), tmux: await startTmuxMultiplexer(host) };
}

/**
 * Adds a host that `laptop` reaches both by a fleet link and by OpenSSH with a ControlMaster, through the same network
 * proxy.
 */
export async function addRemoteHost(laptop: TestHost, options: ProxiedHostOptions & { name: string }) {
  const host = new TestHost();
  const tmux = await startTmuxMultiplexer(host);
  const { proxy } = await createProxiedHost(laptop, { ...options, host });
  const ssh = ['ssh', '-F', join(laptop.root, `ssh-${options.name}`), '-S', join(laptop.root, `m-${options.name}`)];
  const master = laptop.spawn([...ssh, '-M', options.name, 'echo up; exec cat']);
  await new Promise((resolve) => master.stdout.once('data', resolve));
  const buildSshCommand = (...command: string[]) => [...ssh, '-tt', options.name, command.map(shellQuote).join(' ')];
  return {
    host,
    proxy,
    ssh: [...ssh, options.name],
    fleet: createFleetMultiplexer(host),
    tmux,
    overSsh: buildSshCommand,
  };
}

/** Runs the command in a PTY whose output is discarded. */
export function openViewer(host: TestHost, [program, ...args]: string[]): IPty {
  const viewer = spawn(program!, args, { ...SIZE, env: host.env, cwd: host.home, encoding: null });
  viewer.onData(() => {});
  return viewer;
}

/** Writes `keys`, and returns the time in ms until `text` appears in the output. */
export function timeUntilDrawn(viewer: IPty, keys: string, text: string): Promise<number> {
  return new Promise((resolve, reject) => {
    const exit = viewer.onExit(() => reject(new Error(`the viewer left before it drew ${text}`)));
    const start = performance.now();
    let recent = '';
    const listener = viewer.onData((bytes) => {
      recent = recent.slice(-text.length) + bytes.toString();
      if (!recent.includes(text)) return;
      resolve(performance.now() - start);
      for (const each of [listener, exit]) each.dispose();
    });
    viewer.write(keys);
  });
}

/** Creates FIFOs in the home directory. A pane and the benchmark use them to synchronize. */
export async function createFifos(host: TestHost, ...names: string[]): Promise<string[]> {
  await execOrThrow(host, ['mkfifo', ...names], host.home);
  return names.map((name) => join(host.home, name));
}
