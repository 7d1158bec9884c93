import { FleetError } from '#protocol/errors';
import { formatStderrTail } from './stderr-tail.ts';
import { INSTALL_MARKER } from './marker.ts';

/** When to install this release on the host. With `always`, it also replaces the running daemon. */
export type InstallMode = 'never' | 'if-missing' | 'always';

const MIN_NODE_VERSION = '20.19';
const SUPPORTED_NODE_PATTERN = 'v20.19.*|v20.[2-9][0-9].*|v2[1-9].*|v[3-9][0-9].*';

// Evaluates stdin up to the first NUL, and leaves the rest for that code. It cannot contain quotes, so "data" is passed
// as an argument.
const LOADER = `
  let code = Buffer.alloc(0);
  process.stdin.on(process.argv[1], function onData(chunk) {
    code = Buffer.concat([code, chunk]);
    const end = code.indexOf(0);
    if (end < 0) return;
    process.stdin.off(process.argv[1], onData).pause().unshift(code.subarray(end + 1));
    Function(String(code.subarray(0, end)))();
  });
`;

// sh, bash, zsh, fish and csh parse a single-quoted word identically only if it has no quote, backslash, newline or
// `!`. The login shell only prints its PATH and never gets the link's stdin or stdout. Reading stops at that line,
// because an rc file may start a job that keeps the pipe open. csh accepts -l only as its sole argument.
const SCRIPT = `
  has() { command -v "$1" >/dev/null; };
  hasgit() { git --version </dev/null >/dev/null 2>&1; };
  printpath() {
    query="printf fleet-path=; printenv PATH";
    case $shell in
      *csh) echo "$query" | "$shell" -l;;
      *) "$shell" "$1" -c "$query";;
    esac </dev/null 2>/dev/null;
  };
  readpath() {
    while IFS= read -r line; do
      case $line in *fleet-path=?*) printf %s: "\${line##*fleet-path=}"; break;; esac;
    done;
  };
  trylink() {
    version=$(node --version </dev/null 2>/dev/null);
    case $version in
      ${SUPPORTED_NODE_PATTERN}) node=$(command -v node);;
      *) old=\${version:-$old}; version=;;
    esac;
    [ $install = always ] && return;
    [ $install = never ] || hasgit || return;
    [ -n "$node" ] && [ -f "$installed" ] && exec "$node" "$installed" link;
    [ -n "$version" ] && has fleet-hostd && exec fleet-hostd link;
  };
  releases=\${FLEET_HOME:-\${XDG_DATA_HOME:-$HOME/.local/share}/fleet}/releases;
  installed=$releases/current/dist/fleet-hostd.cjs;
  node= old= missing= takeover=;
  [ $install = always ] && takeover=--take-over;
  trylink;
  for flags in -l -il; do
    shell=\${SHELL:-$({ getent passwd "$(id -u)" | cut -d: -f7; } 2>/dev/null)};
    shell=\${shell:-/bin/sh};
    PATH=$({ printpath $flags & } | readpath)$PATH;
    export PATH;
    trylink;
    [ $install = never ] || { [ -n "$node" ] && hasgit && break; };
  done;
  [ -n "$node" ] || missing=node$old;
  hasgit || missing=$missing,git;
  [ -n "$FLEET_HOME$XDG_DATA_HOME$HOME" ] || missing=$missing,home;
  [ $install = never ] && missing=\${missing:-fleet};
  [ -z "$missing" ] || { echo "fleet-missing=$missing" >&2; exit 127; };
  echo "${INSTALL_MARKER.trim()}";
  "$node" -e "${LOADER}" data "$releases" && exec "$node" "$installed" link $takeover
`.replaceAll(/\n\s*/g, ' ');

export function buildRemoteCommand(install: InstallMode): string {
  return `exec /bin/sh -c 'install=${install};${SCRIPT}'`;
}

/** Returns the error that the remote command or the installer reported on `stderr`, if any. */
export function parseRemoteFailure(stderr: string): FleetError | undefined {
  const [, cause, hint = ''] = /fleet-not-installed=(.*)\t(.*)/.exec(stderr) ?? [];
  if (cause)
    return new FleetError(
      'not_installed',
      `fleet cannot be installed: ${formatStderrTail(cause)}`,
      formatStderrTail(hint),
    );

  const missing = /fleet-missing=(.*)/.exec(stderr)?.[1];
  if (missing === undefined) return undefined;
  if (missing.startsWith('fleet')) {
    return new FleetError('not_installed', 'fleet is no longer installed there', '`fleet host upgrade` installs it.');
  }
  if (missing === ',home') {
    return new FleetError('not_installed', 'HOME is not set there', 'Have the via command set HOME or FLEET_HOME.');
  }
  const [lacksNode, oldNode] = /^node(v[\d.]+)?/.exec(missing) ?? [];
  const needed = [
    ...(lacksNode ? [`Node ${MIN_NODE_VERSION} or later${oldNode ? ` (it has ${oldNode})` : ''}`] : []),
    ...(missing.includes(',git') ? ['git'] : []),
  ];
  return new FleetError(
    'not_installed',
    `the host lacks ${needed.join(' and ')}`,
    `Install ${needed.length > 1 ? 'them' : 'it'} there, on the PATH of a login shell. An installation in the home directory is sufficient.`,
  );
}
