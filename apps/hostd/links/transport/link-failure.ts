import { FleetError } from '#protocol/errors';
import { isOlder, VERSION, VersionMismatch } from '#protocol/version';

/** A link failure that requires user action. */
export interface LinkAlert {
  kind: 'login' | 'host_key' | 'version';
  /** Shown in the inbox, which panes may read, so it never quotes the route's output. */
  message: string;
}

export const getLinkAlertKey = (name: string): string => `link ${name}`;

export function classifyLinkFailure(name: string, error: FleetError): LinkAlert | undefined {
  const login = `\`fleet host login ${name}\``;
  if (error instanceof VersionMismatch) {
    const { version } = error.peer;
    const fix = isOlder(VERSION, version) ? 'upgrade fleet here' : `run \`fleet host upgrade ${name}\``;
    return { kind: 'version', message: `${name} has fleet ${version}, which cannot talk to ${VERSION}: ${fix}` };
  }
  switch (error.code) {
    case 'needs_login':
      return { kind: 'login', message: `${name} needs you to log in: run ${login}` };
    case 'host_key_unknown':
      return { kind: 'host_key', message: `${name} shows a host key that is not known: run ${login}` };
    case 'host_key_changed':
      return { kind: 'host_key', message: `${name} is refused, since a host key has changed: see ${login}` };
    case 'not_installed':
      return { kind: 'version', message: `fleet cannot start on ${name}: run ${login}` };
    default:
      return undefined;
  }
}

/** Creates the error for a command that needed the link. `command` is the one that started the dial, if any. */
export function createDialError(name: string, error: FleetError, command: 'add' | 'login' | undefined): FleetError {
  const code = error.code === 'disconnected' ? 'unreachable' : error.code;
  return new FleetError(code, `${name}: ${error.message}`, getDialHint(name, error, command));
}

function getDialHint(name: string, error: FleetError, command: 'add' | 'login' | undefined): string {
  if (error instanceof VersionMismatch) {
    if (isOlder(VERSION, error.peer.version)) return 'Upgrade fleet here, then run `fleet daemon restart`.';
    const upgrade = command === 'add' ? 'Add --upgrade' : `Run \`fleet host upgrade ${name}\``;
    return `${upgrade} to bring it to ${VERSION}. Its panes keep running.`;
  }
  const isFixedByLogin = ['needs_login', 'host_key_unknown', 'not_installed'].includes(error.code);
  return isFixedByLogin && command === undefined ? `Run \`fleet host login ${name}\`.` : error.hint;
}
