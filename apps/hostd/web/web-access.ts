import { EventEmitter, once } from 'node:events';
import type { Logger } from 'pino';
import { createDeniedError } from '#arbiter/authorize';
import { authorizeDevice, isAction } from '#arbiter/web-access';
import type { Connection } from '#protocol/connection';
import { FleetError } from '#protocol/errors';
import type { CheckedParams, Emitted, MethodName, Result } from '#protocol/methods';
import type { AuditEntry } from '#protocol/methods/access';
import { type Device, deviceSchema } from '#protocol/methods/web';
import type { FleetPaths } from '#protocol/paths';
import type { Stream } from '#protocol/stream';
import type { ItemDocument } from '#protocol/views';
import type { Access } from '../access/access.ts';
import type { Panes } from '../panes/panes.ts';
import type { KeeperClient } from '../panes/pty/keeper-client.ts';
import type { Quarantine } from '../storage/stored-file.ts';
import { platform } from '../system/platform.ts';
import { createUnpairedError, DeviceStore, type StoredDevice } from './device-store.ts';
import { isPaneConnection } from './pane-connections.ts';

/** How long a gateway may take to register with a restarted daemon, or to exit. */
const GATEWAY_TIMEOUT_MS = 10_000;
const INPUT_METHODS: readonly MethodName[] = ['answer', 'attach', 'send', 'steer'];

interface WebAccessServices {
  paths: FleetPaths;
  log: Logger;
  corruptFiles: Quarantine;
  access: Access;
  panes: Panes;
  keeper: KeeperClient;
}

interface Gateway {
  port: number;
  stream: Stream;
  connection: Connection;
  stop: () => void;
}

const formatDevice = ({ id, name }: Device): string => `(web ${id} ${name})`;

/** Pairs, authenticates, authorizes and audits browsers. The gateway only relays their bytes. */
export class WebAccess {
  /** The number of pages that are visible. */
  viewerCount = 0;
  readonly store: DeviceStore;
  private gateway: Gateway | undefined;
  private readonly gatewayEvents = new EventEmitter<{ registered: [] }>().setMaxListeners(0);
  private readonly deviceIds = new Map<Connection, string>();

  constructor(private readonly services: WebAccessServices) {
    const { paths, corruptFiles, log } = services;
    this.store = new DeviceStore(paths.state, corruptFiles, () => log.error('web devices not saved'));
  }

  async getStatus(): Promise<Result<'web.status'>> {
    const gateway = await this.findGateway();
    return { url: gateway ? `http://127.0.0.1:${gateway.port}` : null, port: this.store.state.gateway?.port ?? null };
  }

  /** Resolves when the gateway has to exit, or has disconnected. */
  async serveGateway(address: CheckedParams<'web.serve'>, stream: Stream, connection: Connection): Promise<void> {
    if (this.gateway) throw new FleetError('conflict', 'a gateway is running already', 'Run `fleet web` again.');
    const stopped = new Promise<void>((stop) => (this.gateway = { port: address.port, stream, connection, stop }));
    const { state } = this.store;
    const hasPortChanged = state.gateway?.port !== address.port;
    state.gateway = address;
    this.gatewayEvents.emit('registered');
    try {
      // Pages and proxies still send their secrets to the previous port, on which any program can listen.
      if (hasPortChanged) {
        state.pairings = [];
        await Promise.all(state.devices.map(({ id }) => this.revokeDevice(id)));
      }
      await this.saveAndPublish();
      await Promise.race([stopped, stream.ended]);
    } finally {
      this.gateway = undefined;
    }
  }

  /** Resolves with whether a gateway was running, once it has exited. */
  async stopGateway(): Promise<boolean> {
    const gateway = await this.findGateway();
    if (!gateway) return false;
    this.store.state.gateway = { port: gateway.port };
    gateway.stop();
    await Promise.all([gateway.connection.closed, this.store.save()]);
    return true;
  }

  async createPairingUrl({ origin, readOnly }: CheckedParams<'web.pair'>): Promise<Result<'web.pair'>> {
    const { url } = await this.getStatus();
    if (!url) throw new FleetError('not_running', 'the web gateway is not running', 'Start it with `fleet web`.');
    const { code, expiresAt } = this.store.createPairing(origin ?? url, readOnly);
    await this.saveAndPublish();
    // A browser sends no fragment, so the code stays out of a proxy's log.
    const pairingUrl = `${origin ?? url}/#pair=${code}`;
    return { url: origin ?? url, pairing_url: pairingUrl, expires_at: new Date(expiresAt).toISOString() };
  }

