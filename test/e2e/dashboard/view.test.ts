import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import type { OverviewChange } from '#protocol/methods/inbox';
import { TestHost } from '../../support/test-host.ts';
import { Tmux } from '../../support/tmux.ts';
import { startPasswordServer } from '../host-setup/password-server.ts';
import { PALETTES } from './svg.ts';
import { ENTER, ESCAPE, TAB, DashboardTerminal } from './dashboard-terminal.ts';

const APPROVAL_SCRIPT =
  'fleet report blocked --kind permission --message "$1"; read x; fleet report done --message "got $x"; exec cat';

function configureApprovalAgent(host: TestHost): void {
  const command = JSON.stringify(['sh', '-c', APPROVAL_SCRIPT, 'sh', '{prompt}']);
  host.writeConfig(`[agents.asker]\ncommand = ${command}\napprove_keys = "yes\\r"\ndeny_keys = "no\\r"\n`);
}

test('keys reply, snooze, dismiss, kill, resume, remove and filter, and the preview does not affect the pane', async () => {
  const host = new TestHost();
  const script =
    'fleet report blocked --kind question --message "Which?"; read x; fleet report done --message "took $x"';
  await host.startPane('asks', `${script}; while read x; do echo "$x: $(stty size)"; done`, '--size', '133x41');
  await host.startPane('other', 'fleet report error --message broke; exec cat');
  await host.waitForInbox(({ items }) => items.length === 2);
  const dashboard = await DashboardTerminal.open(host);
  await dashboard.waitForScreen('asks has a question');

  // Pasted characters are not interpreted as key bindings.
  dashboard.typeKeys('\x1b[200~xyq\x1b[201~');
  await dashboard.pressAndWait('r', /Reply to asks[^]*Which\?/);
  await dashboard.pressAndWait(`blue 青X\x7f\x01\x1b[200~light \x1b[201~${ENTER}`, () =>
    dashboard.selectedRow.includes('took light blue 青'),
  );
  await dashboard.pressAndWait('G', () => dashboard.selectedRow.includes('other'));
  await dashboard.pressAndWait('k', /─ asks/);
  await host.runOrThrow('send', 'asks', 'size');
  await dashboard.waitForScreen('size: 41 133');
  expect((await host.listInboxItems()).map(({ state }) => state)).toEqual(['error', 'done']);

  await dashboard.pressAndWait('s', 'Snooze asks');
  await dashboard.pressAndWait(`soon${ENTER}`, '"soon" is not a duration');
  await dashboard.pressAndWait('s', 'Snooze asks');
  await dashboard.pressAndWait(ENTER, '1 snoozed');
  await dashboard.pressAndWait('jd', 'Nothing needs you');

  await dashboard.pressAndWait('x', 'Kill other?');
  await dashboard.pressAndWait('n', 'q quit');
  expect(await host.getPane('other')).toMatchObject({ alive: true });
  await dashboard.pressAndWait('x', 'Kill other?');
  await dashboard.pressAndWait('y', /other +■ killed/);
  await dashboard.pressAndWait('R', 'Resumed other');
  await dashboard.waitForScreen('Inbox 1');
  await host.runOrThrow('kill', 'other');
  await dashboard.waitForScreen('■ killed');
  await dashboard.pressAndWait('X', 'Remove other?');
  await dashboard.pressAndWait('y', 'Panes 1 ');

  await dashboard.pressAndWait('/nope', 'No pane matches');
  await dashboard.pressAndWait(`\x15DONE${ENTER}`, /Panes 1 of 1 +\/DONE/);
  await dashboard.pressAndWait(ESCAPE, 'Panes 1 ─');
  await dashboard.pressAndWait('q', /left with 0\nas it was/);
  const { modes, buffer } = dashboard.terminal;
  expect([buffer.active.type, modes.mouseTrackingMode, modes.bracketedPasteMode, modes.wraparoundMode]).toEqual([
    'normal',
    'none',
    false,
    true,
  ]);
});

