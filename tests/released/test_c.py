"""C programs that were compiled and linked against each release."""

import re
import shutil
from pathlib import Path

import pytest
import torch

import opyard

from ..programs import output, tool
from .files import PROGRAMS, RELEASES, STORED, assert_same_result

PREFIX = Path(opyard.__file__).parent
SONAMES = {"0.1.0": "libopyard.so", "0.2.0": "libopyard.so.0"}
FUNCTION_COUNTS = {"0.1.0": 34, "0.2.0": 186}


def prototypes_of(release):
    return re.findall(r"^OPYARD_API .*", (STORED / release / "c/declarations.h").read_text(), re.M)


def symbols_of(release):
    return [re.search(r"(opyard_\w+)\(", prototype)[1] for prototype in prototypes_of(release)]


def needing_its_operators(release):
    symbols = symbols_of(release)
    functions = [name for name in symbols if f"{name}_workspace_size" in symbols]
    operators = {re.sub(r"^opyard_|_v\d+$", "", name) for name in functions}
    return pytest.param(release, marks=pytest.mark.needs(*operators))


def link_as_released(release, folder):
    """Links against an empty library with the release's soname and symbols, as its users did."""
    empty = "".join(f"void {name}(void) {{}}\n" for name in symbols_of(release))
    (folder / "empty.c").write_text(empty)
    library = "-shared", "-fPIC", f"-Wl,-soname,{SONAMES[release]}", "-o", folder / "libopyard.so"
    output(tool("cc"), folder / "empty.c", *library)
    flags = f"-I{STORED / release / 'c'}", f"-I{PREFIX / 'include'}", f"-L{folder}", "-lopyard"
    output(tool("cc"), PROGRAMS / f"{release}.c", *flags, "-o", folder / "program")
    return folder / "program"


@pytest.fixture(scope="module", params=list(map(needing_its_operators, RELEASES)))
def release(request):
    return request.param


@pytest.fixture(scope="module")
def program(release, tmp_path_factory):
    return link_as_released(release, tmp_path_factory.mktemp("program"))


def values_in(text):
    lines = map(str.split, text.splitlines())
    return {name: torch.tensor(list(map(float, values))) for name, *values in lines}


def assert_runs_as_released(release, program, libraries):
    printed = values_in(output(program, LD_LIBRARY_PATH=str(libraries)))
    released = values_in((STORED / release / "c/program.txt").read_text())
    assert list(printed) == list(released)
    for name in released:
        assert_same_result(printed[name].bfloat16(), released[name].bfloat16())


def test_it_runs(release, program, cpu_level):
    assert_runs_as_released(release, program, PREFIX / "lib")


def test_it_runs_where_links_became_copies_as_in_a_wheel(release, program, tmp_path):
    for library in PREFIX.glob("lib/libopyard*"):
        shutil.copyfile(library, tmp_path / library.name)
    assert_runs_as_released(release, program, tmp_path)


def test_the_released_declarations_agree_with_todays(release, tmp_path):
    """C refuses to declare a function again with other types."""
    prototypes = prototypes_of(release)
    assert len(prototypes) == FUNCTION_COUNTS[release]
    (tmp_path / "both.c").write_text("\n".join(["#include <opyard/opyard.h>", *prototypes]))
    output(tool("cc"), "-fsyntax-only", f"-I{PREFIX / 'include'}", tmp_path / "both.c")
