import { formatAge } from '#protocol/duration';
import { type ErrorBody, FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { PROGRAMS } from '#protocol/paths';
import { defineCommand, type Invocation, type OptionSpec } from '../../command-line/command.ts';
import { formatLines, formatSanitizedLines, printNotice } from '../../output/print.ts';
import { formatTable } from '../../output/table.ts';

const DEFAULT_PORT = 7717;
const hostUnsupportedHint = 'The page shows every linked host. To serve it from another host, run the command there.';

interface PairingOptions {
  readOnly?: boolean;
  origin?: string;
}

function parsePort(text: string, flag: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new FleetError(
    'usage',
    `${flag} takes a port, not "${text}"`,
    'Pass a number up to 65535; 0 picks a free port.',
  );
}

function parseOrigin(text: string, flag: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const isSecure = url?.protocol === 'https:' || /^http:\/\/(127\.0\.0\.1|localhost)(:\d+)?$/.test(url?.origin ?? '');
  if (url && isSecure && url.href === `${url.origin}/`) return url.origin;
  const hint = 'Write it like https://box.example.ts.net, or like http://127.0.0.1:9000 for an ssh tunnel.';
  throw new FleetError('usage', `${flag} takes an https or loopback origin without a path, not "${text}"`, hint);
}

const PAIRING_OPTIONS: OptionSpec[] = [
  { flags: '--read-only', help: 'the device can watch, and cannot act' },
  { flags: '--origin <url>', help: 'the origin of your reverse proxy or ssh tunnel', parse: parseOrigin },
];

/** Starts the gateway on the first free one of `ports`, and resolves once it has registered with the daemon. */
async function startGateway(ports: number[]): Promise<void> {
  const [{ spawn }, { filterEnvironment }] = await Promise.all([
    import('node:child_process'),
    import('#protocol/keeper-start'),
  ]);
  const { NODE_EXTRA_CA_CERTS } = process.env;
  // The gateway only relays short-lived buffers, for which V8 would otherwise grow its young generation to 48 MiB.
  const child = spawn(process.execPath, ['--max-semi-space-size=1', PROGRAMS.webGateway, ...ports.map(String)], {
    cwd: '/',
    env: { ...filterEnvironment(process.env), NODE_EXTRA_CA_CERTS },
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const { error } = await new Promise<{ error?: ErrorBody }>((resolve, reject) => {
    child.once('message', resolve).once('error', reject);
    child.once('disconnect', () => reject(new FleetError('internal', 'the gateway exited', 'Install fleet again.')));
  });
  if (child.connected) child.disconnect();
  child.unref();
  // With `conflict`, a concurrent `fleet web` has started a gateway.
  if (error && error.code !== 'conflict') throw FleetError.fromBody(error);
}

async function formatQrCode(text: string): Promise<string> {
  const { renderUnicodeCompact } = await import('uqr');
  // Explicit colors, because a scanner needs dark modules on a light background in every terminal theme.
  return renderUnicodeCompact(text, { border: 2 }).replaceAll(/^.+$/gm, '\x1b[38;5;231;48;5;16m$&\x1b[0m');
}

async function printPairingUrl({ options, daemon, print, suggest }: Invocation<PairingOptions>): Promise<void> {
  const { readOnly = false, origin } = options;
  await print(await daemon.call('web.pair', { readOnly, origin }), async ({ url, pairing_url }) =>
    formatLines(
      process.stdout.isTTY && (await formatQrCode(pairing_url)),
      `Open this link within 5 minutes. It pairs one browser${readOnly ? ', read-only' : ''}:`,
      `  ${pairing_url}`,
      `A paired browser finds fleet at ${url}`,
    ),
  );
  suggest(!origin && 'For a phone, name your reverse proxy: `fleet web pair --origin https://NAME`.');
}

const webCommand = defineCommand<PairingOptions & { port?: number }>({
  usage: 'web',
  summary: 'start the web app on loopback, and print a one-time link that pairs a browser',
  options: [
    { flags: '--port <port>', help: `the port (default: the last one, or ${DEFAULT_PORT})`, parse: parsePort },
    ...PAIRING_OPTIONS,
  ],
  examples: ['fleet web', 'fleet web --port 8800 --read-only'],
  hostUnsupportedHint,
  async run(invocation) {
    const { daemon, options } = invocation;
    const { url, port: lastPort } = await daemon.call('web.status', {});
    if (url && options.port && options.port !== lastPort)
      throw new FleetError('busy', `the gateway is running at ${url}`, 'Run `fleet web stop` first.');
    if (!url) await startGateway(options.port === undefined ? [lastPort ?? DEFAULT_PORT, 0] : [options.port]);
    if (!url && lastPort && (await daemon.call('web.status', {})).port !== lastPort)
      printNotice(`The gateway no longer has port ${lastPort}, so all devices are revoked. Pair them again.`);
    await printPairingUrl(invocation);
  },
});

const webPairCommand = defineCommand<PairingOptions>({
  usage: 'web pair',
  summary: 'print a one-time link and a QR code that pair another browser',
  options: PAIRING_OPTIONS,
  examples: ['fleet web pair --read-only', 'fleet web pair --origin https://box.example.ts.net'],
  hostUnsupportedHint,
  run: printPairingUrl,
});

function formatDevices({ devices }: Result<'web.devices'>): string | Promise<string> {
  if (devices.length === 0) return formatLines('No browser is paired.');
  const rows = devices.map(({ id, name, read_only, origin, connected, last_seen }) => [
    id,
    name,
    read_only ? 'read-only' : 'full',
    connected ? 'connected' : `${formatAge(last_seen)} ago`,
    origin,
  ]);
  return formatTable(['ID', 'NAME', 'ACCESS', 'SEEN', 'ORIGIN'], rows);
}

const webDevicesCommand = defineCommand({
  usage: 'web devices',
  summary: 'list the paired browsers',
  examples: ['fleet web devices'],
  hostUnsupportedHint,
  run: async ({ daemon, print }) => print(await daemon.call('web.devices', {}), formatDevices),
});

const webRevokeCommand = defineCommand({
  usage: 'web revoke <device>',
  summary: 'remove a paired browser, and disconnect it',
  examples: ['fleet web revoke 3fa94c1e'],
  hostUnsupportedHint,
  run: async ({ args: [device = ''], daemon, print }) =>
    print(await daemon.call('web.revoke', { device }), ({ id, name }) =>
      formatSanitizedLines(`revoked ${id} (${name})`),
    ),
});

const webStopCommand = defineCommand({
  usage: 'web stop',
  summary: 'stop the web app; browsers stay paired',
  examples: ['fleet web stop'],
  hostUnsupportedHint,
  run: async ({ daemon, print }) =>
    print(await daemon.call('web.stop', {}), ({ was_running }) => formatLines(was_running ? 'stopped' : 'not running')),
});

export const WEB_COMMANDS = [webCommand, webPairCommand, webDevicesCommand, webRevokeCommand, webStopCommand];
