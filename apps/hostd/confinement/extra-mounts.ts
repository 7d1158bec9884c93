// Runs mount-helper.ts: before bubblewrap starts, or in the mount namespace of a running pane.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, fstatSync, openSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { PROGRAMS } from '#protocol/paths';
import { bindLibcFunction } from '../system/libc.ts';
import { getNodeProgram } from '../system/node-program.ts';
import type { MountRequest } from './mount-helper.ts';
import { findSystemProgram, NAMESPACE_OPTIONS, type SandboxPrograms } from './bubblewrap-probe.ts';

const HELPER = join(dirname(PROGRAMS.hostd), 'mount-helper.cjs');
/** See ioctl_ns(2). */
const NS_GET_USERNS = 0xb701;
const ioctl = bindLibcFunction('int ioctl(int fd, unsigned long request)');

function buildPrefix({ bash, env }: SandboxPrograms, request: MountRequest): string[] | undefined {
  const [unshare, setpriv] = ['unshare', 'setpriv'].map(findSystemProgram);
  if (!unshare || !setpriv || !bash) return undefined;
  const userNamespace = process.getuid?.() === 0 ? [] : ['--user', '--map-current-user', '--keep-caps'];
  const enterNamespace = [unshare, ...userNamespace, '--mount', '--propagation=slave'];
  // The helper gets no variables, which could make Node load code. Each step execs, so bubblewrap keeps the pid.
  const script = '"$0" -i "$1" "$2" "$3" </dev/null >/dev/null; exec "${@:4}"';
  const runHelper = [bash, '--norc', '-pc', script, env, getNodeProgram(), HELPER, JSON.stringify(request)];
  // bubblewrap refuses to run with inherited capabilities.
  return [...enterNamespace, ...runHelper, setpriv, '--inh-caps=-all', '--ambient-caps=-all'];
}

async function probeLinkMounts(tools: SandboxPrograms): Promise<boolean> {
  const [program, ...args] = buildPrefix(tools, { readOnly: [HELPER] }) ?? [];
  if (!program) return false;
  const command = [...args, tools.bwrap, ...NAMESPACE_OPTIONS, '--', tools.env];
  return promisify(execFile)(program, command, { env: {} }).then(
    ({ stderr }) => stderr === '',
    () => false,
  );
}

let isSupported = false;

/** False where only bubblewrap may create namespaces, as on Ubuntu, and on old kernels. Only a success is cached. */
export async function canProtectLinks(tools: SandboxPrograms): Promise<boolean> {
  return (isSupported ||= await probeLinkMounts(tools));
}

/** Returns the command prefix that makes the mounts before bubblewrap starts. Empty if it has none, or is unsupported. */
export async function buildMountPrefix(
  tools: SandboxPrograms,
  request: Required<Pick<MountRequest, 'readOnly' | 'optional' | 'narrowed'>>,
): Promise<string[]> {
  const hasMounts = Object.values(request).some((mounts) => mounts.length > 0);
  return hasMounts && (await canProtectLinks(tools)) ? (buildPrefix(tools, request) ?? []) : [];
}

/** The mount points that the process `pid` sees. See proc_pid_mountinfo(5). */
export function readMountPoints(pid: number): Set<string> {
  const decodePath = (field = ''): string =>
    field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  const lines = readFileSync(`/proc/${pid}/mountinfo`, 'utf8').split('\n');
  return new Set(lines.map((line) => decodePath(line.split(' ')[4])));
}

/** Makes the mounts in the mount namespace of the process `pid`. Throws if one of them fails. */
export async function mountInNamespace(pid: number, request: MountRequest): Promise<void> {
  const [nsenter, unshare] = ['nsenter', 'unshare'].map(findSystemProgram);
  if (!nsenter || !unshare) throw new Error('nsenter or unshare is not installed');
  const mountFd = openSync(`/proc/${pid}/ns/mnt`, 'r');
  // Not the user namespace of `pid`: bubblewrap moves to a second one after it has made its mounts.
  const userFd = ioctl(mountFd, NS_GET_USERNS);
  try {
    const isOwnNamespace = fstatSync(userFd).ino === statSync('/proc/self/ns/user').ino;
    const userNamespace = isOwnNamespace ? [] : ['--user=/proc/self/fd/4', '--preserve-credentials'];
    // A mount can be copied only in its own namespace, so for `revealed` the helper starts in a copy of the daemon's.
    const enterNamespaces = request.revealed
      ? [...(isOwnNamespace ? [] : [nsenter, ...userNamespace]), unshare, '--mount']
      : [nsenter, '--mount=/proc/self/fd/3', ...userNamespace];
    const [program, ...args] = [...enterNamespaces, getNodeProgram(), HELPER, JSON.stringify(request)];
    const helper = spawn(program, args, {
      env: {},
      stdio: ['ignore', 'ignore', 'ignore', mountFd, userFd],
    });
    const [code] = (await once(helper, 'exit')) as [number | null];
    if (code !== 0) throw new Error(`the mount helper exited with code ${code}`);
  } finally {
    closeSync(mountFd);
    if (userFd >= 0) closeSync(userFd);
  }
}
