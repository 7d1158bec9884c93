import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { getCommandPath, type FleetPaths, PROGRAMS } from '#protocol/paths';
import { shellQuote } from '#protocol/text';
import { BUILT_IN_AGENTS } from '../agents/catalog.ts';
import { withGitWrapper } from './git-wrapper.ts';
import { writeIfChanged } from '../storage/stored-file.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';

/** These describe the caller's terminal or pane, and would make a program render for it or connect to it. */
const CALLER_VARIABLES =
  /^(FLEET_(HOME|SOCKET|PANE|STATUS)|TMUX(_PANE)?|STY|WINDOW(ID)?|ZELLIJ(_\w+)?|TERM_(PROGRAM(_VERSION)?|SESSION_ID)|TERMCAP|COLUMNS|LINES|LC_TERMINAL(_VERSION)?|ITERM_SESSION_ID|KITTY_(WINDOW_ID|PID|LISTEN_ON)|WEZTERM_(PANE|UNIX_SOCKET)|VTE_VERSION|KONSOLE_\w+|GPG_TTY|SSH_TTY)$/;
/** With these, git in an attempt would operate on the user's checkout. */
const CHECKOUT_VARIABLES = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)$/;

/**
 * Installs the `fleet` script for panes, pinned to this release and this Node. It uses Node from PATH only if an
 * upgrade has deleted this one.
 */
export async function installPaneCommand(paths: FleetPaths): Promise<void> {
  const script = `#!/bin/sh
node=${shellQuote(process.execPath)} cli=${shellQuote(PROGRAMS.cli)}
report_deleted() {
  echo "fleet: $1 was deleted" >&2
  echo 'Run "fleet daemon restart" outside any pane. Panes keep running.' >&2
  exit 1
}
[ -f "$cli" ] || report_deleted "$cli"
[ -x "$node" ] && exec "$node" "$cli" "$@"
command -v node >/dev/null || report_deleted "$node"
exec node "$cli" "$@"
`;
  await writeIfChanged(getCommandPath(paths), script, 0o700);
}

export function buildPaneEnvironment(inherited: Environment, spec: PaneSpec, paths: FleetPaths): Environment {
  const leaked = new Set(BUILT_IN_AGENTS.flatMap((agent) => agent.findLeakedVariables(inherited)));
  const isKept = (name: string): boolean =>
    !leaked.has(name) && !CALLER_VARIABLES.test(name) && !(spec.worktree && CHECKOUT_VARIABLES.test(name));
  const { FLEET_HOME } = process.env;
  const env = {
    ...Object.fromEntries(Object.entries(inherited).filter(([name]) => isKept(name))),
    ...(FLEET_HOME && { FLEET_HOME }),
    FLEET_SOCKET: paths.socket,
    FLEET_PANE: spec.name,
    FLEET_STATUS: join(paths.board, 'status.json'),
    TERM: 'xterm-256color',
    PATH: `${dirname(getCommandPath(paths))}:${inherited.PATH || '/usr/bin:/bin'}`,
  };
  return withGitWrapper(env, spec, paths);
}
