#!/bin/sh
# Runs a program under compare.c's library. Fails if the program does, or if any of the named counts is 0.
#   compare.sh LIBRARY 'COUNT...' PROGRAM [ARGUMENT...]
set -eu
library=$1 counts=$2
shift 2
status=0
errors=$(LD_PRELOAD=$library "$@" 2>&1 >/dev/null </dev/null) || status=$?
printf '%s\n' "$errors"
if [ "$status" -ne 0 ]; then
    echo "$1 exited with status $status"
    exit 1
fi
for count in compared $counts; do
    case $errors in
    *"$count="[1-9]*) ;;
    *)
        echo "no stack was $count"
        exit 1
        ;;
    esac
done
