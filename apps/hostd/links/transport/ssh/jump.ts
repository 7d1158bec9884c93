import type { SshSettings, SshTarget } from './settings.ts';

/** The last hop of a ProxyJump, reached through the earlier ones. A hop is `[user@]host[:port]`, or an ssh:// URL. */
export function parseLastHop({ proxyJump = '', sshConfig }: Pick<SshSettings, 'proxyJump' | 'sshConfig'>): SshTarget {
  const hops = proxyJump.split(',');
  const [, login = '', port] = /^(?:ssh:\/\/)?(.*?)(?::(\d+))?$/.exec(hops.pop() ?? '') ?? [];
  return {
    destination: login.replaceAll(/[[\]]/g, ''),
    sshConfig,
    overrides: [...(hops.length > 0 ? ['-J', hops.join(',')] : []), ...(port === undefined ? [] : ['-p', port])],
  };
}