test('rows keep their position while others are added and removed, and a click or key acts on the rendered row', async () => {
  const host = new TestHost();
  configureApprovalAgent(host);
  await host.startPane('m-result', 'fleet report done; exec cat');
  await host.startPane('z-last', 'exec cat');
  const dashboard = await DashboardTerminal.open(host);
  await dashboard.waitForScreen(/m-result +✓ done[^]*z-last/);
  await dashboard.pressAndWait('g', () => dashboard.lines[2]!.startsWith('› m-result'));
  const paneLine = dashboard.findPosition('Panes 2').y;

  await host.runOrThrow('run', '--name', 'a-first', '--agent', 'asker', 'drop the table');
  await dashboard.waitForScreen('1 needs you');
  expect(dashboard.lines.slice(2, 4)).toEqual([
    expect.stringMatching(/^› m-result/),
    expect.stringMatching(/a-first +◆/),
  ]);
  expect(dashboard.findPosition('Panes 3').y).toBe(paneLine);
  await dashboard.pressAndWait('y', 'm-result asks for no approval');

  // Another client closes the selected prompt. The selection must not move to the next prompt.
  await host.runOrThrow('run', '--name', 'b-second', '--agent', 'asker', 'format the disk');
  await dashboard.waitForScreen('2 need you');
  await dashboard.pressAndWait('j', 'a-first needs your approval');
  await host.runOrThrow('kill', 'a-first');
  await dashboard.waitForScreen('1 needs you');
  expect(dashboard.selectedRow).toContain('a-first');
  await dashboard.pressAndWait('y', 'a-first is not running');
  expect(await host.getPane('b-second')).toMatchObject({ state: 'blocked' });

  dashboard.click('b-second asks');
  await dashboard.waitForScreen('b-second needs your approval');
  dashboard.click('approve');
  await dashboard.waitForScreen('got yes');
  await dashboard.resize(60, 15);
  await host.runOrThrow('run', '--name', 'c-long', '--agent', 'asker', `${'harmless '.repeat(30)}; rm -r src`);
  await dashboard.waitForScreen('c-long asks');
  expect(await dashboard.pressAndWait(TAB, 'shows all')).not.toContain('rm -r src');
  await dashboard.pressAndWait('y', /Approve this in c-long\?[^]*rm -r src/);
  expect(await host.getPane('c-long')).toMatchObject({ state: 'blocked' });
  await dashboard.pressAndWait('y', 'Approved in c-long');
  await dashboard.resize(100, 30);
  await dashboard.waitForScreen(/c-long +✓ done[^]*c-long +✓ done/);
  dashboard.click('z-last');
  await dashboard.waitForScreen('─ z-last');
  await dashboard.pressAndWait('\x1b[<64;5;5M', '─ m-result');
  await dashboard.pressAndWait('h', /\+ \S+ +✓ 3 done +· 1 running +■ 1 killed/);
});

