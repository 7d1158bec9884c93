import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { shellQuote } from '#protocol/text';
import { TestHost } from './test-host.ts';
import { startSshd } from './sshd.ts';
import { NetworkProxy } from './network-proxy.mjs';

export interface ProxiedHostOptions {
  name?: string;
  roundTripMs?: number;
  bitsPerSecond?: number;
  /** Links with `--via "ssh …"`, which has no keepalive of its own. */
  via?: boolean;
  /** An existing host to use instead of a new one. */
  host?: TestHost;
}

/** Links `laptop` to a host behind a real sshd, through a proxy that can inject network faults. */
export async function createProxiedHost(
  laptop: TestHost,
  options: ProxiedHostOptions = {},
): Promise<{ host: TestHost; proxy: NetworkProxy }> {
  const { name = 'build', host = new TestHost(), via, ...shape } = options;
  const sshd = await startSshd({ dir: laptop.root, alias: name, env: host.env });
  const proxy: NetworkProxy = await NetworkProxy.open(sshd.port, shape);
  onTestFinished(() => proxy.close());
  const overrides = `Port ${proxy.port}\nHostKeyAlias [127.0.0.1]:${sshd.port}\n`;
  const config = laptop.writeFile(`ssh-${name}`, overrides + readFileSync(sshd.sshConfig, 'utf8'));
  const route = via ? ['--via', `ssh -F ${shellQuote(config)} ${name}`] : ['--ssh-config', config];
  await laptop.runOrThrow('host', 'add', name, ...route);
  return { host, proxy };
}

/** Resolves once `laptop` reports the state `link` for the host `name`. */
export async function waitForLinkState(laptop: TestHost, link: 'up' | 'stale', name = 'build'): Promise<void> {
  await laptop.waitForInbox(({ hosts }) => hosts.some((host) => host.name === name && host.link === link));
}
