import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../../support/test-host.ts';
import { crashDaemon, crashKeeper } from '../../support/processes.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';
import { createSshHosts } from '../host-setup/fixture.ts';
import { ENTER, ESCAPE, TAB, DashboardTerminal } from './dashboard-terminal.ts';
import { RecordingProxy } from './recording-proxy.ts';

const buildCounterScript = (word: string) => `n=0; while sleep 0.05; do echo "${word} $((++n))"; done`;
const getLastCount = (screen: string, word: string) =>
  Number([...screen.matchAll(new RegExp(`${word} (\\d+)`, 'g'))].at(-1)?.[1]);

/** Adds a second host. `disconnect` kills its daemon and makes dials fail until `reconnect`; `freeze` stops the daemon. */
async function addControllableLink(laptop: TestHost) {
  const build = new TestHost();
  const disconnectMarker = join(laptop.root, 'unplugged');
  const script = `#!/bin/sh\n[ -e ${shellQuote(disconnectMarker)} ] && { echo "no route to build" >&2; exit 1; }\nexec ${build.via} "$1"\n`;
  laptop.writeFile('bin/to-build', script, 0o755);
  await laptop.runOrThrow('host', 'add', 'build', '--via', 'to-build');
  const { pid } = await build.getDaemonStatus();
  let isDisconnected = false;
  const disconnect = () => {
    laptop.writeFile('unplugged', '');
    if (!isDisconnected) process.kill(pid, 'SIGKILL');
    isDisconnected = true;
  };
  onTestFinished(async () => {
    disconnect();
    // Waits for the daemon to restart, so that the teardown can stop it.
    await build.runOrThrow('whoami');
  });
  return { build, disconnect, freeze: () => process.kill(pid, 'SIGSTOP'), reconnect: () => rmSync(disconnectMarker) };
}

test('switching panes during output shows nothing of the previous pane in the new preview', async () => {
  const host = new TestHost();
  await host.startPane('a-loud', `printf '\\e[41m'; ${buildCounterScript('LOUD')}`);
  await host.startPane('b-quiet', 'echo hush; exec cat');
  const proxy = await RecordingProxy.open(host);
  const dashboard = await DashboardTerminal.open(host, { env: proxy.env });
  const first = getLastCount(await dashboard.waitForScreen(/LOUD \d+/), 'LOUD');
  await dashboard.waitForScreen((screen) => getLastCount(screen, 'LOUD') > first);
  expect(dashboard.getCell('LOUD').getBgColor()).toBe(1);

  // Screens of the previous pane are in flight during the switch, and arrive after it.
  await proxy.holdResponses();
  await dashboard.pressAndWait('j', '─ b-quiet');
  expect(dashboard.screen).not.toContain('hush');
  proxy.releaseResponses();
  await dashboard.waitForScreen('hush');
  expect(dashboard.frames.filter((frame) => frame.includes('─ b-quiet') && frame.includes('LOUD'))).toEqual([]);
  expect(dashboard.getCell('hush').isBgDefault()).toBe(true);
  await dashboard.pressAndWait('k', 'LOUD');
  expect(dashboard.frames.filter((frame) => frame.includes('─ a-loud') && frame.includes('hush'))).toEqual([]);
});

test('when an agent, a link or the daemon fails, it shows as disconnected, input is rejected, and R recovers it', async () => {
  const laptop = new TestHost();
  const { build, disconnect, reconnect } = await addControllableLink(laptop);
  await laptop.startPane('agent', 'echo "up $RANDOM"; read line; kill -9 $$');
  await build.startPane(
    'remote',
    'fleet report blocked --kind permission --message "rm -r cache"; echo "Allow?"; read x; touch answered',
  );
  const dashboard = await DashboardTerminal.open(laptop);
  await dashboard.waitForScreen('rm -r cache');
  const expectInputRejected = async (key: string, reason: string) => {
    await dashboard.pressAndWait('\x0c', (screen) => !screen.includes('nothing was sent'));
    expect(await dashboard.pressAndWait(key, 'nothing was sent')).toContain(reason);
  };

  dashboard.click('agent  ');
  await dashboard.waitForScreen('up ');
  await laptop.runOrThrow('send', 'agent', 'die');
  await dashboard.waitForScreen('⊘ agent is disconnected');
  expect(dashboard.selectedRow).toMatch(/agent +⊘ disconnected +ended by SIGKILL/);
  for (const key of ['r', ENTER]) await expectInputRejected(key, 'agent is not running');
  await dashboard.pressAndWait('R', () => /agent +· running/.test(dashboard.selectedRow));

  await dashboard.pressAndWait('G', /needs your approval[^]*Allow\?/);
  disconnect();
  await dashboard.waitForScreen('⊘ build is disconnected');
  expect(dashboard.selectedRow).toMatch(/remote +⊘ disconnected/);
  expect(dashboard.lines[0]).toContain('build disconnected');
  for (const key of ['y', 'r', ENTER]) await expectInputRejected(key, 'build is disconnected');
  await dashboard.pressAndWait('R', /✗ .*no route to build/);
  reconnect();
  await dashboard.pressAndWait('R', 'needs your approval');

  // The keeper restarts a crashed daemon, and the dashboard reconnects to it.
  const before = dashboard.frames.length;
  await crashDaemon(laptop);
  await dashboard.waitForScreen(
    (screen) =>
      dashboard.frames.slice(before).join().includes('daemon disconnected') && /remote +◆ approval/.test(screen),
  );

  await crashKeeper(laptop);
  await dashboard.waitForScreen('daemon disconnected');
  expect(dashboard.screen).toMatch(/agent +⊘ disconnected[^]*remote +⊘ disconnected/);
  await expectInputRejected('y', 'is disconnected');
  await dashboard.pressAndWait('R', /remote +◆ approval/);
  expect(existsSync(join(build.home, 'answered'))).toBe(false);
});

