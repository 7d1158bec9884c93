// The git and cleanup suites run as an unprivileged user, since root hides permission faults, and on two versions of git.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MOUNT_EMPTY_TMP, SHARED_TEMP_DIRECTORY } from './test-tmp.mjs';
import { env, installFromCondaForge, isProgramMissing, getIsolationPrefix, isRoot, root } from './testbed.mjs';

export const NEWEST_GIT = '2.56.0';
/** An account that every Linux has, and that owns no files. */
const ACCOUNT = 'daemon';

/** Copies the project and Node into `workspace`, since the originals may be in a directory that only root can read. */
function prepareUnprivilegedUser(workspace) {
  const [project, bin, home] = ['project', 'bin', 'home'].map((name) => join(workspace, name));
  for (const directory of [project, bin, home]) mkdirSync(directory);
  const entries = readdirSync(root).filter((name) => name !== '.git' && name !== 'test');
  execFileSync('cp', ['-a', ...entries, project], { cwd: root });
  cpSync(join(root, 'test'), join(project, 'test'), {
    recursive: true,
    filter: (path) => !path.endsWith('/node_modules'),
  });
  const node = process.execPath.startsWith('/usr/') ? process.execPath : join(bin, 'node');
  if (node !== process.execPath) cpSync(process.execPath, node);
  execFileSync('chown', ['-hR', `${ACCOUNT}:`, project, home]);
  // sshd refuses a login for an account whose shell is nologin. Only the tests' mount namespace sees this copy.
  const passwd = join(workspace, 'passwd');
  const entry = new RegExp(`^(${ACCOUNT}(?::[^:]*){4}):.*$`, 'm');
  writeFileSync(passwd, readFileSync('/etc/passwd', 'utf8').replace(entry, `$1:${home}:/bin/sh`));
  const identity = ['setpriv', `--reuid=${ACCOUNT}`, `--regid=${ACCOUNT}`, '--clear-groups'];
  const variables = ['env', '-i', `HOME=${home}`, `PATH=${bin}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin`];
  const prefix = [...identity, ...variables, 'LANG=C.UTF-8', `CI=${env.CI ?? ''}`, `NO_COLOR=${env.NO_COLOR ?? ''}`];
  return { project, node, prefix, mounts: [`mount --bind '${passwd}' /etc/passwd`] };
}

/** Installs the newest git with the defaults of git 3.0. Returns the shell command that mounts it over the system's. */
function installNewestGit(workspace) {
  const [directory, wrapper] = ['git', 'git-wrapper'].map((name) => join(workspace, name));
  installFromCondaForge(`git=${NEWEST_GIT}`, directory);
  const script = [
    '#!/bin/sh',
    'export GIT_DEFAULT_HASH="${GIT_DEFAULT_HASH:-sha256}" GIT_DEFAULT_REF_FORMAT="${GIT_DEFAULT_REF_FORMAT:-reftable}"',
    `exec '${directory}/bin/git' -c safe.bareRepository=explicit "$@"\n`,
  ];
  writeFileSync(wrapper, script.join('\n'), { mode: 0o755 });
  return `for git in /usr/bin/git "$(command -v git)"; do mount --bind '${wrapper}' "$git" || exit; done`;
}

/** Calls `run({ project, node, prefix })` for the system's git, and for the newest if micromamba can install it. */
export function runWithEachGit(run) {
  const workspace = mkdtempSync(join(SHARED_TEMP_DIRECTORY, 'fleet-git-suites-'));
  try {
    chmodSync(workspace, 0o755);
    const user = isRoot
      ? prepareUnprivilegedUser(workspace)
      : { project: root, node: process.execPath, prefix: [], mounts: [] };
    const runSuites = (title, ...mounts) =>
      run(title, {
        ...user,
        prefix: [...getIsolationPrefix([MOUNT_EMPTY_TMP, ...user.mounts, ...mounts].join(' && ')), ...user.prefix],
      });
    runSuites('the git suites, as an unprivileged user');
    if (isProgramMissing('micromamba')) return;
    runSuites(`the git suites, on git ${NEWEST_GIT} with reftable and SHA-256`, installNewestGit(workspace));
  } finally {
    rmSync(workspace, { recursive: true, force: true });
  }
}
