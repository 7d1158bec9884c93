import { execFileSync } from 'node:child_process';
import { createDecipheriv, createECDH, type ECDH, hkdfSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openPairedPage } from '../../support/browser.ts';
import { TestHost } from '../../support/test-host.ts';

/** Decrypts a message of one record, as RFC 8291 specifies for a browser. */
function decryptMessage(body: Buffer, curve: ECDH, authSecret: Buffer): string {
  const [salt, senderKey, record] = [body.subarray(0, 16), body.subarray(21, 86), body.subarray(86)];
  const keyInfo = Buffer.concat([Buffer.from('WebPush: info\0'), curve.getPublicKey(), senderKey]);
  const keyMaterial = Buffer.from(hkdfSync('sha256', curve.computeSecret(senderKey), authSecret, keyInfo, 32));
  const deriveBytes = (name: string, length: number) =>
    Buffer.from(hkdfSync('sha256', keyMaterial, salt, `Content-Encoding: ${name}\0`, length));
  const decipher = createDecipheriv('aes-128-gcm', deriveBytes('aes128gcm', 16), deriveBytes('nonce', 12));
  decipher.setAuthTag(record.subarray(-16));
  const padded = Buffer.concat([decipher.update(record.subarray(0, -16)), decipher.final()]);
  return padded.subarray(0, padded.lastIndexOf(2)).toString();
}

/** Starts a push service whose certificate the gateway of `host` trusts. */
async function startPushService(host: TestHost) {
  const [keyPath, certificatePath] = [join(host.root, 'key.pem'), join(host.root, 'certificate.pem')];
  const options =
    'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=push -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...options.split(' '), '-keyout', keyPath, '-out', certificatePath], { stdio: 'pipe' });
  host.env.NODE_EXTRA_CA_CERTS = certificatePath;
  const [curve, authSecret] = [createECDH('prime256v1'), randomBytes(16)];
  const keys = { p256dh: curve.generateKeys('base64url'), auth: authSecret.toString('base64url') };
  const service = { status: 201, messages: [] as { text: string; authorization?: string }[] };
  const server = createServer(
    { key: readFileSync(keyPath), cert: readFileSync(certificatePath) },
    (request, response) => {
      void request.toArray().then((chunks) => {
        const text = decryptMessage(Buffer.concat(chunks), curve, authSecret);
        response.writeHead(service.status).end();
        service.messages.push({ text, authorization: request.headers.authorization });
      });
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return {
    service,
    subscription: { endpoint: `https://127.0.0.1:${(server.address() as AddressInfo).port}/push`, keys },
  };
}

test('the app is installable, and a new item arrives by Web Push only while no page is in view', async () => {
  const host = new TestHost();
  host.writeConfig('[notify]\ncommand = "touch announced"\n');
  const { service, subscription } = await startPushService(host);
  const page = await openPairedPage(host, { path: '/settings' });
  const devTools = await page.context().newCDPSession(page);
  const { installabilityErrors } = await devTools.send('Page.getInstallabilityErrors');
  expect(installabilityErrors.filter(({ errorId }) => errorId !== 'in-incognito')).toEqual([]);
  const { errors, data } = await devTools.send('Page.getAppManifest');
  expect(errors).toEqual([]);
  for (const { src } of JSON.parse(data!).icons)
    expect((await page.request.get(src)).headers()['content-type']).toBe('image/png');

  // Chromium subscribes only with its vendor's service, so this one call is replaced.
  await page.context().grantPermissions(['notifications']);
  await page.evaluate(`PushManager.prototype.subscribe = async (options) => {
    window.serverKey = options.applicationServerKey;
    return { toJSON: () => (${JSON.stringify(subscription)}) };
  }, 0`);
  let registrationId = '';
  devTools.on('ServiceWorker.workerRegistrationUpdated', ({ registrations }) => {
    registrationId = registrations[0]?.registrationId ?? registrationId;
  });
  await devTools.send('ServiceWorker.enable');
  await page.getByRole('button', { name: 'Turn on' }).click();
  await page.getByRole('button', { name: 'Turn off' }).waitFor();

  await host.startPane('seen', 'fleet report blocked --kind permission --message "Bash: make"; exec cat');
  await expect.poll(() => existsSync(join(host.home, 'announced'))).toBe(true);
  // A headless page is always visible.
  await page.evaluate(
    `Object.defineProperty(document, 'hidden', { value: true }), document.dispatchEvent(new Event('visibilitychange'))`,
  );
  // The button is enabled after a round trip, so the daemon then knows that the page is hidden.
  await page.getByRole('link', { name: 'Inbox' }).click();
  await page.getByRole('button', { name: 'Approve' }).click({ trial: true });
  await host.startPane('away', 'fleet report blocked --kind permission --message "Bash: make deploy"; exec cat');
  await expect.poll(() => service.messages.length).toBeGreaterThan(0);
  const [{ text, authorization }] = service.messages;
  expect(JSON.parse(text)).toMatchObject({ title: 'away needs you', body: 'Bash: make deploy' });
  expect(authorization).toMatch(new RegExp(`^vapid t=.+, k=${await page.evaluate<string>('window.serverKey')}$`));

  await expect.poll(() => registrationId).not.toBe('');
  // `getNotifications` deletes a notification that Chromium has stored but not yet shown, so it must not be polled.
  const worker = page.context().serviceWorkers()[0] ?? (await page.context().waitForEvent('serviceworker'));
  await worker.evaluate(`self.shown = new Promise((resolve) => {
    const showNotification = registration.showNotification.bind(registration);
    registration.showNotification = (...args) => showNotification(...args).then(resolve);
  }), 0`);
  await devTools.send('ServiceWorker.deliverPushMessage', {
    origin: new URL(page.url()).origin,
    registrationId,
    data: text,
  });
  const listTitles = 'shown.then(() => registration.getNotifications()).then((list) => list.map(({ title }) => title))';
  expect(await worker.evaluate(listTitles)).toEqual(['away needs you']);

  service.status = 410;
  await host.startPane('last', 'fleet report done; exec cat');
  await expect.poll(async () => (await host.runJson('web', 'devices')).devices[0].push).toBe(false);
  expect(service.messages.map((message) => JSON.parse(message.text).title)).toEqual(['away needs you', 'last is done']);
});