async function createAgentHost(): Promise<TestHost> {
  const host = new TestHost();
  installRealAgents(host, await startTestModel(), [host.createRepository()]);
  return host;
}

test('a pending approval shows the request and its keys on every page', async () => {
  const host = await createAgentHost();
  await host.startPane('busy', 'echo elsewhere; exec cat');
  const dashboard = await DashboardTerminal.open(host, { cols: 60, rows: 15 });
  await dashboard.waitForScreen('elsewhere');
  await host.runOrThrow('run', '--name', 'job', '--agent', 'claude', 'RUN<<touch first>> RUN<<touch second>>');

  // The selection does not move, and the banner is on every page.
  const banner = /◆ job asks .*touch first.* Tab +answer/;
  await dashboard.waitForScreen(banner);
  expect(dashboard.selectedRow).toContain('busy');
  expect(dashboard.lines[0]).toContain('◆ 1 needs you');
  expect(dashboard.lines[2]).toMatch(/job +◆ approval/);
  await dashboard.waitForScreen(() => dashboard.output.includes('\x1b]9;fleet: job blocked'));
  expect(await dashboard.pressAndWait('?', '─ Keys')).toMatch(banner);

  const buildApprovalPattern = (file: string) =>
    new RegExp(`◆ job needs your approval\\s+.*touch ${file}[^]* y +approve +n +deny`);
  await dashboard.pressAndWait(TAB, buildApprovalPattern('first'));
  expect(dashboard.getCell('needs your approval').isBgDefault()).toBe(false);
  await dashboard.pressAndWait('y', buildApprovalPattern('second'));
  expect(existsSync(join(host.cwd, 'first'))).toBe(true);

  // Moving the selection to the row confirms that the user has seen the new prompt.
  await dashboard.pressAndWait('G', () => /^› {3}job/.test(dashboard.selectedRow));
  await dashboard.pressAndWait('n', 'Denied in job');
  expect(existsSync(join(host.cwd, 'second'))).toBe(false);
});

test('as context usage nears its limit, a warning with a suggested action precedes the alert', async () => {
  const host = await createAgentHost();
  await host.runOrThrow('run', '--name', 'job', '--agent', 'claude', 'TOKENS<<400000>> SAY<<one>>');
  const dashboard = await DashboardTerminal.open(host);
  const colors = new Set<number>();
  const waitForContextUsage = async (percent: number, bar: string) => {
    await dashboard.waitForScreen(new RegExp(`✓ done.* ${bar} +${percent}%`));
    colors.add(dashboard.getCell(bar).getFgColor());
    return dashboard.screen;
  };
  expect(await waitForContextUsage(40, '▰▰▰▱▱▱▱▱')).not.toMatch(/%!|Compact/);

  await dashboard.pressAndWait('G', () => dashboard.selectedRow.includes('40%'));
  await host.runOrThrow('send', 'job', 'TOKENS<<720000>> SAY<<two>>');
  expect(await waitForContextUsage(72, '▰▰▰▰▰▰▱▱')).toMatch(
    /72%![^]*context window is 72% full.*\n +Compact it, or start a new conversation/,
  );
  expect((await host.listInboxItems()).filter(({ kind }) => kind === 'context')).toEqual([]);

  await host.runOrThrow('send', 'job', 'TOKENS<<900000>> SAY<<three>>');
  await waitForContextUsage(90, '▰▰▰▰▰▰▰▱');
  await dashboard.waitForScreen(/job +▲ alert +its context window is 90% full: compact it/);
  expect(colors.size).toBe(3);
});

