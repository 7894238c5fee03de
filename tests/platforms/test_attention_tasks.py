"""The blocks of NVIDIA's attention take each row's keys once. No GPU is needed."""

import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

from ..programs import output, tool
from ..stand_ins import sdk
from ..targets import ROOT
from .questions import answers, each_gpu

# The KV heads, the query heads for each, and the widths of keys and values.
HEADS = [(1, 1, 64, 64), (4, 8, 128, 128), (2, 7, 128, 128), (2, 3, 80, 80), (1, 16, 576, 512)]
# Each sequence's new tokens and keys.
BATCHES = [
    [(1, 1)],
    [(1, 1000)],
    [(1, 40000)],
    [(1, 129), (0, 50), (1, 9000), (2, 16)],
    [(1, 17 * number + 1) for number in range(40)],
    [(130, 130)],
    [(70, 5000), (1, 300), (33, 64)],
]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """A task is written for a device, so a stand-in for one compiles it."""
    folder, metax = tmp_path_factory.mktemp("tasks"), sdk.SDKS["metax"]
    sdk.install("metax", folder)
    (folder / "include/opyard").mkdir()
    shutil.copy(Path(torch.__file__).parent / "include/ATen/dlpack.h", folder / "include/opyard")
    flags = [word.format(sdk=folder) for flag in metax["flags"] for word in flag.split()]
    flags += "-std=c++17", "-fPIC", *metax["architectures"], "-DOPYARD_TARGET=metax"
    includes = ROOT, ROOT / "core", ROOT / "platforms/metax", folder / "include"
    flags += (f"-I{include}" for include in includes)
    source, compiled = ROOT / "tests/platforms/attention_tasks.cpp", folder / "program.o"
    output(folder / metax["compiler"], *flags, "-c", source, "-o", compiled)
    output(tool("c++"), compiled, "-o", folder / "program")
    return partial(answers, folder / "program", "tasks")


@each_gpu
def test_each_row_takes_each_of_its_keys_once(ask, gpu):
    batches = [(len(batch), *batch) for batch in BATCHES]
    found = ask(gpu, HEADS, [0, 1, 200], [False, True], batches)
    assert [problem for problem, answer in found.items() if answer.wrong_rows] == []
    assert {answer.splits > 1 for answer in found.values()} == {False, True}
