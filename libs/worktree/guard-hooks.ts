// The POSIX shell code that git runs through an attempt's `core.hooksPath`. `guard.ts` describes the files that it uses.

/** These hooks cannot be forwarded by a script, because their presence alone replaces git's default behavior. */
export const REPLACING_HOOK_NAMES = ['push-to-checkout', 'proc-receive'];

/** The hooks of githooks(5) that are forwarded to the repository's own hooks. */
export const HOOK_NAMES = [
  'applypatch-msg',
  'pre-applypatch',
  'post-applypatch',
  'pre-commit',
  'pre-merge-commit',
  'prepare-commit-msg',
  'commit-msg',
  'post-commit',
  'pre-rebase',
  'post-checkout',
  'post-merge',
  'pre-push',
  'pre-receive',
  'update',
  'post-receive',
  'post-update',
  'reference-transaction',
  'pre-auto-gc',
  'post-rewrite',
  'sendemail-validate',
  'post-index-change',
];

/** Shared by the hooks and the `git` wrapper. `load_guard DIRECTORY` sets the variables that the others read. */
export const GUARD_FUNCTIONS = `
load_guard() {
  guard=$1 common=\${1%/fleet-guard/*}
  read -r own_ref <"$guard/branch"
}

query_refs() { git --git-dir="$common" "$@" 2>/dev/null; }

# record_ref REF VALUE. The value "-" records a deletion.
record_ref() { printf '%s %s\\n' "$2" "$1" >>"$guard/owned-refs"; }

# owns_ref REF VALUE: whether the attempt created REF, and nobody else has moved it to VALUE since.
owns_ref() {
  [ "$1" != "$own_ref" ] || return 0
  awk -v ref="$1" -v value="$2" '
    $2 == ref { if ($1 == "-") found = 0; else if ($1 "" == value "") found = 1 }
    END { exit !found }' "$guard/owned-refs" && return 0
  # Git runs no hook for the new name of a renamed branch. During a rename, the reflog has a temporary name.
  entry=$(query_refs log -1 --walk-reflogs --no-show-signature --format=%gs "$1" --)
  [ -n "$entry" ] || entry=$(tail -n 1 "$common/logs/refs/.tmp-renamed-log" 2>/dev/null)
  case $entry in *"Branch: renamed "*" to $1") ;; *) return 1 ;; esac
  entry=\${entry##*Branch: renamed }
  [ "\${entry%% *}" = "$own_ref" ] || grep -qxF "$2 \${entry%% *}" "$guard/owned-refs"
}

print_ref_refusal() {
  printf '%s\\n' "fleet: $1 was not created by this attempt, so the attempt may not move or delete it." \\
    "hint: Work on \${own_ref#refs/heads/}, or on a new branch (git switch -c NAME). To change $1, ask the user to do it in their checkout." >&2
}

# adopt_worktree PATH: extends the guard to a worktree that the attempt has added.
adopt_worktree() {
  added=$(unset GIT_DIR; git -C "$1" rev-parse --absolute-git-dir 2>/dev/null)
  [ "\${added%/*}" -ef "$common/worktrees" ] && [ ! -L "$added/fleet-guard" ] || return 0
  : >"$added/fleet-child"
  ln -s "../../fleet-guard/\${guard##*/}" "$added/fleet-guard"
  git config --file "$common/fleet-guard/worktrees.config" \\
    "includeIf.gitdir:worktrees/\${added##*/}.path" "../worktrees/\${added##*/}/fleet-guard/guard.config"
}
`;

