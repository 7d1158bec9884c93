import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';

// Claude Code treats `touch` as an edit, and rejects `all` when it runs as root.
test.each([
  ['edits', 'claude'],
  ['all', 'codex,gemini'],
])('with --approve %s, %s create a file without a permission prompt', async (approve, agents) => {
  const host = new TestHost();
  installRealAgents(host, await startTestModel(), [host.createRepository()]);
  const { attempts } = await host.runJson(
    'fan',
    'RUN<<touch made>>',
    '--name',
    'x',
    '--agents',
    agents,
    '--approve',
    approve,
  );
  await host.runOrThrow('wait', 'x');
  for (const { name, worktree } of attempts) {
    const screen = await host.runOrThrow('peek', name);
    expect({ ...(await host.getPane(name)), screen, isMade: existsSync(join(worktree, 'made')) }).toMatchObject({
      state: 'done',
      isMade: true,
    });
  }
});
