import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { getPerHostDirectory } from './network-filesystem.ts';

/** The file locations of one host. */
export interface FleetPaths {
  config: string;
  /** Accessible only by the owner. Not under XDG_RUNTIME_DIR, which is deleted at logout and may be unset over ssh. */
  state: string;
  /** For large files that are not part of the daemon's state. */
  data: string;
  worktrees: string;
  /** Holds status.json, which every pane may read. */
  board: string;
  /** In its own directory, which is mounted in confined panes, so that they also find the next daemon's socket. */
  socket: string;
  /** The stderr of the keeper and the daemon, for failures before the log is open. */
  crashLog: string;
}

export function resolvePaths(env: NodeJS.ProcessEnv): FleetPaths {
  const home = env.FLEET_HOME ? resolve(env.FLEET_HOME) : undefined;
  const resolveXdgDirectory = (variable: string, fallback: string): string => {
    const directory = env[variable];
    return join(directory && isAbsolute(directory) ? directory : join(homedir(), fallback), 'fleet');
  };
  const state = home ? join(home, 'state') : getPerHostDirectory(resolveXdgDirectory('XDG_STATE_HOME', '.local/state'));
  const data = home ?? getPerHostDirectory(resolveXdgDirectory('XDG_DATA_HOME', '.local/share'));
  return {
    config: join(home ?? resolveXdgDirectory('XDG_CONFIG_HOME', '.config'), 'config.toml'),
    state,
    data,
    worktrees: join(data, 'worktrees'),
    board: join(state, 'board'),
    socket: join(state, 'run', 'hostd.sock'),
    crashLog: join(state, 'crash.log'),
  };
}

/** A script that runs the installation and the Node of the latest daemon. Panes and the installed service run it. */
export const getCommandPath = (paths: FleetPaths): string => join(paths.state, 'bin', 'fleet');

/** The bundled programs, which the build puts in one directory. */
export const PROGRAMS = {
  cli: join(import.meta.dirname, 'fleet.cjs'),
  hostd: join(import.meta.dirname, 'fleet-hostd.cjs'),
  webGateway: join(import.meta.dirname, 'web-gateway.cjs'),
  demoAgent: join(import.meta.dirname, 'demo-agent.cjs'),
};
