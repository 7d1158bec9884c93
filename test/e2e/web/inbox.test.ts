import { expect, test } from 'vitest';
import { createPairing, expectAccessible, openPage, openPairedPage, waitForConnection } from '../../support/browser.ts';
import { installEventAgent } from '../../support/event-agent.ts';
import { TestHost } from '../../support/test-host.ts';

const MARKUP = '<img src="/pixel.png" onerror="document.title=1"> [link](javascript:void(0)) ![image](/pixel.png)';

test('the inbox shows each complete request of a linked host, and answers the one that it shows', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  const { emit, readCommands } = installEventAgent(build);
  const page = await openPairedPage(host);
  await page.getByText('Nothing needs you').waitFor();
  await expectAccessible(page, 'inbox-empty');

  await build.runOrThrow('run', '--name', 'fix-flaky-test', '--agent', 'pi', 'go');
  await host.startPane(
    'migrate',
    'fleet report blocked --kind question --message "Which database should I migrate?"; read name; fleet report done --message "Migrated $name"; exec cat',
  );
  await host.startPane('docs', `fleet report done --message '${MARKUP}'; exec cat`);
  const getCard = (name: string) => page.getByRole('article', { name, exact: true });
  const [agentCard, migrateCard] = [getCard('fix-flaky-test'), getCard('migrate')];
  const diffs = [
    {
      path: 'src/queue.ts',
      old_text: 'const job = take();\nrun(job);\n',
      new_text: 'const job = take();\nawait run(job);\n',
    },
  ];
  await emit(
    { type: 'tool_call', id: 'call-1', status: 'pending', name: 'Edit', subject: 'src/queue.ts', diffs },
    { type: 'permission_request', id: 'edit', tool_call_id: 'call-1', text: 'Edit: src/queue.ts' },
  );
  await agentCard.locator('[data-kind="added"]', { hasText: 'await run(job);' }).waitFor();
  await migrateCard.waitFor();
  await getCard('docs').getByText(MARKUP).waitFor();
  expect(await page.locator('main img, main a[href^="javascript"]').count()).toBe(0);
  await expect.poll(() => page.title()).toBe('(3) fleet');
  await expectAccessible(page, 'inbox');
  await agentCard.getByRole('button', { name: 'Approve' }).click();
  await expect.poll(readCommands).toEqual([['answer', 'edit', { type: 'approve' }]]);
  await agentCard.waitFor({ state: 'detached' });

  // The item's message has only the first 2 KiB of this command.
  const command = `Bash: echo ${'x'.repeat(3000)} && touch last-word`;
  await emit({ type: 'permission_request', id: 'first', text: command });
  await agentCard.getByText(command).waitFor();
  await agentCard.getByRole('textbox').fill('a reason for the first request');
  // Presses Approve in the same task in which the second request appears.
  await page.evaluate(`new MutationObserver((_, observer) => {
    const card = document.querySelector('[aria-label="fix-flaky-test"]');
    if (!card?.textContent.includes('make deploy')) return;
    observer.disconnect();
    card.querySelector('[aria-keyshortcuts="y"]').click();
  }).observe(document.body, { childList: true, subtree: true }), 0`);
  await emit(
    { type: 'request_resolved', id: 'first', outcome: 'closed' },
    { type: 'permission_request', id: 'second', text: 'Bash: make deploy' },
  );
  await agentCard.getByText('make deploy').waitFor();
  expect(await agentCard.getByRole('textbox').inputValue()).toBe('');
  await agentCard.getByRole('textbox').fill('use staging');
  await agentCard.getByRole('button', { name: 'Send' }).click();
  await expect
    .poll(() => readCommands().slice(1))
    .toEqual([['answer', 'second', { type: 'deny', reason: 'use staging' }]]);
  await agentCard.waitFor({ state: 'detached' });

  const questions = [
    { text: 'Which queue should it use?', choices: ['Redis', 'Postgres'] },
    { text: 'What else should I update?', choices: ['Tests', 'Docs', 'Changelog'], is_multiple: true },
  ];
  await emit({ type: 'question', id: 'plan', text: questions[0]!.text, questions });
  for (const label of ['Postgres', 'Tests', 'Changelog']) await agentCard.getByLabel(label).check();
  await expectAccessible(page, 'inbox-questions');
  await agentCard.getByRole('button', { name: 'Send answers' }).click();
  await expect
    .poll(() => readCommands().slice(2))
    .toEqual([['answer', 'plan', { type: 'answers', answers: [['Postgres'], ['Tests', 'Changelog']] }]]);
  await agentCard.waitFor({ state: 'detached' });

  await migrateCard.getByRole('textbox').fill('staging');
  await migrateCard.getByRole('button', { name: 'Send' }).click();
  await migrateCard.getByText('Migrated staging').waitFor();
  await page.getByRole('heading', { name: 'Inbox' }).click();
  for (const key of ['j', 'd']) await page.keyboard.press(key);
  await host.waitForInbox(({ items }) => items.length === 1 && items[0]!.pane === 'migrate');

  const { entries } = await host.runJson('audit');
  expect(
    entries.filter(({ by }) => by.startsWith('(web ')).map(({ kind, pane, detail }) => `${kind} ${pane} ${detail}`),
  ).toEqual([...Array(3).fill('input build:fix-flaky-test answer'), 'input migrate answer', 'managed docs ack']);
  await page.getByRole('link', { name: 'Panes', exact: true }).click();
  await page.getByText('3 of 3 running').waitFor();
  await expectAccessible(page, 'panes');
});

