"""Asks the programs that print NVIDIA's schedules. `questions.h` is their side of it."""

import json
import subprocess
from itertools import product
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from ..programs import output, tool
from ..targets import ROOT

WARP_SIZE, LARGEST_BLOCK, LARGEST_CLUSTER = 32, 1024, 8


class Gpu(NamedTuple):
    multiprocessors: int
    is_hopper: bool


H100, SLICE_OF_H100, A100 = Gpu(132, True), Gpu(16, True), Gpu(108, False)
each_gpu = pytest.mark.parametrize("gpu", [H100, SLICE_OF_H100, A100], ids=["h100", "mig", "a100"])
each_hopper = pytest.mark.parametrize("gpu", [H100, SLICE_OF_H100], ids=["h100", "mig"])


def compiled(name, folder):
    source, program = ROOT / "tests/platforms" / name, folder / "program"
    output(tool("c++"), "-std=c++17", "-fsanitize=undefined", f"-I{ROOT}", source, "-o", program)
    return program


def _words(value):
    return " ".join(map(_words, value)) if isinstance(value, tuple) else f"{value:d}"


def answers(program, question, gpu, *choices):
    """Gives a dictionary from each combination of the choices to its answer."""
    problems = list(product(*choices))
    lines = "".join(f"{question} {_words((gpu, problem))}\n" for problem in problems)
    done = subprocess.run(program, input=lines, capture_output=True, text=True, check=True)
    assert not done.stderr
    found = (SimpleNamespace(**json.loads(line)) for line in done.stdout.splitlines())
    return dict(zip(problems, found, strict=True))
