import type { Emitted } from '#protocol/methods';
import { formatSanitizedLines, writeStderr } from '../output/print.ts';
import { requireConfirmation } from './terminal.ts';

type ProjectSettings = Pick<Extract<Emitted<'fan'>, { type: 'unconfirmed' }>, 'path' | 'project' | 'hooks'>;

function formatProjectSettings({ path, project, hooks = [] }: ProjectSettings): string {
  const { setup, check, copy, copy_to: hosts } = project;
  const formatSetting = (key: string, text = ''): string[] =>
    text.split('\n').flatMap((line, index) => (line ? `  ${(index === 0 ? key : '').padEnd(9)}${line}` : []));
  const settings = [
    ...formatSetting('setup', setup),
    ...formatSetting('check', check),
    ...formatSetting('copy', copy.join(', ')),
    ...formatSetting('copy_to', hosts.join(', ')),
    ...hooks.flatMap(({ source, text }) => formatSetting('hook', `${source}\n${text}`)),
  ];
  return formatSanitizedLines(`${path} is new or has changed:`, ...settings);
}

/** Prints the commands of a `.fleet.toml` and of checkout hooks. Throws if the user declines them. */
export async function confirmProjectSettings(settings: ProjectSettings): Promise<void> {
  writeStderr(formatProjectSettings(settings));
  await requireConfirmation('Run these commands and copy these files for each attempt?', {});
}
