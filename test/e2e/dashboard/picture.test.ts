import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';
import { addSettings } from '../agents/fixture.ts';
import { DashboardTerminal } from './dashboard-terminal.ts';

const PROJECT = {
  Makefile: 'e2e:\n\t@sleep 600\n',
  'src/retry.js': 'export const tries = 3;\n',
};
const SLOW_RESPONSE_MARKERS = 'SLOW '.repeat(30);

/** Starts real agents on two hosts. The markers in each prompt control the mock model. */
async function startSampleAgents(): Promise<TestHost> {
  const model = await startTestModel();
  const [laptop, build] = [new TestHost(), new TestHost()];
  for (const host of [laptop, build]) {
    installRealAgents(host, model, [host.createRepository(PROJECT, 'shop')]);
    addSettings(host, '.claude/settings.json', { permissions: { allow: ['Bash(make:*)'] } });
  }
  laptop.writeConfig('name = "laptop"\n');
  await laptop.runOrThrow('host', 'add', 'build', '--via', build.via);
  const size = ['--size', '104x30'];
  const runAgent = (host: TestHost, name: string, agent: string, prompt: string) =>
    host.runOrThrow('run', '--name', name, '--agent', agent, ...size, prompt);

  await laptop.runOrThrow(
    'fan',
    `fix the flaky test TOKENS<<90000>> RUN<<make e2e>> SAY<<Fixed a race in src/retry.js.>>`,
    '--name',
    'flaky-test',
    '--agents',
    'claude,codex',
    ...size,
  );
  await runAgent(laptop, 'changelog', 'claude', 'TOKENS<<180000>> SAY<<Added the 2.4 entries to CHANGELOG.md.>>');
  await runAgent(build, 'migrate', 'claude', 'TOKENS<<420000>> RUN<<npm run db:migrate -- --env staging>>');
  await runAgent(build, 'refactor', 'claude', 'TOKENS<<740000>>');
  await build.runOrThrow('wait', 'refactor');
  await build.runOrThrow('ack', 'refactor');
  await build.runOrThrow('send', 'refactor', `TOKENS<<740000>> ${SLOW_RESPONSE_MARKERS}`);
  await build.startPane('nightly', 'fleet report working --progress 64 --message "arm64 image"; exec cat');
  return laptop;
}

// scripts/picture.mjs sets FLEET_PICTURE.
test.runIf(process.env.FLEET_PICTURE)('generates the dashboard screenshot for the README', async () => {
  const laptop = await startSampleAgents();
  const observer = await DashboardTerminal.open(laptop);
  for (const expectedText of ['◆ approval', '✓ done', /generating .* 74%/, /claude +▸ running tool/, /codex +✓ done/]) {
    await observer.waitForScreen(expectedText);
  }
  const dashboard = await DashboardTerminal.open(laptop, { cols: 108, rows: 34 });
  expect(await dashboard.waitForScreen('Do you want to proceed?')).toContain('needs your approval');
  writeFileSync(new URL('../../../docs/dashboard.svg', import.meta.url), dashboard.toSvg());
});
