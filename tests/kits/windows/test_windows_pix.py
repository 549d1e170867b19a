"""Titles that know only PIX: those built against its runtime, and those built with heapwire's pix3.h."""
import shutil
import subprocess

import pytest

from harness import paths
from harness.cli import allocator, names, totals
from harness.wine import KIT, build, kit_file

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

# What the runtime exports beside the three that pix_runtime_title.c imports.
OTHER_CALLS = ["PIXBeginCapture2", "PIXEndCapture", "PIXGetCaptureState", "PIXEventsReplaceBlock", "PIXReportCounter",
               "PIXNotifyWakeFromFenceSignal"]
OTHER_CALLS += [f"PIX{call}On{target}" for call in ("BeginEvent", "EndEvent", "SetMarker")
                for target in ("Thread", "CommandList", "CommandQueue", "VideoDecodeCommandList",
                               "VideoProcessCommandList", "VideoEncodeCommandList")]
MESHES = {"allocation_count": 10, "allocated_bytes": 10_000, "unfreed_count": 4, "unfreed_bytes": 4000}


@pytest.fixture
def title(tmp_path):
    """A folder with the title and the stand-in, and nothing else of heapwire's."""
    shutil.copy(kit_file("pix/WinPixEventRuntime.dll"), tmp_path)
    return shutil.copy(kit_file("tests/bin/pix_runtime_title.exe"), tmp_path)


@pytest.mark.parametrize("launched", [False, True], ids=["by itself", "launched too"])
def test_swapping_one_file_records_the_titles_allocators_in_one_session(wine, serve, title, tmp_path, launched):
    server = serve("--symbols", tmp_path)
    done = wine.record(server, title) if launched else wine(title, env=server.agent_env)
    assert done.stderr == "" and server.cli.json("wait")["complete"]
    assert len(server.cli.json("sessions")["sessions"]) == 1
    assert totals(allocator(server.cli.json("unfreed"), "custom:7")) == MESHES
    rows = server.cli.json("allocations", "--allocator", "custom:7")["allocations"]
    assert [(int(row["address"], 16), int(row["user_data"], 16)) for row in rows] == [
        (i * 4096, 0xABCD00000000 + i) for i in range(10)]
    shown = server.cli.json("show", "latest", rows[0]["id"])
    assert names(shown["stack"])[:2] == ["LoadMeshes", "main"]
    assert names(shown["frees"][0]["stack"])[:2] == ["UnloadMeshes", "main"]


@pytest.mark.parametrize("recording", [False, True])
def test_other_calls_exist_and_do_nothing(wine, server, title, recording):
    done = wine(title, *OTHER_CALLS, env=server.agent_env if recording else {})
    assert (done.stdout.splitlines(), done.stderr) == ([f"{call} 0" for call in OTHER_CALLS], "")


def test_installed_kit_builds_a_title_with_its_own_pix3_h(wine, server, tmp_path):
    kit = tmp_path / "my kit"
    subprocess.run(["cmake", "--install", KIT, "--prefix", kit], check=True, stdout=subprocess.DEVNULL)
    assert (kit / "pix/WinPixEventRuntime.dll").exists()
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(title CXX)
        find_package(heapwire REQUIRED)
        add_executable(title "{paths.SOURCE}/tests/e2e/titles/pix.cpp")
        target_compile_options(title PRIVATE -DUSE_PIX -include windows.h -Wall -Wextra -Werror)
        target_link_libraries(title heapwire::agent heapwire::pix -static-libgcc -static-libstdc++)
        """)
    for command in (["-S", ".", "-B", "out", "-G", "Ninja", f"-Dheapwire_DIR={kit}/lib/cmake/heapwire",
                     f"-DCMAKE_TOOLCHAIN_FILE={paths.SOURCE}/tools/dev/cmake/windows-x86_64.cmake"],
                    ["--build", "out"]):
        subprocess.run(["cmake", *command], cwd=tmp_path, check=True)
    assert wine(shutil.copy(tmp_path / "out/title.exe", kit / "bin"), env=server.agent_env).stdout == "300\n"
    assert server.cli.json("wait")["complete"]
    assert totals(allocator(server.cli.json("unfreed"), "custom:7")) == {
        "allocation_count": 2, "allocated_bytes": 400, "unfreed_count": 1, "unfreed_bytes": 300}


def test_without_use_pix_a_title_needs_no_library(wine, tmp_path):
    title = build(tmp_path / "title.exe", paths.SOURCE / "tests/e2e/titles/pix.cpp", "-include", "windows.h",
                  f"-I{paths.SOURCE}/agent/include/pix")
    assert wine(title).stdout == "300\n"
