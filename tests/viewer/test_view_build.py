"""How the viewer is built where Node.js or its packages cannot be had."""
import subprocess

import pytest
from harness import cli, paths

pytestmark = [pytest.mark.viewer, pytest.mark.no_sanitizer]

NO_PACKAGES = "npm could not install its packages"


def cmake(*words, status=0):
    done = subprocess.run(["cmake", *words], env=cli.environment(), text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)
    assert done.returncode == status, done.stdout
    return done.stdout


def test_without_node_the_build_goes_on_and_says_why_unless_the_viewer_is_required(tmp_path):
    configure = "-S", paths.SOURCE, "-B", tmp_path, "-G", "Ninja", "-DNODE=/bin/false"
    assert "Building without the viewer: it needs Node.js" in cmake(*configure)
    assert "Cannot build the viewer: it needs Node.js" in cmake(*configure, "-DHEAPWIRE_VIEWER=REQUIRED", status=1)


def test_only_the_build_asks_for_packages_and_it_tries_again_until_it_has_them(tmp_path):
    npm, calls, network, build = (tmp_path / name for name in ("npm", "calls", "network", "build"))
    npm.write_text(f'#!/bin/sh\necho "$1" >>"{calls}"\n'
                   f'test -e "{network}" && cp -r "{paths.BUILD}/tools/viewer/node_modules" .\n')
    npm.chmod(0o755)

    def configure(setting):
        cmake("-S", paths.SOURCE, "-B", build, "-G", "Ninja", f"-DNPM={npm}", f"-DHEAPWIRE_VIEWER={setting}")

    def make_page(status=0):
        return cmake("--build", build, "--target", "heapwire_viewer_page", status=status)

    def page():
        return (build / "lib/libheapwire_viewer_page.a").read_bytes()
    configure("REQUIRED")
    assert not calls.exists()
    assert f"Cannot build the viewer: {NO_PACKAGES}" in make_page(status=1)

    configure("ON")
    assert f"\nBuilding without the viewer: {NO_PACKAGES}" in make_page()
    assert NO_PACKAGES.encode() in page() and b"<html" not in page()

    network.touch()
    assert "without the viewer" not in make_page()
    assert NO_PACKAGES.encode() not in page() and b"<html" in page()
    assert "Bundling" not in make_page()
    assert calls.read_text().split() == ["ci"] * 3
