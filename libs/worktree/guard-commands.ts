import { GUARD_FUNCTIONS } from './guard-hooks.ts';

/** Commands that change the files, the index or the HEAD of the worktree in which they run. */
const WORKTREE_COMMANDS =
  'add | am | apply | bisect | checkout | cherry-pick | clean | commit | merge | mv | pull | read-tree | rebase | reset | restore | revert | rm | sparse-checkout | stash | switch | update-index';
/** Commands that change shared state without running a hook. */
const UNHOOKED_COMMANDS =
  'branch | config | init | lfs | maintenance | reflog | remote | sparse-checkout | stash | submodule | symbolic-ref | worktree';
const READ_ONLY_COMMANDS =
  "'' | blame | cat-file | check-ignore | describe | diff | for-each-ref | grep | log | ls-files | ls-tree | merge-base | rev-list | rev-parse | show | status";

/**
 * The part of the `git` wrapper that covers what git has no hook for. `guard_command "$@"` returns if the command may run
 * as it is; otherwise it refuses it, or runs a form of it that affects only the attempt.
 *
 * It reads the wrapper's `$command`, `$count` and `$globals`, and these variables of an attempt's pane: FLEET_WORKTREE,
 * FLEET_GIT_GUARD (its guard directory) and FLEET_GIT_GLOBAL (the user's global config file).
 */
