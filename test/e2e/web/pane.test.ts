import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import type { AgentEvent } from '#protocol/conversation';
import { shellQuote } from '#protocol/text';
import { expectAccessible, openPairedPage, waitForConnection } from '../../support/browser.ts';
import { installEventAgent } from '../../support/event-agent.ts';
import { TestHost } from '../../support/test-host.ts';

const ACP_AGENT = join(import.meta.dirname, '../../support/acp-agent.mjs');
const MARKUP = `<img src="/pixel.png" onerror="document.title=1"><script>document.title=1</script>

[script](javascript:void(0)) [relative](/settings) ![tracker](http://localhost/pixel.png) [docs](https://example.com/)`;
/** Larger than one part of an upload. */
const IMAGE = Buffer.concat([Buffer.from('\x89PNG', 'latin1'), Buffer.alloc(700_000, 'abcdefg')]);

const getButton = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
const getConversation = (page: Page) => page.getByRole('region', { name: 'Conversation' });
const getComposer = (page: Page) => page.getByRole('textbox', { name: 'Message' });
const waitForBadge = (page: Page, label: string) => page.locator('.pane-facts .badge', { hasText: label }).waitFor();

async function openPane(page: Page, name: string): Promise<void> {
  await page.locator('.sidebar-panes').getByRole('link', { name }).click();
  await page.getByRole('heading', { level: 1, name }).waitFor();
}

