"""Which architecture a vendor's compiler is given. Scripts stand in for the SDKs' tools."""

import re
import sys

import pytest

from ..programs import attempt, output, tool
from ..targets import ROOT

TOOLS = {"hygon": "rocminfo", "iluvatar": "ixsmi", "metax": "__metaxgpu_arch"}
ROCMINFO = (
    "Name: Hygon C86\nName: {0}\nName: amdgcn-amd-amdhsa--{0}:sramecc+:xnack-\nName: gfx9-generic"
)
MUSA_RUNTIME = """
int musaGetDeviceCount(int* count) { *count = 2; return 0; }
int musaDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? MAJOR : which == 76 ? MINOR : -1;
  return 0;
}"""


def configure(sdk, platform, printed=None, has_device=True, given=None):
    """Runs the platform's own CMakeLists.txt, which prints its compiler's flags."""
    if printed is not None:
        (sdk / "bin").mkdir()
        (sdk / "bin" / TOOLS[platform]).write_text(f"#!/bin/sh\necho '{printed}'\n")
        (sdk / "bin" / TOOLS[platform]).chmod(0o755)
    (sdk / "run.cmake").write_text(f"""
cmake_minimum_required(VERSION 3.24)
include([[{ROOT}/cmake/sdk.cmake]])
function(opyard_add_device_library)
  message("flags: ${{ARGN}}")
endfunction()
include([[{ROOT}/platforms/{platform}/CMakeLists.txt]])""")
    variables = {f"OPYARD_{platform}_SDK": sdk, f"OPYARD_{platform}_HAS_DEVICE": has_device}
    variables["Python_EXECUTABLE"] = sys.executable
    if given:
        variables[f"{platform.upper()}_ARCH"] = given
    defines = (f"-D{name}={value}" for name, value in variables.items())
    return attempt(tool("cmake"), *defines, "-P", sdk / "run.cmake")


def architecture(done):
    assert done.returncode == 0, done.stderr
    return re.search(r"-arch=(\w+)", done.stderr)[1]


@pytest.mark.parametrize(
    ("platform", "printed", "expected"),
    [
        ("hygon", ROCMINFO.format("gfx928"), "gfx928"),
        ("iluvatar", "| 0 Iluvatar BI-V150 |\n| 1 Iluvatar MR-V100 |", "ivcore11"),
        ("metax", "xcore1500\nxcore1500", "xcore1500"),
    ],
)
def test_the_sdks_tool_names_it(tmp_path, platform, printed, expected):
    assert architecture(configure(tmp_path, platform, printed)) == expected


@pytest.mark.parametrize(("major", "minor"), [(2, 2), (3, 2)])
def test_moores_runtime_names_it(tmp_path, major, minor):
    (tmp_path / "lib").mkdir()
    (tmp_path / "runtime.c").write_text(MUSA_RUNTIME)
    flags = "-shared", "-fPIC", f"-DMAJOR={major}", f"-DMINOR={minor}"
    output(tool("gcc"), *flags, tmp_path / "runtime.c", "-o", tmp_path / "lib/libmusart.so")
    done = configure(tmp_path, "moore")
    assert architecture(done) == f"mp_{major}{minor}"
    assert f"OPYARD_MOORE_ARCH={major}{minor}" in done.stderr


@pytest.mark.parametrize(
    ("platform", "printed", "cause"),
    [
        ("iluvatar", "| 0 Iluvatar BI-V999 |", "names no architecture that we know"),
        ("metax", "xcore1000\nxcore1500", "has the architectures xcore1000 and xcore1500"),
        ("moore", None, "names no architecture that we know"),
    ],
)
def test_it_is_asked_for_where_the_device_does_not_say(tmp_path, platform, printed, cause):
    done = configure(tmp_path, platform, printed)
    assert done.returncode != 0
    assert f"{cause}; name one with -D{platform.upper()}_ARCH=" in done.stderr


def test_the_option_overrides_the_tool(tmp_path):
    done = configure(tmp_path, "hygon", ROCMINFO.format("gfx928"), given="gfx906")
    assert architecture(done) == "gfx906"


def test_a_machine_with_no_device_builds_for_the_default(tmp_path):
    done = configure(tmp_path, "hygon", has_device=False)
    assert architecture(done) == "gfx936"
    assert "no device to ask" in done.stdout
