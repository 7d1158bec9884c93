import type { Logger } from 'pino';
import { z } from 'zod';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { createProtocolError } from '#protocol/framing';
import type { MethodName, Params, Result } from '#protocol/methods';
import type { Request } from '#protocol/methods/request';
import type { Stream } from '#protocol/stream';
import { isOlder, VersionMismatch } from '#protocol/version';
import type { HostDocument, ItemView, PaneView } from '#protocol/views';
import type { HostAlerts } from '../storage/host-alerts.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import { type Quarantine } from '../storage/stored-file.ts';
import { callPeer, type PeerCallOptions, type PeerHost } from './peer-call.ts';
import { toIsoTime, type HostView } from './replication/host-registry.ts';
import { HostReplica, replicateHost, storedReplicaSchema } from './replication/host-replica.ts';
import { Connector, getLocaleVariables, replaceLocale, type InteractiveDial } from './connector.ts';
import { routeSchema } from './dial.ts';
import { getLinkAlertKey, createDialError, classifyLinkFailure } from './transport/link-failure.ts';

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 30_000;
/** Backoff for a failure that needs user action. Servers ban clients after repeated failed logins. */
const USER_ACTION_RETRY_MS = { first: 5000, max: 600_000 };
/** The backoff is reset only after a connection has lasted this long. */
const STABLE_AFTER_MS = 5000;
/** The time allowed between the host's hello and its complete snapshot. */
const SNAPSHOT_TIMEOUT_MS = 30_000;
const REPLICA_SAVE_MS = 1000;
const FIRST_HEADLESS_RELEASE = '0.2.0';

export const linkSpecSchema = z.object({
  name: z.string(),
  route: routeSchema,
  hostId: z.string().optional(),
  /** The locale variables of the last command that logged in, for SendEnv after a daemon restart. */
  locale: z.record(z.string(), z.string()).optional(),
});
export type LinkSpec = z.infer<typeof linkSpecSchema>;

export interface LinkServices {
  ownId: string;
  getOwnName(): string;
  /** Handles a request from the dialed host. */
  serve(link: Link, call: { connection: Connection; request: unknown; stream: Stream }): Promise<unknown>;
  log: Logger;
  corruptFiles: Quarantine;
  alerts: HostAlerts;
  getEnvironment(): Environment;
  /** Throws if `hostId` belongs to this host or to a link other than `link`. */
  assertUniqueHostId(link: Link, hostId: string): void;
  saveSpec(spec: LinkSpec): Promise<void>;
  onChange(): void;
}

/** The connection to one dialed host, and the replica of that host's state. */
export class Link implements HostView, PeerHost {
  readonly isLocal = false;
  readonly saver: PersistentDocument<z.infer<typeof storedReplicaSchema>>;
  readonly connector: Connector;
  /** Why the link is down, once a dial has failed or a connection has ended. */
  failure: FleetError | undefined;
  private replica = new HostReplica();
  private connection: Connection | undefined;
  private connecting: Promise<Connection> | undefined;
  private outage: { since: number; reason: string };
  private retryMs = FIRST_RETRY_MS;
  private retryTimer: NodeJS.Timeout | undefined;
  private autoReconnects = false;
  private readonly lifetime = new AbortController();

  constructor(
    readonly spec: LinkSpec,
    paths: { replica: string; knownHosts: string },
    private readonly services: LinkServices,
  ) {
    this.connector = new Connector(spec.route, paths.knownHosts, () =>
      replaceLocale(services.getEnvironment(), spec.locale),
    );
    this.saver = new PersistentDocument({
      path: paths.replica,
      schema: storedReplicaSchema,
      corruptFiles: services.corruptFiles,
      serialize: () => this.serializeReplica(),
      onSaveFailure: () => services.log.error({ host: spec.name }, 'failed to save the host replica'),
    });
    const stored = this.saver.load();
    if (stored) this.replica = HostReplica.restore(stored);
    this.outage = { since: stored?.asOf ?? Date.now(), reason: 'connecting' };
  }

  get name(): string {
    return this.spec.name;
  }

