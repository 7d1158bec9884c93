import { type Dirent, readdirSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { isAbsolute, join } from 'node:path';
import type { LinkSshFiles } from '../../links/links.ts';
import { expandGlob, expandTokens, readConfigTree } from '../../system/ssh-config-files.ts';
import { findRealPaths } from '../../confinement/paths.ts';
import type { SshFiles } from '../../confinement/ssh-mounts.ts';
import { type KeyFile, readKeyFile } from './key-files.ts';
import { readOrEmpty } from '../../system/try-call.ts';

/** Each entry takes one mount. The others are absent in a pane. */
const MAX_DIRECTORY_ENTRIES = 512;
/** In the order in which ssh tries them. */
const DEFAULT_KEY_NAMES = ['id_rsa', 'id_ecdsa', 'id_ecdsa_sk', 'id_ed25519', 'id_ed25519_sk'];
const KNOWN_HOSTS_NAMES = ['known_hosts', 'known_hosts2'];

export interface UserSshFiles extends SshFiles {
  /** Configured keys first, since ssh offers an agent's keys in the agent's order. */
  keys: KeyFile[];
  knownHostsFiles: string[];
}

/** Breadth first. A git repository is skipped, since its history may hold keys. */
function listEntries(directory: string): SshFiles['directories'][number]['entries'] {
  const entries: { path: string; dirent: Dirent }[] = [];
  const pending = [directory];
  for (const parent of pending) {
    for (const dirent of readOrEmpty(() => readdirSync(parent, { withFileTypes: true }))) {
      if (entries.length === MAX_DIRECTORY_ENTRIES) return entries;
      if (dirent.name === '.git') continue;
      entries.push({ path: join(parent, dirent.name), dirent });
      if (dirent.isDirectory()) pending.push(join(parent, dirent.name));
    }
  }
  return entries;
}

/**
 * Finds the ssh files of the daemon's user, for all hosts at once. A caller's variables do not count, since a pane
 * with the `spawn` grant chooses those of its child.
 */
export function findSshFiles(linkFiles: LinkSshFiles): UserSshFiles {
  // ssh takes the home directory from the passwd entry, and git from HOME. A container's user may have no entry.
  const homes = [...new Set([homedir(), ...readOrEmpty(() => [userInfo().homedir])])];
  const joinSshPaths = (...names: string[]): string[] =>
    homes.flatMap((home) => names.map((name) => join(home, '.ssh', name)));
  const linkConfigs = [...new Set(linkFiles.configs)];
  const topConfigs = [...joinSshPaths('config'), ...linkConfigs];
  const trees = homes.flatMap((home) => [
    ...[join(home, '.ssh/config'), ...linkConfigs].map((path) => ({
      home,
      ...readConfigTree(path, join(home, '.ssh'), home),
    })),
    { home, ...readConfigTree('/etc/ssh/ssh_config', '/etc/ssh', home) },
  ]);
  const findPatterns = (...keywords: string[]): string[] =>
    trees
      .flatMap(({ home, directives }) =>
        directives
          .flatMap(({ keyword, values }) => (keywords.includes(keyword) ? values : []))
          .map((value) => expandTokens(value.replace(/^\$(\w+)$/, '$${$1}'), home)),
      )
      .filter((pattern) => isAbsolute(pattern) && !pattern.startsWith('/dev/null'));

  const directories = findRealPaths(joinSshPaths('')).map((path) => ({ path, entries: listEntries(path) }));
  // An IdentityFile may name the public half.
  const identityPatterns = [...findPatterns('identityfile'), ...linkFiles.keys].map((path) =>
    path.replace(/(-cert)?\.pub$/, ''),
  );
  const keyPaths = findRealPaths([
    ...identityPatterns.flatMap(expandGlob),
    ...joinSshPaths(...DEFAULT_KEY_NAMES),
    ...directories.flatMap(({ entries }) => entries.map(({ path }) => path)),
  ]);
  const knownHostsPatterns = [
    ...joinSshPaths(...KNOWN_HOSTS_NAMES),
    ...KNOWN_HOSTS_NAMES.map((name) => `/etc/ssh/ssh_${name}`),
    ...findPatterns('userknownhostsfile', 'globalknownhostsfile'),
  ];
  return {
    directories,
    topConfigs: findRealPaths(topConfigs),
    configTexts: new Map(trees.flatMap(({ files }) => [...files])),
    trustedPatterns: [...topConfigs, ...trees.flatMap((tree) => tree.includePatterns), ...knownHostsPatterns],
    identityPatterns,
    controlPatterns: findPatterns('controlpath'),
    agentSockets: findPatterns('identityagent').flatMap(expandGlob),
    linkAgentSocket: linkFiles.agentSocket,
    keys: keyPaths.flatMap((path) => readKeyFile(path) ?? []),
    knownHostsFiles: findRealPaths(knownHostsPatterns.flatMap(expandGlob)),
  };
}