export const HOOK_LIBRARY = `# Written by fleet. Protects the refs that an attempt did not create, and runs the repository's own hooks.
set -f
${GUARD_FUNCTIONS}
is_zero() { case $1 in *[!0]*) return 1 ;; esac; }

# \`git pack-refs\` deletes each loose ref that it has packed. A real deletion holds the lock of packed-refs.
is_pruning() { [ ! -e "$common/packed-refs.lock" ] && grep -qxF "$old $ref" "$common/packed-refs" 2>/dev/null; }

# \`git branch -m\` moves the reflog away and deletes the source before it deletes the target, and does not roll back.
undo_rename() {
  [ -f "$renamed_log" ] || return 0
  if read -r pid value source 2>/dev/null <"$guard/rename" && [ "$pid" = "$PPID" ]; then
    query_refs -c core.hooksPath=/dev/null update-ref "$source" "$value" ""
    record_ref "$source" "$value"
  else
    source=$ref
  fi
  mkdir -p "$common/logs/\${source%/*}" && mv "$renamed_log" "$common/logs/$source"
}

# Decides on the update in $old, $new and $ref. Git passes zeros for $old unless the command named a value.
check_update() {
  is_zero "$new" && is_pruning && return 0
  if [ "$ref" = refs/stash ]; then
    # \`git stash drop\` deletes the ref once the reflog is empty; \`git stash clear\` deletes it with its entries.
    [ -n "$(query_refs log -1 --walk-reflogs --no-show-signature --format=%H refs/stash --)" ] || return 0
    echo "fleet: refs/stash holds the user's stash, so this attempt may not clear it. Drop your own entries with git stash drop." >&2
    return 1
  fi
  current=$(query_refs show-ref --verify --hash "$ref")
  if [ "$new" = "$current" ]; then
    # \`git checkout -B main\` at the tip of main would put the attempt on the user's branch.
    case $ref in refs/heads/*) ;; *) return 0 ;; esac
    [ ! -e "$common/packed-refs.lock" ] && [ "$(git symbolic-ref --quiet HEAD)" != "$ref" ] || return 0
  fi
  case $ref in
    refs/fleet/* | refs/received/* | refs/replace/* | main-worktree/* | worktrees/*) false ;;
    *) [ -z "$current" ] || owns_ref "$ref" "$current" ;;
  esac || { print_ref_refusal "$ref"; undo_rename; return 1; }
  if ! is_zero "$new"; then
    record_ref "$ref" "$new"
  elif [ -n "$current" ] && [ -f "$renamed_log" ]; then
    record_ref "$ref" "$current"
    echo "$PPID $current $ref" >"$guard/rename"
  fi
}

check_transaction() {
  renamed_log=$common/logs/refs/.tmp-renamed-log
  while read -r old new ref; do
    case $ref in
      refs/remotes/* | refs/prefetch/* | refs/worktree/* | refs/bisect/* | refs/rewritten/*) continue ;;
      "$own_ref" | refs/stash | refs/notes/*) is_zero "$new" || continue ;;
      */*) ;;
      *) continue ;;
    esac
    case $1 in
      prepared) check_update || return 1 ;;
      committed) ! is_zero "$new" || query_refs show-ref --verify --quiet "$ref" || record_ref "$ref" - ;;
    esac
  done
}

# Whether the URL $1 is a path that leads to this repository.
is_own_repository() {
  target=\${1#file://}
  target=$(unset GIT_DIR; git -C "\${target%/.git}" rev-parse --path-format=absolute --git-common-dir 2>/dev/null)
  [ "$target" -ef "$common" ]
}

# Decides on the lines in $updates before the push starts. This also covers a git that lacks the pane's variables.
check_push() {
  printf '%s\\n' "$updates" | awk 'NF { print 0, $(NF - 2), $(NF - 1) }' | check_transaction prepared
}

# Sets $hook to the file that git would run without the guard.
find_hook() {
  directory=$common/hooks hook=
  IFS='
'
  for line in $(git config --show-scope --type=path --get-all core.hooksPath); do
    case $line in */fleet-guard/*/hooks) ;; *) directory=\${line#*\t} ;; esac
  done
  unset IFS
  # Both values turn hooks off. Gemini CLI sets the empty one for its shell commands.
  case $directory in '' | /dev/null) return 1 ;; esac
  hook=$directory/$1
  [ -x "$hook" ] || hook=$guard/installed/hooks/$1
  [ -f "$hook" ] && [ -x "$hook" ]
}

run_hook() {
  load_guard "\${0%/hooks/*}"
  name=$1
  shift
  if [ "$name" = reference-transaction ]; then
    find_hook "$name" || { check_transaction "$1"; exit; }
    updates=$(cat)
    printf '%s\\n' "$updates" | check_transaction "$1" || exit
    printf '%s\\n' "$updates" | "$hook" "$@"
    exit
  fi
  if [ "$name" = post-checkout ] && is_zero "$1"; then adopt_worktree .; fi
  if [ "$name" = pre-push ] && is_own_repository "$2"; then
    updates=$(cat)
    check_push || exit
    find_hook "$name" || exit 0
    printf '%s' "\${updates:+$updates
}" | "$hook" "$@"
    exit
  fi
  find_hook "$name" && exec "$hook" "$@"
  # git-lfs installs this hook by itself where there is none, but it finds the guard's.
  if [ "$hook" = "$guard/installed/hooks/pre-push" ] && [ -d "$common/lfs/objects" ] && command -v git-lfs >/dev/null; then
    exec git lfs pre-push "$@"
  fi
}

# Runs in the git that receives a push. A local push passes on FLEET_GIT_GUARD, whose path is outdated after a move.
run_receive_hook() {
  common=$(cd -P "\${0%fleet-guard/*}." && pwd) name=$1
  shift
  guard=$common/fleet-guard/\${FLEET_GIT_GUARD##*/}
  [ -f "$guard/branch" ] || guard=$(cd -P ./fleet-guard 2>/dev/null && pwd)
  if [ "$name" = pre-receive ] && [ -f "$guard/branch" ]; then
    load_guard "$guard"
    updates=$(cat)
    printf '%s\\n' "$updates" | awk '{ print 0, $2, $3 }' | check_transaction prepared || exit
    find_hook "$name" || exit 0
    printf '%s\\n' "$updates" | "$hook" "$@"
    exit
  fi
  find_hook "$name" || exit 0
  exec "$hook" "$@"
}
`;

export function formatHook(name: string, entryPoint: 'run_hook' | 'run_receive_hook'): string {
  return `#!/bin/sh\n# Written by fleet.\n. "\${0%/hooks/*}/library.sh"\n${entryPoint} ${name} "$@"\n`;
}