  get isStale(): boolean {
    return !this.connection;
  }

  get requiresUserAction(): boolean {
    return this.failure !== undefined && classifyLinkFailure(this.name, this.failure) !== undefined;
  }

  /** The fleet version that the host last reported. */
  get version(): string | undefined {
    return this.failure instanceof VersionMismatch ? this.failure.peer.version : this.replica.version;
  }

  listPanes(): PaneView[] {
    return [...this.replica.panes.values()];
  }

  getPane(id: string): PaneView | undefined {
    return this.replica.panes.get(id);
  }

  listAlerts(): ItemView[] {
    return this.replica.alerts;
  }

  describe(): HostDocument {
    const { route } = this.spec;
    return {
      name: this.name,
      link: this.isStale ? 'stale' : 'up',
      stale_since: this.isStale ? toIsoTime(this.outage.since) : null,
      reason: this.isStale ? this.outage.reason : null,
      route: 'via' in route ? `via ${route.via}` : `ssh ${route.destination}`,
      version: this.version ?? null,
    };
  }

  /** Connects, and reconnects after every disconnect from now on. */
  maintainConnection(): void {
    this.autoReconnects = true;
    this.saver.scheduleSave(REPLICA_SAVE_MS);
    this.redial();
  }

  /**
   * Returns the open connection. A link that is down is dialed immediately, ignoring its backoff, unless logins are
   * throttled.
   */
  async connect(): Promise<Connection> {
    const loginFailure = this.connector.throttlingError;
    if (loginFailure && !this.connection && !this.connecting) throw createDialError(this.name, loginFailure, undefined);
    return this.connection ?? this.connecting ?? this.attemptConnection();
  }

  /** Dials a link that is down, ignoring backoff and throttling. A failure is recorded as the outage's reason. */
  redial(): void {
    // A dial in progress started with outdated parameters.
    if (this.connecting) this.connecting.catch(() => this.redial());
    else if (!this.connection) this.attemptConnection().catch(() => {});
  }

  /** Dials for a command that can answer prompts and install fleet. An upgrade dials even if the link is up. */
  async dialInteractively(interactiveDial: InteractiveDial): Promise<void> {
    while (this.connecting) await this.connecting.catch(() => {});
    if (!this.isStale && interactiveDial.install !== 'always') return;
    this.spec.locale = getLocaleVariables(interactiveDial.env);
    await this.attemptConnection(interactiveDial);
    if (this.autoReconnects) await this.services.saveSpec(this.spec);
  }

  async call<Name extends MethodName>(
    method: Name,
    params: Params<Name>,
    options?: PeerCallOptions<Name>,
  ): Promise<Result<Name>> {
    const from = { hostId: this.services.ownId, alias: this.name };
    const connection = await this.connect();
    // An earlier release ignores the parameter, and would start the agent in a terminal.
    if ((params as { headless?: boolean }).headless && isOlder(this.version ?? '0.0.0', FIRST_HEADLESS_RELEASE)) {
      const message = `${this.name} runs fleet ${this.version}, which has no headless panes`;
      throw new FleetError('version', message, `Run \`fleet host upgrade ${this.name}\`, or omit --headless.`);
    }
    // It would also ignore these, and keep all changes as uncommitted edits.
    const { paths, commits } = params as Params<'keep'>;
    if (method === 'keep' && (paths || commits) && isOlder(this.version ?? '0.0.0', '0.2.0')) {
      const message = `${this.name} runs fleet ${this.version}, whose keep takes neither paths nor --commits`;
      throw new FleetError('version', message, `Run \`fleet host upgrade ${this.name}\`.`);
    }
    const { retries, model, fanOptions } = params as Params<'fan'> & Params<'task.add'>;
    const fanOption = retries === undefined ? model !== undefined && 'model' : 'retries';
    const ignoredOption = method === 'fan' ? fanOption : method === 'task.add' && Object.keys(fanOptions ?? {})[0];
    if (ignoredOption && isOlder(this.version ?? '0.0.0', '0.2.0')) {
      const message = `${this.name} runs fleet ${this.version}, which does not support --${ignoredOption} here`;
      throw new FleetError('version', message, `Run \`fleet host upgrade ${this.name}\`.`);
    }
    return callPeer(connection, { method, params, from }, options);
  }

