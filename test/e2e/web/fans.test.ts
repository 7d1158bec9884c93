import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { expectAccessible, openPairedPage } from '../../support/browser.ts';
import { startGitHubApi } from '../../support/github-api.ts';
import { TestHost } from '../../support/test-host.ts';

const SOURCE = `/*\n * Returns the sum.\n */\nexport function add(a, b) {\n  return a - b;\n}\n`;
const FIXER = `sed -i 's/a - b/a + b/' add.js; echo '<img src=x>' > notes.txt; fleet report done --message "Fixed the sign"; exec cat`;
const GUESSER = `sed -i 's/a - b/a * b/' add.js; fleet report done --message "Tried a product"; exec cat`;

/** Opens the dialog of the button `name`, fills its fields by label, and submits it. */
async function submitDialog(page: Page, name: string, fields: Record<string, string> = {}) {
  await page.getByRole('button', { name, exact: true }).click();
  const dialog = page.getByRole('dialog');
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value);
  await dialog.locator('[type=submit]').click();
}

test('a fan is started, verified and reviewed in the browser', async () => {
  const host = TestHost.createWithProject(
    { guesser: GUESSER },
    { 'add.js': SOURCE, '.fleet.toml': 'setup = "true"\n' },
  );
  (await host.linkHost()).configureScriptAgents({ fixer: FIXER });
  const page = await openPairedPage(host, { path: '/fans' });
  await page.getByText('No open fans').waitFor();
  await expectAccessible(page, 'fans-empty');

  await submitDialog(page, 'New fan', { Prompt: 'fix sum', Repository: '/missing', Agents: 'guesser,fixer@build' });
  await page.getByRole('dialog').getByRole('alert').getByText('/missing').waitFor();
  await expectAccessible(page, 'fan-start-error');
  await page.getByLabel('Repository').fill(host.cwd);
  await page.getByRole('button', { name: 'Start' }).click();
  await page.getByRole('dialog', { name: 'Run this for each attempt?' }).getByText('setup: true').waitFor();
  await page.getByRole('button', { name: 'Allow' }).click();
  await page.waitForURL('**/fans/fix-sum');
  const [fixer, guesser] = ['fixer', 'guesser'].map((name) => page.getByRole('article', { name, exact: true }));
  await fixer!.getByText('Fixed the sign').waitFor();
  await guesser!.getByText('Tried a product').waitFor();

  await submitDialog(page, 'Verify', { Check: 'grep "a + b" add.js || { echo wrong sum; false; }', Runs: '5' });
  await fixer!.getByRole('img', { name: 'Attempt: 5 of 5 runs passed' }).waitFor();
  await page.getByRole('button', { name: 'Verify', exact: true }).waitFor();
  await fixer!.getByRole('img', { name: 'Base: 0 of 5 runs passed' }).waitFor();
  await guesser!.getByText('Failing').waitFor();
  // A click is lost if the new ranking moves its card.
  await expect.poll(() => page.locator('.attempt-card button').allTextContents()).toEqual(['fixer', 'guesser']);
  await guesser!.getByRole('button').click();
  await page.getByText('Output of a failed run').click();
  await page.locator('details').getByText('wrong sum').waitFor();

  await fixer!.getByRole('button').click();
  const changes = page.getByRole('region', { name: 'Changes' });
  await changes.getByText('<img src=x>').waitFor();
  const replacedRow = changes.locator('[data-index]', { hasText: 'a + b' });
  await expect
    .poll(() => replacedRow.locator('code').allTextContents())
    .toEqual(['  return a - b;', '  return a + b;']);
  expect(await replacedRow.locator('.hljs-keyword').allTextContents()).toEqual(['return', 'return']);
  await submitDialog(page, 'Comment on add.js:5 of the base', { Comment: 'Remove me' });
  await page.getByRole('button', { name: 'Remove comment' }).click();
  await changes.getByText('Remove me').waitFor({ state: 'detached' });
  await submitDialog(page, 'Comment on add.js:5', { Comment: 'Add a test for this' });
  await changes.getByRole('article').getByText('pending').waitFor();
  await expectAccessible(page, 'fan');

  const reader = await openPairedPage(host, { path: '/fans', readOnly: true });
  await reader.getByRole('link', { name: /fix sum/ }).waitFor();
  await expectAccessible(reader, 'fans');
  expect(await reader.getByRole('main').getByRole('button').count()).toBe(0);
  await reader.getByRole('link', { name: /fix sum/ }).click();
  await reader.getByText('Add a test for this').waitFor();
  expect(await reader.getByRole('main').getByRole('button').allTextContents()).toEqual(['fixer', 'guesser']);
  await reader.getByLabel('Compare with').selectOption({ label: 'Against guesser' });
  await reader.locator('[data-kind=removed]', { hasText: 'a * b' }).waitFor();
  await reader.goto('/fans/typo');
  await reader.getByRole('alert').getByText('typo').waitFor();
  await expectAccessible(reader, 'fan-error');

  await page.getByRole('button', { name: 'Send 1 comment' }).click();
  await changes.getByRole('article').getByText('sent', { exact: true }).waitFor();
  await host.waitForText('fix-sum/fixer', 'Add a test for this');
});

