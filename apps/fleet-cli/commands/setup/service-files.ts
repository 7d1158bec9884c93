import { formatLaunchdJob } from '#protocol/launchd';

/** The command and environment with which a service manager runs fleet. */
export interface Launcher {
  command: string[];
  env: Record<string, string>;
}

export const LAUNCHD_LABEL = 'fleet.hostd';
/** Starts the daemon, or replaces a running one. Panes keep running in both cases. */
const START_ARGS = ['daemon', 'restart'];

/** systemd interprets C escapes inside quotes, and `%` as the start of a specifier. */
function quoteUnitWord(word: string): string {
  return /^[\w/.:=@+-]+$/.test(word) ? word : JSON.stringify(word).replaceAll('%', '%%');
}

export function formatSystemdUnit({ command, env }: Launcher): string {
  // systemd expands `$` only in command lines.
  const start = [...command, ...START_ARGS].map((word) => quoteUnitWord(word).replaceAll('$', () => '$$')).join(' ');
  const variables = Object.entries(env).map(([name, value]) => `Environment=${quoteUnitWord(`${name}=${value}`)}\n`);
  return `[Unit]
Description=fleet, which keeps coding agents running

[Service]
# The keeper detaches itself and holds the panes. With no main process and KillMode=process, neither a restart nor a
# stop of this unit ends them: \`fleet daemon stop\` does.
Type=oneshot
RemainAfterExit=yes
KillMode=process
# One agent that runs out of memory must not take the unit with it.
OOMPolicy=continue
${variables.join('')}ExecStart=${start}
ExecReload=${start}

[Install]
WantedBy=default.target
`;
}

export function formatLaunchdAgent({ command, env }: Launcher): string {
  return formatLaunchdJob({ label: LAUNCHD_LABEL, command: [...command, ...START_ARGS], env });
}
