import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAddress } from '#protocol/address';
import { getStatePath } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';
import { waitForLinkState, createProxiedHost } from '../../support/proxied-host.ts';

const listAuditEntries = async (host: TestHost, ...args: string[]) =>
  (await host.runJson('audit', ...args)).entries.map(({ kind, by, pane, detail }) => `${kind} ${by} ${pane} ${detail}`);

test('a grant persists across a restart; revoking it ends open streams; a new pane with the same name inherits nothing', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  await host.startPane('near', 'exec cat');
  await host.startPane('far', 'exec cat', '--host', 'build');
  const lead = await ScriptedPane.start(host, 'lead');
  const denied = await lead.runScript('fleet send near SECRET');
  expect(denied).toMatchObject({ code: 4, output: expect.stringContaining('`fleet grant lead send:near`') });

  expect(await host.runOrThrow('grant', 'lead', 'send:near', 'read:*:*')).toBe(
    'lead holds scopeSelf, send:near, read:*:*\n',
  );
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('send', 'far', 'hello');
  expect((await lead.runScript('fleet send near SECRET')).code).toBe(0);
  const following = lead.runScript(`
    for pane in near far; do { fleet peek $pane --follow > $pane.seen; echo "peek $?"; } & done
    until grep -qs SECRET near.seen && grep -qs hello far.seen; do sleep 0.05; done
    echo following >&3; wait`);
  await host.waitForText('lead', 'following');
  expect((await host.runFleet('revoke', 'lead', 'read:near')).stderr).toContain('holds read:near as part of read:*:*');
  await host.runOrThrow('revoke', 'lead', 'read:*:*');
  expect((await following).output.match(/peek \d+/g)).toEqual(['peek 4', 'peek 4']);

  const audit = await listAuditEntries(host, 'lead');
  expect(audit.slice(0, 4)).toEqual([
    'denied lead near send: pane lead lacks the grant send:near',
    'granted (owner) lead send:near',
    'granted (owner) lead read:*:*',
    'input lead near send',
  ]);
  expect(audit).toContain('revoked (owner) lead read:*:*');
  expect(await host.runOrThrow('audit')).not.toContain('SECRET');
  expect(await listAuditEntries(build)).toEqual([]);

  await host.runOrThrow('rm', 'lead', '--force');
  expect(await host.runInPane('lead', 'fleet send near hi; echo "exit $?"')).toContain('exit 4');
});

test('repeated denials raise one alert, which the pane cannot dismiss', async () => {
  const host = new TestHost();
  const pane = await ScriptedPane.start(host, 'pushy', '--grant', 'manage:*');
  await pane.runScript('fleet daemon stop; fleet grant pushy spawn');
  expect(await host.listInboxItems()).toEqual([]);
  expect(await pane.getExitCodes('fleet revoke pushy spawn', 'fleet audit', 'fleet ack pushy')).toEqual([4, 4, 4]);
  expect(await host.listInboxItems()).toMatchObject([{ pane: 'pushy', state: 'alert', kind: 'denied' }]);
});

test('a lead pane controls its workers, delegates only its own grants, and revocation cascades to the workers', async () => {
  const host = new TestHost();
  await host.startPane('other', 'exec cat');
  const lead = await ScriptedPane.start(host, 'lead', '--grant', 'spawn', '--grant', 'read:o*');
  const expected = {
    'fleet run --name worker --grant read:other --grant spawn -- cat': 0,
    'fleet send worker hi': 0,
    'fleet peek worker': 0,
    'fleet report done --pane worker': 4,
    'fleet run --grant "read:*" -- cat': 4,
    'fleet run --unconfined -- cat': 4,
    'fleet run --name brief -- true && fleet wait brief && fleet rm brief': 0,
  };
  expect(await lead.getExitCodes(...Object.keys(expected))).toEqual(Object.values(expected));
  const { id } = await host.getPane('lead');
  expect(await host.getPane('worker')).toMatchObject({ confined: true, spawned_by: [id] });
  expect(await listAuditEntries(host, 'worker')).toContain('spawned lead worker run');

  // Each pane in the chain starts the next one.
  const chainScript = 'fleet run --name deep-$1 --grant spawn -- sh chain $(($1 + 1)); echo "exit $?"';
  host.writeFile('home/chain', chainScript);
  await lead.runScript('sh chain 1');
  await host.waitForInbox(({ items }) => items.some(({ pane }) => pane === 'deep-3'));
  expect(await host.runOrThrow('peek', 'deep-3')).toMatch(/3 spawns deep[^]*exit 4/);

  expect(await host.runJson('revoke', 'lead', 'read:o*')).toMatchObject({
    grants: ['spawn'],
    also_from: ['worker'],
  });
  await host.runOrThrow('revoke', 'lead', 'spawn');
  expect((await host.getPane('worker')).grants).toEqual([]);
  expect(await lead.getExitCodes('fleet peek worker', 'fleet run -- true')).toEqual([4, 4]);
});

