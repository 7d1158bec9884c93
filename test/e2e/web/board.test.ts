import { expect, test } from 'vitest';
import { expectAccessible, openPairedPage } from '../../support/browser.ts';
import { installEventAgent } from '../../support/event-agent.ts';
import { TestHost } from '../../support/test-host.ts';

test('a read-only device sees the board, the activity, the usage and the hosts', async () => {
  const host = new TestHost();
  const agent = installEventAgent(host);
  const page = await openPairedPage(host, { readOnly: true });
  const openScreen = (name: string) =>
    page.getByRole('navigation', { name: 'Screens' }).getByRole('link', { name }).click();
  const getSection = (name: string) => page.getByRole('region', { name, exact: true });
  for (const [name, text] of Object.entries({
    Usage: 'No usage',
    Activity: 'Nothing has happened',
    Board: 'The board is empty',
  })) {
    await openScreen(name);
    await page.getByRole('heading', { name: text }).waitFor();
  }
  await expectAccessible(page, 'board-empty');

  await host.runOrThrow('task', 'add', 'Migrate the schema', '--id', 'schema');
  await host.runOrThrow('task', 'add', 'Deploy the service', '--id', 'deploy', '--after', 'schema');
  await host.runOrThrow('run', '--name', 'job', '--agent', 'pi', 'Update the changelog');
  const tokens = { input_tokens: 12_000, output_tokens: 3000, cached_tokens: 0, cost_usd: 0.25 };
  await agent.emit({ type: 'state', state: 'working' }, { type: 'usage', id: 'first', model: 'small', ...tokens });
  await getSection('Active').getByRole('link', { name: 'job' }).waitFor();
  await getSection('Next steps').getByRole('group', { name: 'Blocks' }).getByText('deploy').waitFor();
  await getSection('Blocked').getByRole('button', { name: 'schema' }).click();
  expect(await page.locator(':focus').getAttribute('aria-label')).toBe('schema');
  await expectAccessible(page, 'board');
  await host.runOrThrow('task', 'done', 'schema');
  await getSection('Next steps').getByRole('article', { name: 'deploy' }).waitFor();

  await expect.poll(async () => (await host.getPane('job')).usage).toEqual(tokens);
  await openScreen('Usage');
  await page.getByRole('img', { name: ': 15k' }).waitFor();
  expect(await page.getByRole('row', { name: 'pi' }).getByRole('cell').allTextContents()).toEqual([
    '12k',
    '3.0k',
    '$0.25',
  ]);
  await expectAccessible(page, 'usage');
  await page.getByLabel('Metric').selectOption('cost');
  await page.getByRole('img', { name: ': $0.25' }).waitFor();

  await expect.poll(() => host.runOrThrow('log')).toContain('task_done');
  await openScreen('Activity');
  await getSection('New').getByText('task done').waitFor();
  await openScreen('Hosts');
  await host.linkHost();
  await page.getByRole('article', { name: 'build' }).getByText('Connected').waitFor();
  await expectAccessible(page, 'hosts');
  await host.startPane('broken', 'exit 3');
  await expect.poll(() => host.runOrThrow('log')).toMatch(/broken +failed/);
  await openScreen('Activity');
  await getSection('New').getByText('failed', { exact: true }).waitFor();
  await getSection('Earlier').getByText('task done').waitFor();
  await expectAccessible(page, 'activity');
});
