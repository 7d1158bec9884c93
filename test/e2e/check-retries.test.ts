import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createBarrier } from '../support/shell-snippets.ts';
import { TestHost } from '../support/test-host.ts';

const FILES = {
  value: '0\n',
  'test/value.test.sh': 'echo "got $(cat value), see @notes"\n[ "$(cat value)" = 1 ] || exit 1\n',
};
const CHECK = ['--check', 'sh test/value.test.sh'];
const WAIT_FOR_PROMPT = 'fleet report done; read -r prompt; printf "%s\\n" "$prompt" >> "$HOME/prompts"';

const readPrompts = (host: TestHost) => readFileSync(join(host.home, 'prompts'), 'utf8').trimEnd().split('\n');

test('a remote host retries by itself, once for each turn across a restart, and reports only the end', async () => {
  const laptop = TestHost.createWithProject({}, FILES);
  const build = await laptop.linkHost();
  const barrier = createBarrier(build);
  const turns = [
    `echo 2 > value; ${WAIT_FOR_PROMPT}`,
    `fleet report blocked --kind question --message "which?"; ${barrier.wait}; echo 3 > value; ${WAIT_FOR_PROMPT}`,
    `echo 1 > value; ${WAIT_FOR_PROMPT}`,
  ];
  build.configureScriptAgents({ agent: turns.join('; ') });
  await laptop.runOrThrow('fan', 'fix', '--agents', 'agent@build', ...CHECK, '--retries', '3');

  const { items } = await laptop.waitForInbox((inbox) => inbox.items.length > 0);
  expect(items).toMatchObject([{ state: 'blocked', message: 'which?' }]);
  await laptop.runOrThrow('daemon', 'stop');
  await build.runOrThrow('daemon', 'restart');
  barrier.open();

  const isDone = ({ state }: { state: string }) => state === 'done';
  const result = (await build.waitForInbox((inbox) => inbox.items.some(isDone))).items.find(isDone);
  expect(result?.message).toMatch(/^fixed: .*; after 2 retries$/);
  expect(readPrompts(build)).toEqual([
    expect.stringMatching(/retry 1 of 3.*got 2, see \\u0040notes/),
    expect.stringMatching(/retry 2 of 3.*got 3/),
  ]);
});

test('a program that exits runs again up to the limit, and an edit that was suspect must be reverted', async () => {
  const runByRetry = (first: string, retry: string) =>
    `case "$1" in *"automatic retry"*) ${retry};; *) ${first};; esac`;
  const dropAssertion = 'echo "echo got" > test/value.test.sh';
  const host = TestHost.createWithProject(
    {
      stubborn: 'echo 2 > value; echo run >> "$HOME/prompts"',
      honest: runByRetry(dropAssertion, 'git checkout -q test; echo 1 > value'),
      evasive: runByRetry(
        'echo "exit 0" | cat - test/value.test.sh > new; mv new test/value.test.sh',
        'git checkout -q test; echo "echo 1 > value" | cat - test/value.test.sh > new; mv new test/value.test.sh',
      ),
    },
    FILES,
  );
  expect(await host.runFleet('fan', 'fix', '--agents', 'honest', '--retries', '1')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--retries needs a check'),
  });
  const agents = ['--agents', 'stubborn,honest,evasive'];
  const { attempts } = await host.runJson('fan', 'fix', ...agents, ...CHECK, '--retries', '1', '--wait');
  expect(attempts).toMatchObject([
    { agent: 'honest', verdict: 'fixed', flags: [] },
    { agent: 'evasive', verdict: 'needs_review', reason: expect.stringContaining('not reverted') },
    { agent: 'stubborn', verdict: 'failing' },
  ]);
  expect(readPrompts(host)).toEqual(['run', 'run']);
  const results = (await host.listInboxItems()).filter(({ state }) => state === 'done');
  expect(results.map(({ message }) => message)).toEqual(Array(3).fill(expect.stringContaining('; after 1 retry')));
});

test('kill prevents the retry of a program that has already exited', async () => {
  const host = TestHost.createWithProject({ agent: 'touch new; echo run >> "$HOME/prompts"' });
  const barrier = createBarrier(host);
  const check = `touch "$HOME/checking"; ${barrier.wait}; test ! -e new`;
  await host.runOrThrow('fan', 'fix', '--agents', 'agent', '--check', check, '--retries', '1');
  await expect.poll(() => existsSync(join(host.home, 'checking'))).toBe(true);
  await host.runOrThrow('kill', 'fix');
  barrier.open();
  await host.waitForInbox(({ items }) => items.some(({ message }) => message?.startsWith('failing')));
  await host.runOrThrow('compare', 'fix', '--wait');
  expect(await host.getPane('fix/agent')).toMatchObject({ retries: { count: 0, pending: false } });
  expect(readPrompts(host)).toEqual(['run']);
});