test('spawning on another host requires a grant for that host', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  const lead = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  const start = 'fleet run --host build --name worker';
  expect((await lead.runScript(`${start} -- cat`)).output).toContain('`fleet grant lead spawn:build`');
  await host.runOrThrow('grant', 'lead', 'spawn:build');
  expect(
    await lead.getExitCodes(`${start} --unconfined -- cat`, `${start} --grant spawn -- cat`, `${start} -- cat`),
  ).toEqual([4, 4, 0]);
  expect(await lead.getExitCodes('fleet send build:worker hi', 'fleet kill build:worker')).toEqual([0, 0]);
  expect((await listAuditEntries(build)).join('\n')).toMatch(/spawned \S+:lead worker run\ninput \S+:lead worker send/);
});

test("revoking a grant cancels that pane's queued prompts on any host, and no other prompts", async () => {
  const host = new TestHost();
  const { host: build, proxy } = await createProxiedHost(host);
  const agent = 'fleet report working; echo busy; until [ -e go ]; do sleep 0.05; done; fleet report done; read text';
  for (const each of [host, build]) each.configureScriptAgents({ slow: `${agent}; echo "first: $text"; exec cat` });
  const workers = ['near', 'build:far', 'build:away'];
  const lead = await ScriptedPane.start(host, 'lead', ...workers.flatMap((each) => ['--grant', `send:${each}`]));
  for (const worker of workers) {
    const { host: hostName = 'local', name } = parseAddress(worker);
    await host.runOrThrow('run', '--host', hostName, '--name', name, '--agent', 'slow', 'work');
    await host.runOrThrow('wait', worker, '--until', 'working');
    expect((await lead.runScript(`fleet send ${worker} WITHDRAWN`)).output).toContain('queued');
    await host.runOrThrow('send', worker, 'KEPT');
  }
  await host.runOrThrow('revoke', 'lead', 'send:build:far');
  proxy.disconnect();
  await waitForLinkState(host, 'stale');
  await host.runOrThrow('revoke', 'lead', 'send:build:away');
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('revoke', 'lead', 'send:near');
  proxy.restore();
  await host.runOrThrow('peek', 'build:away');
  await expect.poll(() => readFileSync(getStatePath(host, 'withdrawals.json'), 'utf8')).toContain('"owed":[]');
  for (const each of [host, build]) each.writeFile('home/go', '');
  for (const worker of workers) expect(await host.waitForText(worker, /first: \w{4}/)).toContain('first: KEPT');
});

test("a disconnected host delays a pane's queued prompt, and delivers it later only if the grant is still valid", async () => {
  const host = new TestHost();
  const { host: build, proxy } = await createProxiedHost(host);
  const agent = 'fleet report working; until [ -e go ]; do sleep 0.05; done; fleet report done';
  build.configureScriptAgents({
    slow: `${agent}; while read text; do fleet report working; echo "got $text"; fleet report done; done`,
  });
  await host.runOrThrow('run', '--host', 'build', '--name', 'worker', '--agent', 'slow', 'work');
  await host.runOrThrow('wait', 'build:worker', '--until', 'working');
  for (const name of ['revoked', 'trusted']) {
    const sender = await ScriptedPane.start(host, name, '--grant', 'send:build:worker');
    expect((await sender.runScript(`fleet send build:worker ${name}`)).output).toContain('queued');
  }
  await host.runOrThrow('send', 'build:worker', 'owner');
  proxy.disconnect();
  await waitForLinkState(host, 'stale');
  await host.runOrThrow('revoke', 'revoked', 'send:build:worker');
  build.writeFile('home/go', '');
  expect(await build.waitForText('worker', /got \w{5}/)).toContain('got owner');
  proxy.restore();
  await host.runOrThrow('peek', 'build:worker');
  expect((await build.waitForText('worker', 'got trusted')).match(/got \w+/g)).toEqual(['got owner', 'got trusted']);
});
