import { getConfinementLevel } from '../../confinement/bubblewrap-probe.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';

export const confinementMethod = defineMethod({
  name: 'confinement',
  permission: 'identified',
  locate: routeToHost,
  handle: (_call, { settings }: { settings: SettingsFile }) => getConfinementLevel(settings.readLastValid()),
});
