import { BUILT_IN_AGENTS } from '../../agents/catalog.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';

/** Returns the settings that the CLI uses. An invalid file must not keep the user from attaching to panes. */
export const settingsMethod = defineMethod({
  name: 'settings',
  permission: 'identified',
  handle(_call, { settings }: { settings: SettingsFile }) {
    const { prefix, agents, default_agents: defaultAgents } = settings.readLastValid();
    return { prefix, defaultAgents, agents: [...BUILT_IN_AGENTS.map(({ name }) => name), ...Object.keys(agents)] };
  },
});
