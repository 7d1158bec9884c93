import { readFileSync, readlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import ssh2 from 'ssh2';
import { getNamespaceDepth } from '../system/processes.ts';
import { readSmallFile } from '../system/small-file.ts';
import { expandGlob, MAX_SSH_FILE_BYTES, readConfigTree } from '../system/ssh-config-files.ts';
import { computeKeyFingerprint } from './transport/ssh/public-key.ts';
import { platform } from '../system/platform.ts';
import { tryCall, readOrEmpty } from '../system/try-call.ts';

/** sshd joins its arguments with spaces in its process title, so a value ends only at the next option. */
const FILE_OPTION = / -(?:[46DdeiqR]*([fh]) ?|o ?HostKey[= ])(.+?)(?= -\w| \[listener\]| *$)/gi;

/** The config and key files that the command line of the process `pid` names, if it is an sshd of this host. */
function findSshdFiles(pid: number): { isConfig: boolean; path: string }[] {
  // A server in a container or in a pane is not this host.
  if (readFileSync(`/proc/${pid}/comm`, 'latin1') !== 'sshd\n' || getNamespaceDepth(pid) !== 0) return [];
  const readLink = (name: string): string | undefined => tryCall(() => readlinkSync(`/proc/${pid}/${name}`));
  const ownNetwork = readlinkSync('/proc/self/ns/net');
  if ((readLink('ns/net') ?? ownNetwork) !== ownNetwork) return [];
  const title = readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ');
  return [...title.matchAll(FILE_OPTION)].map(([, option, path = '']) => ({
    isConfig: option === 'f',
    path: resolve(readLink('cwd') ?? '/', path),
  }));
}

function readHostKey(path: string): string[] {
  const base64 = readSmallFile(`${path}.pub`, MAX_SSH_FILE_BYTES).split(/\s+/)[1];
  if (base64) return [computeKeyFingerprint(Buffer.from(base64, 'base64'))];
  const key = ssh2.utils.parseKey(readSmallFile(path, MAX_SSH_FILE_BYTES));
  return key instanceof Error ? [] : [computeKeyFingerprint(key.getPublicSSH())];
}

/** The fingerprints of the host keys of the system's sshd, and on Linux of every other sshd that is running. */
export function findOwnHostKeys(): string[] {
  const pids = platform.hasNamespaces ? platform.listProcessIds() : [];
  const fromCommandLines = pids.flatMap((pid) => readOrEmpty(() => findSshdFiles(pid)));
  const configs = ['/etc/ssh/sshd_config', ...fromCommandLines.flatMap(({ isConfig, path }) => (isConfig ? path : []))];
  const keyPaths = [
    ...expandGlob('/etc/ssh/ssh_host_*_key*').map((path) => path.replace(/(-cert)?\.pub$/, '')),
    ...fromCommandLines.flatMap(({ isConfig, path }) => (isConfig ? [] : path)),
    ...configs
      .flatMap((path) => readConfigTree(path, '/etc/ssh', homedir()).directives)
      .flatMap(({ keyword, values }) => (keyword === 'hostkey' ? values : [])),
  ];
  return [...new Set([...new Set(keyPaths)].flatMap((path) => readOrEmpty(() => readHostKey(path))))];
}
