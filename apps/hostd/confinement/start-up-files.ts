import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import type { Environment } from '#protocol/environment';
import { isWithin } from '../system/path-trace.ts';
import { isKernelPath, selectOutermost, findRealPath, findRealPaths } from './paths.ts';
import { readOrEmpty } from '../system/try-call.ts';

const ZSH_FILES = ['.zshenv', '.zprofile', '.zshrc', '.zlogin', '.zlogout'];
const HOME_FILES = [
  '.profile',
  '.bash_profile',
  '.bash_login',
  '.bash_logout',
  '.bashrc',
  '.bashrc.d',
  '.bash_aliases',
  '.cshrc',
  '.tcshrc',
  '.login',
  '.tmux.conf',
  '.gitconfig',
  // Not the whole directory: ssh records host keys there, and fails if it cannot create a ControlPath.
  ...['config', 'config.d', 'rc', 'environment', 'authorized_keys', 'authorized_keys2'].map((name) => `.ssh/${name}`),
];
const CONFIG_FILES = [
  'fish/config.fish',
  'fish/conf.d',
  'fish/functions',
  'git/config',
  'tmux/tmux.conf',
  'systemd/user',
  'environment.d',
  'autostart',
];

/** The start-up files and directories that `env` leads to, whether or not they exist. */
export function listStartUpPaths(env: Partial<Environment>): string[] {
  const home = env.HOME || homedir();
  const resolveAll = (directory: string, names: string[]): string[] =>
    names.map((name) => resolve(home, directory, name));
  return [
    ...resolveAll(home, HOME_FILES),
    ...[home, env.ZDOTDIR, env.FLEET_ZDOTDIR].flatMap((directory) =>
      directory ? resolveAll(directory, ZSH_FILES) : [],
    ),
    ...resolveAll(env.XDG_CONFIG_HOME || '.config', CONFIG_FILES),
  ];
}

/** A read-only directory does not protect the targets of the links in it. */
function listSymbolicLinks(directory: string): string[] {
  const entries = readOrEmpty(() => readdirSync(directory, { withFileTypes: true }));
  return entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(directory, name));
}

/**
 * Returns the files that the user's shells, git, ssh and session load automatically outside any pane. Missing files are
 * omitted, because a mount needs a file and an empty ~/.bash_profile would override ~/.profile. Files in
 * `projectDirectory` are omitted too: it is a dotfiles repository that the pane is meant to edit.
 */
export function findStartUpFiles(callerEnv: Partial<Environment>, projectDirectory: string | undefined): string[] {
  const homes = findRealPaths([homedir(), callerEnv.HOME]);
  const containsHome = (path: string): boolean => homes.some((home) => isWithin(path, home));
  const project = findRealPaths([projectDirectory]).find((path) => !containsHome(path));
  const named = [...new Set([callerEnv, process.env].flatMap(listStartUpPaths))];
  const paths = [...named, ...named.flatMap(listSymbolicLinks)].flatMap((path) => {
    const realPath = findRealPath(path);
    // A link to /dev/null disables a settings file.
    if (!realPath || isKernelPath(realPath) || containsHome(realPath)) return [];
    const isLinked = !homes.some((home) => realPath === join(home, relative(callerEnv.HOME || homedir(), path)));
    return project && isLinked && isWithin(project, realPath) ? [] : realPath;
  });
  return selectOutermost([...new Set(paths)]);
}