test('the layout fits each size and theme, aligns wide characters, and shows agent output as plain text', async () => {
  const host = new TestHost();
  const escapeSequences = String.raw`\e]2;owned\a\e]8;;http://example.com\e\\link\e]8;;\e\\ \e]52;c;aGk=\a\e[6n\e[32mgreen\e[m`;
  await host.startPane(
    '日本語',
    `fleet report working --progress 40 --message "${'テスト🎉é'.repeat(30)}"; stty -echo; printf '${escapeSequences}'; exec cat`,
  );
  await host.startPane('plain', `fleet report working --message "${'x'.repeat(300)}"; exec cat`);
  const [dark, light, unknown, mono] = await Promise.all([
    DashboardTerminal.open(host, { cols: 200, rows: 50 }),
    DashboardTerminal.open(host, { palette: PALETTES.light }),
    DashboardTerminal.open(host, { palette: null }),
    DashboardTerminal.open(host, { env: { NO_COLOR: '1' } }),
  ]);
  for (const dashboard of [dark, light, unknown, mono]) {
    await dashboard.waitForScreen(/xxx[^]*40% テスト/);
    await dashboard.pressAndWait('G', 'link green');
    expect(dashboard.output).not.toMatch(/owned|example\.com|\x1b\]52|\x1b\[6n/);
  }
  expect([dark, light, unknown].map((dashboard) => dashboard.getCell('›').getBgColor())).toEqual([237, 254, -1]);
  expect([unknown, mono].every((dashboard) => dashboard.getCell('›').isInverse())).toBe(true);
  expect([dark.getCell('green').getFgColor(), mono.output.match(/\x1b\[0(;[127])*;[349]\d/)]).toEqual([2, null]);

  // When only time passes, only the age cells are redrawn.
  const from = light.output.length;
  const frames = light.frames.length;
  await light.waitForScreen(() => light.frames.length >= frames + 2);
  expect(light.output.slice(from).replace(/\x1b\[[\d;?]*[A-Za-z]/g, '')).toMatch(/^(\s*\d+[sm]\s*)+$/);

  for (const [cols, rows] of [
    [141, 20],
    [80, 24],
    [61, 15],
    [60, 15],
  ] as const) {
    expect(await dark.resize(cols, rows)).toMatch(/Inbox[^]*Panes 2[^]*q quit/);
    const findAgeEndColumn = (name: string) => {
      const line = dark.terminal.buffer.active.getLine(
        dark.lines.findIndex((each) => each.includes(`${name} `) && each.includes('working')),
      )!;
      const cells = Array.from({ length: cols }, (_, x) => line.getCell(x)!.getChars());
      return cells.findLastIndex((cell, x) => /\d[sm]/.test(cells[x - 1] + cell));
    };
    expect(findAgeEndColumn('日本語')).toBe(findAgeEndColumn('plain'));
    expect([findAgeEndColumn('plain') > 50, dark.screen.includes('link green')]).toEqual([true, true]);
  }
});

test('in tmux, Enter attaches and detaching returns to the dashboard, repeatedly', async () => {
  const host = new TestHost();
  await host.startPane('echo', 'echo ready; exec cat');
  expect(await host.runOrThrow()).toBe(await host.runOrThrow('status'));
  const terminal = await Tmux.open(host, { cols: 80, rows: 24 });
  await terminal.enterLine('fleet');
  for (let round = 0; round < 12; round++) {
    await terminal.waitForScreen(/─ echo[^]*ready/);
    await terminal.pressKeys('Enter');
    await terminal.waitForScreen(async () => (await terminal.expandFormat('#T')).endsWith('(fleet)'));
    await terminal.pressKeys('C-\\', 'd');
  }
  await terminal.waitForScreen(/─ echo[^]*ready/);
  await terminal.pressKeys('C-z');
  await terminal.waitForScreen('Stopped');
  await terminal.enterLine('fg');
  await terminal.waitForScreen('q quit');
  await terminal.pressKeys('q');
  await terminal.waitForScreen(/\$\s*$/);
  expect((await terminal.captureAllLines()).join('\n')).not.toContain('Warning');
  expect(await terminal.expandFormat('#{alternate_on} #{mouse_standard_flag} #{cursor_flag} #{wrap_flag}')).toBe(
    '0 0 1 1',
  );
});

test('adding a host prompts for its password in the dashboard, and never displays it', async () => {
  const [build, laptop] = [new TestHost(), new TestHost()];
  const { port, hostKey } = await startPasswordServer(build, { password: ' correct horse ', code: '27182818' });
  const knownHosts = laptop.writeFile('known_hosts', `[127.0.0.1]:${port} ${hostKey}\n`);
  const settings = `HostName 127.0.0.1\nPort ${port}\nPubkeyAuthentication no\nIdentityFile none\nUserKnownHostsFile "${knownHosts}"\n`;
  laptop.writeFile(
    'bin/ssh',
    `#!/bin/sh\nexec /usr/bin/ssh -F '${laptop.writeFile('config', settings)}' "$@"\n`,
    0o755,
  );
  const dashboard = await DashboardTerminal.open(laptop);
  await dashboard.pressAndWait('H', 'Add a host');
  await dashboard.pressAndWait(`build${ENTER}`, 'password:');
  await dashboard.pressAndWait(' correct horse ', '•'.repeat(15));
  await dashboard.pressAndWait(ENTER, 'Code:');
  await dashboard.pressAndWait(`27182818${ENTER}`, 'Linked to build');
  expect(dashboard.selectedRow).toMatch(/build +no panes/);
  expect(dashboard.output).not.toMatch(/horse|2718/);
});

test('a long list scrolls, and the overview stream sends only deltas', async () => {
  const count = process.env.FLEET_FULL_SIZE ? 256 : 24;
  const host = new TestHost();
  for (let from = 1; from <= count; from += 8) {
    await Promise.all(
      Array.from({ length: 8 }, (_, n) => host.startPane(`job-${from + n}`, `echo screen ${from + n}.; exec cat`)),
    );
  }
  const dashboard = await DashboardTerminal.open(host, { cols: 80, rows: 24 });
  expect(await dashboard.waitForScreen('screen 1.')).toMatch(new RegExp(`Panes ${count} +↓ ${count - 7} more`));
  expect(await dashboard.pressAndWait('G', `screen ${count}.`)).toContain(`↑ ${count - 7} more`);
  await dashboard.pressAndWait('\x1b[5~', `screen ${count - 7}.`);
  await dashboard.pressAndWait('/job-12\r', 'screen 12.');
  await dashboard.pressAndWait(TAB, 'Nothing needs you');

  const connection = new Connection(new DuplexTransport(connect((await host.getDaemonStatus()).socket)), {
    side: 'dialer',
  });
  onTestFinished(() => connection.close());
  const changes: OverviewChange[] = [];
  connection.open({ method: 'overview', params: {} }, (change) => void changes.push(change as OverviewChange));
  await expect.poll(() => changes[0]?.panes).toHaveLength(count);
  await host.runOrThrow('report', 'done', '--pane', 'job-3');
  await expect.poll(() => changes.at(-1)?.items).toHaveLength(1);
  expect(changes.at(-1)).toMatchObject({
    panes: [[expect.any(String), { name: 'job-3', state: 'done' }]],
    items: [[expect.any(String), { pane: 'job-3' }]],
  });
});
