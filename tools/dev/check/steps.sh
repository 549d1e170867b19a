# shellcheck shell=bash disable=SC2154 # $results is the caller's.
# How tools/check runs its steps. $results is an empty folder, whose files `failed` and `skipped` come to list steps.

: >"$results/failed"
: >"$results/skipped"
declare -A spare_work=()

# step NAME COMMAND...: a failure is noted and the run goes on, so that one run shows them all. $report is where the
# command may put its test results.
step() {
    # shellcheck disable=SC2034
    local name=$1 report=$results/$1.xml started=$SECONDS outcome=passed
    shift
    heading "$name"
    "$@" || { outcome=FAILED && echo "$name" >>"$results/failed"; }
    echo "$name: $outcome in $((SECONDS - started)) s"
}

# skip_step NAME WHY: it counts as one skipped test.
skip_step() {
    heading "$1"
    echo "$1: SKIPPED, because $2"
    echo "$1" >>"$results/skipped"
    echo "<testsuite><testcase name='$1'><skipped><![CDATA[$2]]></skipped></testcase></testsuite>" >"$results/$1.xml"
}

# has_passed NAME...: none of them has failed.
has_passed() {
    local name
    for name; do ! grep -qxF "$name" "$results/failed" || return; done
}

# start_spare_work NAME COMMAND...: runs steps in the background, on the time that the others leave the cores idle.
start_spare_work() {
    set -m # For a process group, by which all of it can be stopped.
    (
        renice -n 19 -p "$BASHPID" >/dev/null || true
        "${@:2}"
    ) >"$results/$1.log" 2>&1 </dev/null &
    set +m
    spare_work[$1]=$!
}

# finish_spare_work NAME: waits for it, and prints its output.
finish_spare_work() {
    wait "${spare_work[$1]}" || echo "$1" >>"$results/failed"
    unset "spare_work[$1]"
    cat "$results/$1.log"
}

stop_spare_work() {
    local group
    for group in "${spare_work[@]}"; do kill -- "-$group" 2>/dev/null || true; done
}
