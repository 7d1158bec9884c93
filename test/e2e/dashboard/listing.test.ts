import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

test('ls shows what a pane waits for, its verdict, and which panes are not confined', async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ fixer: 'touch fixed; fleet report done; exec cat' });
  await host.runOrThrow('fan', 'x', '--agents', 'fixer', '--unconfined', '--wait');
  await host.runFleet('verify', 'x', '--repeat', '4', '--', 'test', '-e', 'fixed');
  await host.startPane('later', 'true', '--after', 'x/fixer');
  await expect
    .poll(() => host.runOrThrow('ls'))
    .toMatch(/x\/fixer +fixer +done \(fixed\)[^]*later +- +waiting .*x\/fixer[^]*Not confined.*: x\/fixer/);
});