export const GUARD_COMMANDS = `${GUARD_FUNCTIONS}
run_git() { eval "git $globals \\"\\$@\\""; }
exec_git() { eval "exec git $globals \\"\\$@\\""; }

refuse() {
  printf '%s\\n' "fleet: $1" "hint: $2" >&2
  exit 1
}

# Sets $guard if the command runs in a guarded repository, and $is_foreign if it runs in another's worktree of it.
find_guard() {
  record=$(run_git rev-parse --absolute-git-dir 2>/dev/null) || return 0
  if [ -f "\${FLEET_GIT_GUARD-}/branch" ] && [ ! "$record/fleet-guard" -ef "$FLEET_GIT_GUARD" ]; then
    common=\${FLEET_GIT_GUARD%/fleet-guard/*}
    if [ "$record" -ef "$common" ] || [ "\${record%/*}" -ef "$common/worktrees" ]; then
      is_foreign=1
      load_guard "$FLEET_GIT_GUARD"
      return
    fi
  fi
  [ ! -f "$record/fleet-guard/branch" ] || load_guard "$(cd -P "$record/fleet-guard" && pwd)"
}

refuse_foreign_command() {
  refuse "this attempt may not run git $command in another worktree of the repository." "Run it in \${FLEET_WORKTREE-}."
}

check_global_config() {
  user_file=\${GIT_CONFIG_GLOBAL-$HOME/.gitconfig}
  [ "$scope" = --global ] || [ "$file" -ef "$user_file" ] || return 0
  hint="Leave out --global to set it for this repository, or ask the user to run the command outside fleet."
  [ "$user_file" != "\${FLEET_GIT_GLOBAL-}" ] || refuse "an attempt may not change the user's global git config." "$hint"
  [ -e "$user_file" ] || user_file=\${XDG_CONFIG_HOME:-$HOME/.config}/git/config
  if [ -f "$user_file" ] && [ ! -w "$user_file" ] && grep -qsx bwrap /proc/1/comm; then
    refuse "$user_file is read-only in a confined pane." "$hint"
  fi
}

guard_config() {
  scope= file= action= operand_count=0 option=
  for word; do
    shift
    if [ -n "$option" ]; then
      case $option in -f | --file) file=$word ;; esac
      option=
    elif [ $operand_count -gt 0 ]; then
      operand_count=$((operand_count + 1))
    else
      case $word in
        --local | --worktree | --global | --system) scope=$word; continue ;;
        -f | --file | -t | --type | --blob | --default | --comment | --value | --url) option=$word ;;
        --file=*) file=\${word#*=} ;;
        -f*) file=\${word#-f} ;;
        get | list | --get* | -l | --list) action=read ;;
        set | unset | edit | rename-section | remove-section) action=write ;;
        --add | --replace-all | --unset* | -e | --edit | --rename-section | --remove-section) action=write ;;
        -*) ;;
        *) operand_count=1 ;;
      esac
    fi
    set -- "$@" "$word"
  done
  [ -n "$action" ] || [ $operand_count -lt 2 ] || action=write
  [ "$action" != write ] || check_global_config
  if [ "$action:$scope" = write:--system ] && [ -n "\${FLEET_GIT_GLOBAL-}" ] && [ -z "\${GIT_CONFIG_SYSTEM-}" ]; then
    refuse "an attempt may not change the system's git config." "Leave out --system to set it for this attempt."
  fi
  case $scope:\${GIT_CONFIG-} in --global:* | --system:* | *:?*) return ;; esac
  [ -n "$guard" ] || return 0
  if [ -n "$file" ]; then
    [ "$action" = write ] && [ "$file" -ef "$common/config" ] || return 0
    refuse "an attempt may not change the config that it shares with the user." "Leave out --file to set it for this attempt."
  fi
  if [ "$action" != write ]; then
    [ -n "$scope" ] || return 0
    # The attempt's own config is an included file.
    case \${1-} in get | list) word=$1; shift; exec_git config "$word" --local --includes "$@" ;; esac
    exec_git config --local --includes "$@"
  fi
  export GIT_CONFIG="$guard/attempt.config"
  run_git config "$@"
  status=$?
  case $status in 5 | 128)
    echo "fleet: an attempt changes only the git config that it has set itself. To override a shared value, set a new one." >&2 ;;
  esac
  exit $status
}

guard_remote() {
  case \${1-} in add | set-url | remove | rm | rename | set-branches) ;; *) return ;; esac
  action=$1 flag= own_config=$guard/attempt.config
  shift
  case $action:\${1-} in add:-f | add:--fetch | set-url:--push) flag=$1; shift ;; esac
  git config --file "$own_config" --get "remote.\${1-}.url" >/dev/null 2>&1 && is_own=1 || is_own=
  case $action:$#:$is_own:\${1-} in
    *:-*) ;;
    add:2:*)
      # Git itself reports a name that is invalid or in use.
      git check-ref-format "refs/remotes/$1/HEAD" && ! run_git config --get "remote.$1.url" >/dev/null || return 0
      git config --file "$own_config" "remote.$1.url" "$2" || exit
      git config --file "$own_config" "remote.$1.fetch" "+refs/heads/*:refs/remotes/$1/*" || exit
      [ -z "$flag" ] || exec_git fetch "$1"
      exit 0 ;;
    set-url:2:1:*) exec git config --file "$own_config" "remote.$1.\${flag#--}url" "$2" ;;
    remove:1:1:* | rm:1:1:*)
      run_git for-each-ref --format='delete %(refname)' "refs/remotes/$1/" | run_git update-ref --no-deref --stdin
      exec git config --file "$own_config" --remove-section "remote.$1" ;;
  esac
  refuse "this form of git remote $action would change the config that the attempt shares with the user." \\
    "Add a remote for this attempt alone with: git remote add NAME URL"
}

# Sets $ref to the branch named $1, or to the current branch.
resolve_branch() {
  if [ -n "$1" ]; then
    ref=refs/heads/$(run_git check-ref-format --branch "$1" 2>/dev/null)
  else
    ref=$(run_git symbolic-ref --quiet HEAD)
  fi
}

require_own_ref() {
  case $1 in refs/remotes/*) return ;; refs/*) ;; *) return ;; esac
  value=$(query_refs show-ref --verify --hash "$1") || return 0
  owns_ref "$1" "$value" || { print_ref_refusal "$1"; exit 1; }
}

require_own_branch() {
  resolve_branch "$1"
  require_own_ref "$ref"
}

# Git runs no hook when it deletes reflog entries, although --updateref then rewinds the ref.
guard_reflog() {
  case \${1-} in expire | delete | drop) shift ;; *) return ;; esac
  case " $* " in *" --all "* | *" refs/stash"* | *" stash "*)
    refuse "this command would delete the user's stash entries and reflogs." "Name the attempt's own branch instead." ;;
  esac
  for word; do
    case $word in -* | stash@*) continue ;; esac
    word=\${word%@\\{*}
    require_own_ref "$(run_git rev-parse --verify --quiet --symbolic-full-name "\${word:-HEAD}")"
  done
}

# Before 2.46, git runs no hook for a symbolic ref.
guard_symbolic_ref() {
  name= is_write= option=
  for word; do
    [ -z "$option" ] || { option=; continue; }
    case $word in
      -m) option=$word ;;
      -d | --delete) is_write=1 ;;
      -*) ;;
      *) [ -z "$name" ] && name=$word || is_write=1 ;;
    esac
  done
  [ -n "$is_write" ] || return 0
  [ -z "$is_foreign" ] || refuse_foreign_command
  require_own_ref "$name"
}

# Git runs no hook for a copy or for an upstream, and with reftable none for a rename.
guard_branch() {
  action= first= second= option=
  for word; do
    [ -z "$option" ] || { option=; continue; }
    case $word in
      -u | --set-upstream-to) action=configure option=$word ;;
      -u* | --set-upstream-to=* | --unset-upstream | --edit-description) action=configure ;;
      --move) action=move ;;
      --copy) action=copy ;;
      --*) ;;
      -*[mM]*) action=move ;;
      -*[cC]*) action=copy ;;
      -*) ;;
      *) first=$second second=$word ;;
    esac
  done
  [ -n "$action" ] || return 0
  [ "$action" != move ] || require_own_branch "$first"
  require_own_branch "$second"
  [ "$action" != configure ] || return 0
  run_git branch "$@" || exit
  record_ref "$ref" "$(query_refs show-ref --verify --hash "$ref")"
  exit
}

# In an existing repository, these options change its config or its hooks, or move it.
guard_init() {
  target=. option= flag=
  for word; do
    [ -z "$option" ] || { option=; continue; }
    case $word in
      --template | --separate-git-dir) option=$word flag=$word ;;
      --shared* | --template=* | --separate-git-dir=*) flag=$word ;;
      -b | --initial-branch | --object-format | --ref-format) option=$word ;;
      -*) ;;
      *) target=$word ;;
    esac
  done
  [ -n "$flag" ] && [ -z "$(run_git -C "$target" rev-parse --show-prefix 2>/dev/null)" ] || return 0
  [ "$(run_git -C "$target" rev-parse --path-format=absolute --git-common-dir 2>/dev/null)" -ef "$common" ] || return 0
  refuse "git init $flag would change the repository that the attempt shares with the user." "Name a new directory."
}

# Git would turn on extensions.worktreeConfig in the shared config. It gets a copy of that file instead, and the
# settings that it writes to config.worktree move to the attempt's own config.
guard_sparse_checkout() {
  [ "$(git config --file "$common/config" --type=bool extensions.worktreeConfig)" != true ] || return 0
  copy=$(mktemp -d "$record/sparse.XXXXXX") && cp "$common/config" "$copy" || exit
  set +f
  for path in "$common"/*; do [ "\${path##*/}" = config ] || ln -s "$path" "$copy"; done
  set -f
  (export GIT_COMMON_DIR="$copy"; exec_git sparse-checkout "$@")
  status=$?
  for key in core.sparseCheckout core.sparseCheckoutCone index.sparse; do
    value=$(git config --file "$record/config.worktree" "$key") && git config --file "$guard/attempt.config" "$key" "$value"
  done
  rm -rf "$copy" "$record/config.worktree"
  exit $status
}

is_child_record() { [ -e "$1/fleet-child" ] && [ "$1/fleet-guard" -ef "$guard" ]; }

guard_worktree() {
  action= target= option=
  for word; do
    [ -z "$option" ] || { option=; continue; }
    case $action:$word in
      *:-b | *:-B | *:--reason | *:--expire) option=$word ;;
      *:-h | *:--help | prune:-n | prune:--dry-run) return ;;
      *:-*) ;;
      :*) action=$word ;;
      *) target=\${target:-$word} ;;
    esac
  done
  hint="The attempt may do that only to worktrees that it added. Ask the user to run the command in their checkout."
  case $action in
    add)
      run_git worktree "$@" || exit
      case $target in /*) ;; *) target=$(run_git rev-parse --show-toplevel)/$(run_git rev-parse --show-prefix)$target ;; esac
      adopt_worktree "$target"
      exit ;;
    prune)
      for name in $(export LC_ALL=C; run_git worktree "$@" --dry-run 2>&1 | sed -n 's/^Removing worktrees.\\([^:]*\\):.*/\\1/p'); do
        is_child_record "$common/worktrees/$name" || refuse "git worktree prune would unregister the worktree $name." "$hint"
      done ;;
    remove | move | lock | unlock)
      [ -n "$target" ] || return 0
      for name in $(ls "$common/worktrees"); do
        is_child_record "$common/worktrees/$name" && read -r path <"$common/worktrees/$name/gitdir" || continue
        case $path in /*) ;; *) path=$common/worktrees/$name/$path ;; esac
        case $path in "$target/.git" | */"\${target##*../}/.git") [ -e "$target" ] || return 0 ;; esac
        [ ! "$path" -ef "$target/.git" ] || return 0
      done
      refuse "this attempt may not $action the worktree $target." "$hint" ;;
  esac
}

# An alias may stand for a command that has to be checked.
expand_alias() {
  expansion=$(run_git config --get "alias.$command") || return 0
  case $expansion in *[\\"\\'\\\\]*) return ;; esac
  case \${expansion%% *} in ${UNHOOKED_COMMANDS} | ${WORKTREE_COMMANDS.replace(' stash |', '')})
    [ "\${expansion%% *}" != "$command" ] || return 0
    eval "exec \\"\\$0\\" $globals \\$expansion \\"\\$@\\"" ;;
  esac
}

# \`pre-commit install\` refuses to run if core.hooksPath is set, and otherwise writes to the shared hooks directory. The
# answers to its two queries make it install the hook for the attempt alone.
redirect_pre_commit() {
  case $(ps -ww -o args= -p $PPID 2>/dev/null) in
    *sh\\ -*c\\ *) return ;;
    *[Pp]ython*pre[-_]commit\\ install* | *[Pp]ython*pre[-_]commit\\ uninstall*) find_guard ;;
  esac
  [ -n "$guard" ] || return 0
  [ "$command" = rev-parse ] || exit 1
  printf '%s\\n' "$guard/installed"
  exit
}

# The checkout has moved since the pane started: FLEET_GIT_GUARD names the old path, and so may core.hooksPath.
relocate_guard() {
  record=$(unset GIT_DIR; git -C "\${FLEET_WORKTREE-}" rev-parse --absolute-git-dir 2>/dev/null)
  [ -f "$record/fleet-guard/branch" ] || return 0
  FLEET_GIT_GUARD=$(cd -P "$record/fleet-guard" && pwd)
  grep -qF "$FLEET_GIT_GUARD/hooks" "$FLEET_GIT_GUARD/hooks.config" ||
    git config --file "$FLEET_GIT_GUARD/hooks.config" core.hooksPath "$FLEET_GIT_GUARD/hooks"
}

guard_command() {
  case $* in 'config core.hooksPath' | 'rev-parse --git-common-dir') redirect_pre_commit ;; esac
  case $command in ${READ_ONLY_COMMANDS}) return ;; esac
  guard= is_foreign= is_redirected=\${GIT_DIR-}\${GIT_CONFIG_COUNT-}$globals
  case $PWD/ in "\${FLEET_WORKTREE:-$PWD}"/*) ;; *) is_redirected=1 ;; esac
  [ -d "\${FLEET_GIT_GUARD:-.}" ] || relocate_guard
  shift $((count + 1))
  case $command in
    ${UNHOOKED_COMMANDS}) ;;
    ${WORKTREE_COMMANDS} | fetch | push | tag) [ -n "$is_redirected" ] || return 0 ;;
    *) expand_alias "$@" ;;
  esac
  find_guard
  [ "$command" != config ] || guard_config "$@"
  [ -n "$guard" ] || return 0
  if [ -n "$is_foreign" ]; then
    case $command:\${1-} in stash:list | stash:show) return ;; esac
    case $command in ${WORKTREE_COMMANDS}) refuse_foreign_command ;; esac
  fi
  case $command:\${1-} in
    config:* | stash:*) return ;;
    lfs:install | lfs:update | lfs:track) exec_git -c "core.hooksPath=$guard/installed/hooks" lfs "$@" ;;
    lfs:uninstall | submodule:deinit | maintenance:*register | maintenance:start | maintenance:stop)
      refuse "git $command $1 would change the config that the attempt shares with the user." "Ask the user to run it." ;;
    symbolic-ref:*) guard_symbolic_ref "$@" ;;
    sparse-checkout:*) guard_sparse_checkout "$@" ;;
  esac
  # A later -c takes precedence over the caller's. The guard's hooks pass on to the directory that the caller named.
  # It is conditional, because the git commands that a hook runs in other repositories inherit it.
  if [ -n "$is_redirected" ]; then
    override="includeIf.gitdir:$(printf %s "$record" | LC_ALL=C tr '\\n=\\\\*[' '?????').path=$guard/hooks.config"
    globals="$globals -c \\"\\$override\\""
  fi
  case $command in branch | init | reflog | remote | worktree) "guard_$command" "$@" ;; esac
  case $* in *stash*) return ;; esac
  exec_git "$command" "$@"
}
`;
