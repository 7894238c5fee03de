"""The installed C library: its version, its lists, and how build tools find it."""

import shlex
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

import opyard

from ..programs import compile_against, configure, output, tool
from ..targets import ROOT

PREFIX = Path(opyard.__file__).parent


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    return output(compile_against(PREFIX, "tests/build/c_catalog.cpp", "c++", folder)).splitlines()


def test_every_language_has_the_packages_version(printed):
    assert [opyard.__version__, *printed[0].split()] == [version("opyard")] * 4


def test_the_lists_are_pythons_without_slot_31(printed):
    expected = [f"format {name}" for name in opyard.formats()]
    for platform in opyard.platforms():
        for operator in opyard.operators():
            slots = [str(slot) for slot in opyard.slots(operator, platform) if slot != 31]
            expected.append(" ".join([platform, operator, *slots]))
    assert printed[1:-7] == expected


def test_bad_questions(printed):
    operator, platform, *null_pointers, untouched, unbuilt = printed[-7:]
    assert operator.startswith("2 slots: operator_name: 'absent' is not in this build, which has ")
    assert platform.startswith("1 slots: platform: 'gpu' is not one of ")
    names = "operator_name", "platform", "slots"
    assert null_pointers == [f"1 slots: {name}: is required" for name in names]
    assert untouched == "untouched 7"
    if "moore" not in opyard.platforms():
        assert unbuilt == "moore 0 0"


@pytest.mark.needs("rms_norm")
def test_pkg_config_finds_a_moved_prefix_and_programs_get_the_soname(tmp_path):
    prefix = tmp_path / "moved here"
    for folder in "include", "lib":
        shutil.copytree(PREFIX / folder, prefix / folder)
    path = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    assert output(tool("pkg-config"), "--modversion", "opyard", **path).strip() == version("opyard")
    flags = output(tool("pkg-config"), "--cflags", "--libs", "opyard", **path)
    assert str(PREFIX) not in flags
    program = tmp_path / "program"
    output(tool("cc"), ROOT / "examples/rms_norm.c", *shlex.split(flags), "-o", program)
    assert "Shared library: [libopyard.so.0]" in output(tool("readelf"), "-d", program, LC_ALL="C")
    assert output(program, LD_LIBRARY_PATH=str(prefix / "lib")).startswith("1 -14\n")


def configure_project(folder, commands, prefix):
    """Returns whether it succeeded, and what it printed, on one line."""
    start = "cmake_minimum_required(VERSION 3.24)\nproject(engine LANGUAGES NONE)\n"
    (folder / "CMakeLists.txt").write_text(start + commands)
    done = configure(folder / "build", folder, CMAKE_PREFIX_PATH=prefix)
    return done.returncode == 0, " ".join(done.stderr.split())


@pytest.mark.needs("rms_norm")
def test_find_package_knows_what_was_built(tmp_path):
    commands = f"""
find_package(opyard 0.1 REQUIRED COMPONENTS {opyard.platforms()[0]} rms_norm {opyard.formats()[0]}
             OPTIONAL_COMPONENTS absent)
message("found: ${{opyard_rms_norm_FOUND}} ${{opyard_absent_FOUND}}")
add_library(engine INTERFACE)
target_link_libraries(engine INTERFACE opyard::opyard)
"""
    succeeded, messages = configure_project(tmp_path, commands, PREFIX)
    assert succeeded, messages
    assert "found: TRUE FALSE" in messages


def test_find_package_refuses_what_c_cannot_use(tmp_path):
    unbuilt = sorted({"moore", "hygon"} - set(opyard.platforms()))[0]
    for_python_alone = [
        operator
        for operator in opyard.operators()
        if all(opyard.slots(operator, platform) == [31] for platform in opyard.platforms())
    ]
    names = unbuilt, "rmsnorm", *for_python_alone
    commands = f"find_package(opyard REQUIRED COMPONENTS {' '.join(names)})"
    succeeded, messages = configure_project(tmp_path, commands, PREFIX)
    assert not succeeded
    for name in names:
        assert f"{name} is not a platform, operator or format" in messages


@pytest.mark.parametrize(
    ("components", "fault"),
    [
        ("moe_sum", None),
        ("cpu moe_sum OPTIONAL_COMPONENTS nvidia", None),
        ("cpu nvidia rms_norm", None),
        ("cpu nvidia moe_sum", "moe_sum is missing on nvidia."),
    ],
)
def test_find_package_looks_on_each_required_platform(components, fault, tmp_path):
    """The template is filled in as for a build of two platforms."""
    commands = f"""
set(OPYARD_PLATFORMS cpu nvidia)
set(contents_of_platforms "set(contents_of_cpu rms_norm moe_sum)
                           set(contents_of_nvidia rms_norm)")
configure_file("{ROOT}/bindings/c/opyardConfig.cmake.in" opyardConfig.cmake @ONLY)
file(TOUCH "${{PROJECT_BINARY_DIR}}/opyardTargets.cmake")
find_package(opyard REQUIRED COMPONENTS {components})
"""
    succeeded, messages = configure_project(tmp_path, commands, tmp_path / "build")
    assert succeeded == (fault is None), messages
    assert fault is None or fault in messages
