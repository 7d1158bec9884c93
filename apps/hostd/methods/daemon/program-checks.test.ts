import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { Settings } from '../../settings/schema.ts';
import { checkAgents } from './program-checks.ts';

/** Checks a `claude` that runs `script`. */
async function checkClaude(script: string) {
  const directory = mkdtempSync(join(tmpdir(), 'fleet-doctor-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, 'claude'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const checks = await checkAgents({ agents: {} } as Settings, { cwd: '/', env: { PATH: directory } });
  return checks.find(({ name }) => name === 'claude');
}

test('an agent that fails without output is reported with its exit code', async () => {
  expect((await checkClaude('exit 3'))?.detail).toMatch(/claude does not run: `--version` failed with code 3$/);
});

test('an agent that exceeds the timeout is not reported as broken', async () => {
  const timeoutSpy = vi.spyOn(AbortSignal, 'timeout').mockReturnValue(AbortSignal.abort());
  onTestFinished(() => timeoutSpy.mockRestore());
  expect(await checkClaude('exec /bin/sleep 60')).toMatchObject({
    detail: expect.stringMatching(/claude did not print its version within 30 s$/),
    fix: expect.stringContaining('again when the machine is less busy'),
  });
});
