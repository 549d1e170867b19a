# Prints the words before the cursor that are neither options nor their values. After -- or a launcher's program,
# every word counts.
function __heapwire_arguments
    set -l words (commandline -opc)[2..-1]
    set -l command ''
    while set -q words[1]
        if test "$words[1]" = --
            set -e words[1]
            break
        else if contains -- "$command $words[1]" $__heapwire_valued_options
            set -e words[1]
        else if not string match -q -- '-*' $words[1]
            contains -- "$command" $__heapwire_launchers; and break
            test -n "$command"; or set command $words[1]
            printf '%s\n' $words[1]
        end
        set -e words[1]
    end
    not set -q words[1]; or printf '%s\n' $words
end

# __heapwire_at COMMAND [COUNT]: whether this is the command, with fewer than COUNT arguments so far.
function __heapwire_at -a command count
    set -l words (__heapwire_arguments)
    test "$words[1]" = "$command"; and begin
        test -z "$count"; or test (count $words) -le $count
    end
end

function __heapwire_takes_options -a command
    not contains -- -- (commandline -opc); or return 1
    if contains -- "$command" $__heapwire_launchers
        __heapwire_at $command 1
    else
        __heapwire_at $command
    end
end

function __heapwire_program
    set -l words (string escape -- (__heapwire_arguments))[2..-1] (commandline -ct)
    string match -q -- '-*' "$words"; or complete -C "$words"
end

function __heapwire_list
    set -l earlier (string match -r -- '.*,' (commandline -ct | string replace -r -- '^--[^=]*=' ''))
    printf '%s\n' "$earlier"$argv
end

function __heapwire_add_command -a name sessions launches summary
    complete -c heapwire -n "__heapwire_at ''; or __heapwire_at help 1" -a $name -d $summary
    test $sessions = 0; or complete -c heapwire -n "__heapwire_at $name $sessions" -F -a latest
    if test $launches = 1
        set -ga __heapwire_launchers $name
        complete -c heapwire -n "__heapwire_at $name" -a '(__heapwire_program)'
    end
end

function __heapwire_add_option -a command name value help
    set -l words (string split ' ' -- $value)
    set -l offered (string escape -- $words[2..-1] | string join ' ')
    set -l how
    switch $words[1]
        case file
            set how -r -F
        case session
            set how -r -F -a latest
        case folder
            set how -x -a '(__fish_complete_directories)'
        case program
            set how -x -a '(__fish_complete_command)'
        case list
            set how -x -a "(__heapwire_list $offered)"
        case words
            set how -x -a "$offered"
    end
    not set -q how[1]; or set -ga __heapwire_valued_options "$command --$name"
    complete -c heapwire -n "__heapwire_takes_options '$command'" -l $name -d $help $how
end

complete -c heapwire -f
__heapwire_table
