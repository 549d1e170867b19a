# shellcheck shell=bash
# What the scripts take from conda-forge, where there is micromamba. Source it from the top folder, after common.sh.

# conda_package FOLDER SPECIFICATION: sees to it that the package is in build-conda/FOLDER. Fails if it cannot.
conda_package() {
    local folder=$PWD/build-conda/$1
    [[ ! -e $folder/complete ]] || return 0
    command -v micromamba >/dev/null || return
    heading "Installing $2 from conda-forge" >&2
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$2" >&2 </dev/null &&
        : >"$folder/complete"
}

# The tests of other glibcs are skipped without these: one too old for the agent, its oldest, and Ubuntu 24.04's.
install_glibcs() {
    local version
    for version in 2.12 2.17 2.39; do conda_package "glibc-$version" "sysroot_linux-64=$version" || true; done
}

# shellcheck disable=SC2034 # For those who source this.
node_advice="the viewer needs Node.js 18 or later: install that, or micromamba"

# Ubuntu 22.04 has Node.js 12. Fails if there is none that can build the viewer.
require_node() {
    local version
    version=$(node --version 2>/dev/null) || true
    [[ $version =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= 18)) && return
    conda_package nodejs nodejs=20 && PATH=$PWD/build-conda/nodejs/bin:$PATH
}
