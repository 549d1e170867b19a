# shellcheck shell=bash
# Finds or installs a browser for the viewer's tests. Source it from the top folder, after common.sh and conda.sh.

# working_browser NAME...: prints the path of the first that runs. On Ubuntu, chromium-browser and firefox are scripts
# that fail unless a snap is installed.
working_browser() {
    local path
    while read -r path; do
        [[ $(timeout 60 "$path" --version 2>/dev/null </dev/null) =~ [0-9]+\.[0-9]+ ]] && echo "$path" && return
    done < <(type -aP "$@")
    false
}

# installed_browser BUILD_FOLDER: the user's, or one that an earlier run got.
installed_browser() {
    working_browser chromium chromium-browser google-chrome google-chrome-stable microsoft-edge \
        "$PWD/$1"/browsers/chromium_headless_shell-*/*/*headless?shell "$PWD/build-conda/firefox/bin/firefox"
}

# Playwright's own build of Chromium. install-deps gets its libraries with apt, through sudo.
download_chromium() {
    local playwright=(tools/viewer/run --build "$1" playwright)
    heading "Downloading Playwright's Chromium"
    PLAYWRIGHT_BROWSERS_PATH=$PWD/$1/browsers "${playwright[@]}" install chromium-headless-shell &&
        { installed_browser "$1" || "${playwright[@]}" install-deps chromium-headless-shell; }
}

install_firefox() {
    conda_package firefox firefox && require_packages firefox
}

install_chromium() {
    command -v apt-get >/dev/null && apt_install chromium
}

# find_browser BUILD_FOLDER: prints its path, or fails. The build must have the viewer.
find_browser() {
    local way
    [[ -z ${CHROMIUM:-} ]] || { echo "$CHROMIUM" && return; }
    for way in true install_chromium download_chromium install_firefox; do
        ("$way" "$1" >&2) && installed_browser "$1" && return
    done
    false
}
