"""OPYARD_TRACE. test_build.py builds from a trace."""

import json
import subprocess
import sys

import pytest

from ..programs import python

pytestmark = pytest.mark.needs("rms_norm", "silu_and_mul")

SET_UP = "import numpy, opyard; x, y = numpy.ones(2, 'f'), numpy.zeros(2, 'f')\n"
NORM = "opyard.rms_norm(x, x, 0, y)\n"
GATE = "opyard.silu_and_mul(x, y[:1])\n"


def test_it_adds_to_an_earlier_trace(tmp_path):
    path = tmp_path / "ops.json"
    path.write_text('{"moe_sum":[16 , 31],\n "rms_norm": [31], "pack_experts": []}')
    assert python(SET_UP + NORM + NORM, OPYARD_TRACE=str(path)).returncode == 0
    expected = {"moe_sum": [16, 31], "rms_norm": [0, 31], "pack_experts": []}
    assert json.loads(path.read_text()) == expected


def test_processes_share_a_file_wherever_they_move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPYARD_TRACE", "ops.json")
    start = SET_UP + "import os; os.chdir('/')\n"
    workers = [subprocess.Popen([sys.executable, "-c", start + call]) for call in (NORM, GATE) * 2]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert json.loads((tmp_path / "ops.json").read_text()) == {"rms_norm": [0], "silu_and_mul": [0]}


@pytest.mark.parametrize("text", ["notes", '{"name": "mine"}', '{"a": [99]}', "{} more"])
def test_another_file_is_left_alone(text, tmp_path):
    path = tmp_path / "ops.json"
    path.write_text(text)
    error = python(SET_UP + NORM, OPYARD_TRACE=str(path)).stderr
    assert f"rms_norm: OPYARD_TRACE: {path}: holds something other than a trace" in error
    assert path.read_text() == text


def test_a_path_that_cannot_be_written(tmp_path):
    error = python(SET_UP + NORM, OPYARD_TRACE=str(tmp_path / "absent/ops.json")).stderr
    assert "absent/ops.json: No such file or directory" in error
