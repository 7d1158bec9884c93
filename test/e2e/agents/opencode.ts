import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { TestHost } from '../../support/test-host.ts';
import type { AgentDescription } from './description.ts';
import { addSettings } from './fixture.ts';

export const SETTINGS = '.config/opencode/opencode.json';

/** OpenCode has no retry setting, but it uses the retry delay that the server sends. */
function setRetryDelay(host: TestHost, delayMs: number): void {
  const { mock } = JSON.parse(readFileSync(join(host.home, SETTINGS), 'utf8')).provider;
  mock.options.headers = { 'x-mock-retry-after-ms': `${delayMs}` };
  addSettings(host, SETTINGS, { provider: { mock } });
}

export const OPENCODE: AgentDescription = {
  name: 'opencode',
  sources: { turn: 'hook', prompt: 'hook' },
  shellTool: 'bash',
  contextWindow: 200_000,
  // Esc twice, in the kitty keyboard encoding. Two plain Esc bytes in a row are parsed as Alt-Esc.
  interruptKeys: ['\x1b[27u\x1b[27u'],
  quitCommand: '/exit',
  prepare(host) {
    addSettings(host, SETTINGS, { permission: { bash: { '*': 'ask', 'sh *': 'allow' } } });
    setRetryDelay(host, 10);
    // Disables the spinner, whose CPU usage would slow the other tests.
    host.writeFile('home/.local/state/opencode/kv.json', '{ "animations_enabled": false }');
  },
  enableRetries: (host) => setRetryDelay(host, 10_000),
  addUserHook(host, command) {
    const run = `() => execSync(${JSON.stringify(command)})`;
    const plugin = `import { execSync } from 'node:child_process';
      export default { id: 'own', tui: async (api) => void api.event.on('session.idle', ${run}) };`;
    return [
      host.writeFile('home/.config/opencode/own.js', plugin),
      host.writeFile('home/.config/opencode/tui.json', '{ "plugin": ["./own.js"] }'),
    ];
  },
  gaps: {
    'start-up dialog': { noSuchThing: 'it trusts every directory' },
    'typed by hand': { noSignal: 'it sends no status reports' },
  },
};
