import type { Environment } from '#protocol/environment';
import type { CheckConfig } from '#protocol/methods/checks';
import type { Result } from '#protocol/methods';
import type { FleetPaths } from '#protocol/paths';
import type { Fan } from '../fans/fan-store.ts';
import { findPathsToCopy, readProject, readProjectWrittenAfter, requireConsent } from '../fans/project-file.ts';
import type { AttemptRecordStore } from './attempt-record-store.ts';

/** Returns the settings of the fan's most recent check. */
export function findLatestCheck(records: AttemptRecordStore, fan: Fan): CheckConfig | undefined {
  const results = fan.attempts.flatMap(({ name }) => records.get(fan, name).trial ?? []);
  return results.sort((a, b) => b.at - a.at)[0]?.check;
}

export interface LateSettings extends Pick<CheckConfig, 'setup' | 'copy'>, Pick<Result<'verify'>, 'unconfirmed'> {
  check?: string;
}

/**
 * Returns the settings of a `.fleet.toml` that was added or changed in the checkout after the fan started. Until the
 * user has confirmed them, it returns only `unconfirmed`.
 */
export async function readLateSettings(
  paths: FleetPaths,
  { repository, base, createdAt }: Fan,
  { confirmed, env }: { confirmed: string | true | undefined; env: Environment },
): Promise<LateSettings> {
  const project = await readProjectWrittenAfter(repository.root, createdAt);
  if (!project || JSON.stringify(project) === JSON.stringify(await readProject(repository, base.commit, env)))
    return {};
  const settings: LateSettings = {};
  const onUnconfirmed = async (prompt: LateSettings['unconfirmed']): Promise<void> =>
    void (settings.unconfirmed = prompt);
  try {
    await requireConsent(paths, repository, { project, hooks: [] }, { confirmed, onUnconfirmed });
  } catch (error) {
    if (settings.unconfirmed) return settings;
    throw error;
  }
  const { copy } = await findPathsToCopy(repository.root, project, env);
  return { setup: project.setup, check: project.check, copy: copy.length > 0 ? copy : undefined };
}
