import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { ENTER, ESCAPE, TAB, DashboardTerminal } from './dashboard-terminal.ts';

const buildAgentScript = (edit: string) => `${edit}; fleet report done --message finished; exec cat`;

test('opening a fan shows its diffs, with verify and keep actions; the board has its own tab', async () => {
  const host = new TestHost();
  host.createRepository({ 'sum.txt': 'a - b\n' });
  host.configureScriptAgents({
    right: buildAgentScript('echo "a + b" > sum.txt'),
    wrong: buildAgentScript(String.raw`printf 'a * b\033[2J\n' > sum.txt`),
  });
  const dashboard = await DashboardTerminal.open(host, { cols: 120, rows: 30 });
  await dashboard.pressAndWait('f', 'Start a fan');
  await dashboard.pressAndWait(`fix sum${TAB}right,wrong${ENTER}`, /Started fix-sum/);
  await dashboard.waitForScreen('Inbox 2');

  await dashboard.pressAndWait(ENTER, /1 - a - b +│ 1 - a - b\n 1 \+ a \+ b +│ 1 \+ a \* b.\[2J/);
  const colors = ['- a - b', '+ a + b', 'sum.txt'].map((text) => dashboard.getCell(text).getFgColor());
  expect(new Set(colors).size).toBe(3);

  await dashboard.pressAndWait('c', /› 1 - a - b/);
  await dashboard.pressAndWait('jc', /─ sum.txt:1 ─/);
  await dashboard.pressAndWait(`add spaces${ENTER}`, /› 1 \+ a \+ b\n +┃ user, pending: add spaces/);
  await dashboard.pressAndWait('S', 'Send 1 comment to fix-sum/right?');
  await dashboard.pressAndWait('y', 'user, sent: add spaces');
  await host.waitForText('fix-sum/right', /sum\.txt:1[^]*add spaces/);
  await dashboard.pressAndWait('s', 'Nothing has changed since the last review.');
  await dashboard.pressAndWait('q', /user, sent: add spaces +│/);

  await dashboard.pressAndWait('v', 'Verify fix-sum');
  await dashboard.pressAndWait(
    `grep + sum.txt || { echo no plus; exit 1; }${TAB}4${ENTER}`,
    /right +✓ fixed +4\/4 pass.*\n.*wrong +✗ failing +0\/4/,
  );
  await dashboard.pressAndWait('lw', /A failed run of fix-sum\/wrong[^]*no plus/);
  await dashboard.pressAndWait(ESCAPE, 'Esc back');
  await dashboard.resize(60, 15);
  await dashboard.pressAndWait('G', 'a * b');
  expect(await dashboard.pressAndWait('hG', 'a + b')).not.toContain('a * b');

  await dashboard.pressAndWait('K', 'Keep fix-sum/right?');
  await dashboard.pressAndWait('y', 'Kept fix-sum/right');
  expect(readFileSync(join(host.cwd, 'sum.txt'), 'utf8')).toBe('a + b\n');

  await dashboard.resize(100, 30);
  await dashboard.pressAndWait('2', /─ Blocked 2[^]*its turn has ended/);
  await dashboard.pressAndWait('a', 'Add a task');
  await dashboard.pressAndWait(`write the docs${ENTER}`, /Next 1.*\n +○ t1 +write the docs/);
  await dashboard.pressAndWait('G', '› ○ t1');
  for (const [key, title, expected] of [
    ['D', 'Complete', /Completed 1.*\n› . t1/],
    ['R', 'Retry', /Next 1.*\n› . t1/],
    ['X', 'Remove', (screen: string) => !screen.includes('write the docs')],
  ] as const) {
    await dashboard.pressAndWait(key, `${title} t1?`);
    await dashboard.pressAndWait('y', expected);
  }
  await dashboard.pressAndWait('1', 'Inbox');
});