  close(): Promise<void> {
    this.autoReconnects = false;
    clearTimeout(this.retryTimer);
    this.lifetime.abort();
    return this.saver.close();
  }

  private attemptConnection(interactiveDial?: InteractiveDial): Promise<Connection> {
    clearTimeout(this.retryTimer);
    this.connecting = this.openConnection(interactiveDial)
      .catch((cause: unknown) => {
        const error = FleetError.from(cause);
        if (this.isStale) this.recordOutage(error);
        throw createDialError(this.name, error, interactiveDial && (this.autoReconnects ? 'login' : 'add'));
      })
      .finally(() => (this.connecting = undefined));
    return this.connecting;
  }

  private async openConnection(interactiveDial: InteractiveDial | undefined): Promise<Connection> {
    const duplex = await this.connector.dial(this.lifetime.signal, interactiveDial);
    const connection: Connection = new Connection(new DuplexTransport(duplex), {
      side: 'dialer',
      serve: (request, stream) => this.services.serve(this, { connection, request, stream }),
    });
    const deadline = setTimeout(
      () => connection.close(createProtocolError('the host does not answer')),
      SNAPSHOT_TIMEOUT_MS,
    );
    try {
      await this.subscribe(connection);
      return connection;
    } finally {
      clearTimeout(deadline);
    }
  }

  /** Resolves once a complete new replica has replaced the old one. */
  private subscribe(connection: Connection): Promise<void> {
    return new Promise((resolve, reject) => {
      const params: Params<'host.follow'> = { callerName: this.services.getOwnName() };
      const request: Request = {
        method: 'host.follow',
        params,
        relay: { hostId: this.services.ownId, alias: this.name },
      };
      const startedAt = Date.now();
      const onSnapshot = (replica: HostReplica, hostId: string): void => {
        this.services.assertUniqueHostId(this, hostId);
        this.spec.hostId = hostId;
        this.replica = replica;
        this.connection = connection;
        this.failure = undefined;
        this.services.alerts.withdraw(getLinkAlertKey(this.name));
        this.services.log.info({ host: this.name }, 'link up');
        resolve();
      };
      const onChange = (): void => {
        if (this.autoReconnects) this.saver.scheduleSave(REPLICA_SAVE_MS);
        this.services.onChange();
      };
      void replicateHost(connection, request, { onSnapshot, onChange }).then((reason) => {
        if (this.connection !== connection) return reject(reason);
        if (Date.now() - startedAt > STABLE_AFTER_MS) this.retryMs = FIRST_RETRY_MS;
        this.connection = undefined;
        this.outage.since = Date.now();
        this.saver.scheduleSave(REPLICA_SAVE_MS);
        this.recordOutage(reason);
      });
    });
  }

  private recordOutage(error: FleetError): void {
    const { code, message } = error;
    this.failure = error;
    if (message !== this.outage.reason) this.services.log.warn({ host: this.name, code }, 'link down');
    this.outage.reason = message;
    this.services.onChange();
    // Dialing starts a daemon, so a daemon that its owner stopped is not dialed until a command needs it.
    if (!this.autoReconnects || code === 'stopped') return;
    const alert = classifyLinkFailure(this.name, error);
    if (alert) this.services.alerts.raise({ key: getLinkAlertKey(this.name), ...alert });
    const { first, max } = alert ? USER_ACTION_RETRY_MS : { first: FIRST_RETRY_MS, max: MAX_RETRY_MS };
    const waitMs = Math.min(Math.max(first, this.retryMs), max);
    clearTimeout(this.retryTimer);
    this.retryTimer = setTimeout(() => this.redial(), waitMs);
    this.retryMs = 2 * waitMs;
  }

  private serializeReplica(): z.infer<typeof storedReplicaSchema> {
    const { version = '', alerts } = this.replica;
    const asOf = this.isStale ? this.outage.since : Date.now();
    return { version, asOf, panes: this.listPanes(), alerts };
  }
}
