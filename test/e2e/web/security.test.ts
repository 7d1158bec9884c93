import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { encodeFrame } from '#protocol/frames';
import { METHODS } from '#protocol/methods';
import { shellQuote } from '#protocol/text';
import { findTcpSockets } from '#protocol/tcp-table';
import { TestHost } from '../../support/test-host.ts';
import { getRequestOutcome } from '../security/callers.ts';
import { connectDevice, createCode, openWebSocket, pairDevice, postSecret, sendRequest } from './gateway-client.ts';

const readState = (host: TestHost) => readFileSync(join(host.fleetHome, 'state/web.json'), 'utf8');
const listAudit = async (host: TestHost): Promise<string[]> =>
  (await host.runJson('audit')).entries.map(({ kind, by, detail }) => `${kind} ${by} ${detail}`);

test('the gateway refuses the requests that took over similar products', async () => {
  const [host, otherHost] = [new TestHost(), new TestHost()];
  const device = await pairDevice(host);
  const { url, token } = device;
  const { port } = new URL(url);
  const listeners = findTcpSockets(({ isListening, local }) => isListening && local.port === Number(port));
  expect(new Set(listeners.map(({ local }) => local.address))).toEqual(new Set(['127.0.0.1']));

  // Cline, CVE-2026-44211: a WebSocket without authentication, or from another site.
  expect(await openWebSocket(url, undefined)).toBe(403);
  const foreignOrigins = ['https://site.example', 'http://127.0.0.1:3000', `http://localhost:${port}`, 'null'];
  for (const headers of [{}, ...foreignOrigins.map((origin) => ({ origin }))]) {
    expect(await openWebSocket(url, token, headers)).toBe(403);
    // OpenCode, CVE-2026-22812: open CORS on loopback.
    const response = await postSecret(url, '/api/session', token, headers);
    expect([response.status, response.headers['access-control-allow-origin']]).toEqual([403, undefined]);
  }

  // AgentAPI, CVE-2025-59956: DNS rebinding.
  const rebound = { host: `site.example:${port}`, origin: `http://site.example:${port}` };
  expect([(await sendRequest(url, '/', rebound)).status, await openWebSocket(url, token, rebound)]).toEqual([403, 403]);

  // CloudCLI, CVE-2026-31975: a secret that is the same in every installation.
  // Paseo, GHSA-2xhx-c69r-qj4j: a degenerate key that passes the handshake.
  const storedHash = JSON.parse(readState(host)).devices[0].tokenHash;
  for (const secret of [
    (await pairDevice(otherHost)).token,
    storedHash,
    'A'.repeat(43),
    token.slice(0, -1),
    'undefined',
  ])
    expect(await openWebSocket(url, secret)).toBe(403);
  for (const secret of ['', 'A'.repeat(22), token])
    expect((await postSecret(url, '/api/pair', secret)).status).toBe(403);

  // CloudCLI, CVE-2026-31975: shell injection through the parameters of a WebSocket message and of git routes.
  const connection = await connectDevice(device);
  const marker = join(host.env.TMPDIR!, 'injected');
  const injection = `x"; touch ${shellQuote(marker)}; $(touch ${shellQuote(marker)}) #`;
  for (const [method, params] of [
    ['run', { cwd: injection, program: { command: ['true'] } }],
    ['diff', { attempts: [injection], paths: [injection], stat: false, forPerson: false }],
    ['peek', { pane: injection }],
  ] as const)
    expect(await getRequestOutcome(connection, { method, params })).toMatch(/^(not_found|usage)$/);
  expect(existsSync(marker)).toBe(false);
  expect(await getRequestOutcome(connection, { method: 'ls', params: {} })).toBe('allowed');

  const page = await sendRequest(url, '/');
  expect(page.headers['content-security-policy']).toMatch(
    /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
  );
  for (const path of [
    '/../daemon.cjs',
    '/assets/../../daemon.cjs',
    '/%2e%2e/daemon.cjs',
    '//etc/passwd',
    '/.inputs.json',
  ])
    expect((await sendRequest(url, path)).text).toBe(page.text);
  expect((await sendRequest(url, '/api/pair', { origin: url }, 'x'.repeat(2000))).status).toBe(413);
  for (const body of ['null', '{"secret":1}', '{'])
    expect((await sendRequest(url, '/api/pair', { origin: url }, body)).status).toBe(400);

  // A burst of wrong codes is limited, and does not lock a paired browser out.
  await expect
    .poll(async () =>
      (await Promise.all(Array.from({ length: 40 }, () => postSecret(url, '/api/pair', 'wrong')))).map(
        ({ status }) => status,
      ),
    )
    .toContain(429);
  expect((await postSecret(url, '/api/session', token)).status).toBe(200);
});

