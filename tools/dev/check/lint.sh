# shellcheck shell=bash disable=SC2154 # $python and $kits are common.sh's.
# The linters, one function each, for tools/check. Those that take a folder need a finished build in it.

# sources FIND_TEST...: prints the project's matching files, each ended by a NUL.
sources() {
    find .ci agent proto schema server tests tools \( -name node_modules -o -name __pycache__ \) -prune \
        -o -type f \( "$@" \) -print0
}

# Other versions of clang's tools format and warn a little differently.
clang_tool() {
    command -v "$1-14" || echo "$1"
}

lint_clang_format() {
    sources -name '*.[ch]' -o -name '*.cpp' -o -name '*.hpp' | xargs -0 "$(clang_tool clang-format)" --dry-run --Werror
}

lint_clang_tidy() {
    "$python" tools/dev/check/tidy.py "$(clang_tool clang-tidy)" "$1" "${kits[@]/#/$1/kits/}"
}

lint_layers() {
    "$python" tools/dev/check/layers.py .
}

lint_os_calls() {
    "$python" tools/dev/check/os_calls.py . "$1"
}

lint_shellcheck() {
    sources -name '*.sh' -o ! -name '*.*' -exec grep -qE '^#!.*\b(ba)?sh$' {} \; | xargs -0 shellcheck -x
}

python_sources() {
    sources "$@" \( -name '*.py' -o ! -name '*.*' -exec grep -q '^#!.*python3$' {} \; \)
}

lint_flake8() {
    python_sources -true | xargs -0 "$python" -m flake8
}

lint_mypy() {
    local stubs=$1/stubs
    mkdir -p "$stubs"
    # protoc writes type stubs from version 3.20. With an older one, the messages go unchecked.
    if [[ $(protoc --help) == *--pyi_out* ]]; then
        protoc --pyi_out="$stubs" -I proto heapwire.proto || return
    fi
    python_sources ! -path 'tests/*' | MYPYPATH=$stubs xargs -0 "$python" -m mypy --cache-dir "$1/mypy"
}