test('when an action fails, the previous view is restored and the reason is shown', async () => {
  const { laptop, build: server } = await createSshHosts();
  rmSync(join(server.bin, 'fleet-hostd'));
  server.writeFile('fleet/releases', 'in the way');
  laptop.createRepository({ '.fleet.toml': 'setup = "until [ -e ~/go ]; do sleep 0.1; done; exit 7"\n' });
  laptop.configureScriptAgents({ fixer: 'exec cat' });
  const { build, disconnect, freeze } = await addControllableLink(laptop);
  await laptop.startPane('home', 'echo at home; exec cat');
  await build.startPane('far', 'echo far away; exec cat');
  const dashboard = await DashboardTerminal.open(laptop);
  await dashboard.waitForScreen(/far +· running[^]*at home/);
  const expectRollback = async (reason: RegExp) => {
    expect(await dashboard.waitForScreen(reason)).toContain('─ home');
    expect(dashboard.selectedRow).toContain('home');
    await dashboard.waitForScreen('at home');
  };

  // Installing on a host fails.
  await dashboard.pressAndWait('H', 'Add a host');
  await dashboard.pressAndWait(`gpu${TAB}build${ENTER}`, () =>
    dashboard.frames.some((frame) => /› gpu +↻ adding/.test(frame)),
  );
  await expectRollback(/✗ +gpu was not added: .*fleet cannot be installed/);
  expect(dashboard.screen).not.toContain('↻ adding');

  // A setup command fails.
  await dashboard.pressAndWait('f', 'Start a fan');
  await dashboard.pressAndWait(`fix it${TAB}fixer${ENTER}`, /setup: until .* exit 7/);
  await dashboard.pressAndWait(`yes${ENTER}`, /fixer +↻ setting up/);
  await dashboard.waitForScreen(() => /fix-it +fan of 1/.test(dashboard.selectedRow));
  laptop.writeFile('home/go', '');
  await expectRollback(/✗ +The fan failed: fix-it\/fixer did not start: .*7/);
  expect(await dashboard.pressAndWait('f', 'Start a fan')).toMatch(/Prompt +fix it/);
  await dashboard.pressAndWait(ESCAPE, 'q quit');

  // Switching panes fails. The switch is shown immediately, although the host does not respond.
  freeze();
  await dashboard.pressAndWait('G', '─ build:far');
  expect(dashboard.selectedRow).toContain('far');
  disconnect();
  await expectRollback(/✗ +Cannot switch to build:far: /);
});

test('fifty rapid switches end on the correct pane, with one open stream and no leaks', async () => {
  const host = new TestHost();
  const names = ['p0', 'p1', 'p2', 'p3', 'p4'];
  await Promise.all(names.map((name) => host.startPane(name, buildCounterScript(`from-${name}`))));
  const proxy = await RecordingProxy.open(host);
  const dashboard = await DashboardTerminal.open(host, { env: proxy.env });
  await dashboard.waitForScreen('from-p0');

  // Each of the first fifty keys waits only for the selection to move. Fifty more then arrive in one read.
  const keys = `${'jjjjkkkk'.repeat(6)}jj`;
  let index = 0;
  for (const key of keys) {
    index += key === 'j' ? 1 : -1;
    await dashboard.pressAndWait(key, () => dashboard.selectedRow.includes(`p${index}`));
  }
  await dashboard.waitForScreen('from-p2');
  await dashboard.pressAndWait(`${'kj'.repeat(24)}jj`, 'from-p4');
  expect(dashboard.selectedRow).toContain('p4');
  const mismatchedFrames = dashboard.frames.filter((frame) =>
    [...frame.matchAll(/from-(p\d)/g)].some(([, name]) => !frame.includes(`─ ${name} `)),
  );
  expect(mismatchedFrames).toEqual([]);
  expect(proxy.allPreviewIds.size).toBeGreaterThan(50);
  expect([[...proxy.openPreviews.values()], proxy.maxConcurrentPreviews, proxy.connectionCount]).toEqual([
    ['p4'],
    1,
    1,
  ]);

  // All five panes keep printing, and the daemon must send nothing on the closed streams.
  const from = proxy.receivedStreamIds.length;
  const count = getLastCount(dashboard.screen, 'from-p4');
  await dashboard.waitForScreen((screen) => getLastCount(screen, 'from-p4') > count + 10);
  const streams = [...new Set(proxy.receivedStreamIds.slice(from))].filter((id) => proxy.allPreviewIds.has(id));
  expect(streams).toEqual([...proxy.openPreviews.keys()]);
});
