import { expect } from 'vitest';
import type { AgentDescription } from './description.ts';
import { addSettings } from './fixture.ts';

export const SETTINGS = '.claude/settings.json';

export const claude: AgentDescription = {
  name: 'claude',
  sources: { turn: 'report', prompt: 'hook', startUp: 'report' },
  shellTool: 'Bash',
  contextWindow: 1_000_000,
  interruptKeys: ['Escape'],
  afterSeveralQuestions: 'submit',
  quitCommand: '/exit',
  failedLogin: { state: 'blocked', kind: 'auth', message: expect.stringContaining('401') },
  prepare: (host) => void addSettings(host, SETTINGS, { permissions: { allow: ['Bash(sh:*)'] } }),
  enableRetries: (host) => void (host.env.CLAUDE_CODE_MAX_RETRIES = '10'),
  // Uses an event for which fleet also installs a hook.
  addUserHook: (host, command) => [
    addSettings(host, SETTINGS, { hooks: { PreToolUse: [{ hooks: [{ type: 'command', command }] }] } }),
  ],
};
