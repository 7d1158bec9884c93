import { EventEmitter } from 'node:events';
import { join } from 'node:path';
import type { Logger } from 'pino';
import type { FleetPaths } from '#protocol/paths';
import { VERSION } from '#protocol/version';
import { removeDirectories } from '#worktree/remove-directories';
import { setTemporaryParent } from '#worktree/temporary-directory';
import { Access } from './access/access.ts';
import { confirmSender } from './access/confirm-sender.ts';
import { SshProxy } from './access/ssh-proxy/ssh-proxy.ts';
import { ActivityRecorder } from './board/activity-recorder.ts';
import { Board } from './board/board.ts';
import { CacheCollector } from './cleanup/cache-collector.ts';
import { CleanupCoordinator } from './cleanup/cleanup-coordinator.ts';
import { DiskUsageCache } from './cleanup/disk-usage.ts';
import { LocalCleanup } from './cleanup/local-cleanup.ts';
import { Trash } from './cleanup/trash.ts';
import { OverlapDetector } from './conflicts/overlap-detector.ts';
import { SharedStateMonitors } from './conflicts/shared-state-monitors.ts';
import { AttemptHosts } from './fans/attempt-hosts.ts';
import type { FanListener } from './fans/callbacks.ts';
import { FanStore } from './fans/fan-store.ts';
import { findOriginHost } from './fans/origin-host.ts';
import { findProtectedRepositories } from './fans/protected-repositories.ts';
import { InstallGuard } from './fans/install-guard.ts';
import { RepositoryGuard } from './fans/repository-guard.ts';
import { SnapshotPrefetcher } from './fans/snapshot-prefetcher.ts';
import { getWorktreeEnvironment } from './fans/tree-environment.ts';
import { FleetHostKeys } from './links/fleet-host-keys.ts';
import { IdempotencyStore } from './links/idempotency-store.ts';
import { InboundLinks } from './links/inbound-links.ts';
import type { LinkServices } from './links/link.ts';
import { Links } from './links/links.ts';
import { HostRegistry, type HostView, type RegistryEvents } from './links/replication/host-registry.ts';
import { METHOD_TABLE } from './methods/table.ts';
import { Notifier } from './notifications/notifier.ts';
import { AgentLimiter } from './panes/agent-limiter.ts';
import { installGitWrapper } from './panes/git-wrapper.ts';
import { requireHeadlessProtocol } from './agents/launch.ts';
import { HeadlessDriver } from './panes/headless/headless-driver.ts';
import { PtyDriver, type PtyDriverDependencies } from './panes/pty/pty-driver.ts';
import { Panes } from './panes/panes.ts';
import type { KeeperClient } from './panes/pty/keeper-client.ts';
import type { StartCondition } from './panes/start-condition.ts';
import { ReviewService } from './review/review-service.ts';
import { createDispatcher, type Dispatch } from './rpc/dispatch.ts';
import { identifyProxyClient } from './rpc/identify.ts';
import { SettingsFile } from './settings/settings-file.ts';
import { ActivityLog } from './storage/activity-log.ts';
import { CorruptFiles } from './storage/corrupt-files.ts';
import { HostAlerts } from './storage/host-alerts.ts';
import { Identity } from './storage/identity.ts';
import { createServiceSequence, type Service } from './system/service.ts';
import { getChecksDirectory } from './verification/check-batch.ts';
import { VerificationService } from './verification/verification-service.ts';
import { WebAccess } from './web/web-access.ts';

interface DaemonOptions {
  paths: FleetPaths;
  log: Logger;
  keeper: KeeperClient;
  /** Stops this daemon. After `restart`, the keeper starts a new one. */
  shutdown(mode: 'restart' | 'stop'): void;
}

/** What daemon.ts needs to start, serve and stop. */
export interface DaemonServices {
  alerts: HostAlerts;
  panes: Panes;
  fans: FanStore;
  links: Links;
  access: Access;
  web: WebAccess;
  services: Service[];
  dispatch: Dispatch;
}

