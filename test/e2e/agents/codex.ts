import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { TestHost } from '../../support/test-host.ts';
import type { AgentDescription } from './description.ts';

export function editConfig(host: TestHost, edit: (toml: string) => string): string {
  const path = join(host.home, '.codex/config.toml');
  writeFileSync(path, edit(readFileSync(path, 'utf8')));
  return path;
}

export const codex: AgentDescription = {
  name: 'codex',
  sources: { turn: 'report', prompt: 'hook', startUp: 'report' },
  shellTool: 'Shell',
  // Codex reserves 5% of the 200,000 tokens.
  contextWindow: 190_000,
  interruptKeys: ['Escape'],
  afterSeveralQuestions: 'submit',
  quitCommand: '/quit',
  shellLaunchArgs: ['--no-daemon'],
  serverError: /high demand/,
  // Without these settings, Codex writes to its own config file.
  prepare: (host) =>
    void editConfig(host, (toml) => `${toml}\n[tui]\nscreen_reader_detection_done = true\nshow_tooltips = false\n`),
  enableRetries: (host) =>
    void editConfig(host, (toml) => toml.replace('stream_max_retries = 0', 'stream_max_retries = 10')),
  // Uses `notify`, because Codex runs other hooks only after the user reviews them in a dialog.
  addUserHook: (host, command) => [
    editConfig(host, (toml) => `notify = ${JSON.stringify(['sh', '-c', command])}\n${toml}`),
  ],
};
