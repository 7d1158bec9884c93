import { FleetError } from '#protocol/errors';
import type { Origin } from '#protocol/methods';
import type { DoctorResult } from '#protocol/methods/daemon';
import type { FleetPaths } from '#protocol/paths';
import { formatTruncatedList } from '#protocol/text';
import { VERSION } from '#protocol/version';
import { findSessionBus, openFilteredBus } from '../../confinement/desktop-bus.ts';
import { canProtectLinks } from '../../confinement/extra-mounts.ts';
import { prepareFleetFiles } from '../../confinement/fleet-files.ts';
import { listReplaceableLinks } from '../../confinement/protected-paths.ts';
import { listStartUpPaths } from '../../confinement/start-up-files.ts';
import { findNestingFailure, getConfinementSupport } from '../../confinement/bubblewrap-probe.ts';
import type { Link } from '../../links/link.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';
import { choosePrograms, TrustedPrograms } from '../../system/trusted-programs.ts';

export interface ConfinementServices {
  settings: SettingsFile;
  paths: FleetPaths;
}

function toFailedResult(name: string, error: unknown): DoctorResult {
  const { message, hint } = FleetError.from(error);
  return { name, state: 'failed', detail: message, fix: hint };
}

export function checkSettings({ settings }: { settings: SettingsFile }): DoctorResult {
  try {
    settings.read();
    return { name: 'settings', state: 'ok', detail: settings.path };
  } catch (error) {
    return toFailedResult('settings', error);
  }
}

export async function checkConfinement({ settings, paths }: ConfinementServices): Promise<DoctorResult> {
  const name = 'confinement';
  const { tools, reason, hint } = await getConfinementSupport(settings.readLastValid());
  if (tools) {
    const exception = (await findNestingFailure(tools)) ? ' without a sandbox of their own' : '';
    const summary = `new panes${exception} are confined`;
    if (!findSessionBus() || (await openFilteredBus(paths))) return { name, state: 'ok', detail: summary };
    const detail = `${summary}, and cannot reach the keyring, where gh and git may store their credentials`;
    return { name, state: 'warning', detail, fix: 'Install the package xdg-dbus-proxy.' };
  }
  return {
    name,
    state: 'warning',
    detail: `only the socket's permission checks apply: ${reason}`,
    fix: hint ?? undefined,
  };
}

/** A result for each way in which confinement differs here from what docs/security.md describes as the default. */
export async function checkConfinementLimits(
  { settings, paths }: ConfinementServices,
  { env }: Origin,
): Promise<DoctorResult[]> {
  const checks: DoctorResult[] = [];
  const addWarning = (name: string, detail: string, fix: string): void =>
    void checks.push({ name, state: 'warning', detail, fix });
  const programs = new TrustedPrograms(paths.state);
  for (const { name, skipped } of choosePrograms(env.PATH ?? '', programs.trustedAt)) {
    if (!skipped) continue;
    const { message, hint } = programs.describeSkipped(skipped);
    addWarning(`untrusted ${name}`, message, hint);
  }
  const { tools } = await getConfinementSupport(settings.readLastValid());
  if (!tools) return checks;
  if (settings.readLastValid().confinement.ssh_keys === 'unrestricted') {
    checks.push({
      name: 'ssh keys',
      state: 'note',
      detail: 'confined panes have your ssh keys, and can log in to fleet hosts as the owner',
      fix: 'To prevent that, remove `ssh_keys = "unrestricted"` from [confinement] in the settings.',
    });
  }
  const failure = await findNestingFailure(tools);
  if (failure) {
    addWarning(
      'agent sandboxes',
      `a nested bubblewrap fails (${failure}), so Codex, and Claude Code with its sandbox on, keep their own sandboxes and are not confined by fleet. Codex's sandbox is set to deny your ssh keys and fleet's state, also to commands that you approve. Claude Code can read them`,
      'To use both, replace the AppArmor profile: see "Raising the level" in docs/security.md.',
    );
  }
  const files = prepareFleetFiles(paths);
  const links = listReplaceableLinks(
    [paths.state, paths.data, paths.config, ...listStartUpPaths(env)],
    files.readOnly,
    files,
  );
  if (links.length > 0 && !(await canProtectLinks(tools))) {
    addWarning(
      'symbolic links',
      `a confined pane can replace ${formatTruncatedList(links)}`,
      'Protecting a link needs Linux 5.12, and a working `unshare --user`: see "Raising the level" in docs/security.md.',
    );
  }
  return checks;
}

/** Connects the link if it is down, and measures one round trip. */
export async function checkLink(link: Link): Promise<DoctorResult> {
  const name = `link ${link.name}`;
  try {
    await link.connect();
    const startedAt = performance.now();
    const { version } = await link.call('daemon.status', {});
    const detail = `fleet ${version} by ${link.describe().route}, ${Math.round(performance.now() - startedAt)} ms round trip`;
    if (version === VERSION) return { name, state: 'ok', detail };
    const fix = `This host has ${VERSION}. Run \`fleet host upgrade ${link.name}\`.`;
    return { name, state: 'warning', detail, fix };
  } catch (error) {
    return toFailedResult(name, error);
  }
}
