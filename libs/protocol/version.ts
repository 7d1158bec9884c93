import { version } from '../../package.json';
import { FleetError } from './errors.ts';
import type { Hello } from './frames.ts';

export const VERSION: string = version;

export const OWN_HELLO: Hello = { min: 1, max: 1, version };

const formatHello = (hello: Hello): string => `fleet ${hello.version} (protocol ${hello.min} to ${hello.max})`;

export class VersionMismatch extends FleetError {
  constructor(
    own: Hello,
    readonly peer: Hello,
  ) {
    super(
      'version',
      `${formatHello(own)} and ${formatHello(peer)} share no protocol version`,
      'Upgrade the older one, then run `fleet daemon restart` there. Its panes keep running.',
    );
  }
}

/** Returns the newest protocol version that both ends support. */
export function negotiateVersion(own: Hello, peer: Hello): number {
  const newest = Math.min(own.max, peer.max);
  if (newest >= Math.max(own.min, peer.min)) return newest;
  throw new VersionMismatch(own, peer);
}

/** Compares releases. A prerelease such as 1.2.0-beta.1 is older than 1.2.0. */
export function isOlder(release: string, other: string): boolean {
  const toSortKey = (text: string): string => (text.includes('-') ? text.replace('-', '.0.') : `${text}.1`);
  return toSortKey(release).localeCompare(toSortKey(other), 'en', { numeric: true }) < 0;
}
