import { mkdirSync, statSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { unescape } from 'node:querystring';
import type { Environment } from '#protocol/environment';
import { selectOutermost, findRealPaths, buildEmptyMount, buildNullMount } from './paths.ts';
import { getNamespaceDepth } from '../system/processes.ts';
import { platform } from '../system/platform.ts';
import { tryCall, readOrEmpty } from '../system/try-call.ts';

const UID = process.getuid?.() ?? 0;

const joinAll = (directory: string | undefined, ...names: string[]): string[] =>
  directory && isAbsolute(directory) ? names.map((name) => join(directory, name)) : [];

const getRuntimeDirectory = (env: Partial<Environment>): string => env.XDG_RUNTIME_DIR ?? `/run/user/${UID}`;

/**
 * The socket directories of terminal multiplexers, and of Codex's app servers, which run any client's commands. They are
 * created if missing, so that a server that starts later is hidden too.
 */
function listServerDirectories(env: Environment): string[] {
  // A container's user may have no name.
  const screenName = `S-${tryCall(() => userInfo().username) ?? UID}`;
  return [
    ...['/tmp', env.TMUX_TMPDIR].flatMap((directory) => joinAll(directory, `tmux-${UID}`)),
    ...joinAll(getRuntimeDirectory(env), 'zellij', 'wezterm'),
    ...joinAll(env.TMPDIR ?? '/tmp', `zellij-${UID}`),
    ...['/run/screen', '/tmp/screens', '/tmp/uscreens'].flatMap((directory) => joinAll(directory, screenName)),
    `/tmp/codex-daemon-${UID}`,
  ];
}

/** The possible paths of the session bus, most likely first. */
export function listSessionBusPaths(env: Partial<Environment>): string[] {
  const escaped = /^unix:path=([^,;]+)/.exec(env.DBUS_SESSION_BUS_ADDRESS ?? '')?.[1];
  return [...(escaped ? [unescape(escaped)] : []), ...joinAll(getRuntimeDirectory(env), 'bus')];
}

/** Sockets through which a process could send input or run commands outside the pane, as the owner. */
function listCommandSockets(env: Environment): (string | undefined)[] {
  return [
    env.ZELLIJ_SOCKET_DIR,
    env.SCREENDIR,
    ...joinAll(env.HOME, '.screen'),
    /^unix:(\/.*)/.exec(env.KITTY_LISTEN_ON ?? '')?.[1],
    // The service manager also accepts commands over the session bus.
    ...joinAll(getRuntimeDirectory(env), 'systemd'),
    ...listSessionBusPaths(env),
    ...(UID === 0 ? ['/run/systemd/private', '/run/dbus/system_bus_socket'] : []),
  ];
}

function findAgentSockets(env: Environment): (string | undefined)[] {
  const agents = ['keyring/ssh', 'gcr/ssh', 'openssh_agent', 'ssh-agent.socket', 'gnupg/S.gpg-agent.ssh'];
  return [env.SSH_AUTH_SOCK, ...joinAll(getRuntimeDirectory(env), ...agents)];
}

const MULTIPLEXER = /^(tmux|tmate|screen|zellij)/i;
/**
 * The descriptors of ssh-agent are not readable, so its socket is recognized by its path, as is one that sshd forwards.
 */
const SSH_AGENT = /\/(ssh-\w+\/agent\.[\w.]+|[^/]*(ssh[-_.]?agent|agent[-_.]ssh)[^/]*|\.1password\/agent\.sock)$/;
/** A ControlMaster binds its path with this random suffix and then renames the socket, which the kernel does not list. */
const MASTER_SUFFIX = /\.[A-Za-z0-9]{16}$/;

function findSshSockets(boundPaths: string[]): string[] {
  const masters = boundPaths.filter((path) => MASTER_SUFFIX.test(path)).map((path) => path.replace(MASTER_SUFFIX, ''));
  const candidates = [...masters, ...boundPaths.filter((path) => SSH_AGENT.test(path))];
  return candidates.filter((path) => tryCall(() => statSync(path))?.isSocket());
}

/** Maps the /proc/PID/fd link target of each listening Unix socket to its path. */
function readListeningSockets(): Map<string, string> {
  const table = readFileSync('/proc/net/unix', 'utf8');
  const rows = table.matchAll(/^\S+ \S+ \S+ 00010000 \S+ \S+ +(\d+) (\/.*)$/gm);
  return new Map([...rows].map(([, inode, path = '']) => [`socket:[${inode}]`, path]));
}

function listMultiplexerDescriptors(pid: number): string[] {
  // A multiplexer inside a confined pane needs no protection.
  if (!MULTIPLEXER.test(readFileSync(`/proc/${pid}/comm`, 'utf8')) || getNamespaceDepth(pid) !== 0) return [];
  return platform.listOpenFiles(pid);
}

/**
 * Returns the sockets of running terminal multiplexers at any path, such as that of `tmux -S`. `withSshAgents` adds
 * those of ssh agents and ControlMasters.
 */
function listLiveSockets(options: { withSshAgents: boolean }): string[] {
  return readOrEmpty(() => {
    const paths = readListeningSockets();
    const pids = platform.listProcessIds();
    const descriptors = pids.flatMap((pid) => readOrEmpty(() => listMultiplexerDescriptors(pid)));
    const agents = options.withSshAgents ? findSshSockets([...paths.values()]) : [];
    return [...descriptors.flatMap((descriptor) => paths.get(descriptor) ?? []), ...agents];
  });
}

/** A directory is replaced by an empty tmpfs, in which the pane can run its own tmux. */
function buildCoverMount(path: string): string[] {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return buildEmptyMount(path);
  return stats ? buildNullMount(path) : [];
}

/** Hides the sockets that either `callerEnv` or the daemon's environment names. */
export function buildSocketMounts(callerEnv: Environment, { hidesSshAgents }: { hidesSshAgents: boolean }): string[] {
  const environments = [callerEnv, process.env as Environment];
  const directories = environments.flatMap(listServerDirectories);
  // Fails if the directory exists, or its parent does not.
  for (const directory of directories) tryCall(() => mkdirSync(directory, { mode: 0o700 }));
  const agentSockets = hidesSshAgents ? environments.flatMap(findAgentSockets) : [];
  const live = listLiveSockets({ withSshAgents: hidesSshAgents });
  const hidden = findRealPaths([...directories, ...live, ...environments.flatMap(listCommandSockets), ...agentSockets]);
  return selectOutermost(hidden).flatMap(buildCoverMount);
}
