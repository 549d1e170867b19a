# shellcheck shell=bash
# Sets `words` to those up to the cursor, and `starts` to the index of each in COMP_WORDS, which splits at = and : too.
_heapwire_read_line() {
    local line=${COMP_LINE:0:COMP_POINT} word i
    for ((i = 0; i <= COMP_CWORD; i++)); do
        if ((i == 0)) || [[ $line == [[:space:]]* ]]; then words+=("") starts+=("$i"); fi
        line=${line#"${line%%[![:space:]]*}"}
        word=${COMP_WORDS[i]}
        ((i < COMP_CWORD)) || word=$line
        words[${#words[@]} - 1]+=$word
        line=${line#"$word"}
    done
}

# _heapwire_value TYPED KIND [WORD...]
_heapwire_value() {
    local typed=$1 kind=$2 earlier="" word
    shift 2
    [[ $kind != list || $typed != *,* ]] || earlier=${typed%,*},
    [[ $kind != session ]] || set -- latest
    for word; do
        [[ $earlier$word != "$typed"* ]] || COMPREPLY+=("$earlier$word")
    done
    case $kind in
    file | session) kind="file" ;;
    folder) kind=directory ;;
    program) kind="command" ;;
    *) return 0 ;;
    esac
    compopt -o filenames 2>/dev/null
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -A "$kind" -- "$typed")
}

# _heapwire_program INDEX: the word of this index names a program, and those after it are the program's own.
_heapwire_program() {
    if (($1 == last)); then
        _heapwire_value "${words[last]}" program
    elif declare -F _command_offset >/dev/null; then
        _command_offset "${starts[$1]}"
    else
        _heapwire_value "${words[last]}" file
    fi
}

_heapwire() {
    local words=() starts=() commands=() value=() command="" sessions=0 launches=0 count=0 has_options=1 i word
    local -A options=()
    COMPREPLY=()
    _heapwire_read_line
    _heapwire_table ""
    local last=$((${#words[@]} - 1))
    local typed=${words[last]}
    for ((i = 1; i < last; i++)); do
        word=${words[i]}
        if ((has_options)) && [[ $word == -- ]]; then
            has_options=0
        elif ((has_options)) && [[ $word == -* ]]; then
            read -ra value <<<"${options[$word]-nothing}"
            if [[ ${value[0]} != nothing ]] && ((++i == last)); then
                _heapwire_value "$typed" "${value[@]}"
                return 0
            fi
        elif [[ ! $command ]]; then
            command=$word options=()
            _heapwire_table "$command"
        elif ((launches)); then
            _heapwire_program "$i"
            return 0
        else
            count=$((count + 1))
        fi
    done

    if ((has_options)) && [[ $typed == --*=* ]]; then
        read -ra value <<<"${options[${typed%%=*}]-nothing}"
        _heapwire_value "${typed#*=}" "${value[@]}"
    elif ((has_options)) && [[ $typed == -* ]]; then
        _heapwire_value "$typed" words "${!options[@]}"
    elif [[ ! $command || ($command == help && $count == 0) ]]; then
        _heapwire_value "$typed" words "${commands[@]}"
    elif ((launches)); then
        _heapwire_program "$last"
    elif ((count < sessions)); then
        _heapwire_value "$typed" session
    fi
    return 0
}

complete -F _heapwire heapwire
