import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';

test('max_agents queues agents in order, across a restart, and a finished turn frees a slot', async () => {
  const host = new TestHost();
  const command = ['sh', '-c', 'echo "began $1 $KEY"; fleet report blocked; read go; fleet report done; exec cat'];
  host.writeConfig(`max_agents = 1\n[agents.a]\ncommand = ${JSON.stringify([...command, 'sh', '{prompt}'])}\n`);
  host.env.KEY = 'kept';
  const listStartupPhases = async () => (await host.listPanes()).map(({ name, prelude }) => `${name} ${prelude}`);
  const finishTurn = async (name: string) => {
    const { items } = await host.waitForInbox((inbox) => inbox.items.some(({ pane }) => pane === name));
    await host.runOrThrow('answer', items.find(({ pane }) => pane === name)!.id, 'go');
  };

  await host.runOrThrow('run', '--agent', 'a', 'one');
  await host.waitForText('one', 'began one');
  for (const name of ['two', 'three', 'four']) {
    await host.runOrThrow('run', '--agent', 'a', name);
    await host.waitForText(name, 'queued: this host runs at most 1 agent at once');
  }
  expect(await host.runInPane('plain', 'echo no agent')).toBe('no agent\n');
  await host.runOrThrow('rm', 'plain');
  await host.runOrThrow('kill', 'three');
  await host.runOrThrow('daemon', 'restart');

  await finishTurn('one');
  await host.waitForText('two', 'began two kept');
  expect(await listStartupPhases()).toEqual(['one null', 'two null', 'three null', 'four waiting']);
  await finishTurn('two');
  await host.waitForText('four', 'began four kept');
  expect(await host.runOrThrow('peek', 'three')).not.toContain('began');
});