function createLocalHostView(identity: Identity, panes: Panes, alerts: HostAlerts): HostView {
  // Cached for one event loop iteration: a listing reads the name once per pane, and it comes from a file.
  let name: string | undefined;
  const local: HostView = {
    get name(): string {
      if (name === undefined) setImmediate(() => (name = undefined));
      return (name ??= identity.name);
    },
    isLocal: true,
    isStale: false,
    listPanes: () => panes.all().map(({ view }) => view),
    getPane: (id) => panes.get(id)?.view,
    listAlerts: () => alerts.listViews(),
    describe: () => ({
      name: local.name,
      link: 'local',
      stale_since: null,
      reason: null,
      route: null,
      version: VERSION,
    }),
  };
  return local;
}

/**
 * The composition root. Each service gets only services that are constructed before it. A callback may refer to a later
 * one, so no constructor may invoke such a callback.
 */
export function createDaemonServices(options: DaemonOptions): DaemonServices {
  const { paths, log, keeper } = options;
  const events = new EventEmitter<RegistryEvents>().setMaxListeners(0);
  const onChange = (localPaneId?: string): void => void events.emit('change', localPaneId);

  const settings = new SettingsFile(paths.config);
  const corruptFiles = new CorruptFiles(paths.state, onChange);
  const identity = new Identity(paths.state, settings, corruptFiles, () => log.error('identity not saved'));
  const alerts = new HostAlerts(paths.state, corruptFiles, {
    onChange,
    onSaveFailure: () => log.error('alerts not saved'),
  });
  const sshProxy: SshProxy = new SshProxy(paths.state, {
    identifyClient: (socket) => identifyProxyClient(socket, { paths, keeper, panes, access }),
    findFleetHostKeys: () => fleetHostKeys.findAll(),
    findLinkFiles: () => links.findSshFiles(),
    hasProxiedPanes: () => panes.all().some(({ isAlive, spec }) => isAlive && (spec.confined || spec.keepsOwnSandbox)),
    onFailure: () => log.error('socket of the ssh agent proxy not saved'),
  });
  const panes: Panes = new Panes({
    sshProxy,
    paths,
    log,
    keeper,
    corruptFiles,
    onChange,
    settings: () => settings.readLastValid(),
    isGated: (spec) => startConditions.some((condition) => condition.appliesTo(spec)),
    adaptEnvironment: async (spec, env) =>
      // A pane that an attempt has spawned inherits an environment that is adapted already.
      spec.writable && (spec.fan || !spec.spawnedBy)
        ? getWorktreeEnvironment(env, spec.writable, fans.listOpen(), installGuard)
        : env,
    createDriver(pane) {
      const { headless, program } = pane.spec;
      const dependencies: PtyDriverDependencies = {
        keeper,
        log,
        settings: () => settings.readLastValid(),
        confirmSender: (hostId, sender, paneId) => confirmSender(inboundLinks.get(hostId), sender, paneId),
      };
      return headless
        ? new HeadlessDriver(pane, requireHeadlessProtocol(program), dependencies)
        : new PtyDriver(pane, dependencies);
    },
    isPaneUnconfined: (id) => panes.get(id)?.spec.confined === false,
    findProtectedRepositories: (spec) => findProtectedRepositories(spec, fans.listOpen(), (id) => panes.get(id)?.spec),
  });
  const serve: LinkServices['serve'] = ({ name, spec }, { connection, request, stream }) => {
    const peerIdentity = spec.hostId === undefined ? 'unknown' : { guestFrom: { name, id: spec.hostId } };
    return dispatch({ identity: peerIdentity, connection, loginSession: undefined }, request, stream);
  };
  const links: Links = new Links(paths.state, {
    ownId: identity.id,
    getOwnName: () => identity.name,
    log,
    corruptFiles,
    alerts,
    onChange,
    serve,
  });

  const fleetHostKeys = new FleetHostKeys(paths.state, {
    listLinks: () => links.all(),
    events,
    corruptFiles,
    onSaveFailure: () => log.error('host keys not saved'),
  });

  const hasLocalOrigin = (hostView: HostView, fan: string): boolean =>
    findOriginHost({ fans, links, registry }, registry, fan, hostView).isLocal;
  const local = createLocalHostView(identity, panes, alerts);
  const registry: HostRegistry = new HostRegistry(local, () => links.all(), events, hasLocalOrigin);
  const fans = new FanStore(paths.state, corruptFiles);

  // The services of the lower layers. The parameter type of each constructor names those that it may use.
  const core = { paths, log, settings, corruptFiles, identity, alerts, panes, fans, links, registry };
  const installGuard: InstallGuard = new InstallGuard({ ...core, checksDirectory: getChecksDirectory(paths) });
  const notifier = new Notifier(core);
  const inboundLinks = new InboundLinks(identity.id);
  const agentLimiter = new AgentLimiter(core);
  const idempotency = new IdempotencyStore(paths.state);
  const access: Access = new Access({ ...core, sshProxy });
  const web = new WebAccess({ ...core, access, keeper });
  notifier.on('item', (item) => web.pushItem(item));
  const verification = new VerificationService({ ...core, sshProxy, agentLimiter });

  const abandonedDirectories = setTemporaryParent(join(paths.data, 'temporary'));
  removeDirectories(...abandonedDirectories).catch(() => log.error('temporary directories not removed'));

  const sharedStateMonitors = new SharedStateMonitors(core);
  const fanListener: FanListener = {
    onLaunch: (fan, env) => verification.setEnvironment(fan, env),
    onWorktreeReady: (fan) => sharedStateMonitors.monitorFan(fan),
  };
  const trash = new Trash(core);
  const diskUsage = new DiskUsageCache(core);
  const localCleanup = new LocalCleanup({ ...core, fanListener, verification, installGuard, trash, diskUsage });
  const attemptHosts = new AttemptHosts({ ...core, fanListener, localCleanup });
  const snapshotPrefetcher = new SnapshotPrefetcher({ ...core, attemptHosts });
  const board = new Board({ ...core, inboundLinks, agentLimiter, attemptHosts });
  const activityLog = new ActivityLog(paths.state, () => log.error('activity not saved'));
  const cleanupCoordinator = new CleanupCoordinator({ ...core, attemptHosts });
  const overlapDetector = new OverlapDetector(core);
  const reviews = new ReviewService(core);

  // In the order in which a pane waits for them. Locks come last, so a pane that holds a lock already has an agent slot
  // and can run until it releases the lock.
  const startConditions: StartCondition[] = [board.dependencyCondition, agentLimiter, board.lockCondition];

  const services = [
    fleetHostKeys,
    sshProxy,
    idempotency,
    installGuard,
    access,
    new ActivityRecorder(board.state, { ...core, activityLog }),
    board,
    snapshotPrefetcher,
    verification,
    reviews,
    // Old transfers are deleted before a resumed cleanup starts new ones, and the guards write the git config before it
    // is monitored.
    createServiceSequence([
      new CacheCollector(core),
      { start: () => installGitWrapper(paths).catch(() => log.error('the git wrapper was not written')) },
      new RepositoryGuard(paths, fans, () => log.error('an attempt could not be guarded')),
      cleanupCoordinator,
      sharedStateMonitors,
      overlapDetector,
      trash,
      diskUsage,
    ]),
  ];
  const dispatch: Dispatch = createDispatcher(METHOD_TABLE, {
    ...options,
    ...core,
    activityLog,
    fanListener,
    attemptHosts,
    verification,
    diskUsage,
    inboundLinks,
    notifier,
    agentLimiter,
    sshProxy,
    fleetHostKeys,
    idempotency,
    access,
    web,
    board,
    snapshotPrefetcher,
    cleanupCoordinator,
    overlapDetector,
    reviews,
    startConditions,
  });
  return { alerts, panes, fans, links, access, web, services, dispatch };
}
