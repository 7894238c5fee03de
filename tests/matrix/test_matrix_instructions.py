"""Each vendor's map from lanes to elements, against the stand-in's."""

import sys

import pytest

from ..programs import attempt, build, copy_sources
from ..stand_ins import sdk
from ..targets import PLATFORMS, ROOT

# By architecture: the platform, a part of its map, and another vendor's in its place.
FAULTS = {
    "xcore1000": ("metax", "return right(lane, i);", "return left(lane, i);"),
    "ivcore11": ("iluvatar", "{lane / 16 + 4 * i, lane % 16}", "{lane / 16 * 4 + i, lane % 16}"),
    "gfx938": ("hygon", "{lane % 16, lane / 16 + 4 * i}", "{lane % 16, lane / 16 * 4 + i}"),
    "gfx90a": ("hygon", "return right(lane, i);", "return {lane % 16, lane / 16 + 4 * i};"),
}
VENDORS = sorted({platform for platform, _, _ in FAULTS.values()})
CHECK = """
import torch
from opyard._cli import main
from opyard._nn import devices
from tests.stand_ins.plugin import plug_in
plug_in("metax")
devices.resolve = lambda caller, name: torch.device("cpu")  # where a stand-in's tensors lie
main(["info"])
main(["info", "--check"])
"""


class Tree:
    """A copy of the sources, from which `linear` is built for one architecture at a time."""

    def __init__(self, folder):
        self.source, self.folder = copy_sources(folder / "source"), folder / "build"
        for name in VENDORS:
            sdk.install(name, folder / name)
        self.sdks = {PLATFORMS[name].sdk.variable: str(folder / name) for name in VENDORS}

    def build(self, architecture, faulty, instructions="ON"):
        self.platform, sound, wrong = FAULTS[architecture]
        name = f"platforms/{self.platform}/vendor.h"
        text = (ROOT / name).read_text()
        assert text.count(sound) == 1
        (self.source / name).write_text(text.replace(sound, wrong) if faulty else text)
        options = {PLATFORMS[name].option: name == self.platform for name in VENDORS}
        options |= {f"{self.platform.upper()}_ARCH": architecture, "OPYARD_OPS": "linear"}
        options |= dict(WITH_CPU="OFF", WITH_TORCH="ON", CMAKE_BUILD_TYPE="None")
        build(
            self.folder, self.source, self.sdks, OPYARD_MATRIX_INSTRUCTIONS=instructions, **options
        )

    def python(self, *arguments):
        path = f"{self.folder}/generated/python:{ROOT}"
        return attempt(sys.executable, *arguments, PYTHONPATH=path, STAND_IN_DEVICES=self.platform)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return Tree(tmp_path_factory.mktemp("lanes"))


@pytest.mark.parametrize("faulty", [False, True], ids=["sound", "faulty"])
@pytest.mark.parametrize("architecture", FAULTS)
def test_the_cases_catch_a_wrong_map(tree, architecture, faulty):
    tree.build(architecture, faulty)
    cases = ROOT / "tests/ops/test_linear.py"
    done = tree.python("-m", "pytest", "-x", "--tb=line", "--slot=0", cases)
    assert ("Tensor-likes are not close" in done.stdout) == faulty, done.stdout + done.stderr
    assert done.returncode == int(faulty)


def test_the_check_catches_a_wrong_map_and_the_option_cures_it(tree):
    tree.build("xcore1000", faulty=True)
    done = tree.python("-c", CHECK)
    assert "matrix instructions" in done.stdout
    assert "FAILED: out is wrong" in done.stdout

    tree.build("xcore1000", faulty=True, instructions="OFF")
    done = tree.python("-c", CHECK)
    assert "matrix instructions" not in done.stdout
    assert done.returncode == 0, done.stdout + done.stderr