test('an attempt is updated, becomes a pull request and is kept in the browser', async () => {
  const host = TestHost.createWithProject({ fixer: FIXER }, { 'add.js': SOURCE });
  const { barePath, pullRequests } = await startGitHubApi(host);
  // A browser's request has the environment of a login shell, without the variables of `host.env`.
  host.writeFile('home/.profile', `export HTTP_PROXY=${host.env.HTTP_PROXY}\n`);
  await host.runOrThrow('fan', 'fix sum', '--agents', 'fixer');
  await host.runOrThrow('wait', 'fix-sum');
  writeFileSync(join(host.cwd, 'later.txt'), 'later\n');
  for (const args of [['add', '.'], ['commit', '-m', 'Later'], ['push']]) host.runGit(...args);
  const page = await openPairedPage(host, { path: '/fans/fix-sum' });
  const panel = page.getByRole('region', { name: 'Selected attempt' });
  await submitDialog(page, 'Update');
  await panel.getByText('fix-sum/fixer: rebased onto').waitFor();

  await submitDialog(page, 'Pull request', { Title: 'Fix the sum' });
  expect(await panel.getByText('Pushed fix-sum/fixer').textContent()).toContain('gh is not logged in');
  await panel.getByRole('link', { name: '/acme/app/compare/main...fix-sum-fixer' }).waitFor();
  expect(host.runGit('-C', barePath, 'log', '--format=%s', 'fix-sum-fixer')).toBe('Fix the sum\nLater\nFirst\n');

  // The files of `gh auth login`.
  host.writeFile('home/.config/gh/config.yml', 'version: "1"\n');
  host.writeFile('home/.config/gh/hosts.yml', `github.localhost:\n  user: dev\n  oauth_token: ${host.env.GH_TOKEN}\n`);
  await submitDialog(page, 'Pull request', { Title: 'Fix the sum' });
  await panel.getByRole('link', { name: 'http://github.localhost/acme/app/pull/1' }).waitFor();
  expect(pullRequests).toMatchObject([
    { title: 'Fix the sum', head: 'acme:fix-sum-fixer', base: 'main', draft: false },
  ]);

  await submitDialog(page, 'Keep');
  await panel.getByText('Kept fix-sum/fixer as uncommitted edits').waitFor();
  expect(host.runGit('status', '--porcelain')).toBe(' M add.js\n?? notes.txt\n');
  expect(readFileSync(join(host.cwd, 'add.js'), 'utf8')).toContain('a + b');
});

test('a diff of 20,000 lines renders only the rows in view, down to its last line', async () => {
  const script = `seq -f 'const value = %g;' 20000 > large.js; echo last > z.txt; fleet report done; exec cat`;
  const host = TestHost.createWithProject({ writer: script });
  await host.runOrThrow('fan', 'write', '--agents', 'writer');
  await host.runOrThrow('wait', 'write');
  const page = await openPairedPage(host, { path: '/fans/write' });
  await page.getByText('const value = 1;').waitFor();
  expect(await page.locator('[data-index]').count()).toBeLessThan(100);
  await page.getByLabel('Go to file').selectOption({ label: 'z.txt' });
  await page.getByText('const value = 20000;').waitFor();
  expect(await page.locator('[data-index]').count()).toBeLessThan(100);
});
