import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, isAbsolute, join } from 'node:path';
import { formatSuggestion } from '#arbiter/suggestions';
import { pickConnectionEnv } from '#protocol/connection-env';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { readStored, writeStored } from '../storage/stored-file.ts';
import { splitWords } from '../system/ssh-config-files.ts';
import { createSelfLinkError } from './inbound-links.ts';
import { Link, type LinkServices, type LinkSpec, linkSpecSchema } from './link.ts';
import { getLinkAlertKey } from './transport/link-failure.ts';

/** The files that links use for login, in addition to the user's default ssh config. */
export interface LinkSshFiles {
  configs: string[];
  keys: string[];
  agentSocket: string | undefined;
}

/** Returns the absolute paths passed with `flag` to an ssh in the shell command `via`. */
function findViaPaths(via: string, flag: '-F' | '-i'): string[] {
  const words = splitWords(via).map((word) => word.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, () => homedir()));
  const sshIndex = words.findIndex((word) => basename(word) === 'ssh');
  return words.filter(
    (word, index) => sshIndex >= 0 && index > sshIndex && words[index - 1] === flag && isAbsolute(word),
  );
}

/** The outbound links of this host. */
export class Links {
  private readonly byName = new Map<string, Link>();
  private readonly adding = new Set<string>();
  private readonly services: LinkServices;
  private readonly environment: Environment;

  constructor(
    private readonly stateDirectory: string,
    services: Omit<LinkServices, 'getEnvironment' | 'assertUniqueHostId' | 'saveSpec'>,
  ) {
    // With FLEET_HOME set, a `--via` command that runs on this machine would connect to this daemon.
    const { FLEET_HOME: _home, ...environment } = process.env as Environment;
    this.environment = environment;
    this.services = {
      ...services,
      getEnvironment: () => this.environment,
      saveSpec: (spec) => writeStored(this.getStatePath('hosts', spec.name), spec),
      assertUniqueHostId: (link, hostId) => this.assertUniqueHostId(link, hostId),
    };
    for (const subdirectory of ['hosts', 'copies'])
      mkdirSync(join(stateDirectory, subdirectory), { recursive: true, mode: 0o700 });
    for (const file of readdirSync(join(stateDirectory, 'hosts')).filter((name) => name.endsWith('.json'))) {
      const spec = readStored(join(stateDirectory, 'hosts', file), linkSpecSchema, services.corruptFiles);
      if (spec) this.byName.set(spec.name, this.createLink(spec));
    }
  }

  all(): Link[] {
    return [...this.byName.values()];
  }

  get(name: string): Link {
    const link = this.byName.get(name);
    if (link) return link;
    const hint = `${formatSuggestion(name, [...this.byName.keys()])}\`fleet host ls\` lists the hosts.`;
    throw new FleetError('not_found', `there is no link to "${name}"`, hint);
  }

  findSshFiles(): LinkSshFiles {
    const routes = this.all().map(({ spec }) => spec.route);
    return {
      configs: routes.flatMap((route) => ('via' in route ? findViaPaths(route.via, '-F') : (route.sshConfig ?? []))),
      keys: routes.flatMap((route) => ('via' in route ? findViaPaths(route.via, '-i') : [])),
      agentSocket: this.environment.SSH_AUTH_SOCK,
    };
  }

  /** Adopts the ssh agent and other connection variables from the environment of the owner's latest command. */
  updateConnectionEnv(env: Environment): void {
    const { SSH_AUTH_SOCK: agent, ...others } = pickConnectionEnv(env);
    Object.assign(this.environment, others);
    // An old tmux server passes the agent socket of an ended login session to its shells and status line.
    if (agent === undefined || agent === this.environment.SSH_AUTH_SOCK || !existsSync(agent)) return;
    this.environment.SSH_AUTH_SOCK = agent;
    for (const link of this.all())
      if (link.requiresUserAction && !link.connector.hasFailedWithAgent(agent)) link.redial();
  }

  /** Stores the link only if `connect` succeeds. */
  async add(spec: LinkSpec, connect: (link: Link) => Promise<void>): Promise<Link> {
    const { name } = spec;
    // Case-insensitive, because each name is a file name and macOS ignores case.
    if ([...this.byName.keys(), ...this.adding].some((existing) => existing.toLowerCase() === name.toLowerCase())) {
      throw new FleetError('name_in_use', `there is already a host "${name}"`, `\`fleet host rm ${name}\` removes it.`);
    }
    const link = this.createLink(spec);
    this.adding.add(name);
    try {
      await connect(link);
      // Checked again, because a concurrent `add` may have finished.
      this.assertUniqueHostId(link, spec.hostId);
      await this.services.saveSpec(spec);
    } catch (error) {
      await link.close();
      await rm(this.getKnownHostsPath(name), { force: true });
      throw error;
    } finally {
      this.adding.delete(name);
    }
    this.byName.set(name, link);
    link.maintainConnection();
    this.services.onChange();
    return link;
  }

  async remove(link: Link): Promise<void> {
    await rm(this.getStatePath('hosts', link.name), { force: true });
    this.byName.delete(link.name);
    await link.close();
    await rm(this.getStatePath('copies', link.name), { force: true });
    await rm(this.getKnownHostsPath(link.name), { force: true });
    this.services.alerts.withdraw(getLinkAlertKey(link.name));
    this.services.onChange();
  }

  /** Tasks, locks and attempts are owned by host id, so a host that reported another's id could act for it. */
  private assertUniqueHostId(link: Link, hostId: string | undefined): void {
    if (hostId === this.services.ownId) throw createSelfLinkError();
    const duplicate = this.all().find((other) => other !== link && other.spec.hostId === hostId);
    if (!duplicate) return;
    const message = `that host is already linked as "${duplicate.name}"`;
    throw new FleetError('name_in_use', message, `Use that name, or first run \`fleet host rm ${duplicate.name}\`.`);
  }

  private createLink(spec: LinkSpec): Link {
    const files = { replica: this.getStatePath('copies', spec.name), knownHosts: this.getKnownHostsPath(spec.name) };
    return new Link(spec, files, this.services);
  }

  private getKnownHostsPath(name: string): string {
    return join(this.stateDirectory, 'hosts', `${name}.known_hosts`);
  }

  private getStatePath(subdirectory: 'hosts' | 'copies', name: string): string {
    return join(this.stateDirectory, subdirectory, `${name}.json`);
  }
}
