import { EventEmitter } from 'node:events';
import type { Caller } from '#arbiter/authorize';
import type { FleetError } from '#protocol/errors';
import type { FleetPaths } from '#protocol/paths';
import { setGitEnvironmentFilter } from '#worktree/environment';
import { type SshProxyAccess } from '../confinement/ssh-access.ts';
import type { SettingsFile } from '../settings/settings-file.ts';
import type { HostAlerts } from '../storage/host-alerts.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';
import type { Service } from '../system/service.ts';
import { formatCaller } from './caller.ts';
import { RateLimiter } from './rate-limiter.ts';
import { AuditLog } from './audit-log.ts';
import { confinementEvents, confineCommand } from '../confinement/confine.ts';
import { openFilteredBus } from '../confinement/desktop-bus.ts';
import { MountMonitor } from './mount-monitor.ts';
import { TemporaryMonitor } from './temporary-monitor.ts';
import { type RunningPane, SshSocketMonitor } from './ssh-proxy/socket-monitor.ts';
import { RevocationQueue, type RevocationServices } from './revocation-queue.ts';
import type { Settings } from '../settings/schema.ts';
import { removeProfileVariables } from '../system/environment.ts';
import { type ProgramPolicy, programPolicy } from '../system/program-policy.ts';
import { chooseProgram, TrustedPrograms } from '../system/trusted-programs.ts';

/** This many denials within DENIAL_WINDOW_MS raise an alert: the pane is retrying, or needs a grant. */
const DENIAL_ALERT_THRESHOLD = 3;
const DENIAL_WINDOW_MS = 10 * 60_000;

export interface AccessServices extends RevocationServices {
  settings: SettingsFile;
  alerts: HostAlerts;
  sshProxy: SshProxyAccess;
}

/** Prevents this process from running, outside confinement, a program that a confined pane has written. */
function installProgramPolicy(paths: FleetPaths, getSettings: () => Settings, sshProxy: SshProxyAccess): void {
  const programs = new TrustedPrograms(paths.state);
  const userPath = process.env.PATH ?? '/usr/bin:/bin';
  const policy: ProgramPolicy = {
    getUserPath: (searchPath) => (searchPath === process.env.PATH ? userPath : searchPath),
    findTrustedProgram: (name, searchPath) => chooseProgram(name, searchPath, programs.trustedAt).trusted,
    restrictEnvironment(env) {
      if (programs.trustedAt === undefined) return env;
      return {
        ...removeProfileVariables(env),
        ...(env.PATH && { PATH: programs.restrictPath(policy.getUserPath(env.PATH)) }),
      };
    },
    async confineCommand(command, { cwd, env, writable }) {
      if (programs.trustedAt === undefined) return { command, env, innerEnv: env };
      return confineCommand(paths, getSettings(), sshProxy, { command, cwd, env, writable });
    },
  };
  Object.assign(programPolicy, policy);
  setGitEnvironmentFilter((env) => policy.restrictEnvironment(env));

  // For every child process that inherits the daemon's environment: rm, du, notify.command.
  process.env.PATH = programs.restrictPath(userPath);
  confinementEvents.on('starting', () => {
    if (programs.trustedAt !== undefined) return;
    programs.recordConfinement();
    process.env.PATH = programs.restrictPath(userPath);
  });
}

/** Per-caller state: rate limits, permission checks of open calls, and the audit of denials. */
export class Access implements Service {
  readonly audit: AuditLog;
  readonly revocations: RevocationQueue;
  private readonly mountMonitor: MountMonitor;
  private readonly sshSocketMonitor: SshSocketMonitor;
  private readonly temporaryMonitor: TemporaryMonitor;
  private readonly rateLimiters = new Map<string, RateLimiter>();
  private readonly denialTimes = new Map<string, number[]>();
  /** Each event name is the id of a pane that has changed. */
  private readonly paneChanges = new EventEmitter().setMaxListeners(0);

  constructor(private readonly services: AccessServices) {
    this.audit = new AuditLog(services.paths.state, () => services.log.error('audit entry not saved'));
    this.revocations = new RevocationQueue(services);
    installProgramPolicy(services.paths, () => services.settings.readLastValid(), services.sshProxy);
    this.mountMonitor = new MountMonitor(
      services.paths,
      () => services.panes.all(),
      (alert) => services.alerts.raise(alert),
    );
    confinementEvents.on('starting', () => this.mountMonitor.startWatching());
    this.sshSocketMonitor = new SshSocketMonitor(services.sshProxy, () => this.listConfinedPanes());
    confinementEvents.on('starting', () => this.sshSocketMonitor.startWatching());
    this.temporaryMonitor = new TemporaryMonitor(services.paths, () => services.panes.all());
    confinementEvents.on('privateDirectory', (directory, exited) => {
      this.temporaryMonitor.add(directory);
      exited?.addEventListener('abort', () => this.temporaryMonitor.release(directory));
    });
  }