test('a remote pane shows its conversation and states, and takes answers, prompts and images', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  const { emit, readCommands } = installEventAgent(build, ['compact']);
  await build.runOrThrow('run', '--name', 'fix-flaky-test', '--agent', 'pi', 'go');
  await emit({ type: 'state', state: 'working' });
  const page = await openPairedPage(host);
  const requestedUrls: string[] = [];
  page.on('request', (request) => requestedUrls.push(request.url()));
  await openPane(page, 'fix-flaky-test');
  const [conversation, composer] = [getConversation(page), getComposer(page)];
  await page.getByText('No messages yet').waitFor();
  if (process.env.FLEET_SCREENSHOTS) await expectAccessible(page, 'pane-empty');

  const diffs = [{ path: 'src/queue.ts', old_text: 'run(job);\n', new_text: 'await run(job);\n' }];
  const usage = { input_tokens: 41_000, output_tokens: 900, cached_tokens: 0, cost_usd: 0.42 };
  await emit(
    { type: 'user_message', text: 'Fix the flaky test in the queue.' },
    { type: 'reasoning', text: 'The test may depend on the order of two jobs.' },
    { type: 'tool_call', id: 'read', status: 'completed', name: 'Read', subject: 'src/queue.ts', output: 'file text' },
    { type: 'tool_call', id: 'edit', status: 'completed', name: 'Edit', subject: 'src/queue.ts', diffs },
    { type: 'usage', id: 'first', model: 'sample-model', ...usage },
    { type: 'context', percent: 35 },
    { type: 'agent_message_chunk', text: 'The cause is a **missing' },
    { type: 'agent_message_chunk', text: ' await** in `drain`.' },
  );
  await conversation.locator('[aria-busy="true"] strong', { hasText: 'missing await' }).waitFor();
  await conversation.locator('[data-kind="added"]', { hasText: 'await run(job);' }).waitFor();
  await page.locator('.pane-facts', { hasText: /Generating.*sample-model.*35% context.*\$0\.42/ }).waitFor();
  expect(await conversation.getByText('file text').count()).toBe(0);
  await conversation.getByRole('button', { name: /^Read/ }).click();
  await conversation.getByText('file text').waitFor();
  await conversation.getByRole('button', { name: /^Read/ }).click();

  const call = { type: 'tool_call', id: 'test', name: 'Bash', subject: 'npm test' } as const;
  await emit({ type: 'agent_message', text: 'The cause is a **missing await**.' }, { ...call, status: 'in_progress' });
  await waitForBadge(page, 'Running tool');
  await emit({ ...call, status: 'failed', output: 'Error: 1 of 48 tests failed' });
  await waitForBadge(page, 'Tool failed');
  await conversation.getByText('1 of 48 tests failed').waitFor();

  // A waiting request is directly above the composer.
  await emit({ type: 'permission_request', id: 'install', text: 'Bash: npm install' });
  const request = page.getByRole('region', { name: 'Waiting request' });
  await request.getByRole('alert').getByText('Needs approval').waitFor();
  await page.locator('.pane-request + .composer').waitFor();
  await expectAccessible(page, 'pane-request');
  await request.getByRole('button', { name: 'Approve' }).click();
  await expect.poll(readCommands).toEqual([['answer', 'install', { type: 'approve' }]]);
  await request.waitFor({ state: 'detached' });

  await emit({ type: 'agent_message', text: MARKUP });
  await conversation.getByText('<script>document.title=1</script>').waitFor();
  const readTargets = '[...document.querySelectorAll(".conversation :is(a, img, script)")].map((node) => node.href)';
  await expect.poll(() => page.evaluate(readTargets)).toEqual(['http://localhost/pixel.png', 'https://example.com/']);

  // The draft and its pasted image survive a reload.
  await composer.fill('Match this design');
  await page.evaluate(`{
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([Uint8Array.from(atob('${IMAGE.toString('base64')}'), (c) => c.charCodeAt(0))], 'design.png'));
    document.querySelector('.composer textarea').dispatchEvent(new ClipboardEvent('paste', { clipboardData, bubbles: true }));
  }`);
  await getButton(page, 'Remove design.png').waitFor();
  await page.reload();
  await getButton(page, 'Steer').click();
  await expect.poll(() => readCommands()[1]).toEqual(['steer', expect.stringMatching(/^Match this design\n/)]);
  const readImagePath = (index: number) => (readCommands()[index] as string[])[1]!.split('Attached image: ')[1]!;
  expect(readFileSync(readImagePath(1)).equals(IMAGE)).toBe(true);
  await expect.poll(() => composer.inputValue()).toBe('');
  await host.runOrThrow('send', 'fix-flaky-test', 'And this', '--steer', '--image', host.writeFile('b.png', IMAGE));
  expect(readFileSync(readImagePath(2)).equals(IMAGE)).toBe(true);
  const refusal = await host.runFleet('send', 'fix-flaky-test', 'x', '--image', host.writeFile('c.png', 'text'));
  expect(refusal.stderr).toContain('c.png is not an image');

  // The suggestion comes before the inbox's alert at 80%.
  await emit({ type: 'context', percent: 72 }, { type: 'state', state: 'idle' });
  await page.getByText('The context is 72% full.').waitFor();
  await waitForBadge(page, 'Idle');
  if (process.env.FLEET_SCREENSHOTS) await expectAccessible(page, 'pane-context');
  await getButton(page, 'Compact').click();
  await expect.poll(() => (readCommands()[3] as string[] | undefined)?.[0]).toBe('compact');

  expect(requestedUrls.filter((url) => url.includes('pixel'))).toEqual([]);
  await host.runOrThrow('rm', '--force', 'fix-flaky-test');
  await page.getByText('There is no such pane').waitFor();
  expect(existsSync(readImagePath(1))).toBe(false);
});