test('a page says when it is stale, catches up after a restart, and is disconnected when it is revoked', async () => {
  const host = new TestHost();
  await host.startPane('asker', 'fleet report blocked --kind permission --message "Bash: make"; exec cat');
  const page = await openPairedPage(host);
  const approveButton = page.getByRole('button', { name: 'Approve' });
  await approveButton.waitFor();

  await host.runOrThrow('web', 'stop');
  await waitForConnection(page, 'stale');
  expect(await approveButton.isDisabled()).toBe(true);
  await expectAccessible(page, 'inbox-stale');
  await host.startPane('meanwhile', 'fleet report done; exec cat');
  // The other test file that is running may have taken the port, so the gateway may be on another one.
  const { url, pairing_url } = await host.runJson('web');
  if (!page.url().startsWith(`${url}/`)) await page.goto(pairing_url);
  await page.getByRole('article', { name: 'meanwhile' }).waitFor();

  await host.runOrThrow('daemon', 'restart');
  await host.startPane('later', 'fleet report error --message "make: *** [test] Error 2"; exec cat');
  await page.getByRole('article', { name: 'later' }).waitFor();
  // The pane has no `approve_keys`, so the answer fails, and the item stays.
  await approveButton.click();
  await page.getByRole('alert').getByText('does not know which keys').waitFor();
  await expectAccessible(page, 'inbox-error');

  const { devices } = await host.runJson('web', 'devices');
  await host.runOrThrow('web', 'revoke', devices.at(-1).id);
  await page.getByRole('heading', { name: 'Pair this browser' }).waitFor();
  await expectAccessible(page, 'pairing');
  await page.getByLabel('Pairing link').fill((await createPairing(host, '--read-only')).pairing_url);
  await page.getByRole('button', { name: 'Pair' }).click();
  await page.getByText('read-only').waitFor();
  await page.getByRole('article', { name: 'asker' }).waitFor();
  expect(await page.locator('main button').count()).toBe(0);
  await page.getByRole('link', { name: 'Settings' }).click();
  await page.getByText('Chrome on Linux').waitFor();
  await expectAccessible(page, 'settings');
  page.once('dialog', (dialog) => void dialog.accept());
  await page.getByRole('button', { name: 'Unpair' }).click();
  await expect
    .poll(async () => (await host.runJson('web', 'devices')).devices.some(({ read_only }) => read_only))
    .toBe(false);
});

test('the inbox loads at most 200 KB of script and style, only from its own origin, and sets no cookie', async () => {
  const { url, pairing_url } = await createPairing(new TestHost());
  const page = await openPage();
  await page.goto(pairing_url);
  await waitForConnection(page);
  const resources = await page.evaluate<PerformanceResourceTiming[]>(
    'performance.getEntriesByType("resource").map((entry) => entry.toJSON())',
  );
  expect(resources.filter(({ name }) => !name.startsWith(`${url}/`))).toEqual([]);
  const byteCount = resources.reduce(
    (sum, { name, encodedBodySize }) => sum + (/\.(js|css)$/.test(name) ? encodedBodySize : 0),
    0,
  );
  expect(byteCount).toBeGreaterThan(20_000);
  expect(byteCount).toBeLessThan(200_000);
  expect([page.url(), await page.context().cookies()]).toEqual([`${url}/`, []]);
});
