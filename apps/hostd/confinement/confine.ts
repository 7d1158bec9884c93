import { EventEmitter } from 'node:events';
import { join, dirname, basename } from 'node:path';
import { readdirSync, readlinkSync, accessSync, constants } from 'node:fs';
import type { Environment } from '#protocol/environment';
import type { FleetPaths } from '#protocol/paths';
import type { GitStore } from '#worktree/repository';
import type { Settings } from '../settings/schema.ts';
import type { UntrustedCommand } from '../system/program-policy.ts';
import { findBrowserProfiles } from './browser-profiles.ts';
import { planCheckoutMounts } from './checkout.ts';
import { openFilteredBus } from './desktop-bus.ts';
import { buildMountPrefix } from './extra-mounts.ts';
import { buildStateMounts, prepareFleetFiles } from './fleet-files.ts';
import { listOverlaidDirectories, listWritablePaths } from './writable-worktree.ts';
import { buildEmptyMount, buildSelfMounts, findRealPaths, listAncestors, selectOutermost } from './paths.ts';
import { listOwnPrograms, listReplaceableLinks } from './protected-paths.ts';
import { buildSocketMounts } from './sockets.ts';
import { planSshAccess, type SshProxyAccess } from './ssh-access.ts';
import { buildSshConfigMounts } from './ssh-config.ts';
import { listStartUpPaths, findStartUpFiles } from './start-up-files.ts';
import { NAMESPACE_OPTIONS, getConfinementSupport, type SandboxPrograms } from './bubblewrap-probe.ts';
import type { PrivateDirectory } from './private-directory.ts';
import { PRIVATE_PARENT_NAME } from './temporary-entries.ts';
import { listSharedTemporaryDirectories, planTemporaryMounts } from './temporary-mounts.ts';
import { prepareTiocstiFilter } from './tiocsti-filter.ts';

export interface ConfinementRequest {
  command: string[];
  env: Environment;
  cwd: string;
  /**
   * The only directory inside fleet's data directory that the command may write. For a worktree, this includes its
   * repository.
   */
  writable?: string;
  /** Repositories whose checkouts and hooks are read-only. */
  repositories?: GitStore[];
  /** Set if a pane chose `cwd`. Start-up files then stay read-only even if `cwd` is a dotfiles repository. */
  isSpawned?: boolean;
  /** Set for a pane. Otherwise the command and its descendants are killed when it or its parent exits. */
  hasTerminal?: boolean;
  /** Set for a check, which gets a private /tmp until this signal aborts. */
  exited?: AbortSignal;
}

export interface ConfinedCommand {
  command: string[];
  env: Environment;
  /** False if confinement is unavailable. `command` is then unchanged. */
  isConfined: boolean;
}

/**
 * Variables that are set only inside the sandbox. bubblewrap and its launcher run outside it: some of these would make
 * them load code, and bash changes or warns about the others.
 */
const INNER_ONLY_VARIABLES =
  /^(LD_\w+|GLIBC_TUNABLES|GCONV_PATH|LOCPATH|NLSPATH|MALLOC_\w+|LC_ALL|PS[12]|(SHELL|BASH)OPTS|OLDPWD|BASH_FUNC_.*)$/;

/** `starting` is emitted before each confined command starts, and `privateDirectory` for each that it gets. */
export const confinementEvents = new EventEmitter<{
  starting: [];
  privateDirectory: [directory: PrivateDirectory, exited: AbortSignal | undefined];
}>();

/** bubblewrap creates these devices itself. */
const CREATED_DEVICES = /^(null|zero|full|u?random|tty|console|ptmx|pts|fd|std(in|out|err)|core)$/;
/** Other terminals, their screens, the keyboard, and raw memory and disks. */
const HIDDEN_DEVICES = /^(tty\d+|vcs.*|uinput|uhid|input|k?mem|port|sg\d+|ng\d.*|nvme\d+|bsg|block|char)$/;

/** Binds the devices that a new /dev lacks: GPUs, KVM, FUSE, sound, serial ports, shared memory. */
function buildDeviceMounts(): string[] {
  return readdirSync('/dev', { withFileTypes: true })
    .filter((entry) => !CREATED_DEVICES.test(entry.name) && !HIDDEN_DEVICES.test(entry.name) && !entry.isBlockDevice())
    .flatMap((entry) => {
      const path = `/dev/${entry.name}`;
      // bubblewrap has already created /dev/shm as a directory. On some systems the original is a symbolic link.
      if (entry.isSymbolicLink() && entry.name !== 'shm') return ['--symlink', readlinkSync(path), path];
      return ['--dev-bind-try', path, path];
    });
}