test('switching panes mixes no events and starts nothing twice, and an agent that exits can be resumed', async () => {
  const host = new TestHost();
  host.createRepository();
  host.writeConfig(`[agents.mine]\ncommand = ${JSON.stringify(['node', ACP_AGENT])}\nprotocol = "acp"\n`);
  await host.runOrThrow('run', '--name', 'alpha', '--agent', 'mine', 'count stop');
  await host.runOrThrow('run', '--name', 'beta', '--agent', 'mine', 'hold');
  const readLog = () => readFileSync(join(host.cwd, 'agent.log'), 'utf8').split('\n');
  const page = await openPairedPage(host);
  const [conversation, composer] = [getConversation(page), getComposer(page)];
  await page.evaluate(`window.mixedTexts = [];
    new MutationObserver(() => {
      const text = document.querySelector('.conversation')?.textContent ?? '';
      const foreignText = document.querySelector('h1')?.textContent === 'alpha' ? /hold|echo/ : /count|\\d \\d/;
      if (foreignText.test(text)) mixedTexts.push(text);
    }).observe(document.body, { childList: true, subtree: true, characterData: true })`);
  for (let round = 0; round < 2; round++) {
    await openPane(page, 'alpha');
    await conversation.locator('[aria-busy="true"]').waitFor();
    await openPane(page, 'beta');
    await conversation.getByText('hold').waitFor();
  }
  await composer.fill('queued prompt');
  await openPane(page, 'alpha');
  expect(await composer.inputValue()).toBe('');
  const isCountComplete = async () =>
    (await conversation.locator('.agent-message').innerText())
      .trim()
      .split(' ')
      .every((word, index) => word === String(index));
  await expect.poll(isCountComplete).toBe(true);
  host.writeFile('home/my project/stop', '');

  await openPane(page, 'beta');
  // A confirmation is shown for only a few seconds.
  await page.evaluate(`window.toastTexts = [];
    const toastRegion = document.querySelector('.toast-region');
    new MutationObserver(() => toastTexts.push(toastRegion.textContent)).observe(toastRegion, { childList: true })`);
  await getButton(page, 'Queue').click();
  await expect.poll(() => page.evaluate('toastTexts[0]')).toContain('Queued: the agent’s turn is running');
  await getButton(page, 'Interrupt').click();
  await conversation.getByText('echo queued prompt').waitFor();
  await getButton(page, 'Send').waitFor();
  await composer.fill('exit 3');
  await getButton(page, 'Send').click({ trial: true });
  await composer.press('Enter');
  await waitForBadge(page, 'Disconnected');
  await page.locator('.sidebar-panes').getByRole('img', { name: 'Disconnected' }).waitFor();
  await getButton(page, 'Resume').waitFor();
  await expectAccessible(page, 'pane-disconnected');

  // Presses Resume on each return to the pane, before the daemon can respond.
  await page.evaluate(`(async () => {
    for (const name of ['beta', 'alpha', 'beta', 'alpha', 'beta']) {
      [...document.querySelectorAll('.sidebar-panes a')].find((link) => link.textContent.includes(name)).click();
      await Promise.resolve();
      [...document.querySelectorAll('button')].find((button) => button.textContent.startsWith('Resum'))?.click();
    }
  })()`);
  await page.getByText('mine has exited.').waitFor({ state: 'detached' });
  await composer.fill('after the resume');
  await getButton(page, 'Send').click();
  await conversation.getByText('echo after the resume').waitFor();
  expect(readLog().filter((line) => line === 'start')).toHaveLength(3);
  expect(readLog().filter((line) => line === 'prompt queued prompt')).toHaveLength(1);
  expect((await host.runOrThrow('audit')).match(/\bresume\b/g)).toHaveLength(1);
  expect(await page.evaluate('mixedTexts')).toEqual([]);
});

