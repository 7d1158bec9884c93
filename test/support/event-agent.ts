import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { buildSync } from 'esbuild';
import type { AgentEvent } from '#protocol/conversation';
import type { TestHost } from './test-host.ts';

/** Its screen is empty, so fleet must not wait for a prompt box. */
export const EVENT_AGENT_CONFIG = '[agents.pi]\nscreen_rules = false\n';

/** Installs a program named `pi` that emits the events which a test gives it. One pane of `host` can run it at a time. */
export function installEventAgent(host: TestHost, extraOperations: string[] = []) {
  const directory = dirname(host.writeFile('tmp/event-agent/commands', ''));
  execFileSync('mkfifo', [join(directory, 'events')]);
  const { outputFiles } = buildSync({
    entryPoints: [join(import.meta.dirname, 'event-agent-main.ts')],
    bundle: true,
    platform: 'node',
    write: false,
    define: {
      EXTRA_OPERATIONS: JSON.stringify(extraOperations),
      EVENT_AGENT_DIRECTORY: JSON.stringify(directory),
      'import.meta.dirname': '__dirname',
    },
  });
  host.writeFile('bin/pi', `#!/usr/bin/env node\n${outputFiles[0]!.text}`, 0o755);
  host.writeConfig(EVENT_AGENT_CONFIG);
  return {
    /** Resolves once the agent has opened the FIFO, which may be before the daemon has the events. */
    emit: (...events: AgentEvent[]) => appendFile(join(directory, 'events'), `${JSON.stringify(events)}\n`),
    readCommands: (): unknown[] =>
      readFileSync(join(directory, 'commands'), 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}
