import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { computeDigest } from './digest.ts';

export interface LaunchdJob {
  label: string;
  command: string[];
  env: Record<string, string>;
}

/** Runs launchctl. Returns its output, or undefined if it fails. */
export type RunLaunchctl = (...args: string[]) => string | undefined;

const escapeXml = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

/** The launchd domain of the user's desktop login. Only its processes find the login Keychain unlocked. */
export const getGuiDomain = (): string => `gui/${process.getuid?.()}`;

export function formatLaunchdJob({ label, command, env }: LaunchdJob): string {
  const words = command.map((word) => `    <string>${escapeXml(word)}</string>\n`);
  const variables = Object.entries(env).map(
    ([name, value]) => `    <key>${name}</key><string>${escapeXml(value)}</string>\n`,
  );
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>${label}</string>
  <key>ProgramArguments</key>
  <array>
${words.join('')}  </array>
  <key>EnvironmentVariables</key>
  <dict>
${variables.join('')}  </dict>
  <key>RunAtLoad</key><true/>
  <!-- The keeper and its panes outlive the command that starts them. -->
  <key>AbandonProcessGroup</key><true/>
  <!-- Without this, launchd throttles the processor and disk for every agent. -->
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
`;
}

const runLaunchctl: RunLaunchctl = (...args) => {
  const { status, stdout } = spawnSync('/bin/launchctl', args, { encoding: 'utf8' });
  return status === 0 ? stdout : undefined;
};

/**
 * Starts `command` through launchd in the user's desktop login, for a caller outside it, such as an ssh session.
 * Returns false and starts nothing if the caller is already in that login or there is none.
 */
export function startInGuiDomain(
  { command, env }: Omit<LaunchdJob, 'label'>,
  { state, crashLog }: { state: string; crashLog: string },
  launchctl: RunLaunchctl = runLaunchctl,
): boolean {
  if (launchctl('managername')?.trim() === 'Aqua') return false;
  const label = `fleet.keeper.${computeDigest(state).slice(0, 8)}`;
  const path = join(state, 'keeper.plist');
  // The job itself exits at once, so that removing it before the next start ends no keeper.
  const inBackground = ['/bin/sh', '-c', '"$@" 2>>"$0" &', crashLog, ...command];
  writeFileSync(path, formatLaunchdJob({ label, command: inBackground, env }), { mode: 0o600 });
  launchctl('bootout', `${getGuiDomain()}/${label}`);
  return launchctl('bootstrap', getGuiDomain(), path) !== undefined;
}
