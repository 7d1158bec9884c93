import { shellQuote } from '#protocol/text';
import { GUARD_COMMANDS } from './guard-commands.ts';

/** The name of the script's directory. The script removes it from PATH to find the real git. */
export const WRAPPER_DIRECTORY = 'attempt-bin';

/**
 * Returns a `git` wrapper script that gives each worktree under `worktrees` a separate stash, applies `GUARD_COMMANDS`,
 * and otherwise runs the real git. Git has no setting for the stash ref, so `git stash` runs in a minimal git directory
 * that has the worktree's index and the repository's objects and config, but whose `refs` is the worktree's
 * `refs/worktree`. The stash is thus `refs/worktree/stash`, which git stores per worktree and `git gc` respects. With
 * reftable that ref is not a file, so the entries are copied to a temporary git directory, and the change is copied
 * back.
 */
export function buildGitWrapper(worktrees: string): string {
  return `#!/bin/sh
# Written by fleet. In an attempt's worktree, \`git stash\` uses a stash of that worktree alone.
set -f
IFS=:
rest=
for directory in $PATH; do
  case $directory in */${WRAPPER_DIRECTORY}) ;; *) rest=$rest\${rest:+:}$directory ;; esac
done
unset IFS
PATH=$rest
${GUARD_COMMANDS}
# Finds the subcommand. "globals" names the words before it, for eval.
count=0 globals= is_value= command= guard=
for word; do
  if [ -n "$is_value" ]; then is_value=; else
    case $word in
      -C | -c | --git-dir | --work-tree | --namespace | --config-env) is_value=1 ;;
      -*) ;;
      *) command=$word; break ;;
    esac
  fi
  count=$((count + 1))
  eval "global_$count=\\$word"
  globals="$globals \\"\\$global_$count\\""
done
guard_command "$@"
case $* in *stash*) ;; *) exec git "$@" ;; esac

top=$(run_git rev-parse --show-toplevel 2>/dev/null)
case $top in ${shellQuote(worktrees)}/*) ;; *) [ -n "$guard" ] && [ -z "$is_foreign" ] || exec git "$@" ;; esac
record=$(git -C "$top" rev-parse --absolute-git-dir)
[ -f "$record/commondir" ] || exec git "$@"

if [ "$command" != stash ]; then
  for word; do
    shift
    case $command:$word in
      *:--source=stash | *:--source=stash@\\{*) word=--source=refs/worktree/\${word#*=} ;;
      grep:* | commit:*) ;;
      *:stash@\\{* | *:stash^*) word=refs/worktree/$word ;;
      show:stash | diff:stash | checkout:stash | show:stash:*) [ -e stash ] || word=refs/worktree/$word ;;
    esac
    set -- "$@" "$word"
  done
  exec git "$@"
fi

head=$(git -C "$top" rev-parse --verify --quiet HEAD) || exec git "$@"
branch=$(git -C "$top" symbolic-ref --quiet HEAD)
common=$(git -C "$top" rev-parse --path-format=absolute --git-common-dir)
eval "action=\\\${$((count + 2))} name=\\\${$((count + 3))} entry=\\\${$((count + 4))}"

run_in_worktree() { git -C "$top" -c core.hooksPath=/dev/null "$@"; }
has_entries() { run_in_worktree show-ref --verify --quiet refs/worktree/stash; }

# As in Codex's sandbox, where the real git could not stash either.
if [ ! -w "$record" ]; then
  [ "$action" != list ] || has_entries || exit 0
  echo "fatal: this worktree's stash is read-only here" >&2
  exit 128
fi

# What this worktree has pushed past this script is on the shared stash.
if ! has_entries; then
  case $action:$name in pop: | apply: | drop: | pop:-q | pop:--quiet | pop:--index)
    case $(git -C "$top" log -1 --no-show-signature --format=%s refs/stash -- 2>/dev/null) in
      "WIP on \${branch#refs/heads/}: "* | "On \${branch#refs/heads/}: "*) exec git "$@" ;;
    esac ;;
  esac
fi

# This one makes a branch, which has to be a real one.
if [ "$action" = branch ] && [ -n "$name" ]; then
  case \${entry:=0} in *[!0-9]*) ;; *) entry=stash@{$entry} ;; esac
  commit=$(git -C "$top" rev-parse --verify "refs/worktree/$entry") || exit 1
  git -C "$top" stash branch "$name" "$commit" && exec "$0" -C "$top" stash drop "$entry"
  exit 1
fi

link() { [ -L "$own/$2" ] || [ ! -e "$1" ] || ln -s "$1" "$own/$2"; }
if [ -d "$common/reftable" ]; then
  own=$(mktemp -d "$record/own-stash.XXXXXX") && mkdir -p "$own/refs" "$own/logs/refs" "$own/info" || exit 1
  : >"$own/logs/refs/stash"
  if has_entries; then
    run_in_worktree rev-parse refs/worktree/stash >"$own/refs/stash"
    # From "COMMIT REF@{TIME} MESSAGE", newest first, to the lines of a reflog file.
    run_in_worktree log -g --no-show-signature --date=unix --format='%H %gd %gs' refs/worktree/stash -- | awk '
      { line[NR] = $0 }
      END {
        for (row = NR; row > 0; row--) {
          split(line[row], field, " ")
          if (row == NR) { old = field[1]; gsub(/./, "0", old) }
          message = substr(line[row], length(field[1] field[2]) + 3)
          gsub(/[^0-9]/, "", field[2])
          printf "%s %s fleet <fleet> %s +0000\\t%s\\n", old, field[1], field[2], message
          old = field[1]
        }
      }' >"$own/logs/refs/stash"
  fi
  cut -d ' ' -f 2 "$own/logs/refs/stash" >"$own/before"
else
  own=$record/own-stash
  mkdir -p "$own/logs" "$own/info" "$record/refs/worktree" "$record/logs/refs/worktree" || exit 1
  link "$record/refs/worktree" refs
  link "$record/logs/refs/worktree" logs/refs
fi
link "$record/info/sparse-checkout" info/sparse-checkout
for name in objects lfs shallow info/exclude info/attributes; do link "$common/$name" "$name"; done
set +f
for file in "$record"/sharedindex.*; do link "$file" "\${file##*/}"; done
# The directories of filters, which shareFilterState has linked or copied.
for file in "$record"/*; do
  case \${file##*/} in
    fleet-guard) ;;
    git-crypt) link "$file" git-crypt ;;
    *) [ ! -L "$file" ] || link "$file" "\${file##*/}" ;;
  esac
done
format=$(git -C "$top" rev-parse --show-object-format)
printf '[core]\\nrepositoryformatversion = 1\\n[extensions]\\nobjectformat = %s\\n' "$format" >"$own/config"
for file in "$common/config" "$record/fleet-guard/attempt.config" "$record/config.worktree"; do
  git config --file "$own/config" --add include.path "$file"
done
printf '[core]\\nbare = false\\nsplitIndex = false\\nlogAllRefUpdates = false\\n' >>"$own/config"
if [ -n "$branch" ]; then
  echo "ref: $branch" >"$own/HEAD"
  echo "$head $branch" >"$own/packed-refs"
  rm -f "$own/$branch"
else
  echo "$head" >"$own/HEAD"
fi
set -- env GIT_DIR="$own" GIT_WORK_TREE="$top" GIT_INDEX_FILE="\${GIT_INDEX_FILE:-$record/index}" \\
  git -c core.hooksPath=/dev/null "$@"
[ -d "$common/reftable" ] || exec "$@"

# A signal must not end this script between the stash and the copy. One command adds or drops one entry, or clears all.
trap : HUP INT TERM
"$@"
status=$?
cut -d ' ' -f 2 "$own/logs/refs/stash" >"$own/after" 2>/dev/null
growth=$(($(wc -l <"$own/after") - $(wc -l <"$own/before")))
if [ $growth -gt 0 ]; then
  message=$(tail -n 1 "$own/logs/refs/stash" | cut -f 2-)
  run_in_worktree update-ref --create-reflog -m "$message" refs/worktree/stash "$(tail -n 1 "$own/after")"
elif [ $growth -lt 0 ] && [ ! -s "$own/after" ]; then
  run_in_worktree update-ref -d refs/worktree/stash
elif [ $growth -lt 0 ]; then
  index=$(paste "$own/before" "$own/after" | awk '$1 "" != $2 "" && !row { row = NR } END { print NR - row }')
  run_in_worktree reflog delete --updateref --rewrite "refs/worktree/stash@{$index}"
fi || exit
rm -rf "$own"
exit $status
`;
}
