import { getErrno, FleetError } from '#protocol/errors';
import { shellQuote } from '#protocol/text';
import { formatStderrTail } from '../stderr-tail.ts';
import type { SshSettings, SshTarget } from './settings.ts';

const CAUSE_BY_ERRNO: Record<string, string> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset',
  ETIMEDOUT: 'timed out',
  EHOSTUNREACH: 'no route to the host',
  ENETUNREACH: 'the network is unreachable',
  ENOTFOUND: 'no such host',
  EAI_AGAIN: 'its name could not be looked up',
};

/**
 * The errors of a per-program network policy, which may allow ssh and deny Node. macOS's Local Network Privacy
 * returns EHOSTUNREACH; application firewalls and security modules return the others.
 */
const POLICY_ERRNOS = ['EHOSTUNREACH', 'EPERM', 'EACCES'];

/** Triggers the fallback to the system ssh. The message names the feature, such as "a certificate". */
export class Ssh2UnsupportedError extends Error {}

export function formatSshHint({ destination, sshConfig }: SshTarget): string {
  const config = sshConfig === undefined ? '' : `-F ${shellQuote(sshConfig)} `;
  return `Check that \`ssh ${config}${destination} true\` works.`;
}

export function describeCause(error: Error): string {
  if (error.message === 'Keepalive timeout') return 'the host stopped answering';
  return CAUSE_BY_ERRNO[getErrno(error) ?? ''] ?? formatStderrTail(error.message);
}

export function classifyConnectionError(error: Error, settings: SshSettings): FleetError | Ssh2UnsupportedError {
  if (error instanceof FleetError || error instanceof Ssh2UnsupportedError) return error;
  const missingAlgorithm = /no matching (?:\S->\S )?(.*)/.exec(error.message)?.[1];
  if (missingAlgorithm) return new Ssh2UnsupportedError(`its ${missingAlgorithm}`);
  // Node reports an AggregateError for a host with several addresses.
  const attempts = error instanceof AggregateError ? (error.errors as unknown[]) : [error];
  if (attempts.some((attempt) => POLICY_ERRNOS.includes(getErrno(attempt) ?? '')))
    return new Ssh2UnsupportedError('network access');
  // The server or a firewall may reject ssh2's handshake only. A proxy is not run twice, since it may prompt.
  const isDirect = settings.proxyCommand === undefined && settings.proxyJump === undefined;
  if (isDirect && [undefined, 'ECONNRESET'].includes(getErrno(error))) return new Ssh2UnsupportedError('its handshake');
  const address = `${settings.hostname} port ${settings.port}`;
  return new FleetError(
    'unreachable',
    `cannot connect to ${address}: ${describeCause(error)}`,
    formatSshHint(settings),
  );
}
