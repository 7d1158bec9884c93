import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

test('the next daemon removes the TMPDIR of a check whose daemon was killed', async () => {
  const host = TestHost.createWithProject({ edits: 'echo edited > README.md' });
  await host.runOrThrow('fan', 'fix', '--agents', 'edits', '--wait');
  const report = host.writeFile('home/report', '');
  host.spawn(['fleet', 'verify', 'fix', '--', 'echo "$TMPDIR" >> ~/report; exec sleep 600']);
  await expect.poll(() => readFileSync(report, 'utf8')).toContain('\n');
  const temporaryDirectory = readFileSync(report, 'utf8').split('\n')[0]!;
  expect(temporaryDirectory).toContain(join(host.env.TMPDIR!, 'fleet-check-'));

  process.kill((await host.getDaemonStatus()).pid, 'SIGKILL');
  await expect.poll(() => existsSync(temporaryDirectory)).toBe(false);
  // Waits until the new daemon listens, so that the teardown can stop it.
  await host.runOrThrow('whoami');
});
