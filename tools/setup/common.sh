# shellcheck shell=bash
# What the scripts in tools/ share: installing packages, and building. Source it from the top folder.

# A distribution's python3-* packages belong to its own interpreter, which need not be the first on PATH.
python=${PYTHON:-/usr/bin/python3}
[[ -n ${PYTHON:-} || -x $python || -e /etc/debian_version ]] || python=python3
jobs=$(getconf _NPROCESSORS_ONLN)
# shellcheck disable=SC2034 # For those who source this.
kits=(windows-x86_64 linux-x86_64 linux-aarch64)

heading() {
    printf '\n== %s\n' "$*"
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 3
}

# probe KIND:NAME, as in packages.txt.
probe() {
    local name=${1#*:}
    case ${1%%:*} in
    command) command -v "$name" ;;
    pkg-config) pkg-config --exists "$name" ;;
    file) [[ -e $name ]] ;;
    header) cc -E -include "$name" -x c /dev/null ;;
    library) [[ $(PATH=$PATH:/sbin ldconfig -p) == *"$name"* ]] ;;
    clang-runtime) compgen -G "$(clang -print-resource-dir)/lib/*/$name*" ;;
    python) "$python" -c 'import importlib, sys; importlib.import_module(sys.argv[1])' "$name" ;;
    *) false ;;
    esac >/dev/null 2>&1 </dev/null
}

# Of A|B only A counts, since B may be too old a version where the distribution has both.
is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}' "${1%%|*}" 2>/dev/null) == installed* ]]
}

# Prints the first of A|B that apt can install. Ubuntu has some that are mere stubs for a snap.
first_available() {
    local package
    for package in ${1//|/ }; do
        [[ $(LC_ALL=C apt-cache policy "$package") =~ Candidate:\ [0-9] ]] || continue
        [[ $(LC_ALL=C apt-cache depends "$package") =~ Depends:\ snapd ]] || { echo "$package" && return; }
    done
    false
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300) choices package packages=()
    if [[ $(id -u) != 0 ]]; then
        command -v sudo >/dev/null || die "there is no sudo. As root, run: apt-get install ${*%%|*}"
        apt=(sudo "${apt[@]}")
    fi

    heading "Installing ${*%%|*}"
    # One broken source fails the update, while the packages may well come from the others.
    "${apt[@]}" update || echo "apt-get update failed: trying the package lists as they are" >&2
    for choices; do
        package=$(first_available "$choices") || die "apt has no package ${choices//|/ or }"
        packages+=("$package")
    done
    "${apt[@]}" install -y --no-install-recommends "${packages[@]}" || die "could not install ${packages[*]}"
}

# require_packages GROUP...: installs what those groups of packages.txt lack. Without apt, it names that and exits.
require_packages() {
    local group choices how missing=() descriptions=()
    while read -r group choices how; do
        [[ -n $group && " $* " == *" $group "* ]] || continue
        is_installed "$choices" || probe "$how" && continue
        missing+=("$choices")
        descriptions+=("  ${how/:/ } (on Debian: ${choices%%|*})")
    done <tools/setup/packages.txt

    if ((${#missing[@]} == 0)); then
        return
    elif command -v apt-get >/dev/null; then
        apt_install "${missing[@]}"
    else
        die "install these with your package manager, then run this again:$(printf '\n%s' "${descriptions[@]}")"
    fi
}

# build FOLDER CMAKE_OPTION...: prints the build's output only to a terminal, or when it fails.
build() {
    local folder=$1 generator=(-G Ninja) log
    shift
    [[ ! -e $folder/CMakeCache.txt ]] || generator=() # It may have been made by hand, for make.
    # -U: a newer Node.js may have come since the last time.
    log=$(cmake -S . -B "$folder" "${generator[@]}" -UNODE -UNPM "$@" 2>&1) || { echo "$log" >&2 && return 1; }
    grep '^Building without' <<<"$log" >&2 || true
    if [[ -t 1 ]]; then
        cmake --build "$folder" -j "$jobs"
    else
        log=$(cmake --build "$folder" -j "$jobs" 2>&1) || { echo "$log" >&2 && return 1; }
        grep '^Building without' <<<"$log" >&2 || true
    fi
}
