"""A program written against a release keeps working, and nothing is public by accident.

`released/stored/0.1.0/api.txt` lists what 0.1.0 offered. `public_api.txt` lists what later releases
added, and then, under its last heading, what is not released yet. What an `op.yaml` or a new
format's or platform's folder gives is public by design, and needs no line until it is released.
"""

import re
from pathlib import Path

import pytest

from . import public_names

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/released/stored"
HEADING = "# Not released yet"
FIRST_RELEASE = set((STORED / "0.1.0/api.txt").read_text().splitlines())
LATER_RELEASES, _, UNRELEASED = (ROOT / "tests/public_api.txt").read_text().partition(HEADING)
RELEASED = FIRST_RELEASE | set(LATER_RELEASES.splitlines()) - {""}
OPERATORS = {path.parent.name for path in ROOT.glob("ops/*/op.yaml")}
QUERIES = "", "_shape", "_workspace_size", "_max_workspace_size"

pytestmark = pytest.mark.needs(*OPERATORS)


def subject(line):
    """The kind and the name that a line is about, such as ("python", "rms_norm")."""
    kind, name, *_ = line.split()
    return kind, name


def generated_subjects():
    for operator in OPERATORS:
        yield "torch", operator
        yield "python", f"functional.{operator}"
        yield from (("python", operator + query) for query in ("", "_shape"))
        for query in QUERIES:
            yield "c", f"opyard_{operator}{query}"
            yield "c++", operator + query


def added_by_hand(lines):
    generated = set(generated_subjects())
    by_design = set(public_names.format_lines(ROOT))
    for path in ROOT.glob("platforms/*/platform.yaml"):
        if f"cmake WITH_{path.parent.name.upper()}" not in RELEASED:
            by_design.update(public_names.platform_lines(path.parent))
    for line in lines:
        kind, name = subject(line)
        unversioned = re.sub(r"_v\d+(?=_|$)", "", name) if kind in ("c", "c++") else name
        if (kind, unversioned) in generated:
            by_design.add(line)
    return lines - RELEASED - by_design


def lost(lines):
    """An argument that was required may gain a default."""
    without_defaults = {line.partition("=")[0] for line in lines}
    return RELEASED - lines - without_defaults


def breaking_additions(lines):
    """New arguments that a released call would have to pass, and fields that it cannot fill."""
    released = set(map(subject, RELEASED))
    found = set()
    for line in lines - RELEASED:
        kind, name, *rest = line.split()
        if (kind, name) not in released or not rest or line.partition("=")[0] in RELEASED:
            continue
        if kind in ("python", "torch") and rest[0] not in ("is", "keywords"):
            is_misplaced = name in OPERATORS and rest[0] != "keyword"
            if "=" not in line or is_misplaced:
                found.add(line)
        elif kind == "state" or (kind, name) == ("c", "opyard_options"):
            found.add(line)
    return found


@pytest.fixture(scope="module")
def offered():
    return public_names.all_lines(ROOT, STORED)


def test_nothing_released_goes_away(offered):
    assert not lost(offered)


def test_no_addition_breaks_a_released_call(offered):
    assert not breaking_additions(offered)


def test_nothing_is_public_by_accident(offered):
    listed = set(UNRELEASED.splitlines()) - {""}
    added = added_by_hand(offered)
    assert not added - listed, "make these private, or add them at the end of public_api.txt"
    assert not listed - added, "remove these from public_api.txt"


def test_an_operator_excuses_its_own_names_alone():
    its_own = {
        "python rms_norm keyword bias=None",
        "python functional.rms_norm 0 input",
        "c opyard_rms_norm_v2 (void) -> opyard_status",
    }
    others = {
        "python rms_norm_helper",
        "python Experts.forward keyword rms_norm=None",
        "c opyard_rms_norm_debug (void) -> void",
        "command bench what rms_norm",
        "cmake WITH_NVIDIA_EXTRAS",
    }
    assert added_by_hand(its_own | others) == others


def test_breaks_are_told_from_growth():
    growth = {
        "python rms_norm keyword bias=None",
        "python rms_norm 2 eps=1e-06",
        "python Linear.forward 2 out=None",
        "torch rms_norm keyword Optional[Tensor] bias=None",
    }
    breaks = {
        "python rms_norm 4 bias=None",
        "python Linear keyword format",
        "python LLM keyword threads",
        "python sample 5 top_k=None",
        "torch rms_norm keyword Tensor bias",
        "c opyard_options 6 int threads",
        "state Linear layout torch.int64 []",
    }
    assert breaking_additions(growth | breaks) == breaks
    assert not lost(RELEASED - {"python rms_norm 2 eps"} | growth)
    changed = RELEASED - {"python Linear 2 bit=4"} | {"python Linear 2 bit=8"}
    assert lost(changed) == {"python Linear 2 bit=4"}


if __name__ == "__main__":
    print(*sorted(public_names.all_lines(ROOT, STORED) - FIRST_RELEASE), "", HEADING, sep="\n")
