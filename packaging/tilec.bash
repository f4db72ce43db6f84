# Bash completion for tilec. The options and their choices are read from its --help.
_tilec() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words=
    # Bash breaks --option=value into three words.
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    if [[ $previous == --passes || $previous == --dump-after ]]; then
        words=$("$1" --list-passes | cut -d' ' -f1)
    elif [[ $current == -* ]]; then
        words=$("$1" --help | sed -n 's/^  \(--*[A-Za-z-]*\).*/\1/p')
    elif [[ $previous =~ ^--[a-z-]+$ ]]; then
        words=$("$1" --help | sed -n "s/^  $previous=\([a-z][^ ]*\).*/\1/p" | tr '|' ' ')
    elif ((COMP_CWORD == 1)); then
        words=$("$1" --help | sed -n 's/^  tilec \([a-z][a-z]*\) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _tilec tilec
