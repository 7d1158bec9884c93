// Each script passes the current words to `fleet complete`, which prints one candidate and description per line, or the
// single word FILES or FOLDERS. A saved script therefore stays valid after an upgrade.

const BASH = `_fleet() {
  local line=\${COMP_LINE:0:COMP_POINT} words candidate
  read -ra words <<< "$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  # Bash replaces only what follows the last colon or equals sign.
  local word=\${words[\${#words[@]}-1]}
  local kept=\${word%"$2"}
  COMPREPLY=()
  while IFS=$'\\t' read -r candidate _; do
    case $candidate in
      FILES) compopt -o default 2>/dev/null ;;
      FOLDERS) compopt -o dirnames 2>/dev/null ;;
      *) COMPREPLY+=("\${candidate#"$kept"}") ;;
    esac
  done < <(fleet complete -- "\${words[@]:1}" 2>/dev/null)
}
complete -F _fleet fleet
`;

const ZSH = `#compdef fleet
_fleet() {
  local -a found
  found=(\${(f)"$(fleet complete -- "\${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  case $found[1] in
    FILES) _files ;;
    FOLDERS) _files -/ ;;
    *) found=(\${\${found//:/\\\\:}/$'\\t'/:}); _describe fleet found ;;
  esac
}
if [[ $funcstack[1] == _fleet ]]; then _fleet "$@"; else compdef _fleet fleet; fi
`;

const FISH = `function __fleet_complete
  set -l word (commandline -ct)
  set -l found (fleet complete -- (commandline -opc)[2..] "$word" 2>/dev/null)
  switch "$found[1]"
    case FILES; __fish_complete_path "$word"
    case FOLDERS; __fish_complete_directories "$word"
    case '*'; string join \\n -- $found
  end
end
complete -c fleet -f -a '(__fleet_complete)'
`;

export const SCRIPTS = { bash: BASH, zsh: ZSH, fish: FISH };
