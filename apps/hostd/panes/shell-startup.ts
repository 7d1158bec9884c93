import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { shellQuote } from '#protocol/text';

// A shell's startup files may replace PATH. The files generated here run after the user's, and prepend one directory
// again.

const ZSH_FILES = ['.zshenv', '.zprofile', '.zshrc', '.zlogin'] as const;
/** The condition under which zsh reads no further startup file. See zsh(1), STARTUP/SHUTDOWN FILES. */
const IS_LAST_ZSH_FILE = { '.zshenv': 'false', '.zprofile': 'false', '.zshrc': '[[ ! -o login ]]', '.zlogin': 'true' };
/** What the XDG Base Directory Specification uses when the variable is not set. */
const DEFAULT_DATA_DIRS = '/usr/local/share:/usr/share';

/**
 * The assignment, for bash and zsh, that restores the start of the pane's PATH: `directory`, its parent, which holds
 * `fleet`, and the active virtualenv. Codex runs each command in a login shell, whose PATH Debian's /etc/profile replaces.
 */
const formatPathAssignment = (directory: string): string =>
  `PATH=${shellQuote(`${directory}:${dirname(directory)}`)}:\${VIRTUAL_ENV:+$VIRTUAL_ENV/bin:}$PATH`;

/** The last file leaves ZDOTDIR as the user has it, since plugins find their files through it. */
function formatZshFile(directory: string, name: (typeof ZSH_FILES)[number]): string {
  const quoted = shellQuote(directory);
  return `if [[ -n \${FLEET_ZDOTDIR-} ]]; then ZDOTDIR=$FLEET_ZDOTDIR; else unset ZDOTDIR; fi
# The /etc/zshrc of macOS derives HISTFILE from ZDOTDIR.
[[ \${HISTFILE-} != ${quoted}/* ]] || HISTFILE=\${ZDOTDIR:-$HOME}/\${HISTFILE##*/}
[[ ! -r \${ZDOTDIR:-$HOME}/${name} ]] || source "\${ZDOTDIR:-$HOME}/${name}"
[[ $PATH == ${quoted}:* ]] || ${formatPathAssignment(directory)}
${IS_LAST_ZSH_FILE[name]} || export FLEET_ZDOTDIR="\${ZDOTDIR-}" ZDOTDIR=${quoted}
`;
}

/** The files to write into `directory`, by relative path. */
export function formatStartupFiles(directory: string): Record<string, string> {
  const [fishDirectory, fishParent] = [directory, dirname(directory)].map(
    (path) => `'${path.replace(/[\\']/g, '\\$&')}'`,
  );
  return {
    // Only a login shell has had its PATH replaced. Any other has the PATH that its caller chose.
    'bash-env': `[ -z "\${FLEET_BASH_ENV-}" ] || [ ! -r "$FLEET_BASH_ENV" ] || . "$FLEET_BASH_ENV"
if shopt -q login_shell; then ${formatPathAssignment(directory)}; fi
`,
    ...Object.fromEntries(ZSH_FILES.map((name) => [name, formatZshFile(directory, name)])),
    // fish reads this before the user's config.fish.
    'fish/vendor_conf.d/fleet.fish': `function __fleet_restore_path --on-variable PATH
  test "$PATH[1]" = ${fishDirectory}; and return
  set -l entries ${fishDirectory}
  if status is-login
    set -a entries ${fishParent}
    test -z "$VIRTUAL_ENV"; or set -a entries "$VIRTUAL_ENV/bin"
  end
  set -gx PATH $entries $PATH
end
__fleet_restore_path
`,
  };
}

/** The variables that make bash, zsh and fish read those files. `env` may already have them, from another pane. */
export function getStartupVariables(directory: string, env: Environment): Environment {
  const BASH_ENV = join(directory, 'bash-env');
  const dataDirs = (env.XDG_DATA_DIRS || DEFAULT_DATA_DIRS).split(':').filter((each) => each !== directory);
  return {
    ...(env.BASH_ENV && env.BASH_ENV !== BASH_ENV && { FLEET_BASH_ENV: env.BASH_ENV }),
    BASH_ENV,
    ...(env.ZDOTDIR !== directory && { FLEET_ZDOTDIR: env.ZDOTDIR ?? '' }),
    ZDOTDIR: directory,
    XDG_DATA_DIRS: [...dataDirs, directory].join(':'),
  };
}