  async redeemCode({ secret, origin, name, clientPort }: CheckedParams<'web.redeem'>): Promise<string> {
    const [device, token] = this.store.redeemCode(secret, origin, name, () => this.rejectPaneClient(clientPort));
    this.recordAudit(
      'granted',
      '(owner)',
      `web device ${formatDevice(device)}${device.read_only ? ', read-only' : ''}`,
    );
    await this.saveAndPublish();
    return token;
  }

  authenticate({ secret, origin, clientPort }: CheckedParams<'web.authenticate'>): Device {
    const device = this.store.findByToken(secret, origin);
    if (!device) throw createUnpairedError();
    this.rejectPaneClient(clientPort);
    device.last_seen = new Date().toISOString();
    this.store.save().catch(() => {});
    return deviceSchema.parse(device);
  }

  listDevices(): Result<'web.devices'>['devices'] {
    const connectedIds = new Set(this.deviceIds.values());
    return this.store.state.devices.map((device) => ({
      ...deviceSchema.parse(device),
      connected: connectedIds.has(device.id),
      push: device.subscription !== undefined,
    }));
  }

  /** Removes the device, and closes its connections. */
  async revokeDevice(id: string, by = '(owner)'): Promise<Device> {
    const { state } = this.store;
    const device = state.devices.find((each) => each.id === id);
    if (!device) throw new FleetError('not_found', `there is no device "${id}"`, '`fleet web devices` lists the ids.');
    state.devices = state.devices.filter((each) => each !== device);
    for (const [connection, deviceId] of this.deviceIds) if (deviceId === id) connection.close(createUnpairedError());
    this.recordAudit('revoked', by, `web device ${formatDevice(device)}`);
    await this.saveAndPublish();
    return deviceSchema.parse(device);
  }

  /** Limits `connection` to the rights of the device `id`. */
  bindConnection(connection: Connection, id: string): void {
    this.deviceIds.set(connection, id);
    void connection.closed.then(() => this.deviceIds.delete(connection));
  }

  getDevice(id: string | undefined): StoredDevice {
    const device = this.store.state.devices.find((each) => each.id === id);
    if (!device) throw createUnpairedError();
    return device;
  }

  /** Throws if the device `id` may not send this request. */
  authorizeRequest(id: string, method: MethodName, params: object): void {
    const device = this.getDevice(id);
    const denial = authorizeDevice(device.read_only, method, params);
    if (!denial) return;
    this.recordAudit('denied', formatDevice(device), `${method}: ${denial.message}`);
    throw denial;
  }

  /** Audits a request of the device `id`, unless it only reads. */
  recordRequest(id: string, method: MethodName, params: object, pane: string | null): void {
    if (isAction(method, params))
      this.recordAudit(
        INPUT_METHODS.includes(method) ? 'input' : 'managed',
        formatDevice(this.getDevice(id)),
        method,
        pane,
      );
  }

  /** Passes `item` to the gateway for each subscribed device, unless a page is visible. */
  pushItem(item: ItemDocument): void {
    const { devices, vapidKeys } = this.store.state;
    const subscriptions = devices.flatMap(({ subscription }) => subscription ?? []);
    if (vapidKeys && subscriptions.length > 0 && this.viewerCount === 0 && !this.gateway?.stream.isBackedUp)
      this.emitToGateway({ push: { item, vapidKeys, subscriptions } });
  }

  /** A gateway outlives the daemon, and registers again shortly after a restart. */
  private async findGateway(): Promise<Gateway | undefined> {
    const { pid, port } = this.store.state.gateway ?? {};
    if (!this.gateway && pid && port && platform.listListeningPorts([pid]).includes(port))
      await once(this.gatewayEvents, 'registered', { signal: AbortSignal.timeout(GATEWAY_TIMEOUT_MS) }).catch(() => {});
    return this.gateway;
  }

  private rejectPaneClient(clientPort: number): void {
    const { keeper, panes } = this.services;
    const roots = { keeperPid: keeper.pid, runs: panes.all().flatMap(({ isAlive, run }) => (isAlive && run) || []) };
    const serverPort = this.store.state.gateway?.port;
    if (serverPort && !isPaneConnection(roots, clientPort, serverPort)) return;
    const message = 'a process of a pane cannot use the web gateway';
    this.recordAudit('denied', '(unknown)', `web: ${message}, but has a valid token or pairing code`);
    throw createDeniedError(message, 'Start the browser, the ssh tunnel and the proxy outside fleet.');
  }

  private async saveAndPublish(): Promise<void> {
    await this.store.save();
    this.emitToGateway({ origins: this.store.listOrigins() });
  }

  private emitToGateway(message: Emitted<'web.serve'>): void {
    void this.gateway?.stream.send(message);
  }

  private recordAudit(kind: AuditEntry['kind'], by: string, detail: string, pane: string | null = null): void {
    this.services.access.audit.record({ kind, by, pane, detail });
  }
}