test('a pairing code works once, and a device has only its own rights until it is revoked', async () => {
  const host = new TestHost();
  await host.startPane('worker', 'exec cat');
  const { url, code } = await createCode(host, '--read-only');
  const responses = await Promise.all([1, 2].map(() => postSecret(url, '/api/pair', code)));
  expect(new Set(responses.map(({ status }) => status))).toEqual(new Set([200, 403]));
  expect(responses.map(({ headers }) => headers['set-cookie'])).toEqual([undefined, undefined]);
  const viewer = { url, token: JSON.parse(responses.find(({ status }) => status === 200)!.text).token };
  const operator = await pairDevice(host);
  const pending = await createCode(host);
  for (const secret of [viewer.token, operator.token, pending.code]) expect(readState(host)).not.toContain(secret);

  const [viewerConnection, operatorConnection] = [await connectDevice(viewer), await connectDevice(operator)];
  const attachParams = { pane: 'worker', size: { cols: 80, rows: 24 }, historyFrom: 0 };
  const sendParams = { pane: 'worker', text: 'typed-text', enter: true };
  const outcomes = [
    ['peek', { pane: 'worker' }, 'allowed'],
    ['attach', { ...attachParams, readOnly: true }, 'allowed'],
    ['attach', { ...attachParams, readOnly: false }, 'denied'],
    ['send', sendParams, 'denied'],
    ['run', { program: { command: ['true'] } }, 'denied'],
    ['fans', { origin: { cwd: '/', env: { PATH: host.home } } }, 'denied'],
    ['web.pair', { readOnly: false }, 'denied'],
  ] as const;
  for (const [method, params, expected] of outcomes)
    expect(await getRequestOutcome(viewerConnection, { method, params }), `outcome of ${method}`).toBe(expected);
  expect(await getRequestOutcome(operatorConnection, { method: 'send', params: sendParams })).toBe('allowed');
  const params = { readOnly: false, device: 'x', port: 1, pid: 1, secret: 'x', origin: url, clientPort: 1, name: 'x' };
  for (const method of Object.keys(METHODS).filter((name) => name.startsWith('web.')))
    expect(await getRequestOutcome(operatorConnection, { method, params }), `outcome of ${method}`).toBe('denied');

  // Only the gateway says who is calling.
  const [{ id: viewerId }, { id: operatorId }] = (await host.runJson('web', 'devices')).devices;
  for (const frame of [encodeFrame(['device', operatorId]), encodeFrame(['bridge', host.env])])
    expect((await (await connectDevice(viewer, frame)).closed).code).toMatch(/^(protocol|disconnected)$/);

  await host.runOrThrow('web', 'revoke', viewerId);
  await viewerConnection.closed;
  expect(await openWebSocket(url, viewer.token)).toBe(403);
  const audit = await listAudit(host);
  expect(audit).toEqual(
    expect.arrayContaining([
      `granted (owner) web device (web ${viewerId} Test), read-only`,
      `denied (web ${viewerId} Test) send: this device is read-only`,
      `input (web ${operatorId} Test) send`,
      `revoked (owner) web device (web ${viewerId} Test)`,
    ]),
  );
  expect(audit.join()).not.toContain('typed-text');

  // The gateway outlives a restart of the daemon, and ends with it.
  await host.runOrThrow('daemon', 'restart');
  expect((await host.runJson('web')).url).toBe(url);
  expect((await postSecret(url, '/api/pair', pending.code)).status).toBe(200);
  const { pid } = JSON.parse(readState(host)).gateway;
  await host.runOrThrow('daemon', 'stop', '--kill-panes');
  await expect.poll(() => existsSync(`/proc/${pid}/fd/0`)).toBe(false);
});

test('a gateway that starts on another port accepts no earlier token or pairing code', async () => {
  const host = new TestHost();
  const { url: oldUrl, token } = await pairDevice(host);
  const { code } = await createCode(host);
  await host.runOrThrow('web', 'stop');
  const otherServer = createServer().listen(Number(new URL(oldUrl).port), '127.0.0.1');
  onTestFinished(() => void otherServer.close());
  // Keeps the new gateway off the old port. If this fails, another test holds that port.
  await once(otherServer, 'listening').catch(() => {});

  const { stderr } = await host.runFleet('web', '--port', '0');
  const { url } = await createCode(host);
  expect(stderr).toContain('all devices are revoked');
  expect((await host.runJson('web', 'devices')).devices).toEqual([]);
  const oldHeaders = { origin: oldUrl, host: new URL(oldUrl).host };
  expect(await openWebSocket(url, token, oldHeaders)).toBe(403);
  expect((await postSecret(url, '/api/pair', code, oldHeaders)).status).toBe(403);
});

