import { accessSync, constants, type Dirent, existsSync, readdirSync, statSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { isWithin } from '../system/path-trace.ts';
import { expandGlob, isGlob } from '../system/ssh-config-files.ts';
import {
  buildSelfMounts,
  isKernelPath,
  selectOutermost,
  findRealPath,
  findRealPaths,
  buildEmptyMount,
  buildNullMount,
} from './paths.ts';
import { storeCopy } from './ssh-config.ts';
import { tryCall, readOrEmpty } from '../system/try-call.ts';

/** The user's ssh files. Paths are real paths, and patterns are absolute paths or globs that need not exist. */
export interface SshFiles {
  /** ~/.ssh and its contents, parents first. */
  directories: { path: string; entries: { path: string; dirent: Dirent }[] }[];
  keys: { path: string; publicKey: Buffer | undefined }[];
  /** The config files that ssh reads first. */
  topConfigs: string[];
  configTexts: Map<string, string>;
  /** The config and known_hosts files, which decide what the agent proxy trusts. */
  trustedPatterns: string[];
  identityPatterns: string[];
  controlPatterns: string[];
  /** The IdentityAgent sockets. */
  agentSockets: string[];
  linkAgentSocket: string | undefined;
}

/** ssh uses the first value that it reads for each keyword. */
const CONFIG_HEADER = `# Added by fleet in this pane, whose keys are in an agent proxy. \`fleet audit\` lists refused logins.
IdentityAgent SSH_AUTH_SOCK
ControlPath none
UpdateHostKeys no

`;

const getFileType = (path: string): 'file' | 'directory' | 'other' => {
  const stats = tryCall(() => statSync(path));
  return stats?.isFile() ? 'file' : stats?.isDirectory() ? 'directory' : 'other';
};

/** Whether programs other than ssh need to write in `directory`. */
function isSharedDirectory(directory: string, cwd: string): boolean {
  const inHome = ['.cache', '.config', '.local/share', '.local/state'].map((name) => join(homedir(), name));
  const runtime = [process.env.XDG_RUNTIME_DIR, `/run/user/${process.getuid?.()}`];
  const shared = findRealPaths([cwd, homedir(), ...inHome, ...runtime, tmpdir(), '/tmp', '/var/tmp', '/dev/shm']);
  return shared.some((path) => isWithin(directory, path));
}

/** Whether a pane could change the file, or add to the directory. Its owner can always grant that. */
function isChangeable(path: string): boolean {
  const isOwned = (): boolean => statSync(path).uid === process.getuid?.();
  return readOrEmpty(() => [isOwned() || accessSync(path, constants.W_OK)]).length > 0;
}

function formatPublicKey(publicKey: Buffer | undefined): string {
  const keyType = tryCall(() => publicKey?.toString('latin1', 4, 4 + publicKey.readUInt32BE()));
  return keyType ? `${keyType} ${publicKey?.toString('base64')} private key held by fleet's agent proxy\n` : '';
}

export interface SshMounts {
  mounts: string[];
  /** The directories above these must not be renamed. */
  protectedPaths: string[];
  /** The symbolic links on the way to these must not be replaced. */
  configuredPaths: string[];
  controlPatterns: string[];
}

export interface SshMountOptions {
  /** False hides all of ~/.ssh. */
  hasProxy: boolean;
  copiesDirectory: string;
  /** A directory that the pane cannot see anyway, and in which nothing can be mounted. */
  hiddenDirectory: string;
  cwd: string;
}

/**
 * Replaces each private key by its public key, with which ssh and ssh-keygen select the key in an agent. ~/.ssh
 * becomes a tmpfs with read-only files, so later keys and sockets are hidden too, and the pane adds nothing to it.
 */
export function createSshMounts(
  files: SshFiles,
  { hasProxy, copiesDirectory, hiddenDirectory, cwd }: SshMountOptions,
): SshMounts {
  const sshDirectories = files.directories.map(({ path }) => path);
  const isOutside = (path: string): boolean =>
    !isKernelPath(path) && ![...sshDirectories, hiddenDirectory].some((directory) => isWithin(directory, path));
  const isDedicated = (directory: string): boolean => isOutside(directory) && !isSharedDirectory(directory, cwd);
  // On a full disk the file is unreadable instead.
  const mountText = (text: string, path: string): string[] => [
    '--ro-bind',
    storeCopy(copiesDirectory, text) ?? '/dev/null',
    path,
  ];
  const publicKeys = new Map(files.keys.map(({ path, publicKey }) => [path, formatPublicKey(publicKey)]));
  const mountKey = (realPath: string, path = realPath): string[] =>
    hasProxy ? mountText(publicKeys.get(realPath) ?? '', path) : buildNullMount(path);
  const mountTopConfig = (path: string): string[] =>
    mountText(CONFIG_HEADER + (files.configTexts.get(findRealPath(path) ?? path) ?? ''), path);

  const mountEntry = ({ path, dirent }: SshFiles['directories'][number]['entries'][number]): string[] => {
    if (dirent.isDirectory()) return ['--perms', '0700', '--dir', path];
    const realPath = findRealPath(path) ?? path;
    const fileType = getFileType(realPath);
    if (fileType !== 'file') return fileType === 'directory' ? ['--symlink', realPath, path] : [];
    if (publicKeys.has(realPath)) return mountKey(realPath, path);
    // ssh rejects a config file that seems to belong to nobody, as root's files do here.
    const configText = files.configTexts.get(realPath);
    return configText === undefined ? ['--ro-bind-try', realPath, path] : mountText(configText, path);
  };
  const directoryMounts = files.directories.flatMap(({ path, entries }) => {
    const config = join(path, 'config');
    const contents = (): string[] => [
      ...entries.filter((entry) => entry.path !== config).flatMap(mountEntry),
      ...mountTopConfig(config),
    ];
    return [...buildEmptyMount(path), ...(hasProxy ? contents() : [])];
  });

  // For a glob or a missing file, only a read-only directory prevents the pane from creating a match.
  const openPatterns = files.trustedPatterns.filter((pattern) => isGlob(pattern) || !existsSync(pattern));
  const readOnly = selectOutermost([
    ...findRealPaths(openPatterns.flatMap((pattern) => expandGlob(dirname(pattern)))).filter(isDedicated),
    ...findRealPaths(files.trustedPatterns.flatMap(expandGlob)).filter(isOutside),
  ]).filter(isChangeable);
  const socketDirectories = findRealPaths(files.controlPatterns.flatMap((pattern) => expandGlob(dirname(pattern))))
    .filter((directory) => isDedicated(directory) && getFileType(directory) === 'directory')
    .filter((directory) =>
      readOrEmpty(() => readdirSync(directory, { withFileTypes: true })).every((entry) => entry.isSocket()),
    );
  const sockets = findRealPaths([
    ...files.controlPatterns.flatMap(expandGlob),
    ...files.agentSockets,
    files.linkAgentSocket,
  ]).filter((path) => isOutside(path) && getFileType(path) === 'other' && !socketDirectories.includes(dirname(path)));
  const outsideKeys = [...publicKeys.keys()].filter(isOutside);
  // A symbolic link ~/.ssh/config has its own copy, and its target may be in a repository that the pane commits to.
  const userConfigs = findRealPaths(sshDirectories.map((directory) => join(directory, 'config')));
  const linkConfigs = files.topConfigs.filter((path) => isOutside(path) && getFileType(path) === 'file');
  return {
    mounts: [
      ...buildSelfMounts('--ro-bind-try', readOnly),
      ...socketDirectories.flatMap(buildEmptyMount),
      ...sockets.flatMap(buildNullMount),
      ...outsideKeys.flatMap((path) => mountKey(path)),
      ...linkConfigs.filter((path) => hasProxy && !userConfigs.includes(path)).flatMap(mountTopConfig),
      ...directoryMounts,
    ],
    protectedPaths: [...sshDirectories, ...readOnly, ...socketDirectories, ...outsideKeys],
    configuredPaths: [...files.trustedPatterns, ...files.identityPatterns].flatMap(expandGlob),
    controlPatterns: files.controlPatterns,
  };
}