  async start(): Promise<void> {
    let linkCount = this.services.links.all().length;
    this.services.registry.events.on('change', (changed) => {
      // A new link may have an ssh config of its own.
      if (this.services.links.all().length > linkCount) this.sshSocketMonitor.scheduleHiding();
      linkCount = this.services.links.all().length;
      if (changed === undefined) this.revocations.retryPending();
      else this.paneChanges.emit(changed);
      const pane = changed === undefined ? undefined : this.services.panes.get(changed);
      if (pane) this.temporaryMonitor.onPaneChange(pane);
    });
    this.temporaryMonitor.start();
    if (!this.services.panes.all().some(({ isAlive, spec }) => isAlive && spec.confined)) return;
    // The running confined panes may be from an earlier release, or the state directory may be new.
    confinementEvents.emit('starting');
    this.sshSocketMonitor.scheduleHiding();
    // The D-Bus proxy of these panes exited with the previous daemon.
    await Promise.all([openFilteredBus(this.services.paths), this.mountMonitor.repairMounts()]);
  }

  close(): Promise<void> {
    this.temporaryMonitor.disposeUnused();
    return this.revocations.flush();
  }

  getRateLimiter(key: string): RateLimiter {
    const existing = this.rateLimiters.get(key);
    if (existing) return existing;
    for (const [otherKey, limiter] of this.rateLimiters) if (limiter.isUnused) this.rateLimiters.delete(otherKey);
    const limiter = new RateLimiter();
    this.rateLimiters.set(key, limiter);
    return limiter;
  }

  /** Calls `recheck` whenever the pane may have lost a permission, until `signal` aborts. */
  watchPermissions(paneId: string, signal: AbortSignal, recheck: () => void): void {
    this.paneChanges.on(paneId, recheck);
    signal.addEventListener('abort', () => this.paneChanges.off(paneId, recheck));
  }

  /** Audits the start of a pane if the caller is not the owner, or if the pane has grants or is unconfined. */
  recordStart(caller: Caller, { name: pane, grants, unconfined }: PaneSpec): void {
    const by = formatCaller(caller);
    if (caller.role !== 'owner') this.audit.record({ kind: 'spawned', by, pane, detail: 'run' });
    for (const detail of [...grants, ...(unconfined ? ['--unconfined'] : [])])
      this.audit.record({ kind: 'granted', by, pane, detail });
  }

  recordDenial(caller: Caller, request: { method: string; pane: string | null }, { message }: FleetError): void {
    const { log, panes, alerts } = this.services;
    const { method, pane } = request;
    log.warn({ method, caller: caller.role === 'pane' ? caller.id : caller.role }, 'denied');
    this.audit.record({ kind: 'denied', by: formatCaller(caller), pane, detail: `${method}: ${message}` });

    // A remote pane gets its alert on its own host.
    const key = caller.role === 'pane' ? caller.id : caller.role === 'guest' ? caller.host.name : '';
    if (key === undefined || !this.countDenial(key)) return;
    const text = `denied repeatedly, last: ${message}; see \`fleet audit\``;
    if (caller.role === 'pane') panes.get(key)?.apply({ type: 'alert', kind: 'denied', message: text });
    else alerts.raise({ key: `denied ${key}`, kind: 'denied', message: text });
  }

  private listConfinedPanes(): RunningPane[] {
    return this.services.panes.all().flatMap(({ isAlive, spec, run }) => {
      if (!isAlive || !spec.confined || !run) return [];
      const message = `${spec.name} can reach a new ssh key or socket; \`fleet kill\` and \`fleet resume\` it`;
      return {
        pid: run.pid,
        onFailure: () => this.services.alerts.raise({ key: `ssh ${run.id}`, kind: 'confinement', message }),
      };
    });
  }

  /** Records a denial for `key`, and returns whether the count within the window has reached the threshold. */
  private countDenial(key: string): boolean {
    const now = Date.now();
    const isRecent = (time: number): boolean => now - time < DENIAL_WINDOW_MS;
    for (const [otherKey, times] of this.denialTimes) if (!times.some(isRecent)) this.denialTimes.delete(otherKey);
    const times = [...(this.denialTimes.get(key) ?? []).filter(isRecent), now].slice(-DENIAL_ALERT_THRESHOLD);
    // An acknowledged host alert stays hidden until it is withdrawn. A denial after an empty window is a new incident.
    if (times.length === 1) this.services.alerts.withdraw(`denied ${key}`);
    this.denialTimes.set(key, times);
    return times.length === DENIAL_ALERT_THRESHOLD;
  }
}
