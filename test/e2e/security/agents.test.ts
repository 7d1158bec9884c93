import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';

test('Codex’s own sandbox works inside a confined pane', async () => {
  const host = new TestHost();
  const model = await startTestModel();
  installRealAgents(host, model, [host.createRepository()]);
  const prompt = 'RUN<<touch made; echo "sandboxed=$CODEX_SANDBOX_NETWORK_DISABLED">>';
  const { attempts } = await host.runJson('fan', prompt, '--agents', 'codex', '--name', 'job');
  await host.runOrThrow('wait', 'job', '--until', 'done');
  expect((await host.getPane('job/codex')).confined).toBe(true);
  expect(JSON.stringify(model.turns).match(/sandboxed=1|bwrap: [^"]*/)?.[0]).toBe('sandboxed=1');
  expect(existsSync(join(attempts[0].worktree, 'made'))).toBe(true);
});
