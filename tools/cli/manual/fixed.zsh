# _heapwire_value KIND [WORD...]
_heapwire_value() {
    local kind=$1 expl
    shift
    case $kind in
    file) _files ;;
    folder) _files -/ ;;
    program) _command_names -e ;;
    session) _alternative 'sessions:session:(latest)' 'files:session file:_files' ;;
    list) _sequence compadd - "$@" ;;
    *) _wanted values expl value compadd -- "$@" ;;
    esac
}

local curcontext=$curcontext state state_descr line subcommands specs sessions=0 launches=0
local -A opt_args
_heapwire_table ''
_arguments -C -A '-*' $specs '(-)1: :->command' '(-)*:: :->arguments' && return
[[ -n $state ]] || return
if [[ $state == command || ($words[1] == help && $CURRENT == 2) ]]; then
    _describe -t commands command subcommands
    return
fi

curcontext=${curcontext%:*:*}:heapwire-$words[1]:
specs=()
_heapwire_table $words[1]
repeat $sessions specs+=(':session: _heapwire_value session')
if ((launches)); then
    _arguments -S -A '-*' $specs '(-)1:program: _command_names -e' '(-)*::argument: _normal'
else
    _arguments -S $specs '*: :'
fi