function canBeRenamed(directory: string): boolean {
  try {
    accessSync(dirname(directory), constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * Prevents replacing a protected directory by renaming one of its ancestors. Linux refuses to rename a mount point,
 * even one that a later mount covers. Each ancestor becomes a mount point and is then covered, because hard links and
 * renames cannot cross a mount boundary. These options must come first, since they also cover any earlier mount.
 */
function buildAncestorMounts(paths: string[]): string[] {
  const mountPoints = [...new Set(paths.flatMap(listAncestors))].filter(canBeRenamed).sort();
  const coveringMounts = selectOutermost([
    ...new Set(mountPoints.map((directory) => listAncestors(directory)[0] ?? directory)),
  ]);
  return buildSelfMounts('--dev-bind', [
    ...mountPoints.filter((directory) => !coveringMounts.includes(directory)),
    ...coveringMounts,
  ]);
}

/**
 * Signals that keys and `kill 0` send to the foreground process group, which includes bubblewrap. Only the program
 * should receive them.
 */
const GROUP_SIGNALS = 'INT,QUIT,TSTP,TERM,USR1,USR2';
const OTHER_SHELLS = /^(sh|ash|dash|zsh|m?ksh|t?csh)$/;

/**
 * The foreground process group is outside the pane's pid namespace, so an interactive shell fails when it restores that
 * group on exit. Only bash handles this: it creates its own foreground group, which the other shell inherits.
 */
function wrapInProcessGroup({ bash }: SandboxPrograms, command: string[]): string[] | undefined {
  const [program = '', ...args] = command;
  const isInteractive = OTHER_SHELLS.test(basename(program)) && args.every((arg) => /^(-[il]+|--login)$/.test(arg));
  return bash && isInteractive ? [bash, '--norc', '-ic', 'exec "$0" "$@"', ...command] : undefined;
}

/** Returns the command line that runs `command` in bubblewrap with unchanged signal keys and job control. */
function buildTerminalCommand(
  tools: SandboxPrograms,
  options: string[],
  command: string[],
  filter: string | undefined,
): string[] {
  const { bwrap, env, bash } = tools;
  // bubblewrap reads a filter only from a descriptor. With these flags, bash runs no file that a variable names.
  const outside =
    filter && bash ? [bash, '--norc', '-pc', 'exec "$@" 3<"$0"', filter, bwrap, '--seccomp', '3'] : [bwrap];
  // `env` would parse a program path that contains "=" as a variable.
  const plain = command[0]?.includes('=') ? ['/bin/sh', '-c', 'exec "$0" "$@"', ...command] : command;
  const inside = [env, `--default-signal=${GROUP_SIGNALS}`, '--', ...(wrapInProcessGroup(tools, command) ?? plain)];
  return [env, `--ignore-signal=${GROUP_SIGNALS}`, ...outside, ...options, '--', ...inside];
}

/**
 * Wraps a command so that it cannot access other panes or fleet's files. Termination by signal N is reported as exit
 * code 128 + N.
 */
export async function confineCommand(
  paths: FleetPaths,
  settings: Settings,
  sshProxy: SshProxyAccess,
  request: ConfinementRequest,
): Promise<ConfinedCommand & UntrustedCommand> {
  const { command, cwd, writable } = request;
  const { ssh_keys: sshKeys } = settings.confinement;
  const variables = Object.entries(request.env).filter(([name]) => sshKeys || name !== 'SSH_AUTH_SOCK');
  const { tools } = await getConfinementSupport(settings);
  const env = Object.fromEntries(variables);
  if (!tools) return { command, env, innerEnv: env, isConfined: false };

  const files = prepareFleetFiles(paths);
  confinementEvents.emit('starting');
  const userFiles = [
    ...findStartUpFiles(request.env, request.isSpawned ? undefined : cwd),
    ...(writable === undefined ? [] : listOverlaidDirectories(writable)),
    ...listOwnPrograms(paths, request.env),
  ];
  const bus = await openFilteredBus(paths);
  const checkout = await planCheckoutMounts(request.repositories ?? [], writable ?? cwd, request.env);
  const copiesDirectory = join(paths.state, 'ssh-config');
  const ssh = await planSshAccess(sshKeys, sshProxy, {
    env: request.env,
    cwd,
    copiesDirectory,
    hiddenDirectory: files.hidden,
  });
  const readOnly = [...files.readOnly, ...userFiles, ...checkout.checkouts, ...checkout.gitPaths];
  const linked = [paths.state, paths.data, paths.config, ...[request.env, process.env].flatMap(listStartUpPaths)];
  const hooks = (request.repositories ?? []).map(({ gitDir }) => join(gitDir, 'hooks'));
  const links = listReplaceableLinks(
    [...linked, ...hooks, ...ssh.configuredPaths, process.env.TMPDIR || '/tmp'],
    [...files.readOnly, ...userFiles],
    files,
  );
  const browserProfiles = findBrowserProfiles(request.env);
  const protections = [
    // A mount covers earlier mounts below its path, so all mounts that hide a path come after all bind mounts.
    ...buildSelfMounts('--ro-bind-try', checkout.checkouts),
    ...buildSelfMounts('--bind', checkout.writableInCheckouts),
    ...buildSelfMounts('--ro-bind-try', userFiles),
    ...buildSelfMounts('--ro-bind', files.readOnly),
    ...buildSelfMounts('--bind', findRealPaths(writable === undefined ? [] : listWritablePaths(paths, writable))),
    ...buildSelfMounts('--ro-bind-try', checkout.gitPaths),
    ...buildSshConfigMounts(copiesDirectory),
    ...ssh.mounts,
    ...browserProfiles.flatMap(buildEmptyMount),
    ...buildSocketMounts(request.env, { hidesSshAgents: sshKeys !== 'unrestricted' }),
    ...buildStateMounts({ ...files, shared: [...files.shared, ...ssh.sharedDirectories] }),
  ];
  const temporary =
    sshKeys === 'unrestricted'
      ? undefined
      : planTemporaryMounts(paths, {
          isPrivate: request.hasTerminal || request.exited !== undefined,
          paneName: request.hasTerminal ? env.FLEET_PANE : undefined,
          texts: [
            ...command,
            ...variables.flatMap(([name, value]) => (name === 'SSH_AUTH_SOCK' ? [] : value)),
            cwd,
            ...findRealPaths([cwd, command[0], env.HOME, env.TMPDIR, ...(env.PATH?.split(':') ?? [])]),
          ],
          mayNameSockets: !request.isSpawned,
          protections: [...protections, ...links],
          controlPatterns: ssh.controlPatterns,
        });
  for (const directory of temporary?.directories ?? [])
    confinementEvents.emit('privateDirectory', directory, request.exited);
  const privateParents = listSharedTemporaryDirectories().map((directory) => join(directory, PRIVATE_PARENT_NAME));
  const { optional = [], narrowed = [] } = temporary ?? {};
  const prefix = await buildMountPrefix(tools, { readOnly: links, optional, narrowed });
  const remainingSources = prefix.length > 0 ? [] : optional.map(({ source }) => source);
  const options = [
    ...NAMESPACE_OPTIONS,
    ...buildDeviceMounts(),
    ...buildAncestorMounts([
      files.hidden,
      ...browserProfiles,
      ...readOnly,
      ...links,
      ...ssh.protectedPaths,
      ...privateParents,
    ]),
    ...(temporary?.mounts ?? []),
    ...buildSelfMounts('--bind-try', remainingSources),
    ...protections,
    ...(temporary?.lateMounts ?? []),
    ...variables.filter(([name]) => INNER_ONLY_VARIABLES.test(name)).flatMap((variable) => ['--setenv', ...variable]),
    ...(bus ? ['--setenv', 'DBUS_SESSION_BUS_ADDRESS', bus] : []),
    ...Object.entries(ssh.variables).flatMap((variable) => ['--setenv', ...variable]),
    '--chdir',
    cwd,
  ];
  const wrapped = request.hasTerminal
    ? buildTerminalCommand(tools, options, command, await prepareTiocstiFilter(paths.state))
    : [tools.bwrap, ...options, '--die-with-parent', '--', ...command];
  return {
    command: [...prefix, ...wrapped],
    innerEnv: { ...env, ...ssh.variables, ...(bus && { DBUS_SESSION_BUS_ADDRESS: bus }) },
    env: Object.fromEntries(variables.filter(([name]) => !INNER_ONLY_VARIABLES.test(name))),
    isConfined: true,
  };
}