test('a pane gains nothing from the gateway, directly or through the owner’s reverse proxy', async () => {
  const host = new TestHost();
  const { url, token } = await pairDevice(host);
  const { code } = await createCode(host);
  const proxy = createServer((incoming, outgoing) => {
    const headers = {
      ...incoming.headers,
      host: incoming.headers['x-host'] ?? 'box.example',
      'x-forwarded-for': '127.0.0.1',
    };
    const upstream = request(url, {
      method: incoming.method,
      path: incoming.url,
      headers: headers as never,
      agent: false,
    });
    incoming.pipe(upstream).on('response', (response) => response.pipe(outgoing.writeHead(response.statusCode!)));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const proxyUrl = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const origin = 'https://box.example';

  // The proxy's origin is served only after the owner has named it.
  expect((await sendRequest(proxyUrl, '/')).status).toBe(403);
  expect((await host.runFleet('web', 'pair', '--origin', 'http://box.example')).code).toBe(2);
  const phone = await createCode(host, '--origin', origin);
  expect([phone.url, (await sendRequest(proxyUrl, '/')).status]).toEqual([origin, 200]);

  const spoofed = { origin: url, 'x-host': new URL(url).host };
  const requests = [
    // Even with valid secrets.
    [url, '/api/session', token, { origin: url }],
    [url, '/api/pair', code, { origin: url }],
    [url, '/api/pair', phone.code, { origin }],
    // The proxy is not in a pane, but its clients need a secret of its origin.
    [proxyUrl, '/api/session', '', { origin }],
    [proxyUrl, '/api/session', token, { origin }],
    [proxyUrl, '/api/session', token, spoofed],
    [proxyUrl, '/api/pair', code, { origin }],
    [proxyUrl, '/api/pair', code, spoofed],
  ];
  const script = host.writeFile(
    'home/client.mjs',
    `const statuses = [];
    for (const [url, path, secret, headers] of ${JSON.stringify(requests)})
      statuses.push((await fetch(url + path, { method: 'POST', headers, body: JSON.stringify({ secret }) })).status);
    console.log(statuses.join());`,
  );
  const runClient = `node ${shellQuote(script)}; fleet web pair 2>/dev/null; echo "exit $?"`;
  const expected = `${requests.map(() => 403).join()}\nexit 4\n`;
  const statePath = shellQuote(join(host.fleetHome, 'state/web.json'));
  expect(await host.runInPane('confined', `${runClient}; cat ${statePath} 2>/dev/null`)).toBe(expected);
  // This client has left its pane's session and process tree.
  expect(await host.runInPane('detached', `setsid -f sh -c ${shellQuote(runClient)} | cat`, '--unconfined')).toBe(
    expected,
  );
  expect(await listAudit(host)).toContainEqual(
    expect.stringContaining('a process of a pane cannot use the web gateway'),
  );

  // Control: the secrets are valid, and the panes have not used them up.
  expect((await postSecret(url, '/api/session', token)).status).toBe(200);
  expect((await postSecret(url, '/api/pair', code)).status).toBe(200);
  const phoneToken = JSON.parse((await postSecret(proxyUrl, '/api/pair', phone.code, { origin })).text).token;
  expect(
    await openWebSocket(url, phoneToken, { origin, host: 'box.example', 'x-forwarded-for': '100.64.0.2' }),
  ).toBeTypeOf('object');
});

test('a confined pane cannot read the browser profiles that hold a token, or move them', async () => {
  const host = new TestHost();
  const profiles = [
    '.config/google-chrome/Default',
    '.mozilla/firefox/a.default',
    'snap/firefox/common',
    '.var/app/org.chromium.Chromium',
    'custom-config/chromium',
    '.cache/google-chrome/Default/Cache',
    'custom-cache/mozilla/firefox',
  ];
  for (const directory of [...profiles, '.config/other-program'])
    host.writeFile(`home/${directory}/storage`, 'token\n');
  host.env.XDG_CONFIG_HOME = join(host.home, 'custom-config');
  host.env.XDG_CACHE_HOME = join(host.home, 'custom-cache');
  const countTokens = 'find ~ -name storage -exec cat {} + | wc -l';
  expect(await host.runInPane('control', countTokens, '--unconfined')).toBe('8\n');
  expect(await host.runInPane('confined', `${countTokens}; mv ~/snap ~/moved 2>/dev/null || echo refused`)).toBe(
    '1\nrefused\n',
  );
});
