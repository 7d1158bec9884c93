import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { shellQuote } from '#protocol/text';
import { scripts } from '../../package.json';
import { createSshHosts } from '../e2e/host-setup/fixture.ts';
import { Tmux } from '../support/tmux.ts';

const readme = readFileSync(join(import.meta.dirname, '../../README.md'), 'utf8');
const [setupCommands = [], examples = []] = [...readme.matchAll(/```sh\n([^`]|`[^`])*?```/g)].map(([block]) =>
  block
    .split('\n')
    .slice(1, -1)
    .map((line) => line.replace(/ +#.*/, '')),
);

/** The item id in the README's examples. The test replaces it with a real id. */
const PLACEHOLDER_ITEM_ID = 'k7m2x';
const FIX_SCRIPT = 'echo fixed by $FLEET_PANE > state; fleet report done --message fixed; echo finished; exec cat';
const AGENTS = {
  claude: `fleet report blocked --kind permission --message "edit state?"; read answer; ${FIX_SCRIPT}`,
  codex: FIX_SCRIPT,
  gemini: 'fleet report done --message "found nothing"; exec cat',
};

// test/install covers the installation, and the demo that `npm start` runs.
test("the README's setup commands match the scripts in package.json", () => {
  expect(setupCommands).toEqual(['npm start', 'npm test', 'npm install -g "$(npm pack --silent)"']);
  expect(scripts).toMatchObject({ start: expect.stringContaining('demo'), test: expect.any(String) });
});

test("the README's examples succeed when typed in a terminal", async () => {
  const { laptop, build } = await createSshHosts();
  const repository = laptop.createRepository({
    state: 'flaky\n',
    'package.json': '{ "scripts": { "test": "grep -q fixed state" } }',
  });
  for (const host of [laptop, build]) {
    host.writeFile(
      'bin/npm',
      `#!/bin/sh\nexec ${shellQuote(join(dirname(process.execPath), 'npm'))} --no-update-notifier "$@"\n`,
      0o755,
    );
    const formatAgentConfig = ([name, script]: [string, string]) =>
      `[agents.${name}]\ncommand = ${JSON.stringify(['sh', '-c', script])}\napprove_keys = "y\\r"\n`;
    host.writeConfig(Object.entries(AGENTS).map(formatAgentConfig).join(''));
  }

  const terminal = await Tmux.open(laptop, { cols: 160 });
  const screens: Record<string, string> = {};
  for (const [index, example] of examples.entries()) {
    const [, command = ''] = example.split(' ');
    if (command === 'verify') await laptop.runOrThrow('wait', 'fix-flaky-test', '--until', 'done');
    const blockedInbox =
      ['inbox', 'answer'].includes(command) &&
      (await laptop.waitForInbox(({ items }) => items[0]?.state === 'blocked'));
    await terminal.enterLine(
      `clear; PAGER=cat ${example.replace(PLACEHOLDER_ITEM_ID, blockedInbox ? blockedInbox.items[0]!.id : PLACEHOLDER_ITEM_ID)}; echo "line ${index}: $?"`,
    );
    if (command === 'attach') await terminal.waitForScreen('finished').then(() => terminal.pressKeys('C-\\', 'd'));
    if (command === '') await terminal.waitForScreen('found nothing').then(() => terminal.pressKeys('q'));
    screens[command] = await terminal.waitForScreen(new RegExp(`^line ${index}: \\d`, 'm'));
    expect(screens[command]).toContain(`line ${index}: 0`);
  }

  expect(screens.fan).toMatch(/build/);
  expect(screens.inbox).toMatch(/fix-flaky-test\/claude +blocked.*edit state\?/);
  expect(screens.verify).toMatch(/codex.* fixed /);
  expect(screens.diff).toContain('+fixed by fix-flaky-test/codex');
  expect(readFileSync(join(repository, 'state'), 'utf8')).toBe('fixed by fix-flaky-test/codex\n');
  expect(laptop.runGit('worktree', 'list').trim().split('\n')).toHaveLength(1);
});
