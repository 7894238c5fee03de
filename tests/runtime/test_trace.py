"""OPYARD_TRACE. It is read when Opyard loads, so each test starts a process."""

import json
import subprocess
import sys

import pytest

from ..programs import python

pytestmark = pytest.mark.needs("rms_norm", "silu_and_mul")

SET_UP = "import numpy, opyard; x, y = numpy.ones(2, 'f'), numpy.zeros(2, 'f')\n"
NORM = "opyard.rms_norm(x, x, 0, y)\n"
GATE = "opyard.silu_and_mul(x, y[:1])\n"
EARLIER = '{"moe_sum":[16 , 31],\r\n "rms_norm": [31], "pack_experts": []}'
EXPECTED = {"moe_sum": [16, 31], "rms_norm": [0, 31], "pack_experts": []}

# Each case gets a forked process, which has recorded nothing yet.
EACH_CASE = """
import os, pathlib, resource
path = pathlib.Path(os.environ["OPYARD_TRACE"])
for content, limit in {cases!r}:
    path.write_bytes(content)
    if os.fork() == 0:
        if limit is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            opyard.rms_norm(x, x, 0, y)
            message = ""
        except opyard.ArgumentError as error:
            message = str(error)
        print(path.read_bytes().hex(), message, flush=True)
        os._exit(0)
    os.wait()
"""


def outcomes(path, cases):
    """A case is the file's content and a size limit. Gives the content and error after a call."""
    done = python(SET_UP + EACH_CASE.format(cases=cases), OPYARD_TRACE=str(path))
    lines = [line.split(" ", 1) for line in done.stdout.splitlines()]
    assert len(lines) == len(cases), done.stderr
    return [(bytes.fromhex(content), error) for content, error in lines]


def test_it_adds_to_a_trace_in_any_encoding_that_the_build_reads(tmp_path):
    encodings = "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"
    saved = [(mark + EARLIER).encode(name) for name in encodings for mark in ("", "\ufeff")]
    for content, error in outcomes(tmp_path / "ops.json", [(content, None) for content in saved]):
        assert (json.loads(content.decode("ascii")), error) == (EXPECTED, "")


def test_a_failed_write_leaves_the_earlier_trace(tmp_path):
    short, long = EARLIER.encode(), EARLIER.encode("utf-16")
    cases = [(short, 0), (short, 20), (short, len(short) + 2), (long, 20), (long, len(long))]
    for (before, _), (after, error) in zip(cases, outcomes(tmp_path / "t", cases), strict=True):
        assert after == before
        assert error.endswith(("File too large", "No space left on device"))


def test_another_file_is_left_alone(tmp_path):
    path = tmp_path / "ops.json"
    others = [b"notes", b'{"name": "mine"}', b'{"a": [99]}', b"{} more", b'{"a": [', bytes(8)]
    found = outcomes(path, [(content, None) for content in others])
    message = f"rms_norm: OPYARD_TRACE: {path}: holds something other than a trace"
    assert found == [(content, message) for content in others]


def test_processes_share_a_file_wherever_they_move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPYARD_TRACE", "ops.json")
    start = SET_UP + "import os; os.chdir('/')\n"
    workers = [subprocess.Popen([sys.executable, "-c", start + call]) for call in (NORM, GATE) * 2]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert json.loads((tmp_path / "ops.json").read_text()) == {"rms_norm": [0], "silu_and_mul": [0]}


def test_a_path_that_cannot_be_written(tmp_path):
    error = python(SET_UP + NORM, OPYARD_TRACE=str(tmp_path / "absent/ops.json")).stderr
    assert "absent/ops.json: No such file or directory" in error
