"""Names that a real compiler and file system allow, all the way from a title to the command's output."""
import os
import re
import subprocess

from harness.cli import names


def test_cxx_name_of_100_kb_in_a_title_with_an_odd_path_is_whole_in_json_and_harmless_as_text(heapwire, tmp_path):
    tag = "T" * 100000
    source = tmp_path / "odd.cpp"
    source.write_text(f"#include <cstdlib>\nstruct {tag};\n"
                      "template <class T> void *leak() { return malloc(77); }\n"
                      f"int main() {{ return !leak<{tag}>(); }}\n")
    binary = os.fsencode(tmp_path) + "/a \"игра\" \x1b[2J".encode() + b"\xff"
    subprocess.run(["c++", "-g", "-O0", source, "-o", binary], check=True)
    heapwire.record(binary)

    (leak,) = heapwire.json("unfreed", "--filter", "leak<")["stacks"]
    assert leak["unfreed_bytes"] == 77 and names(leak["stack"])[:2] == [f"leak<{tag}>()", "main"]
    assert leak["stack"][0]["module"] == "a \"игра\" \x1b[2J\ufffd"
    for command in "unfreed", "tree", "info", "sessions":
        assert not re.search("[\0-\x09\x0b-\x1f\x7f-\x9f]", heapwire(command, text=False).stdout.decode())
