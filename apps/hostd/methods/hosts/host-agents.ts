import { listInstalledAgents } from '../../agents/launch.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';

export const hostAgentsMethod = defineMethod({
  name: 'host.agents',
  permission: 'owner',
  locate: routeToHost,
  handle: async (call, { settings }: { settings: SettingsFile }) => ({
    agents: listInstalledAgents(settings, await call.getOrigin()),
  }),
});
