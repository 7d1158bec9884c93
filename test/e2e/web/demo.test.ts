import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openPage } from '../../support/browser.ts';
import { TestHost } from '../../support/test-host.ts';

test('`fleet demo --web` serves the sample fleet until it is interrupted', async () => {
  const host = new TestHost();
  const demo = host.spawn(['fleet', 'demo', '--web']);
  const exited = once(demo, 'exit');
  let output = '';
  for (const stream of [demo.stdout, demo.stderr]) stream.on('data', (chunk) => (output += chunk));
  try {
    await expect.poll(() => output).toContain('Press Ctrl-C');
    const page = await openPage();
    await page.goto(/http:\S+#pair=\S+/.exec(output)![0]);
    await page.getByRole('article', { name: 'scripted-fixer' }).getByText('increments now take turns').waitFor();
    await page.getByRole('button', { name: 'Approve' }).waitFor();
    if (process.env.FLEET_PICTURE) await page.screenshot({ path: join(import.meta.dirname, '../../../docs/web.png') });
    await page.getByRole('button', { name: 'Approve' }).click();
    await page.getByRole('article', { name: 'scripted-asker' }).getByText('an increment is now one step').waitFor();
  } finally {
    demo.kill('SIGINT');
    await exited;
  }
  expect(readdirSync(host.env.TMPDIR!).filter((name) => name.startsWith('fleet-demo-'))).toEqual([]);
});
