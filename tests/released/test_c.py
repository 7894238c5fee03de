"""A C program that was compiled and linked against release 0.1.0."""

import re
import shutil
from pathlib import Path

import pytest
import torch

import opyard

from ..programs import output, tool
from .files import STORED, assert_same_result

PREFIX = Path(opyard.__file__).parent
DECLARATIONS = STORED / "c/declarations.h"
SYMBOLS = re.findall(r"^OPYARD_API .* (opyard_\w+)\(", DECLARATIONS.read_text(), re.M)
OPERATORS = [
    name.removeprefix("opyard_") for name in SYMBOLS if f"{name}_workspace_size" in SYMBOLS
]

pytestmark = pytest.mark.needs(*OPERATORS)


def link_as_released(folder):
    """Links against an empty library with the release's soname and symbols, as its users did."""
    (folder / "empty.c").write_text("".join(f"void {name}(void) {{}}\n" for name in SYMBOLS))
    library = "-shared", "-fPIC", "-Wl,-soname,libopyard.so", "-o", folder / "libopyard.so"
    output(tool("cc"), folder / "empty.c", *library)
    source = STORED.with_name("program.c")
    flags = f"-I{PREFIX / 'include'}", f"-L{folder}", "-lopyard"
    output(tool("cc"), source, *flags, "-o", folder / "program")
    return folder / "program"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return link_as_released(tmp_path_factory.mktemp("program"))


def values_in(text):
    lines = map(str.split, text.splitlines())
    return {name: torch.tensor(list(map(float, values))) for name, *values in lines}


def assert_runs_as_released(program, libraries):
    printed = values_in(output(program, LD_LIBRARY_PATH=str(libraries)))
    released = values_in((STORED / "c/program.txt").read_text())
    assert list(printed) == list(released)
    for name in released:
        assert_same_result(printed[name].bfloat16(), released[name].bfloat16())


def test_it_runs(program, cpu_level):
    assert_runs_as_released(program, PREFIX / "lib")


def test_it_runs_where_links_became_copies_as_in_a_wheel(program, tmp_path):
    for library in PREFIX.glob("lib/libopyard*"):
        shutil.copyfile(library, tmp_path / library.name)
    assert_runs_as_released(program, tmp_path)


def test_the_released_declarations_agree_with_todays(tmp_path):
    """C refuses to declare a function again with other types."""
    prototypes = re.findall(r"^OPYARD_API .*", DECLARATIONS.read_text(), re.M)
    assert len(prototypes) == len(SYMBOLS) == 34
    (tmp_path / "both.c").write_text("\n".join(["#include <opyard/opyard.h>", *prototypes]))
    output(tool("cc"), "-fsyntax-only", f"-I{PREFIX / 'include'}", tmp_path / "both.c")
