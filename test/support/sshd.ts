import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';

const execFileAsync = promisify(execFile);

export interface SshdOptions {
  /** The keys and settings are written to a subdirectory of it that is named after `alias`. */
  dir: string;
  alias: string;
  /**
   * The remote session's environment. The session starts in HOME, by default an empty directory, and runs under SHELL.
   */
  env: Record<string, string>;
  /** Lines of sshd_config that override the defaults. */
  serverConfig?: string[];
  /** For a server in a network namespace: its address there, and the command prefix that enters it. */
  inside?: { address: string; enter: string[] };
}

export interface Sshd {
  port: number;
  /** A client config that defines the alias, with its own identity and known hosts. */
  sshConfig: string;
  identityFile: string;
  knownHosts: string;
  fingerprint: string;
  /** Returns the server's complete log. */
  log(): string;
  /** Also closes the open connections. */
  stop(): Promise<void>;
  /** Restarts the server with the same port and host key. */
  start(): Promise<void>;
}

/**
 * Runs a real OpenSSH server on loopback until the test ends. It accepts the current user, and does not use that user's
 * home directory.
 */
export async function startSshd({ dir, alias, env, serverConfig = [], inside }: SshdOptions): Promise<Sshd> {
  const { address = '127.0.0.1', enter = [] } = inside ?? {};
  const directory = join(dir, `sshd-${alias}`);
  const hostKey = join(directory, 'host_key');
  const identityFile = join(directory, 'identity');
  const knownHosts = join(directory, 'known_hosts');
  const sshConfig = join(directory, 'ssh_config');
  const sshdConfig = join(directory, 'sshd_config');
  const sessionEnv = { HOME: join(directory, 'home'), ...env };
  await mkdir(directory, { recursive: true });
  await mkdir(sessionEnv.HOME, { recursive: true });
  // As root, sshd requires the privilege separation directory that its service would create.
  if (process.platform === 'linux' && userInfo().uid === 0) await mkdir('/run/sshd', { recursive: true, mode: 0o755 });

  const [port, hostPublicKey] = await Promise.all([findFreePort(), generateKey(hostKey), generateKey(identityFile)]);
  await writeFile(knownHosts, `[${address}]:${port} ${hostPublicKey}\n`);
  await writeLines(sshdConfig, [
    ...serverConfig,
    `ListenAddress ${address}:${port}`,
    `HostKey ${quoteConfigValue(hostKey)}`,
    `AuthorizedKeysFile ${quoteConfigValue(`${identityFile}.pub`)}`,
    'PidFile none',
    'StrictModes no',
    'PasswordAuthentication no',
    'KbdInteractiveAuthentication no',
    'PermitUserRC no',
    `SetEnv ${Object.entries(sessionEnv)
      .map(([name, value]) => quoteConfigValue(`${name}=${value}`))
      .join(' ')}`,
    // sshd takes the working directory and the shell from the passwd entry, regardless of SetEnv.
    'ForceCommand cd && exec "$SHELL" -c "$SSH_ORIGINAL_COMMAND"',
  ]);
  await writeLines(sshConfig, [
    `Host ${alias}`,
    `  HostName ${address}`,
    `  Port ${port}`,
    `  IdentityFile ${quoteConfigValue(identityFile)}`,
    '  IdentitiesOnly yes',
    '  IdentityAgent none',
    `  UserKnownHostsFile ${quoteConfigValue(knownHosts)}`,
    '  GlobalKnownHostsFile /dev/null',
  ]);

  let server: ChildProcess | undefined;
  let logText = '';
  const start = async () => {
    server ??= await spawnSshd(sshdConfig, enter, (text) => (logText += text));
  };
  const stop = async () => {
    const running = server;
    server = undefined;
    if (running) await stopWithConnections(running);
  };
  await start();
  onTestFinished(stop);
  const fingerprint = await readFingerprint(hostKey);
  return { port, sshConfig, identityFile, knownHosts, fingerprint, log: () => logText, start, stop };
}

/** Writes a key pair, and returns the public key as `TYPE BASE64`. */
export async function generateKey(file: string, { type = 'ed25519', passphrase = '' } = {}): Promise<string> {
  await execFileAsync('ssh-keygen', ['-q', '-t', type, '-N', passphrase, '-C', '', '-f', file]);
  return (await readFile(`${file}.pub`, 'utf8')).trim();
}

async function readFingerprint(file: string): Promise<string> {
  const { stdout } = await execFileAsync('ssh-keygen', ['-l', '-f', file]);
  return stdout.split(' ')[1]!;
}

async function findFreePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

function spawnSshd(sshdConfig: string, enter: string[], onLog: (text: string) => void): Promise<ChildProcess> {
  const [program, ...args] = [...enter, '/usr/sbin/sshd', '-D', '-e', '-f', sshdConfig];
  const server = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  return new Promise((resolve, reject) => {
    let log = '';
    server.stderr.on('data', (chunk) => {
      log += chunk;
      onLog(String(chunk));
      if (log.includes('Server listening on')) resolve(server);
    });
    server.on('error', reject).on('close', () => reject(new Error(`sshd did not start: ${log}`)));
  });
}

/**
 * Each connection is a child process that would outlive the listener. All share its stderr, so the `close` event waits
 * for them.
 */
async function stopWithConnections(server: ChildProcess): Promise<void> {
  if (server.exitCode !== null || server.signalCode !== null) return;
  const closed = once(server, 'close');
  // Stop the listener first, so that it cannot accept a connection after the processes are listed.
  server.kill('SIGSTOP');
  try {
    const { stdout } = await execFileAsync('ps', ['-A', '-o', 'pid=', '-o', 'ppid=']);
    for (const [, pid, parent] of stdout.matchAll(/(\d+) +(\d+)/g)) {
      if (Number(parent) === server.pid) process.kill(Number(pid));
    }
  } finally {
    server.kill('SIGKILL');
  }
  await closed;
}

function writeLines(file: string, lines: string[]): Promise<void> {
  return writeFile(file, `${lines.join('\n')}\n`);
}

function quoteConfigValue(word: string): string {
  return `"${word.replaceAll(/["\\]/g, '\\$&')}"`;
}
