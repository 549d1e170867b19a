#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
usage: tools/setup/cross.sh BUILD_FOLDER KIT [CMAKE_OPTION...]

Builds the agent and its launcher for a dev kit in BUILD_FOLDER/kits/KIT, where they end up in bin/ and lib/. KIT is
windows-x86_64, linux-aarch64 or linux-x86_64.

The agent holds protobuf-c's runtime, Capstone's decoder, zstd, mbedTLS and libsodium's cipher, for which distributions
have no cross-built packages. Their sources are downloaded once, with apt, to protobuf-c, capstone, libzstd, mbedtls and
libsodium in BUILD_FOLDER/kits. Without apt, unpack them there yourself.
END
}

# source_lists FOLDER: writes this machine's apt sources there, each asking for source packages in place of binaries.
source_lists() {
    local main parts file
    eval "$(apt-config shell main Dir::Etc::sourcelist/f parts Dir::Etc::sourceparts/d)"
    if [[ -r $main ]]; then sed -nE 's/^\s*deb\s/deb-src /p' "$main" >"$1/main.list"; fi
    for file in "$parts"*.list "$parts"*.sources; do
        [[ -r $file ]] || continue
        case $file in
        *.list) sed -nE 's/^\s*deb\s/deb-src /p' "$file" ;;
        *) sed -E 's/^Types:.*/Types: deb-src/I' "$file" ;;
        esac >"$1/part-${file##*/}"
    done
}

# fetch_source FOLDER INSTALLED_PACKAGE: gets the source package that is named like the folder, unless that exists.
# apt keeps its lists in a scratch folder, so this needs no root and leaves no trace.
fetch_source() (
    name=${1##*/}
    [[ ! -d $1 ]] || exit 0
    command -v apt-get >/dev/null || die "there is no apt: unpack the source of $name to $1"
    scratch=$(mktemp -d "$1.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch"
    mkdir -p sources lists/partial cache unpacked
    source_lists sources
    # The machine's hooks are about its own lists.
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >apt.conf
    apt=(apt-get -qq -c apt.conf -o Dir::Etc::sourcelist=/dev/null -o "Dir::Etc::sourceparts=$scratch/sources"
        -o "Dir::State::lists=$scratch/lists" -o "Dir::Cache=$scratch/cache")

    # A source that has only binaries fails the update, while the package may well come from the others.
    "${apt[@]}" update >log 2>&1 || true
    # protobuf-c's runtime must be of the release that generates the messages.
    version=$(dpkg-query -W -f '${source:Version}' "$2" 2>/dev/null) || true
    "${apt[@]}" source --download-only "$name=$version" >>log 2>&1 ||
        "${apt[@]}" source --download-only "$name" >>log 2>&1 ||
        die "apt could not get the source of $name. Unpack it to $1 yourself. apt said:"$'\n'"$(<log)"
    tar -xf "$name"_*.orig.tar.?z --no-same-owner --strip-components 1 -C unpacked
    mv -T unpacked "$1"
)

case ${1:-}:${2:-} in
-h:* | --help:*) usage && exit ;;
?*:windows-x86_64 | ?*:linux-aarch64 | ?*:linux-x86_64) ;;
*) usage >&2 && exit 2 ;;
esac
mkdir -p "$1/kits"
folder=$(realpath "$1/kits") kit=$2
shift 2

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source tools/setup/common.sh

options=(-DHEAPWIRE_AGENT_ONLY=ON "-DHEAPWIRE_PROTOBUF_C_SOURCE=$folder/protobuf-c"
    "-DHEAPWIRE_CAPSTONE_SOURCE=$folder/capstone" "-DHEAPWIRE_ZSTD_SOURCE=$folder/libzstd"
    "-DHEAPWIRE_MBEDTLS_SOURCE=$folder/mbedtls" "-DHEAPWIRE_SODIUM_SOURCE=$folder/libsodium")
if [[ $kit == "linux-$(uname -m)" ]]; then
    require_packages build
else
    require_packages build "$kit"
    [[ -e $folder/$kit/CMakeCache.txt ]] || options+=("-DCMAKE_TOOLCHAIN_FILE=$PWD/tools/dev/cmake/$kit.cmake")
fi
fetch_source "$folder/protobuf-c" protobuf-c-compiler
fetch_source "$folder/capstone" libcapstone-dev
fetch_source "$folder/libzstd" libzstd-dev
fetch_source "$folder/mbedtls" libmbedtls-dev
fetch_source "$folder/libsodium" libsodium-dev
build "$folder/$kit" "${options[@]}" "$@"