test('a failed selection or package install keeps the old state, and a sign-in leads to the terminal', async () => {
  const host = new TestHost();
  const { emit, readCommands } = installEventAgent(host, ['compact', 'getSession', 'setThinkingLevel']);
  const agent = host.writeFile('bin/event-agent', readFileSync(join(host.writeFile('bin/.keep', ''), '../pi')), 0o755);
  const script = `#!/bin/sh
case $1 in
  list) echo '  npm:installed-tools' ;;
  install) echo 'npm error 404 Not Found' >&2; exit 1 ;;
  *) exec 3<&0; (printf 'Enter the code: '; read code <&3; echo "Signed in with $code") & exec ${shellQuote(agent)} ;;
esac`;
  host.writeFile('bin/pi', script, 0o755);
  await host.runOrThrow('run', '--name', 'review', '--agent', 'pi', 'go');
  await emit({ type: 'state', state: 'idle' });
  const page = await openPairedPage(host);
  await openPane(page, 'review');
  await waitForBadge(page, 'Idle');
  await getButton(page, 'Controls').click();

  const [modelField, shownModel] = [page.getByRole('textbox', { name: 'Model' }), page.getByTitle('Model')];
  await modelField.fill('small-model');
  await modelField.press('Enter');
  await expect.poll(readCommands).toEqual([['setModel', 'small-model']]);
  await page.evaluate(`window.shownModels = [];
    const node = document.querySelector('[title="Model"]');
    new MutationObserver(() => shownModels.push(node.textContent)).observe(node, { subtree: true, characterData: true, childList: true })`);
  await modelField.fill('unavailable-model');
  await modelField.press('Enter');
  await page.getByRole('alert').getByText('the provider has no such model').waitFor();
  await shownModel.getByText('small-model').waitFor();
  expect(await page.evaluate('shownModels')).toEqual(['unavailable-model', 'small-model']);
  await getButton(page, 'Close message').click();
  await page.getByLabel('Thinking level').selectOption('high');
  await expect.poll(() => readCommands()[1]).toEqual(['setThinkingLevel', 'high']);

  const packages = page.getByRole('region', { name: 'Packages' });
  await packages.getByText('npm:installed-tools').waitFor();
  await packages.getByRole('textbox').fill('npm:missing-tools');
  await getButton(page, 'Install').click();
  await packages.getByRole('alert').getByText('404 Not Found').waitFor();
  await expect.poll(() => packages.locator('.list code').allInnerTexts()).toEqual(['npm:installed-tools']);
  await expectAccessible(page, 'pane-controls');

  await emit({ type: 'state', state: 'blocked', kind: 'auth', message: 'Sign in to continue' });
  await getButton(page, 'Sign in in the terminal').click();
  const terminal = page.getByRole('region', { name: 'Terminal' });
  await terminal.getByText('Enter the code:').click({ force: true });
  await page.keyboard.type('4711');
  await terminal.getByRole('button', { name: 'Enter' }).click();
  await terminal.getByText('Signed in with 4711').waitFor();
  await expectAccessible(page, 'pane-terminal');
});

test('a long conversation loads its end first, and a reconnect transfers only the missed events', async () => {
  const host = new TestHost();
  const { emit } = installEventAgent(host);
  await host.runOrThrow('run', '--name', 'long', '--agent', 'pi', 'go');
  const createMessage = (index: number): AgentEvent => ({ type: 'user_message', text: `message ${index}.` });
  await emit(...Array.from({ length: 700 }, (_, index) => createMessage(index)));
  await expect.poll(() => host.runOrThrow('transcript', 'long', '--after', '690')).toContain('message 699.');
  const page = await openPairedPage(host, { readOnly: true });
  let received = '';
  page.on('websocket', (socket) => socket.on('framereceived', ({ payload }) => (received += String(payload))));
  await page.reload();
  await openPane(page, 'long');
  const conversation = getConversation(page);
  await conversation.getByText('message 699.').waitFor();
  await expect.poll(() => received).toContain('message 699.');
  expect(received).not.toContain('message 100.');
  expect(await conversation.locator('.user-message').count()).toBeLessThan(50);
  expect(await getComposer(page).count()).toBe(0);

  received = '';
  await host.runOrThrow('daemon', 'restart');
  await emit({ type: 'user_message', text: 'missed message' });
  await conversation.getByText('missed message').waitFor();
  await waitForConnection(page);
  await expect.poll(() => received).toContain('missed message');
  expect(received).not.toMatch(/message \d+\./);

  const scrollToStart = async () => {
    await page.evaluate('document.querySelector(".conversation-scroller").scrollTop = 0');
    return conversation.getByText('message 0.').count();
  };
  await expect.poll(scrollToStart).toBe(1);
  await getButton(page, 'Latest').click();
  await conversation.getByText('missed message').waitFor();
});
