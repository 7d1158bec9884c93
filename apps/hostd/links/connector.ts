import type { Duplex } from 'node:stream';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { pickConnectionEnv } from '#protocol/connection-env';
import { dial, type DialOptions, type Route } from './dial.ts';
import { DIAL_TIMEOUT_MS } from './transport/limits.ts';
import { findHostEntries } from './transport/ssh/host-key.ts';
import { readSshSettings } from './transport/ssh/settings.ts';
import { selectFingerprints } from './transport/ssh/known-hosts.ts';

/** After this many failed logins, dials are throttled, so that a looping script does not get the user banned. */
const MAX_LOGIN_FAILURES = 3;
const LOGIN_THROTTLE_MS = 30_000;

const isLocaleVariable = (name: string): boolean => /^(LANG|LANGUAGE|LC_\w+)$/.test(name);

export function getLocaleVariables(env: Environment): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => isLocaleVariable(name)));
}

/** Replaces the whole locale of `env`, since a remaining LC_ALL would override the LANG of `locale`. */
export function replaceLocale(env: Environment, locale: Environment | undefined): Environment {
  if (!locale) return env;
  return { ...Object.fromEntries(Object.entries(env).filter(([name]) => !isLocaleVariable(name))), ...locale };
}

/** A dial that a command of the owner requested and waits for. */
export interface InteractiveDial extends Pick<
  DialOptions,
  'prompter' | 'acceptKeys' | 'install' | 'onProgress' | 'env'
> {
  /** Aborts when the command disconnects. */
  signal: AbortSignal;
  onInstalled(): void;
}

/** Dials one link's route, and remembers the results of earlier dials in memory. */
export class Connector {
  systemSshReason: string | undefined;
  private lastCommandEnv: Environment = {};
  /** The ssh agents with which a login has failed since the last that succeeded. */
  private readonly failedAgents = new Set<string | undefined>();
  private loginFailures: { count: number; at: number; last: FleetError } | undefined;

  constructor(
    private readonly route: Route,
    private readonly fallbackKnownHosts: string,
    /** The daemon's environment, with the connection variables of the owner's latest command. */
    private readonly getEnvironment: () => Environment,
  ) {}

  /** The last login error, while further logins are throttled. */
  get throttlingError(): FleetError | undefined {
    const { count = 0, at = 0, last } = this.loginFailures ?? {};
    return count >= MAX_LOGIN_FAILURES && Date.now() - at < LOGIN_THROTTLE_MS ? last : undefined;
  }

  /** Prevents a failed login for each command when commands alternate between two ssh agents. */
  hasFailedWithAgent(agent: string): boolean {
    return this.failedAgents.has(agent);
  }

  /** The fingerprints of the keys and certificate authorities that known_hosts has for the route's destination. */
  async findKnownHostKeys(): Promise<{ known: string[]; authorities: string[] }> {
    const { route, fallbackKnownHosts } = this;
    if ('via' in route) return { known: [], authorities: [] };
    const env = { ...this.getEnvironment(), ...this.lastCommandEnv };
    const context = { env, fallbackKnownHosts, signal: AbortSignal.timeout(DIAL_TIMEOUT_MS) };
    const { entries } = await findHostEntries(await readSshSettings(route, context), context);
    return { known: selectFingerprints(entries), authorities: selectFingerprints(entries, '@cert-authority') };
  }

  /** The stream is closed when `lifetime` aborts. */
  async dial(lifetime: AbortSignal, interactiveDial?: InteractiveDial): Promise<Duplex> {
    const { route, fallbackKnownHosts, systemSshReason } = this;
    // ssh sends only the variables in its config, but a via command may pass its whole environment to the remote host.
    const commandEnv = interactiveDial
      ? 'via' in route
        ? pickConnectionEnv(interactiveDial.env)
        : interactiveDial.env
      : this.lastCommandEnv;
    const { SSH_AUTH_SOCK, ...latest } = this.getEnvironment();
    const env = { ...latest, ...commandEnv, ...(SSH_AUTH_SOCK && { SSH_AUTH_SOCK }) };

    const controller = new AbortController();
    const abortDial = (): void => controller.abort();
    for (const signal of [lifetime, interactiveDial?.signal]) {
      if (signal?.aborted) abortDial();
      signal?.addEventListener('abort', abortDial, { signal: controller.signal });
    }
    try {
      const result = await dial(route, {
        ...interactiveDial,
        env,
        fallbackKnownHosts,
        systemSshReason,
        signal: controller.signal,
      });
      interactiveDial?.signal.removeEventListener('abort', abortDial);
      this.systemSshReason = result.systemSshReason;
      this.lastCommandEnv = commandEnv;
      this.loginFailures = undefined;
      this.failedAgents.clear();
      if (result.hasInstalled) interactiveDial?.onInstalled();
      return result.stream.once('close', abortDial);
    } catch (error) {
      abortDial();
      if (error instanceof FleetError && error.code === 'needs_login') {
        this.failedAgents.add(SSH_AUTH_SOCK);
        this.loginFailures = { count: (this.loginFailures?.count ?? 0) + 1, at: Date.now(), last: error };
      }
      throw error;
    }
  }
}
