"""The trace that each release recorded."""

import json
import shutil
import sys

import pytest

from ..programs import output
from ..targets import ROOT
from .files import PROGRAMS, RELEASES, STORED


def slots_built_from(trace, folder):
    """What a build with this file as OPYARD_OPS holds, from the table that configuring prints."""
    generate = sys.executable, "-B", "-m", "generate", folder, trace, "", "", "", "WITH_TORCH=1"
    _, *rows = output(*generate, PYTHONPATH=str(ROOT / "cmake")).splitlines()
    return {(name, slot) for name, *slots in map(str.split, rows) for slot in slots}


def slots_in(trace):
    return {
        (name, str(slot)) for name, slots in json.loads(trace.read_text()).items() for slot in slots
    }


def needing_its_operators(release):
    operators = json.loads((STORED / release / "trace.json").read_text())
    return pytest.param(release, marks=pytest.mark.needs(*operators))


@pytest.mark.parametrize("release", list(map(needing_its_operators, RELEASES)))
def test_it_grows_and_still_selects_all_that_its_program_calls(release, tmp_path):
    released = STORED / release / "trace.json"
    grown = shutil.copyfile(released, tmp_path / "trace.json")
    output(sys.executable, PROGRAMS / f"{release}.py", OPYARD_TRACE=str(grown))
    assert slots_in(released) <= slots_in(grown)
    assert slots_in(grown) <= slots_built_from(released, tmp_path / "generated")
